"""The audit log: one record for each call and each refusal, whatever the log level."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from toolbox_mcp.access import AccessDenied, Caller, Target
from toolbox_mcp.access.config import AuditConfig
from toolbox_mcp.plugin.footprint import Trail
from toolbox_mcp.plugin.writes import Stored
from toolbox_mcp.telemetry.logs import RecordForm, catches_up, json_text

MAX_ARGUMENT_LENGTH = 4096

_FIELDS = (
    *("caller", "also", "kind", "name", "source", "reads", "writes", "tables_incomplete"),
    *("decision", "rule", "outcome", "code", "write", "rows", "duration_ms", "revision"),
)

Decision = Literal["allowed", "refused", "blocked"]
Outcome = Literal["ok", "error", "cancelled", "unconfirmed", "input_required", "missing_capability"]


def record(
    config: AuditConfig,
    caller: Caller,
    target: Target | None,
    decision: Decision,
    rule: str,
    *,
    revision: str = "",
    outcome: Outcome | None = None,
    write: Stored | None = None,
    rows: int | None = None,
    seconds: float = 0.0,
    arguments: Mapping[str, Any] | None = None,
    ignored: Sequence[str] = (),
    source: str | None = None,
    trail: Trail | None = None,
    code: str | None = None,
    wrote: bool = False,
) -> None:
    """`target` is None when a token is refused before the request is read. Never pass secure arguments.

    `write` is what a failed call stored all the same. The log adds the time and the trace id.
    """
    if not config.enabled:
        return
    footprint, statement = (trail.footprint, trail.statement) if trail else (None, None)
    # What a caller wrote may name any number of tables, so its form is not kept.
    form = (_known_form if statement is None else _form)(
        caller.id,
        tuple(Caller([each]).id for each in caller.identities[1:]) if len(caller.identities) > 1 else None,
        target and target.kind,
        target and target.name,
        source or None,
        footprint and footprint.reads,
        footprint and footprint.writes,
        footprint and (footprint.partial or None),
        decision,
        rule,
        outcome,
        code or None,
        write,
        None if rows is None else ...,
        ...,
        revision,
    )
    more: dict[str, Any] = {"ignored": ignored} if ignored else {}
    if arguments is not None and config.arguments:
        more["arguments"] = {name: _shortened(value) for name, value in arguments.items()}
    if statement is not None and config.statements:
        more["statement"] = statement
    milliseconds = round(seconds * 1e6) / 1000
    numbers = (milliseconds,) if rows is None else (rows, milliseconds)
    form.emit(numbers, more, wrote or (config.required and decision != "refused"))


def _form(*values: object) -> RecordForm:
    """`values` are those of `_FIELDS`, with None for one that is left out."""
    fields = {name: value for name, value in zip(_FIELDS, values, strict=True) if value is not None}
    return RecordForm("toolbox_mcp.audit", "audit", fields)


_known_form = lru_cache(maxsize=1024)(_form)


async def require_log() -> None:
    """Raises AccessDenied while records cannot be written."""
    if not await catches_up():
        raise _no_log("call")


async def write_refusal(config: AuditConfig) -> AccessDenied | None:
    """What to raise in place of a write, while its record could not be written."""
    return _no_log("write") if config.enabled and not await catches_up() else None


def _no_log(refused: str) -> AccessDenied:
    message = (
        f"the server cannot write its audit log (standard error), so it runs no {refused}; try again soon"
    )
    return AccessDenied(503, message, "audit/required", {"Retry-After": "5"})


def _shortened(value: Any) -> Any:
    text = value if isinstance(value, str) else json_text(value)
    return value if len(text) <= MAX_ARGUMENT_LENGTH else f"{text[:MAX_ARGUMENT_LENGTH]}... (cut)"
