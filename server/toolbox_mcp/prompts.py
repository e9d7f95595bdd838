"""The built-in prompt type: messages that are templates."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from toolbox_mcp.plugin import BuildContext, Call, Model, Parameter, Prompt, PromptConfig, PromptType, Text
from toolbox_mcp.plugin.parameters import ParameterType
from toolbox_mcp.templates import compile_field


class PromptMessage(Model):
    """One turn of a prompt."""

    role: Literal["user", "assistant"] = Field("user", description="Who says it.")
    content: Text = Field(description="The text. {{.name}} shows an argument.")


class Argument(Parameter):
    """One argument of a prompt."""

    type: ParameterType = Field("string", description="The type of the value.")
    description: Text = Field("", description="What the argument means.")


class CustomPromptConfig(PromptConfig):
    """Messages with arguments filled in."""

    messages: tuple[PromptMessage, ...] = Field(
        min_length=1, description="The turns of the prompt, in order."
    )
    arguments: tuple[Argument, ...] = Field((), description="What the client fills in.")


def build_prompt(config: CustomPromptConfig, context: BuildContext) -> Prompt:
    names = [argument.name for argument in config.arguments]
    messages = [
        (message.role, compile_field(message.content, names, "messages", place, "content"))
        for place, message in enumerate(config.messages)
    ]

    async def render(call: Call) -> Sequence[Mapping[str, Any]]:
        return [
            {"role": role, "content": {"type": "text", "text": template.render(call.arguments)}}
            for role, template in messages
        ]

    return Prompt(render, config.arguments)


TYPES = {"custom": PromptType(CustomPromptConfig, build_prompt)}
