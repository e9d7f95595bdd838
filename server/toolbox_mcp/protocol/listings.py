"""The list methods, and how they describe the catalog's entries.

A list is encoded once for each snapshot, and always fits one page.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

from toolbox_mcp.catalog.discovery import CALL_TOOL, FIND_TOOLS, SearchTool, harshest_annotations
from toolbox_mcp.catalog.model import Group, PromptEntry, ResourceEntry, ToolEntry
from toolbox_mcp.plugin import ResourceConfig
from toolbox_mcp.plugin.documents import ResourceAnnotations
from toolbox_mcp.protocol.context import McpRequest
from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, RpcError, encode, shorten
from toolbox_mcp.protocol.params import JsonObject
from toolbox_mcp.protocol.results import RpcResult, members_of, rows_schema
from toolbox_mcp.protocol.versions import Version
from toolbox_mcp.search.turns import map_in_turns

_DESCRIBED_PER_TURN = 100


# Descriptions


class Audience(NamedTuple):
    """All that a description depends on, besides the entry."""

    version: Version
    apps: bool


def describe_tool(entry: ToolEntry, audience: Audience, bound_in_url: Collection[str] = ()) -> JsonObject:
    config, version = entry.config, audience.version
    meta = {
        f"{version.auth_key_prefix}authParam": entry.signature.auth_parameters,
        f"{version.auth_key_prefix}authInvoke": config.auth_required,
    }
    if audience.apps and config.ui:
        meta["ui"] = {"resourceUri": entry.app_uri, "visibility": config.ui.visibility}
    output_schema = entry.tool.output_schema
    if config.structured_content and not output_schema:
        output_schema = rows_schema(entry.row_types.schema() if entry.row_types else {})
    return {"name": entry.name, "description": entry.description} | present(
        title=config.title,
        inputSchema=entry.signature.input_schema(bound_in_url),
        secureInputSchema=entry.signature.secure_schema(),
        outputSchema=output_schema if version.structured_content else None,
        annotations=entry.annotations,
        _meta=present(**meta),
    )


def _describe_search_tool(tool: SearchTool, annotations: Mapping[str, bool]) -> JsonObject:
    schema = tool.signature.input_schema()
    return present(name=tool.name, description=tool.description, inputSchema=schema, annotations=annotations)


def describe_prompt(entry: PromptEntry, _audience: Audience) -> JsonObject:
    schema = entry.signature.input_schema()
    arguments = [
        {"name": name, "description": argument["description"], "required": name in schema["required"]}
        for name, argument in schema["properties"].items()
    ]
    config = entry.config
    return present(name=entry.name, title=config.title, description=config.description, arguments=arguments)


def describe_resource(entry: ResourceEntry, _audience: Audience) -> JsonObject:
    config = entry.config
    annotations = config.annotations or ResourceAnnotations()
    return present(
        name=entry.name,
        **{"uriTemplate" if config.uri_template else "uri": entry.uri},
        title=config.title,
        description=config.description,
        mimeType=entry.mime_type,
        annotations=present(**annotations.model_dump(by_alias=True)),
        size=entry.resource.size,
    )


def describe_app(config: ResourceConfig) -> JsonObject:
    """What a host needs to know to frame an MCP App."""
    return present(
        csp=config.csp and present(**config.csp.model_dump(by_alias=True)),
        permissions={permission: {} for permission in config.permissions},
        domain=config.domain,
        prefersBorder=config.prefers_border,
    )


def present(**fields: Any) -> JsonObject:
    """The fields that are not empty. False and zero are values."""
    return {key: value for key, value in fields.items() if value or isinstance(value, int | float)}


# Lists


class _Section(NamedTuple):
    members: Callable[[Group], Mapping[str, Any]]
    describe: Callable[[Any, Audience], JsonObject]


_SECTIONS = {
    "tools": _Section(attrgetter("tools"), describe_tool),
    "prompts": _Section(attrgetter("prompts"), describe_prompt),
    "resources": _Section(attrgetter("resources"), describe_resource),
    "resourceTemplates": _Section(attrgetter("templates"), describe_resource),
}


async def list_section(section: str, request: McpRequest) -> RpcResult:
    if request.params.cursor:
        raise RpcError(INVALID_PARAMS, "invalid cursor; every list fits one page")
    listed = await _listed(request, request.group, section)
    hints = cache_hints(request, request.group)
    return RpcResult([members_of(hints), b",", listed] if hints else [listed])


async def list_groups(request: McpRequest) -> RpcResult:
    request.require_toolbox_extension("groups/list")
    groups = [
        present(name=name, description=group.description)
        for name, group in sorted(request.snapshot.catalog.groups.items())
        if name and await _is_visible(request, group)
    ]
    return RpcResult.of({"groups": groups})


async def get_group(request: McpRequest) -> RpcResult:
    request.require_toolbox_extension("groups/get")
    name = request.params.name
    group = request.snapshot.catalog.groups.get(name)
    if group is None or (name and not await _is_visible(request, group)):
        raise RpcError(
            INVALID_PARAMS, f'invalid group name: group with name "{shorten(name)}" does not exist'
        )
    members = [members_of({**cache_hints(request, group), "name": name})]
    for section in _SECTIONS:
        members += (b",", await _listed(request, group, section))
    return RpcResult(members)


def cache_hints(request: McpRequest, group: Group) -> JsonObject:
    if not request.version.stateless:
        return {}
    snapshot = request.snapshot
    personal = snapshot.guard.varies_by_caller or snapshot.catalog.access.auth_services
    return {"ttlMs": group.ttl_ms, "cacheScope": "private" if personal else group.cache_scope}


async def _is_visible(request: McpRequest, group: Group) -> bool:
    guard = request.snapshot.guard
    if not guard.varies_by_caller:
        return True
    targets = [entry.target for section in _SECTIONS.values() for entry in section.members(group).values()]
    return any(await guard.visible_among(request.caller, targets))


async def _listed(request: McpRequest, group: Group, section: str) -> bytes:
    cache = request.snapshot.cache
    audience = Audience(request.version, request.shows_apps)
    hides_secure = section == "tools" and not request.has_toolbox_extension
    in_url = request.context.url_arguments if section == "tools" else {}
    filtered = request.snapshot.guard.varies_by_caller
    key = (section, audience, hides_secure, group.name)
    shared = not (filtered or in_url)
    if shared and key in cache:
        prepared: bytes = cache[key]
        return prepared

    members, describe = _SECTIONS[section]
    described: dict[str, bytes] = cache.setdefault((section, audience), {})
    items = []
    entries = members(group)
    targets = [entry.target for entry in entries.values()]
    visible = await request.snapshot.guard.visible_among(request.caller, targets)
    shown = dict(compress(entries.items(), visible))
    if section == "tools" and group.searched:
        hints = harshest_annotations(await map_in_turns(attrgetter("annotations"), shown.values()))
        items.append(encode(_describe_search_tool(FIND_TOOLS, {"readOnlyHint": True})))
        items.append(encode(_describe_search_tool(CALL_TOOL, hints)))
        shown = {name: shown[name] for name in group.pinned if name in shown}
    for count, (name, entry) in enumerate(shown.items(), 1):
        if hides_secure and entry.signature.secure_names:
            continue
        if in_url and any(each.name in in_url for each in entry.signature.parameters):
            items.append(encode(describe_tool(entry, audience, in_url)))
        else:
            if name not in described:
                described[name] = encode(describe(entry, audience))
            items.append(described[name])
        if count % _DESCRIBED_PER_TURN == 0:
            await asyncio.sleep(0)
    listed = b'"%b":[%b]' % (section.encode(), b",".join(items))
    if shared:
        cache[key] = listed
    return listed
