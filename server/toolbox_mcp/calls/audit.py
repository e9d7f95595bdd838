"""The audit log: one record for each call and each refusal, whatever the log level."""

from collections.abc import Mapping
from typing import Any, Literal

from toolbox_mcp.access import AccessDenied, Caller, Target
from toolbox_mcp.access.config import AuditConfig
from toolbox_mcp.catalog.model import Catalog
from toolbox_mcp.telemetry.logs import catches_up, emit, json_text

MAX_ARGUMENT_LENGTH = 4096

Decision = Literal["allowed", "refused", "blocked"]


def record_refusal(catalog: Catalog, caller: Caller, target: Target | None, rule: str) -> None:
    """For a request that never became a call. `target` is None when its token is refused."""
    record(catalog, caller, target, {"decision": "refused", "rule": rule, "duration_ms": 0.0})


def record(
    catalog: Catalog, caller: Caller, target: Target | None, details: Mapping[str, Any], *, keep: bool = False
) -> None:
    """Details that are None are left out. The log adds the time and the trace id."""
    if not catalog.settings.audit.enabled:
        return
    fields = {
        "caller": caller.id,
        "also": [Caller([each]).id for each in caller.identities[1:]] or None,
        "kind": target and target.kind,
        "name": target and target.name,
        **details,
        "revision": catalog.revision,
    }
    emit(
        "toolbox_mcp.audit", "audit", {key: value for key, value in fields.items() if value is not None}, keep
    )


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
