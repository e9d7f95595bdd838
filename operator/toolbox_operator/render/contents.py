"""A namespace's objects as entries, rendered once, and the share of them that each Toolbox selects."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from toolbox_mcp.facade.catalog import parameters_of, with_credentials
from toolbox_mcp.facade.sources import (
    READ_ONLY_SQL,
    is_delegated,
    is_native_model,
    needs_escaping,
    runs_callers_sql,
)
from toolbox_operator.api.kinds import OWN_KIND_BY_NAME, SOURCE, TOOLSET, Kind
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import NOT_ALLOWED, Readiness
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.entries import CatalogEntry
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.secrets import SecretResolver
from toolbox_operator.render.served_names import ServedNames
from toolbox_operator.render.sources import RenderedSource, render_source
from toolbox_operator.render.toolsets import is_current, render_member, render_toolset


@dataclass(frozen=True, slots=True)
class Contents:
    objects: Mapping[str, Object]
    """By id, oldest first."""
    resolver: SecretResolver
    names: ServedNames
    sources: Mapping[str, RenderedSource]
    members: Mapping[str, CatalogEntry]

    def of(self, kind: Kind) -> list[Object]:
        return [each for each in self.objects.values() if each.kind == kind.name]


def read_contents(objects: Sequence[Object], environment: Environment, previous: Contents | None) -> Contents:
    own = sorted((each for each in objects if each.kind in OWN_KIND_BY_NAME), key=_seniority)
    resolver, names = SecretResolver(objects, environment.stand_ins), ServedNames.of(own)
    reusable = previous.members if previous and previous.names.used_by_tools == names.used_by_tools else {}

    def member(target: Object) -> CatalogEntry:
        earlier = reusable.get(target.id)
        return earlier if earlier and is_current(earlier, target) else render_member(target, names, resolver)

    return Contents(
        objects={each.id: each for each in own},
        resolver=resolver,
        names=names,
        sources={
            each.id: render_source(each, names, resolver, environment)
            for each in own
            if each.kind == SOURCE.name
        },
        members={each.id: member(each) for each in own if OWN_KIND_BY_NAME[each.kind].is_member},
    )


def _seniority(target: Object) -> tuple[str, bool]:
    """Creation times are whole seconds. Within one, an object that is already served keeps its name."""
    return target.metadata.creation_timestamp, not target.status.get("servedBy")


def authors_entries(
    toolbox: str, spec: WorkloadSpec, contents: Contents, pinned: Collection[str]
) -> list[CatalogEntry]:
    """What the selector picks, the Sources that this uses, and the `pinned` Toolsets; oldest first."""
    selects = spec.selector.matches
    members = {id: each for id, each in contents.members.items() if selects(each.owner.labels)}
    entries = dict(members)
    for toolset in contents.of(TOOLSET):
        if (selected := selects(toolset.labels)) or toolset.id in pinned:
            entries[toolset.id], *prebuilt = render_toolset(toolset, contents.objects, members, not selected)
            for tool in prebuilt if selected else ():
                entries.setdefault(tool.id, tool)
    for id in pinned:
        entries[id] = replace(
            entries[id], members=tuple(each for each in entries[id].members if each in entries)
        )
    used = {each.source for each in entries.values()}
    for id, source in contents.sources.items():
        if id in used or selects(source.entry.owner.labels):
            entries |= {each.id: each for each in (source.entry, *source.embedding_models)}
    entries |= _read_only_by_default(entries)
    entries |= _kept_from_old_pods(entries.values())
    native_models = _native_models(entries.values())
    for entry in list(entries.values()):
        if (
            type_name := _delegated_type(entry, entries, native_models, spec)
        ) and type_name not in spec.delegated_types:
            advice = f"an admin allows that by adding {type_name} to spec.delegatedTypes of Toolbox {toolbox}"
            refusal = Readiness(NOT_ALLOWED, f"it runs in a delegated process; {advice}", ("type",))
            entries[entry.id] = entry.left_out(refusal)
    seniority = {id: rank for rank, id in enumerate(contents.objects)}
    return sorted(entries.values(), key=lambda entry: seniority[entry.owner.id])


def _read_only_by_default(entries: Mapping[str, CatalogEntry]) -> dict[str, CatalogEntry]:
    """The tools whose caller writes the SQL, on Sources that leave `readOnly` out, and those Sources."""
    changed = {}
    for entry in entries.values():
        source = entries.get(entry.source or "")
        is_undecided = source and source.owner.spec.get("readOnly") is None and not entry.body.get("readOnly")
        if source and is_undecided and entry.kind == "tool" and runs_callers_sql(entry.body):
            changed[entry.id] = replace(entry, body={**entry.body, READ_ONLY_SQL: True}).with_digest("")
            warning = "SQL that a caller writes is read-only; set readOnly: false to let it write"
            changed[source.id] = replace(source, warnings=(*source.warnings, warning))
    return changed


def _kept_from_old_pods(entries: Iterable[CatalogEntry]) -> dict[str, CatalogEntry]:
    """A 0.1 server would paste a caller's text into SQL, but it withholds a tool with a new field."""
    return {
        each.id: replace(each, body={READ_ONLY_SQL: False, **each.body}).with_digest("")
        for each in entries
        if each.kind == "tool" and needs_escaping(each.body)
    }


def _native_models(entries: Iterable[CatalogEntry]) -> set[str]:
    """Of two with one name either may win, so both must be native."""
    models = [each for each in entries if each.kind == "embeddingModel"]
    delegated = {
        each.name for each in models if not is_native_model(with_credentials(each.body, each.credentials))
    }
    return {each.name for each in models} - delegated


def _delegated_type(
    entry: CatalogEntry,
    entries: Mapping[str, CatalogEntry],
    native_models: Collection[str],
    spec: WorkloadSpec,
) -> str | None:
    """A tool with a delegated embedding model is delegated on a native Source too, and leaves the sandbox."""
    if entry.kind == "source":
        # The delegated image may lack the operator's plugins, and would then hand the type to Toolbox.
        with_plugins = bool(spec.image or not spec.delegated_types)
        return entry.body["type"] if is_delegated(entry.body, with_plugins=with_plugins) else None
    embeds = entry.kind == "tool" and any(
        "embeddedBy" in each and str(each["embeddedBy"]) not in native_models
        for each in parameters_of(entry.body)
    )
    source = entries.get(entry.source or "")
    return source.body.get("type") if embeds and source else None
