"""How a statement will run. This is decided without a database, and at load if the statement is fixed."""

from enum import IntEnum
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from toolbox_mcp.sources.sql.analysis import Analysis
from toolbox_mcp.sources.sql.config import SqlSourceConfig
from toolbox_mcp.sources.sql.errors import StatementError, WriteRefused
from toolbox_mcp.sources.sql.transaction import WriteLimits

# Our own cancel comes first, since it gives the better error.
_GRACE = 2.0
_LONGEST_IDLE = 10.0
# The engines count these in milliseconds, as 32-bit integers.
_LONGEST = 2_000_000.0


class Mode(IntEnum):
    """In order of how much a statement may do."""

    READ_ONLY = 0
    """It runs under every guard that the engine has against writes."""
    READ = 1
    """Its text shows no write. The engine finds out whether one is hidden, as in a function."""
    TRANSACTION = 2
    """We commit it, once the whole result has been read."""
    AUTOCOMMIT = 3
    """It commits as it goes, as some DDL and procedures do."""


class ExecutionPlan(Struct, frozen=True):
    """An engine may change the mode, or refuse the plan, for reasons that only the database knows."""

    sql: str
    analysis: Analysis
    mode: Mode
    limits: WriteLimits | None = None
    """None when a write is committed whatever it changes."""
    caller_written: bool = False
    """The caller chose some of the text: cache nothing for it, and reset the session afterwards."""
    is_estimate: bool = False
    """Our own EXPLAIN of a caller's statement, whose rows the caller does not get."""

    @property
    def read_only(self) -> bool:
        return self.mode is Mode.READ_ONLY

    @property
    def writes(self) -> bool:
        return self.mode > Mode.READ

    def with_mode(self, mode: Mode) -> Self:
        return self if mode is self.mode else replace(self, mode=mode)

    def as_dry_run(self) -> "ExecutionPlan":
        """The same, but rolled back. Raises WriteRefused."""
        if self.read_only:
            return self
        limits = (self.limits or WriteLimits())._replace(dry_run=True)
        return _writable(self.sql, self.analysis, limits, self.caller_written)


class Backstops(NamedTuple):
    """After how many seconds a database ends a call's work itself. A frozen or dead server cancels none."""

    statement: float
    idle: float
    """Between the statements of a transaction, where we wait for nothing but the network."""

    @classmethod
    def after(cls, timeout: float) -> Self:
        return cls(min(timeout + _GRACE, _LONGEST), min(max(timeout / 3, _GRACE), _LONGEST_IDLE))


def make_plan(
    sql: str,
    analysis: Analysis,
    source: SqlSourceConfig,
    max_affected_rows: int | None = None,
    *,
    caller_written: bool = False,
) -> ExecutionPlan:
    """Raises StatementError if the source forbids the statement, and WriteRefused if the limit does."""
    if analysis.error:
        raise StatementError(analysis.error)
    if analysis.syntax_error and (source.read_only or source.carries_identity):
        raise StatementError(analysis.syntax_error)
    if source.read_only and analysis.writes:
        raise StatementError(f"the source is read-only, and the statement is refused: {analysis.writes}")
    if analysis.changes_session and source.carries_identity:
        raise StatementError(
            "the source passes the caller's identity to the database, and the statement could change it: "
            f"{analysis.writes}"
        )
    if caller_written and source.journal and source.journal.table_name in sql.lower():
        raise StatementError("a caller cannot choose SQL that names the source's journal")
    if analysis.discarded:
        raise StatementError(analysis.discarded)
    if source.read_only:
        return ExecutionPlan(sql, analysis, Mode.READ_ONLY, None, caller_written)
    limits = WriteLimits(max_affected_rows) if max_affected_rows else None
    return _writable(sql, analysis, limits, caller_written)


def own_read(sql: str, analysis: Analysis | None = None) -> ExecutionPlan:
    """The plan for a query that we wrote ourselves."""
    return ExecutionPlan(sql, analysis or Analysis(), Mode.READ_ONLY)


def _writable(
    sql: str, analysis: Analysis, limits: WriteLimits | None, caller_written: bool
) -> ExecutionPlan:
    if limits and (reason := analysis.uncountable if limits.counted else analysis.irreversible):
        raise WriteRefused(limits.refusal(reason))
    if not analysis.writes:
        mode = Mode.READ
    elif analysis.autocommits and not limits:
        mode = Mode.AUTOCOMMIT
    else:
        mode = Mode.TRANSACTION
    return ExecutionPlan(sql, analysis, mode, limits, caller_written)
