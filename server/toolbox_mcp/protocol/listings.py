"""The list methods. A list is encoded once for each snapshot, and always fits one page."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from toolbox_mcp.catalog.entries import Group
from toolbox_mcp.protocol.descriptions import (
    Audience,
    describe_prompt,
    describe_resource,
    describe_tool,
    present,
)
from toolbox_mcp.protocol.exchange import Exchange
from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, RpcError, encode, shorten
from toolbox_mcp.protocol.params import JsonObject
from toolbox_mcp.protocol.results import Result, members_of

_DESCRIBED_PER_TURN = 100


class _Section(NamedTuple):
    members: Callable[[Group], Mapping[str, Any]]
    describe: Callable[[Any, Audience], JsonObject]


_SECTIONS = {
    "tools": _Section(attrgetter("tools"), describe_tool),
    "prompts": _Section(attrgetter("prompts"), describe_prompt),
    "resources": _Section(attrgetter("resources"), describe_resource),
    "resourceTemplates": _Section(attrgetter("templates"), describe_resource),
}


def lister(section: str) -> Callable[[Exchange], Awaitable[Result]]:
    async def list_section(exchange: Exchange) -> Result:
        if exchange.params.cursor:
            raise RpcError(INVALID_PARAMS, "invalid cursor; every list fits one page")
        listed = await _listed(exchange, exchange.group, section)
        hints = cache_hints(exchange, exchange.group)
        return Result([members_of(hints), b",", listed] if hints else [listed])

    return list_section


async def list_groups(exchange: Exchange) -> Result:
    exchange.require_toolbox_extension("groups/list")
    groups = [
        present(name=name, description=group.description)
        for name, group in sorted(exchange.snapshot.catalog.groups.items())
        if name and _is_visible(exchange, group)
    ]
    return Result.of({"groups": groups})


async def get_group(exchange: Exchange) -> Result:
    exchange.require_toolbox_extension("groups/get")
    name = exchange.params.name
    group = exchange.snapshot.catalog.groups.get(name)
    if group is None or (name and not _is_visible(exchange, group)):
        raise RpcError(
            INVALID_PARAMS, f'invalid group name: group with name "{shorten(name)}" does not exist'
        )
    members = [members_of({**cache_hints(exchange, group), "name": name})]
    for section in _SECTIONS:
        members += (b",", await _listed(exchange, group, section))
    return Result(members)


def cache_hints(exchange: Exchange, group: Group) -> JsonObject:
    if not exchange.version.stateless:
        return {}
    snapshot = exchange.snapshot
    personal = snapshot.guard.varies_by_caller or snapshot.catalog.access.auth_services
    return {"ttlMs": group.ttl_ms, "cacheScope": "private" if personal else group.cache_scope}


def _is_visible(exchange: Exchange, group: Group) -> bool:
    return not exchange.snapshot.guard.varies_by_caller or any(
        exchange.may_see(entry.target)
        for section in _SECTIONS.values()
        for entry in section.members(group).values()
    )


async def _listed(exchange: Exchange, group: Group, section: str) -> bytes:
    cache = exchange.snapshot.cache
    audience = Audience(exchange.version, exchange.shows_apps)
    hides_secure = section == "tools" and not exchange.has_toolbox_extension
    in_url = exchange.link.url_arguments if section == "tools" else {}
    filtered = exchange.snapshot.guard.varies_by_caller
    key = (section, audience, hides_secure, group.name)
    shared = not (filtered or in_url)
    if shared and key in cache:
        prepared: bytes = cache[key]
        return prepared

    members, describe = _SECTIONS[section]
    described: dict[str, bytes] = cache.setdefault((section, audience), {})
    items = []
    for count, (name, entry) in enumerate(members(group).items(), 1):
        if (hides_secure and entry.signature.secure_names) or (
            filtered and not exchange.may_see(entry.target)
        ):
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
