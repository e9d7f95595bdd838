"""Asks a person before a tool with `confirm` runs."""

from collections.abc import Mapping
from typing import Any

from toolbox_mcp.plugin import Client, InputRequest, ToolError
from toolbox_mcp.templates import Template


class Unconfirmed(ToolError):
    outcome = "unconfirmed"


async def confirm(client: Client, question: Template, arguments: Mapping[str, Any]) -> None:
    modes = client.capabilities.get("elicitation")
    if not isinstance(modes, Mapping) or (modes and "form" not in modes):
        raise Unconfirmed("this tool needs a person's confirmation, and the client cannot ask for one")
    form = {"message": question.render(arguments), "requestedSchema": {"type": "object", "properties": {}}}
    answers = await client.ask({"confirm": InputRequest("elicitation/create", form)})
    if answers["confirm"].get("action") != "accept":
        raise Unconfirmed("the person did not confirm the call, so it was not run")
