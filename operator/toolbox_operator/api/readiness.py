"""Whether an object is served and, if it is not, why: the reasons of conditions and Events."""

from dataclasses import dataclass

from toolbox_mcp.facade.catalog import FieldPath, reasons
from toolbox_mcp.plugin.errors import ToolboxError

SERVING = "Serving"
PENDING = "Pending"
INVALID = reasons.INVALID
NAME_CLASH = reasons.NAME_CLASH
NOT_ALLOWED = "NotAllowed"
CATALOG_TOO_LARGE = "CatalogTooLarge"
MISSING_SECRET = "MissingSecret"
MISSING_REFERENCE = reasons.MISSING_REFERENCE
NOT_SELECTED = "NotSelected"
UNAUTHENTICATED = "Unauthenticated"
NOBODY_ALLOWED = "NobodyAllowed"
SOURCE_NOT_READY = reasons.SOURCE_NOT_READY
MEMBERS_NOT_READY = "MembersNotReady"
TOOLBOX_NOT_READY = "ToolboxNotReady"
SUSPENDED = "Suspended"
CONFLICT = "Conflict"
APPLY_FAILED = "ApplyFailed"
ROUTE_REFUSED = "RouteRefused"
UNREACHABLE = reasons.UNREACHABLE
LOGIN_FAILED = reasons.LOGIN_FAILED
TLS_FAILED = reasons.TLS_FAILED
SHARED_STATE_DOWN = reasons.SHARED_STATE_DOWN
ADMIN_REFUSED = "AdminRefused"
GRANT_FAILED = "GrantFailed"
ROLE_CONFLICT = "RoleConflict"
EXCESS_RIGHTS = "ExcessRights"
ROWS_EXPOSED = reasons.ROWS_EXPOSED
COLUMN_EXPOSED = "ColumnExposed"
"""A server pod may report further reasons, which are passed on as they are."""

STALLING_REASONS = frozenset({INVALID, NAME_CLASH, NOT_ALLOWED, CATALOG_TOO_LARGE})
"""Waiting will not mend these. Anything else may be about to arrive."""


@dataclass(frozen=True, slots=True)
class Readiness:
    """What the Ready condition says. `path` leads from the spec to the field at fault."""

    reason: str
    message: str
    path: FieldPath = ()

    @property
    def ready(self) -> bool:
        return self.reason == SERVING

    @property
    def stalled(self) -> bool:
        return self.reason in STALLING_REASONS


class NotReady(ToolboxError):
    """An object cannot be served as it stands."""

    def __init__(self, reason: str, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.readiness = Readiness(reason, message, path)


def readiness_of(error: Exception) -> Readiness:
    """Whatever goes wrong with one object must cost only that object, or no policy or deletion would ship."""
    if isinstance(error, NotReady):
        return error.readiness
    # The error's own text may quote a secret.
    return Readiness(INVALID, f"rendering it failed unexpectedly with {type(error).__name__}")
