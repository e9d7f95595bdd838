"""The health of each definition, as the operator and the web UI read it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Protocol, runtime_checkable

from toolbox_mcp import reasons
from toolbox_mcp.catalog.model import Document
from toolbox_mcp.catalog.problems import Problem
from toolbox_mcp.catalog.rendered import ColumnStatus, DefinitionStatus, ServerStatus, StatementStatus
from toolbox_mcp.runtime.last_good import Edit
from toolbox_mcp.runtime.live_source import LiveSource
from toolbox_mcp.runtime.reloading import Runtime
from toolbox_mcp.runtime.snapshot import Snapshot
from toolbox_mcp.telemetry import instruments


def status_of(snapshot: Snapshot) -> ServerStatus:
    objects: dict[str, DefinitionStatus] = {}
    for document, status in statuses(snapshot):
        key = document.id or f"{document.kind}/{document.name}"
        # One object may render to several definitions, and is as healthy as the worst of them.
        if key not in objects or (objects[key].state != "failed" and status.state != "ready"):
            objects[key] = status
    return ServerStatus(
        revision=snapshot.catalog.revision,
        credentials_revision=snapshot.credentials_revision,
        objects=objects,
    )


def statuses(snapshot: Snapshot) -> Iterator[tuple[Document, DefinitionStatus]]:
    problems: dict[tuple[str, str, str], list[Problem]] = defaultdict(list)
    for problem in snapshot.catalog.problems:
        problems[problem.id, problem.kind, problem.name].append(problem)
    for document in snapshot.catalog.documents:
        found = problems.get((document.id, document.kind, document.name), ())
        yield document, _status(document, found, snapshot)


def _status(document: Document, problems: Sequence[Problem], snapshot: Snapshot) -> DefinitionStatus:
    status = DefinitionStatus(document.digest)
    status.warnings += [each.message for each in problems if each.severity == "warning"]
    edit = snapshot.edits.get(document.name) if document.kind == "tool" else None
    if errors := [each for each in problems if each.severity == "error"]:
        _fail(status, errors[0].reason, "; ".join(each.message for each in errors))
    elif edit and edit.is_held and edit.entry:
        _add_tool_health(status, edit.key, snapshot.sources[edit.entry.source or ""])
        if status.state == "ready":
            status.state = "pending"
    elif document.kind == "source":
        _add_source_health(status, snapshot.sources[document.name])
    elif document.kind == "tool" and (key := snapshot.catalog.tools[document.name].source):
        _add_tool_health(status, document.name, snapshot.sources[key])
        if status.reason == reasons.REJECTED_BY_SOURCE and document.name in snapshot.optional:
            status.omitted = True
    if (store := snapshot.guard.store) and store.outage and status.state != "failed":
        _add_outage(status, document, store.outage, snapshot)
    if edit:
        _add_last_good(status, edit, snapshot)
    return status


def _add_outage(status: DefinitionStatus, document: Document, outage: str, snapshot: Snapshot) -> None:
    entry = snapshot.catalog.tools.get(document.name) if document.kind == "tool" else None
    if entry and entry.confirmation is not None:
        _fail(
            status, reasons.SHARED_STATE_DOWN, "it needs a confirmation, and the server's sharedState is down"
        )
    elif document.kind == "settings":
        status.warnings.append(outage)


def _add_last_good(status: DefinitionStatus, edit: Edit, snapshot: Snapshot) -> None:
    if not (edit.kept and (served := snapshot.catalog.tools.get(edit.kept.name))):
        return
    own = DefinitionStatus("")
    if served.source:
        _add_tool_health(own, served.name, snapshot.sources[served.source])
    status.touches = own.touches
    if own.state != "failed":
        status.kept = edit.kept.digest
        # The operator says which generation that is.
        if status.message and not edit.kept.id:
            status.message += "; its last good version is still served"


@runtime_checkable
class _HasLogin(Protocol):
    """The configuration of a source that logs in."""

    user: str | None


def _fail(status: DefinitionStatus, reason: str, message: str) -> None:
    status.state, status.reason, status.message = "failed", reason, message


def _add_source_health(status: DefinitionStatus, live: LiveSource) -> None:
    status.warnings += live.warnings
    if isinstance(config := live.entry.config, _HasLogin):
        status.login = str(config.user or "")
    if live.failure:
        _fail(status, live.failure.reason, live.failure.detail)
    elif not live.checked:
        status.state = "pending"


def _add_tool_health(status: DefinitionStatus, name: str, live: LiveSource) -> None:
    if (verification := live.verifications.get(name)) and verification.statement_info:
        found = verification.statement_info
        columns = [ColumnStatus(each.name, each.type) for each in found.columns]
        status.touches = StatementStatus(found.reads, found.writes, columns)
    if live.failure:
        _fail(
            status,
            reasons.SOURCE_NOT_READY,
            f"source {live.entry.config.name} is not ready: {live.failure.detail}",
        )
    elif verification is None:
        status.state = "pending"
    elif not verification.conclusive:
        status.state = "pending"
        status.warnings.append(verification.fault)
    elif fault := verification.fault:
        _fail(status, reasons.REJECTED_BY_SOURCE, fault)


def publish_health(runtime: Runtime) -> None:
    """Have the gauges read the current snapshot whenever they are collected."""

    def objects() -> dict[tuple[str, ...], float]:
        states = (
            (document.kind, status.state)
            for document, status in statuses(runtime.snapshot)
            if not status.omitted
        )
        return dict(Counter(states))

    def offered() -> Collection[str]:
        return runtime.snapshot.catalog.groups[""].tools

    def sources() -> dict[tuple[str, ...], float]:
        return {
            (key,): live.failure is None for key, live in runtime.snapshot.sources.items() if live.checked
        }

    def tools() -> dict[tuple[str, ...], float]:
        return {
            (name,): not each.fault
            for live in runtime.snapshot.sources.values()
            for name, each in live.verifications.items()
            if each.tool.verify and each.conclusive and name in offered()
        }

    def shared_state() -> dict[tuple[str, ...], float]:
        store = runtime.snapshot.guard.store
        return {(): store.outage is None} if store else {}

    def proposals() -> dict[tuple[str, ...], float]:
        sources = runtime.snapshot.sources.items()
        return {
            (key,): live.upkeep.waiting
            for key, live in sources
            if live.upkeep and live.upkeep.waiting is not None
        }

    instruments.PROPOSALS_WAITING.watch(proposals)
    instruments.SHARED_STATE_UP.watch(shared_state)
    instruments.TOOL_SERVED.watch(lambda: {(name,): 1 for name in offered()})
    instruments.TOOL_ACCEPTED.watch(tools)
    instruments.CATALOG_OBJECTS.watch(objects)
    instruments.SOURCE_UP.watch(sources)
