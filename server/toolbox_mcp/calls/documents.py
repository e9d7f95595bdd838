"""Getting a prompt, and reading a resource."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolbox_mcp.calls.invocation import InvalidParams, Invocation, NotFound
from toolbox_mcp.catalog.model import ResourceEntry
from toolbox_mcp.plugin import ArgumentError, ToolError

MAX_URI_LENGTH = 4096

_NO_SUCH_RESOURCE = 'resource "{}" does not exist'


async def get_prompt(
    invocation: Invocation, name: str, arguments: Mapping[str, Any]
) -> Sequence[Mapping[str, Any]]:
    """The prompt's messages. Raises NotFound, InvalidParams, AccessDenied and ToolError."""
    entry = invocation.group.prompts.get(name)
    if entry is None:
        raise invocation.not_found("prompt", name, 'prompt with name "{}" does not exist')
    with invocation.audited(entry.target):
        await invocation.admit()
        signature = entry.signature
        try:
            if unknown := signature.undeclared(arguments):
                invocation.ignore_unknown(unknown, arguments, signature.ordinary_names)
            bound = signature.bind(
                signature.typed(arguments), claims_by_service=invocation.caller.claims_by_service
            )
        except ArgumentError as error:
            raise InvalidParams(f'invalid arguments for prompt "{name}": {error}') from None
        bound = await invocation.authorize(bound, signature.trusted_names)
        render = entry.prompt.render
        messages = await invocation.run(
            lambda _, call: render(call), None, signature.escape(bound), entry.limits
        )
        if screen := invocation.snapshot.screen:
            return await screen.messages(entry.target, invocation.caller, messages)
        return messages


async def read_resource(invocation: Invocation, uri: str) -> tuple[ResourceEntry, str | bytes]:
    """Raises NotFound, AccessDenied and ToolError."""
    entry, variables = _find(invocation, uri)
    with invocation.audited(entry.target):
        await invocation.admit()
        bound = await invocation.authorize(dict(variables))
        try:
            content = await invocation.run(entry.resource.read, entry.config.source, bound, entry.limits)
        except FileNotFoundError:
            raise NotFound(_NO_SUCH_RESOURCE.format(uri)) from None
        if len(content) > entry.limits.max_bytes:
            raise ToolError(f"the resource is larger than the limit of {entry.limits.max_bytes} bytes")
        if screen := invocation.snapshot.screen:
            content = await screen.text(entry.target, invocation.caller, content)
        return entry, content


def _find(invocation: Invocation, uri: str) -> tuple[ResourceEntry, Mapping[str, str]]:
    """Fixed addresses win over templates. MCP Apps belong to no group, and can be read through any."""
    catalog, group = invocation.snapshot.catalog, invocation.group
    if len(uri) <= MAX_URI_LENGTH:
        for entries, members in ((catalog.resources, group.resources), (catalog.templates, group.templates)):
            for entry in entries.values():
                if (entry.name in members or entry.config.ui) and (variables := entry.match(uri)) is not None:
                    return entry, variables
    raise invocation.not_found("resource", uri, _NO_SUCH_RESOURCE)
