"""What MCP has no way to say of the definitions that a caller may see: their faults, tables and tests."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from toolbox_mcp import calls
from toolbox_mcp.access import AccessDenied, Caller, Target
from toolbox_mcp.access.described import is_from_author
from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.catalog.parameters import Signature
from toolbox_mcp.catalog.problems import Problem
from toolbox_mcp.catalog.validate.groups import memberships
from toolbox_mcp.runtime import Runtime, Snapshot
from toolbox_mcp.runtime.status import statuses


class _Report(msgspec.Struct):
    kind: str
    name: str
    object: str
    """As its problems name it."""
    served: bool
    state: str
    message: str
    warnings: list[str]
    toolsets: list[str]
    choices: dict[str, list[str]]
    """The JSON of each allowed value, for the parameters whose schema has no `enum`."""


_Reports = list[tuple[Target | None, _Report]]


def is_author(runtime: Runtime, request: Request) -> bool:
    return runtime.is_preview and is_from_author(request.headers)


async def health_response(runtime: Runtime, request: Request) -> Response:
    """The query's `tool` names the one whose tables, columns and tests are wanted."""
    for_author = is_author(runtime, request)
    with runtime.snapshot as snapshot:
        catalog, guard = snapshot.catalog, snapshot.guard
        # No policy can be judged against an invalid definition, so with policies no caller sees it.
        sees_faults = for_author or not guard.varies_by_caller
        problems = runtime.problems if sees_faults else []
        try:
            caller = await _caller(snapshot, request, for_author)
        except AccessDenied as refusal:
            return JSONResponse({"error": refusal.message}, refusal.status, refusal.headers)
        entry = catalog.tools.get(request.query_params.get("tool", ""))
        is_visible = entry and caller and guard.visible(caller, entry.target)
        # With no new revision, a provisional tool gets its parameters, and a prebuilt one comes or goes.
        offered = len(catalog.groups[""].tools)
        provisional = sum(each.tool.provisional for each in catalog.tools.values())
        reports = _reports(snapshot, runtime.changes, for_author)
        services = catalog.access.auth_services
        health = {
            "revision": f"{catalog.revision}/{snapshot.credentials_revision}/{provisional}/{offered}",
            "publicUrl": catalog.settings.public_url,
            "authServices": [each.name for each in services if not each.mcp_enabled],
            "preview": _for_author(snapshot, caller) if for_author else None,
            "outdated": bool(runtime.refusal),
            "refusal": list(map(_shown, runtime.refusal)) if sees_faults else [],
            "problems": list(map(_shown, problems)),
            "reports": await _visible(reports, caller, snapshot, sees_faults) if caller else [],
            "approvals": _approval_tools(snapshot, caller) if caller else [],
            "tool": _details(entry, snapshot, for_author) if entry and is_visible else None,
        }
    headers = {"cache-control": "no-store"}
    return Response(msgspec.json.encode(health), headers=headers, media_type="application/json")


async def _caller(snapshot: Snapshot, request: Request, for_author: bool) -> Caller | None:
    """An author whom the catalog refuses must still learn what is wrong with it."""
    if not for_author:
        return await calls.identify(snapshot, request.headers)
    with suppress(AccessDenied):
        return await snapshot.guard.identify(request.headers)
    return None


def _for_author(snapshot: Snapshot, caller: Caller | None) -> dict[str, Any]:
    """Who the author is taken for, and which rule hides what from them."""
    catalog = snapshot.catalog
    hidden = [
        {"kind": kind, "name": name, "toolsets": sorted(target.toolsets), "rule": rule}
        for (kind, name), target in _served(snapshot).items()
        if caller and (rule := snapshot.guard.hidden_by(caller, target))
    ]
    services = {each.name: each.type for each in catalog.access.auth_services}
    return {"services": services, "caller": caller and caller.id, "hidden": hidden}


def _served(snapshot: Snapshot) -> dict[tuple[str, str], Target]:
    catalog = snapshot.catalog
    return {
        (entry.target.kind, entry.name): entry.target
        for entries in (catalog.groups[""].tools, catalog.prompts, catalog.resources, catalog.templates)
        for entry in entries.values()
    }


def _approval_tools(snapshot: Snapshot, caller: Caller) -> list[dict[str, str]]:
    """For each source, the names of the caller's tools that list and decide its proposals, by type."""
    by_source: dict[str | None, dict[str, str]] = {}
    for entry in snapshot.catalog.tools.values():
        type = entry.config.type
        if type in ("list-proposals", "decide-proposal") and snapshot.guard.visible(caller, entry.target):
            by_source.setdefault(entry.source, {}).setdefault(type, entry.name)
    return [tools for tools in by_source.values() if "list-proposals" in tools]


def _shown(problem: Problem) -> dict[str, str | int]:
    return problem.as_json() | {"object": problem.id or problem.object, "text": str(problem)}


def _details(entry: ToolEntry, snapshot: Snapshot, for_author: bool) -> dict[str, Any]:
    verification = snapshot.sources[entry.source].verifications.get(entry.name) if entry.source else None
    # A test holds rows, claims and secure values.
    tests = [
        {
            "name": test.name,
            "json": test.model_dump_json(by_alias=True, exclude_unset=True) if for_author else None,
        }
        for test in entry.config.tests
    ]
    return {"name": entry.name, "statementInfo": verification and verification.statement_info, "tests": tests}


def _reports(snapshot: Snapshot, changes: int, for_author: bool) -> _Reports:
    key = __name__, for_author
    if snapshot.cache.get(key, (None,))[0] != changes:
        snapshot.cache[key] = changes, list(_all_reports(snapshot, for_author))
    reports: _Reports = snapshot.cache[key][1]
    return reports


async def _visible(reports: _Reports, caller: Caller, snapshot: Snapshot, sees_faults: bool) -> list[_Report]:
    served = [(target, report) for target, report in reports if target]
    visible = await snapshot.guard.visible_among(caller, [target for target, _ in served])
    invalid = [report for target, report in reports if sees_faults and not target]
    return [*(report for _, report in compress(served, visible)), *invalid]


def _all_reports(snapshot: Snapshot, for_author: bool) -> Iterator[tuple[Target | None, _Report]]:
    catalog, served = snapshot.catalog, _served(snapshot)
    toolsets = memberships(each for each in catalog.documents if each.kind in ("toolset", "group"))
    for document, status in statuses(snapshot):
        kind, name = document.kind, document.name
        if kind not in ("tool", "prompt", "resource", "resourceTemplate"):
            continue
        target = served.get((kind, name))
        choices = _choices(catalog.tools[name].signature) if target and kind == "tool" else {}
        is_plain = status.state == "ready" and not (status.warnings or choices)
        if is_plain or (target and status.reason == "NameClash"):
            continue
        is_down = target and status.reason == "SourceNotReady"
        message = _what_agents_are_told(snapshot, name) if is_down and not for_author else status.message
        within = sorted(toolsets.get((f"{kind}s", name), ()))
        id = document.id or f"{kind}/{name}"
        yield (
            target,
            _Report(kind, name, id, bool(target), status.state, message, status.warnings, within, choices),
        )


def _choices(signature: Signature) -> dict[str, list[str]]:
    # As text, because a browser would round a large integer.
    return {
        name: [msgspec.json.encode(value).decode() for value in values]
        for name, values in signature.choices.items()
        if not all(isinstance(value, str) and value for value in values)
    }


def _what_agents_are_told(snapshot: Snapshot, tool: str) -> str:
    """The status's own message is for admins: it names hosts and users."""
    entry = snapshot.catalog.tools.get(tool)
    failure = entry and snapshot.sources[entry.source or ""].failure
    return failure.message if failure else ""
