"""Toolsets as catalog entries, with the prebuilt tools that they ask for."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from toolbox_mcp.catalog.explanations import suggestion
from toolbox_mcp.catalog.groups import SECTIONS
from toolbox_mcp.catalog.prebuilt import prebuilt_documents
from toolbox_mcp.sources.prebuilt import PREBUILT_NAMES
from toolbox_operator.api.catalog import Prebuilt, ToolsetSpec
from toolbox_operator.api.kinds import PROMPT, RESOURCE, SOURCE, TOOL
from toolbox_operator.api.objects import Object
from toolbox_operator.render.entries import Entry, body_of, parse_spec
from toolbox_operator.render.verdicts import Refusal, Verdict, verdict_of

_LISTED_KINDS = {"tools": TOOL.name, "prompts": PROMPT.name, "resources": RESOURCE.name}


def render_toolset(
    toolset: Object, objects: Mapping[str, Object], selected: Mapping[str, Entry], partial: bool
) -> list[Entry]:
    """The Toolset, then its prebuilt tools. `objects` is the namespace, and `selected` what the Toolbox has.

    With `partial`, members that the Toolbox does not select are no fault.
    """
    try:
        spec = parse_spec(ToolsetSpec, toolset.spec)
    except Exception as error:
        return [Entry(toolset.id, "group", toolset).left_out(verdict_of(error))]
    members, faults, prebuilt = [], [], []
    for field, kind in _LISTED_KINDS.items():
        for index, name in enumerate(getattr(spec, field)):
            id = f"{kind}/{name}"
            if id in selected and not _is_app(selected[id]):
                members.append(id)
            elif not (partial and id in objects):
                faults.append(replace(_absence(kind, name, objects, selected), path=(field, index)))
    if selector := spec.selector:
        candidates = (each for each in selected.values() if not _is_app(each))
        members += sorted(each.id for each in candidates if selector.matches(each.owner.labels))
    if spec.prebuilt:
        try:
            prebuilt = list(_prebuilt_tools(toolset, spec.prebuilt, objects))
        except Exception as error:
            faults.append(verdict_of(error))
    body = body_of(toolset, without=("selector", "prebuilt", *_LISTED_KINDS))
    ids = tuple(dict.fromkeys([*members, *(each.id for each in prebuilt)]))
    problem = replace(faults[0], message="; ".join(each.message for each in faults[:5])) if faults else None
    return [Entry(toolset.id, "group", toolset, body, members=ids, problem=problem), *prebuilt]


def with_served_members(toolset: Entry, entries: Mapping[str, Entry]) -> Entry:
    sections: dict[str, list[str]] = {section: [] for section in SECTIONS}
    for member in map(entries.__getitem__, toolset.members):
        if member.shipped:
            sections[f"{member.kind}s"].append(member.name)
    return replace(toolset, body={**toolset.body, **sections}).sealed("")


def _is_app(entry: Entry) -> bool:
    return entry.body.get("ui") is True


def _absence(kind: str, name: str, objects: Mapping[str, Object], selected: Mapping[str, Entry]) -> Verdict:
    id = f"{kind}/{name}"
    if id in selected:
        return Verdict("Invalid", f"{kind} {name} is an MCP App, which belongs to no Toolset; remove it")
    if id in objects:
        return Verdict("NotSelected", f"the Toolbox does not select {kind} {name}; label it, or remove it")
    others = [each for each in objects.values() if each.kind == kind]
    if serving := next((each for each in others if each.spec.get("name") == name), None):
        hint = f'; list it by its metadata.name, "{serving.name}"'
    else:
        hint = (
            suggestion(name, (each.name for each in others)) or "; create it, or remove it from the Toolset"
        )
    return Verdict("MissingReference", f"{kind} {name} does not exist{hint}")


def _prebuilt_tools(toolset: Object, prebuilt: Prebuilt, objects: Mapping[str, Object]) -> Iterator[Entry]:
    """Their ids name the Source, so that Toolsets with a tool in common share it and do not clash."""
    source = objects.get(f"{SOURCE.name}/{prebuilt.source}")
    if source is None:
        message = f"Source {prebuilt.source} does not exist; create it, or name another"
        raise Refusal("MissingReference", message, "prebuilt", "source")
    engine = source.spec.get("type")
    if engine not in PREBUILT_NAMES:
        message = f"prebuilt tools need a Source of type {', '.join(PREBUILT_NAMES)}, not {engine}"
        raise Refusal("Invalid", message, "prebuilt", "source")
    try:
        bodies = _prebuilt_bodies(f"{engine}/{prebuilt.toolset or ''}")
    except LookupError as error:
        raise Refusal(
            "Invalid", f"prebuilt.toolset: {engine} {error.args[0]}", "prebuilt", "toolset"
        ) from None
    for body in bodies:
        name = prebuilt.prefix + body["name"]
        own = {**body, "name": name, "source": source.name, "labels": source.labels}
        yield Entry(f"{source.id}#{name}", "tool", toolset, own, source=source.id).sealed("")


@functools.cache
def _prebuilt_bodies(choice: str) -> list[Mapping[str, Any]]:
    return [document.body for document in prebuilt_documents(choice) if document.kind == "tool"]
