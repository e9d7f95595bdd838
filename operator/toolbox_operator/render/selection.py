"""Which of a namespace's entries one Toolbox has."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from toolbox_mcp.sources.delegated.names import SOURCE_TYPES
from toolbox_operator.api.kinds import TOOLSET
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.contents import Contents
from toolbox_operator.render.entries import Entry
from toolbox_operator.render.sources import RenderedSource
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
            entries |= {each.id: each for each in _permitted(source, toolbox, spec)}
    seniority = {id: rank for rank, id in enumerate(contents.objects)}
    return sorted(entries.values(), key=lambda entry: seniority[entry.owner.id])


def _permitted(source: RenderedSource, toolbox: str, spec: WorkloadSpec) -> Iterator[Entry]:
    """Embedding makes the server delegate a native source too, so that needs the same permission."""
    type_name = source.entry.body.get("type")
    is_delegated = type_name in SOURCE_TYPES or source.embedding_models
    if is_delegated and type_name not in spec.delegated_types:
        advice = f"an admin allows it by adding {type_name} to spec.delegatedTypes of Toolbox {toolbox}"
        yield source.entry.left_out(Verdict("NotAllowed", f"this Source is delegated; {advice}", ("type",)))
    else:
        yield source.entry
        yield from source.embedding_models
