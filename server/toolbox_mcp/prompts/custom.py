"""A prompt whose messages are templates."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolbox_mcp.plugin import BuildContext, Call, Prompt
from toolbox_mcp.prompts.config import CustomPromptConfig
from toolbox_mcp.templates import compile_field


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
