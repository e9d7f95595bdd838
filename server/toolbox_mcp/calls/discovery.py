"""`find_tools` and `call_tool`, through which a model reaches the tools of a searched group."""

import asyncio
import contextlib
from collections.abc import Mapping
from itertools import compress, islice
from typing import Any

from toolbox_mcp.access import Target
from toolbox_mcp.calls.invocation import Invocation
from toolbox_mcp.catalog.discovery import CALL_TOOL, FIND_TOOLS, is_for_models
from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.plugin import ArgumentError, ToolError
from toolbox_mcp.runtime.reloading import SETTLE_SECONDS
from toolbox_mcp.search import Entry, Index

NO_SUCH_TOOL = 'there is no tool named "{}"; search with find_tools'


async def find_tools(
    invocation: Invocation, arguments: Mapping[str, Any], *, with_secure: bool
) -> list[ToolEntry]:
    """The best matches of those that a list would show. Raises AccessDenied and ToolError.

    Like a list it needs no policy's leave. Like a call it is rate-limited, screened and audited.
    """
    snapshot, group, signature = invocation.snapshot, invocation.group, FIND_TOOLS.signature
    target = Target(kind="tool", name=FIND_TOOLS.name, toolsets=frozenset([group.name]), read_only=True)
    with invocation.audited(target):
        await invocation.throttle()
        if unknown := signature.undeclared(arguments):
            invocation.ignore_unknown(unknown, arguments, signature.ordinary_names)
        bound = await invocation.screened(signature.bind(arguments))
        members, index = _index(invocation)
        visible = await snapshot.guard.visible_among(invocation.caller, [each.target for each in members])
        allowed = set(compress(range(len(members)), visible))
        # A caller who may use nothing must not spend the model's quota.
        ranked = await index.search(bound["query"], snapshot.catalog.search_model) if allowed else {}
        matches = (members[place] for place in ranked if place in allowed)
        usable = (each for each in matches if with_secure or not each.signature.secure_names)
        found = await _with_parameters(invocation, list(islice(usable, bound["limit"])))
        invocation.record.rows = len(found)
        return found


def unwrap(invocation: Invocation, arguments: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and arguments of the call that a `call_tool` stands for. Raises ArgumentError and NotFound."""
    bound = CALL_TOOL.signature.bind(arguments)
    name, inner = bound["name"], bound["arguments"] or {}
    entry = invocation.group.tools.get(name)
    if entry is None or not is_for_models(entry):
        raise invocation.not_found("tool", name, NO_SUCH_TOOL)
    # Models also put arguments beside the name. Passing over those would lose a filter.
    beside = {key: arguments[key] for key in CALL_TOOL.signature.undeclared(arguments)}
    if any(inner.get(key, value) != value for key, value in beside.items()):
        raise ArgumentError('an argument has one value inside "arguments" and another beside it')
    return name, beside | inner


def _index(invocation: Invocation) -> tuple[list[ToolEntry], Index]:
    cache, key = invocation.snapshot.cache, ("tool index", invocation.group.name)
    if key not in cache:
        members = list(filter(is_for_models, invocation.group.tools.values()))
        cache[key] = members, Index(map(_entry, members))
    return cache[key]  # type: ignore[no-any-return]


def _entry(tool: ToolEntry) -> Entry:
    shown = tool.signature.ordinary_names
    parameters = (
        f"{each.name} {each.description}" for each in tool.signature.parameters if each.name in shown
    )
    return Entry(tool.name, " ".join(filter(None, (tool.config.title, tool.description, *parameters))))


async def _with_parameters(invocation: Invocation, found: list[ToolEntry]) -> list[ToolEntry]:
    """As a list does, wait a moment for the parameters that only a tool's source knows."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(SETTLE_SECONDS):
            for place, entry in enumerate(found):
                if entry.tool.provisional:
                    with contextlib.suppress(ToolError):
                        found[place] = await invocation.snapshot.final_tool(entry)
    return found
