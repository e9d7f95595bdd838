"""What clients see: Tools, Prompts and resources, and the Toolsets that group them or add prebuilt tools."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolbox_mcp.facade.catalog import KINDS, MEMBER_SECTIONS, suggestion
from toolbox_mcp.facade.sources import PREBUILT_TYPES, prebuilt_tools
from toolbox_operator.api.catalog import Prebuilt, ResourceSpec, ToolsetSpec
from toolbox_operator.api.kinds import MEMBER_KINDS, OWN_KIND_BY_NAME, RESOURCE, SOURCE, TOOL
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import (
    INVALID,
    MISSING_REFERENCE,
    NOT_SELECTED,
    NotReady,
    Readiness,
    readiness_of,
)
from toolbox_operator.render.entries import CatalogEntry, body_of, spec_of
from toolbox_operator.render.secrets import FOR_AUTHORS, SecretResolver
from toolbox_operator.render.served_names import ServedNames


def render_member(target: Object, names: ServedNames, resolver: SecretResolver) -> CatalogEntry:
    is_template = target.kind == RESOURCE.name and target.spec.get("uriTemplate")
    kind = "resourceTemplate" if is_template else OWN_KIND_BY_NAME[target.kind].documents[0]
    source = f"{SOURCE.name}/{target.spec['source']}" if target.spec.get("source") else None
    try:
        body = _resource(target, resolver) if target.kind == RESOURCE.name else _callable(target, names)
    except Exception as error:
        return CatalogEntry(target.id, kind, target, source=source).left_out(readiness_of(error))
    if target.labels:
        body["labels"] = target.labels
    return CatalogEntry(target.id, kind, target, body, source=source).with_digest("")


def is_current(entry: CatalogEntry, target: Object) -> bool:
    """Whether the entry would come out the same. A resource's also depends on a ConfigMap."""
    return target.kind != RESOURCE.name and _inputs(entry.owner) == _inputs(target)


def _inputs(target: Object) -> tuple[object, ...]:
    metadata = target.metadata
    return metadata.uid, metadata.generation, metadata.labels, metadata.annotations, target.spec


def _callable(target: Object, names: ServedNames) -> dict[str, Any]:
    spec_of(OWN_KIND_BY_NAME[target.kind].spec, target)
    return names.in_definition(body_of(target, without=["tests"] if target.kind == TOOL.name else ()))


def _resource(target: Object, resolver: SecretResolver) -> dict[str, Any]:
    spec = spec_of(ResourceSpec, target)
    body = body_of(target, without=["textFrom"]) | {"type": spec.type}
    if spec.text_from:
        reference = spec.text_from.config_map_key_ref
        body["text"] = resolver.read(reference.name, reference.key, FOR_AUTHORS, "ConfigMap") or ""
    return body


def render_toolset(
    toolset: Object, objects: Mapping[str, Object], selected: Mapping[str, CatalogEntry], partial: bool
) -> list[CatalogEntry]:
    """The Toolset, then its prebuilt tools. `objects` is the namespace, and `selected` what the Toolbox has.

    With `partial`, members that the Toolbox does not select are no fault.
    """
    try:
        spec = spec_of(ToolsetSpec, toolset)
    except Exception as error:
        return [CatalogEntry(toolset.id, "group", toolset).left_out(readiness_of(error))]
    members, faults, prebuilt, warnings = [], [], [], []
    for field, kind in MEMBER_KINDS.items():
        for index, name in enumerate(getattr(spec, field)):
            id = f"{kind.name}/{name}"
            if id in selected and not _is_app(selected[id]):
                members.append(id)
            elif not (partial and id in objects):
                faults.append(replace(_absence(kind.name, name, objects, selected), path=(field, index)))
    if selector := spec.selector:
        candidates = (each for each in selected.values() if not _is_app(each))
        members += sorted(each.id for each in candidates if selector.matches(each.owner.labels))
        # One that another Toolbox serves still shows that the selector is as it was meant.
        kinds = {kind.name for kind in MEMBER_KINDS.values()}
        if not any(each.kind in kinds and selector.matches(each.labels) for each in objects.values()):
            warnings.append("its selector matches no Tool, Prompt or ToolboxResource; check their labels")
    if spec.prebuilt:
        try:
            prebuilt = list(_prebuilt_entries(toolset, spec.prebuilt, objects))
        except Exception as error:
            faults.append(readiness_of(error))
    body = body_of(toolset, without=("selector", "prebuilt", "pinned", *MEMBER_KINDS))
    ids = tuple(dict.fromkeys([*members, *(each.id for each in prebuilt)]))
    own = [*(selected[id] for id in members), *prebuilt]
    for index, name in enumerate(spec.pinned):
        if not (partial or _pinned_tool(name, own)):
            hint = suggestion(name, (each.name for each in own if each.kind == "tool"))
            message = f"pinned tool {name} is not one of its tools{hint}"
            faults.append(Readiness(MISSING_REFERENCE, message, ("pinned", index)))
    problem = replace(faults[0], message="; ".join(each.message for each in faults[:5])) if faults else None
    entry = CatalogEntry(toolset.id, "group", toolset, body, members=ids, problem=problem)
    return [replace(entry, warnings=tuple(warnings)), *prebuilt]


def with_served_members(toolset: CatalogEntry, entries: Mapping[str, CatalogEntry]) -> CatalogEntry:
    sections: dict[str, list[str]] = {section: [] for section in MEMBER_SECTIONS}
    served = [each for each in map(entries.__getitem__, toolset.members) if each.shipped]
    for member in served:
        sections[str(KINDS[member.kind].section)].append(member.name)
    if pinned := toolset.body and toolset.owner.spec.get("pinned"):
        sections["pinned"] = [tool.name for name in pinned if (tool := _pinned_tool(name, served))]
    return replace(toolset, body={**toolset.body, **sections}).with_digest("")


def _pinned_tool(name: str, members: Sequence[CatalogEntry]) -> CatalogEntry | None:
    """By its metadata.name, as in `tools`, or else by its served name, which is all a prebuilt tool has."""
    tools = [each for each in members if each.kind == "tool"]
    by_object = (each for each in tools if each.id == f"{TOOL.name}/{name}")
    return next(by_object, None) or next((each for each in tools if each.name == name), None)


def _is_app(entry: CatalogEntry) -> bool:
    return entry.body.get("ui") is True


def _absence(
    kind: str, name: str, objects: Mapping[str, Object], selected: Mapping[str, CatalogEntry]
) -> Readiness:
    id = f"{kind}/{name}"
    if id in selected:
        return Readiness(INVALID, f"{kind} {name} is an MCP App, which belongs to no Toolset; remove it")
    if id in objects:
        return Readiness(NOT_SELECTED, f"the Toolbox does not select {kind} {name}; label it, or remove it")
    others = [each for each in objects.values() if each.kind == kind]
    if serving := next((each for each in others if each.spec.get("name") == name), None):
        hint = f'; list it by its metadata.name, "{serving.name}"'
    else:
        hint = (
            suggestion(name, (each.name for each in others)) or "; create it, or remove it from the Toolset"
        )
    return Readiness(MISSING_REFERENCE, f"{kind} {name} does not exist{hint}")


def _prebuilt_entries(
    toolset: Object, prebuilt: Prebuilt, objects: Mapping[str, Object]
) -> Iterator[CatalogEntry]:
    """Their ids name the Source, so that Toolsets with a tool in common share it and do not clash."""
    source = objects.get(f"{SOURCE.name}/{prebuilt.source}")
    if source is None:
        message = f"Source {prebuilt.source} does not exist; create it, or name another"
        raise NotReady(MISSING_REFERENCE, message, "prebuilt", "source")
    engine = source.spec.get("type")
    if engine not in PREBUILT_TYPES:
        message = f"prebuilt tools need a Source of type {', '.join(PREBUILT_TYPES)}, not {engine}"
        raise NotReady(INVALID, message, "prebuilt", "source")
    try:
        bodies = prebuilt_tools(engine, prebuilt.toolset or "")
    except LookupError as error:
        raise NotReady(
            INVALID, f"prebuilt.toolset: {engine} {error.args[0]}", "prebuilt", "toolset"
        ) from None
    for body in bodies:
        name = prebuilt.prefix + body["name"]
        own = {**body, "name": name, "source": source.name, "labels": source.labels}
        yield CatalogEntry(f"{source.id}#{name}", "tool", toolset, own, source=source.id).with_digest("")
