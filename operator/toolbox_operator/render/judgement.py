"""Judges entries by the server's own rules, so that the operator and its pods never disagree."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from toolbox_mcp.catalog.access_checks import RESTRICTING_KINDS
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.documents import Document
from toolbox_mcp.catalog.entries import Catalog
from toolbox_mcp.catalog.problems import Problem
from toolbox_mcp.catalog.rendered import with_credentials
from toolbox_mcp.plugin import Sandbox
from toolbox_operator.render.credentials import scrubbed
from toolbox_operator.render.entries import Entry
from toolbox_operator.render.verdicts import PENDING, Verdict


def judge(
    entries: Sequence[Entry], sandbox: Sandbox, previous: Catalog | None
) -> tuple[dict[str, Entry], Catalog]:
    """`entries` are oldest first, since the first of a name wins. The catalog speeds up the next call."""
    documents = [
        Document(each.kind, each.name, with_credentials(each.body, each.credentials), id=each.id)
        for each in entries
        if each.shipped
    ]
    catalog = build_catalog(documents, sandbox, previous)
    problems: dict[str, list[Problem]] = defaultdict(list)
    for problem in catalog.problems:
        problems[problem.id].append(problem)
    judged = {each.id: _with(each, problems[each.id]) if each.id in problems else each for each in entries}
    return after_sources(judged), catalog


def _with(entry: Entry, problems: Sequence[Problem]) -> Entry:
    def said(severity: str) -> list[str]:
        return [scrubbed(each.message, entry.credentials) for each in problems if each.severity == severity]

    entry = replace(entry, warnings=(*entry.warnings, *said("warning")))
    first = next((each for each in problems if each.severity == "error"), None)
    if first is None or entry.broken:
        return entry
    verdict = Verdict(first.reason, "; ".join(said("error")), first.path)
    return entry.as_broken(verdict) if entry.kind in RESTRICTING_KINDS else entry.left_out(verdict)


def after_sources(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """Leave out what runs on a Source that is left out, and blame the Source unless the fault is its own."""
    result = dict(entries)
    for entry in entries.values():
        source = entries.get(entry.source or "")
        if source and source.problem and not (entry.problem and entry.problem.stalled):
            result[entry.id] = entry.left_out(source_verdict(source.id, source.problem))
    return result


def source_verdict(source_id: str, cause: Verdict) -> Verdict:
    reason = PENDING if cause.reason == PENDING else "SourceNotReady"
    return Verdict(reason, f"{source_id.replace('/', ' ')} is not ready: {cause.message}", ("source",))
