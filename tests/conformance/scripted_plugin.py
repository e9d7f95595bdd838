"""A plugin whose tools, prompts and resources do what their configuration says, using only the public API."""

import asyncio
import base64
import json
import uuid
from typing import Any

from toolbox_mcp.plugin import (
    Content,
    InputRequest,
    Model,
    Parameter,
    Plugin,
    Prompt,
    PromptConfig,
    PromptType,
    Resource,
    ResourceConfig,
    ResourceType,
    Tool,
    ToolConfig,
    ToolError,
    ToolType,
)


class Question(Model):
    method: str
    params: dict[str, Any] = {}  # noqa: RUF012
    if_declared: str | None = None


class Script(Model):
    """The steps run in this order. In any text, $name stands for an argument."""

    parameters: tuple[Parameter, ...] = ()
    progress: tuple[float, ...] = ()
    logs: tuple[str, ...] = ()
    rounds: tuple[dict[str, Question], ...] = ()
    crash: str | None = None
    error: str | None = None
    content: tuple[dict[str, Any], ...] = ()


class ScriptedTool(ToolConfig, Script):
    input_schema: dict[str, Any] | None = None
    adds: dict[str, Any] | None = None
    """A document to add to the configuration, under a new name."""


class ScriptedPrompt(PromptConfig, Script):
    pass


class ScriptedResource(ResourceConfig):
    text: str = ""
    blob: str | None = None


def fill(value, arguments):
    if isinstance(value, dict):
        return {key: fill(child, arguments) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [fill(child, arguments) for child in value]
    if isinstance(value, str):
        for name, argument in arguments.items():
            value = value.replace(f"${name}", str(argument))
    return value


async def perform(script, call):
    """The script's content, and then a text block with the client's answers."""
    for progress in script.progress:
        await call.client.progress(progress, script.progress[-1])
        await asyncio.sleep(0.05)
    for line in script.logs:
        await call.client.log("info", line)
        await asyncio.sleep(0.05)
    answers = {}
    for questions in script.rounds:
        answers |= await call.client.ask(
            {
                key: InputRequest(question.method, fill(question.params, call.arguments))
                for key, question in questions.items()
                if question.if_declared in (None, *call.client.capabilities)
            }
        )
    if script.crash:
        raise RuntimeError(fill(script.crash, call.arguments))
    if script.error:
        raise ToolError(script.error)
    answered = [{"type": "text", "text": json.dumps(answers)}] if answers else []
    return [*fill(script.content, call.arguments), *answered]


def build_tool(config, context):
    async def run(_source, call):
        if config.adds:
            name = f"zz_{uuid.uuid4().hex}"
            (context.sandbox.folder / f"{name}.yaml").write_text(json.dumps({**config.adds, "name": name}))
        return Content(await perform(config, call))

    return Tool(run, config.parameters, input_schema=config.input_schema)


def build_prompt(config, _context):
    async def render(call):
        return [{"role": "user", "content": block} for block in await perform(config, call)]

    return Prompt(render, config.parameters)


def build_resource(config, _context):
    async def read(_source, call):
        return base64.b64decode(config.blob) if config.blob else fill(config.text, call.arguments)

    return Resource(read)


PLUGIN = Plugin(
    tools={"scripted": ToolType(ScriptedTool, build_tool)},
    prompts={"scripted": PromptType(ScriptedPrompt, build_prompt)},
    resources={"scripted": ResourceType(ScriptedResource, build_resource)},
)
