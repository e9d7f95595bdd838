"""Checks toolsets and groups, which are one thing under two names, and gathers their members."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from toolbox_mcp import reasons
from toolbox_mcp.catalog.config import GroupConfig
from toolbox_mcp.catalog.discovery import CALL_TOOL, FIND_TOOLS
from toolbox_mcp.catalog.model import KIND_BY_SECTION, MEMBER_SECTIONS, Document, Group, ToolEntry
from toolbox_mcp.catalog.problems import Finding, parse, suggestion
from toolbox_mcp.catalog.validate.checker import Checker
from toolbox_mcp.plugin import BuildContext, ConfigError

_SEARCH_TOOLS = (FIND_TOOLS.name, CALL_TOOL.name)


def memberships(documents: Iterable[Document]) -> dict[tuple[str, str], frozenset[str]]:
    """The groups of each member, as written: a policy about a group must hold while the group is invalid."""
    found: dict[tuple[str, str], frozenset[str]] = {}
    for document in documents:
        own = frozenset([document.name])
        for section in MEMBER_SECTIONS:
            names = document.body.get(section) or []
            for name in names if isinstance(names, list | tuple) else [names]:
                key = (section, str(name))
                found[key] = found[key] | own if key in found else own
    return found


def check_groups(
    checker: Checker,
    documents: Mapping[str, Document],
    served: Mapping[str, Mapping[str, Any]],
    defined: Mapping[str, Mapping[str, Document]],
) -> dict[str, Group]:
    """`served` and `defined` are by section. A group serves its sound members, and reports the others."""
    everything = [dict(sorted(served[section].items())) for section in MEMBER_SECTIONS]
    groups = {"": _group(GroupConfig(), everything)}
    for name, document in documents.items():
        config = checker.check(document, partial(_parse, document.body))
        if config is None:
            continue
        listed = []
        for section, names in zip(MEMBER_SECTIONS, config.members, strict=True):
            listed.append({each: served[section][each] for each in names if each in served[section]})
            for index, each in enumerate(names):
                if each not in served[section]:
                    checker.report(document, _absent(section, index, each, defined[section]))
        members = listed if name else everything
        groups[name] = _group(config, members)
        if config.pinned or config.discovery == "search":
            checker.report(document, *_search_faults(config, members[0]))
    return groups


def _parse(body: Mapping[str, Any], _: BuildContext) -> GroupConfig:
    config = parse(GroupConfig, body)
    if not config.name and any(config.members):
        raise ConfigError("name is required; the group without one holds everything", "name")
    if config.name == "sse":
        raise ConfigError("/mcp/sse is the SSE endpoint; choose another name", "name")
    return config


def _group(config: GroupConfig, members: Sequence[Mapping[str, Any]]) -> Group:
    tools, prompts, resources, templates = members
    searched = config.discovery == "search"
    if searched:
        tools = {name: entry for name, entry in tools.items() if name not in _SEARCH_TOOLS}
    return Group(
        config.name,
        config.description,
        config.ttl_ms,
        config.cache_scope,
        tools,
        prompts,
        resources,
        templates,
        searched,
        tuple(name for name in dict.fromkeys(config.pinned) if name in tools),
    )


def _search_faults(config: GroupConfig, tools: Mapping[str, ToolEntry]) -> Iterator[Finding]:
    if config.discovery != "search":
        yield Finding("pinned has no effect without discovery: search", ("pinned",), severity="warning")
        return
    for index, name in enumerate(config.pinned):
        if name not in tools and name not in config.tools:
            message = f'pinned tool "{name}" is not one of its tools{suggestion(name, tools)}'
            yield Finding(message, ("pinned", index), reasons.MISSING_REFERENCE)
    for name, entry in tools.items():
        if name in _SEARCH_TOOLS:
            message = f'tool "{name}" is left out, since discovery: search takes that name; rename it'
            yield Finding(message, ("discovery",), reasons.NAME_CLASH)
        elif name not in config.pinned and _needs_listing(entry):
            message = (
                f'tool "{name}" has an App, or a secure or header parameter, '
                "which clients handle only for a listed tool; add it to pinned"
            )
            yield Finding(message, ("discovery",), severity="warning")


def _needs_listing(entry: ToolEntry) -> bool:
    return bool(entry.config.ui) or any(each.secure or each.header for each in entry.signature.parameters)


def _absent(section: str, index: int, name: str, defined: Mapping[str, Document]) -> Finding:
    if name not in defined:
        why = f"does not exist{suggestion(name, defined)}"
    elif defined[name].body.get("ui") is True:
        why = "is an MCP App, which belongs to no group"
    else:
        why = "is invalid, and is left out until it is mended"
    return Finding(f'{KIND_BY_SECTION[section]} "{name}" {why}', (section, index), reasons.MISSING_REFERENCE)
