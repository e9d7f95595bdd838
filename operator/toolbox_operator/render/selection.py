"""Which of a namespace's entries one Toolbox has."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from toolbox_mcp.catalog.declarations import declared_parameters
from toolbox_mcp.sources.delegated.names import SOURCE_TYPES
from toolbox_operator.api.kinds import TOOLSET
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.contents import Contents
from toolbox_operator.render.entries import Entry
from toolbox_operator.render.toolsets import render_toolset
from toolbox_operator.render.verdicts import Verdict


def authors_entries(
    toolbox: str, spec: WorkloadSpec, contents: Contents, pinned: Collection[str]
) -> list[Entry]:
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
    for entry in list(entries.values()):
        if (type_name := _delegated_type(entry, entries)) and type_name not in spec.delegated_types:
            advice = f"an admin allows that by adding {type_name} to spec.delegatedTypes of Toolbox {toolbox}"
            refusal = Verdict("NotAllowed", f"it runs in a delegated process; {advice}", ("type",))
            entries[entry.id] = entry.left_out(refusal)
    seniority = {id: rank for rank, id in enumerate(contents.objects)}
    return sorted(entries.values(), key=lambda entry: seniority[entry.owner.id])


def _delegated_type(entry: Entry, entries: Mapping[str, Entry]) -> str | None:
    """A tool that embeds a parameter is delegated on a native Source too, and so leaves the sandbox."""
    if entry.kind == "source":
        return entry.body["type"] if entry.body.get("type") in SOURCE_TYPES else None
    embeds = entry.kind == "tool" and any("embeddedBy" in each for _, each in declared_parameters(entry.body))
    source = entries.get(entry.source or "")
    return source.body.get("type") if embeds and source else None
