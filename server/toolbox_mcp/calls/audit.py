"""The audit log: one record for each call and each refusal, whatever the log level."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from toolbox_mcp.access import AccessDenied, Caller, Target
from toolbox_mcp.access.config import AuditConfig
from toolbox_mcp.catalog.model import Catalog
from toolbox_mcp.plugin.errors import Outcome
from toolbox_mcp.plugin.writes import Stored
from toolbox_mcp.telemetry.logs import catches_up, emit, json_text

MAX_ARGUMENT_LENGTH = 4096


class Record(msgspec.Struct, omit_defaults=True):
    """What is None is left out. The log adds the time and the trace id."""

    caller: str | None = None
    also: list[str] | None = None
    kind: str | None = None
    name: str | None = None
    source: str | None = None
    reads: Sequence[str] | None = None
    writes: Sequence[str] | None = None
    tables_incomplete: Literal[True] | None = None
    claims: Mapping[str, Any] | None = None
    decision: Literal["allowed", "refused", "blocked"] | None = None
    rule: str | None = None
    outcome: Outcome | None = None
    code: str | None = None
    write: Stored | None = None
    rows: int | None = None
    duration_ms: float | None = None
    ignored: list[str] | None = None
    arguments: Mapping[str, Any] | None = None
    statement: str | None = None
    proposal: str | None = None
    """The id of an entry in the journal, as `replayed` is."""
    decided_by: str | None = None
    verdict: str | None = None
    replayed: str | None = None
    revision: str | None = None


def record_refusal(catalog: Catalog, caller: Caller, target: Target | None, rule: str) -> None:
    """For a request that never became a call. `target` is None when its token is refused."""
    if catalog.settings.audit.enabled:
        write(Record(decision="refused", rule=rule, duration_ms=0.0), catalog, caller, target)


def write(
    record: Record, catalog: Catalog, caller: Caller, target: Target | None, keep: bool = False
) -> None:
    record.caller, record.revision = caller.id, catalog.revision
    if len(caller.identities) > 1:
        record.also = [Caller([each]).id for each in caller.identities[1:]]
    if target:
        record.kind, record.name = target.kind, target.name
    emit("toolbox_mcp.audit", "audit", msgspec.to_builtins(record, enc_hook=str), keep)


async def refusal_without_log(config: AuditConfig) -> AccessDenied | None:
    """What to raise in place of a call, while its record could not be written."""
    if not config.enabled or await catches_up():
        return None
    refused = "call" if config.required else "write"
    message = f"the server cannot write its audit log (standard error), so it runs no {refused}; try again"
    return AccessDenied(503, message, "audit/required", {"Retry-After": "5"})


def recorded_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Never pass secure ones."""
    return {name: _shortened(value) for name, value in arguments.items()}


def _shortened(value: Any) -> Any:
    text = value if isinstance(value, str) else json_text(value)
    return value if len(text) <= MAX_ARGUMENT_LENGTH else f"{text[:MAX_ARGUMENT_LENGTH]}... (cut)"
