"""How a statement is committed, and how to learn what one that failed has stored.

The server does not say: a table without transactions keeps the rows before the fault, and a procedure
may have committed on its way.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

from asyncmy.constants import ER
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import ToolError, Write
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire, Outcome, code_and_text
from toolbox_mcp.sources.sql.errors import WriteRefused
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode
from toolbox_mcp.sources.sql.transaction import Transaction

# A deadlock, a server that has turned read-only, and a conflict in group replication.
_COMMIT_REFUSED = {1213, 1290, 3101}
# Killed, or out of time. Either can be reported of DDL that has taken effect.
_INTERRUPTED = {1317, 1969, 3024}
_STATEMENTS_RUN = "SHOW SESSION STATUS WHERE LEFT(Variable_name, 4) = 'Com_' AND Value <> '0'"
_CHANGES = """
SHOW SESSION STATUS WHERE Variable_name IN ('Handler_update', 'Handler_delete')
    OR LEFT(Variable_name, 10) IN ('Com_insert', 'Com_replac', 'Com_update', 'Com_delete')
"""
_STORES_NOTHING = re.compile(
    r"Com_(select|do|set_option|change_db|admin_commands|(show|stmt)_\w+|(re)?signal|get_diagnostics"
    r"|call_procedure|begin|rollback|xa_start)"
)
_WRITES_ROWS = re.compile(r"Com_(insert|replace|update|delete)(_select|_multi)?")
_NUMBERS = re.compile(rb"[0-9]+")


class MysqlTransaction(Transaction):
    """Ends a plan that writes, and marks on `write` what it has stored."""

    def __init__(self, wire: MysqlWire, plan: ExecutionPlan, write: Write) -> None:
        super().__init__(plan.limits)
        self._wire = wire
        self._statement = plan.analysis
        self._autocommit = plan.mode is Mode.AUTOCOMMIT
        self._write = write
        write.sent()

    async def end(self, wanted: bool, fires_triggers: bool = True, reset: bytes = b"") -> ToolError | None:
        """Call when the whole result has been read. Returns the error for the caller, if there is one."""
        if self._autocommit and self._wire.get_transaction_status():
            await self._settle_autocommit(0)
            return ToolError(
                "the SQL left a transaction open, so it was rolled back; a transaction cannot span calls"
            )
        if self._autocommit:
            self._write.committed()
            return None
        if self.limits.counted:
            kinds, outcomes = self._statement.row_counts, list(self._wire.outcomes)
            if fires_triggers:
                self.changed = await count_changes(self._wire, kinds, outcomes)
            else:
                self.changed = rows_changed(kinds, outcomes)
        if wanted and self.commits:
            await self._commit(reset)
            return None
        await self._roll_back()
        return WriteRefused(self.refusal) if self.refusal else None

    async def fail(self, error: MySQLError) -> None:
        await (self._settle_autocommit(code_and_text(error)[0]) if self._autocommit else self._roll_back())

    async def _commit(self, reset: bytes) -> None:
        try:
            await self._wire.send("COMMIT AND NO CHAIN NO RELEASE", reset)  # Whatever completion_type says.
            await self._wire.columns()
        except MySQLError as error:
            if code_and_text(error)[0] in _COMMIT_REFUSED:
                await self._roll_back()
            raise
        self._write.committed()

    async def _roll_back(self) -> None:
        # After a deadlock the server has rolled back already, and has warned then.
        warned = [code for _, code, _ in await self._wire.show_warnings()]
        await self._wire.send("ROLLBACK AND NO CHAIN NO RELEASE")
        await self._wire.columns()
        if self._wire.warnings or ER.WARNING_NOT_COMPLETE_ROLLBACK in warned:
            self._write.committed()  # A table without transactions has kept its part.
        self._write.rolled_back()

    async def _settle_autocommit(self, code: int) -> None:
        """Clear the doubt, where that is certain, about SQL that failed or left a transaction open."""
        if self._statement.atomic:
            if code not in _INTERRUPTED:
                self._write.rolled_back()
            return
        # The session's counters start anew with each call, and include the statements inside a procedure.
        counts = dict(await self._wire.fetch(_STATEMENTS_RUN))
        writing = [name for name in counts if not _STORES_NOTHING.fullmatch(name)]
        if "Com_set_option" not in counts:
            return  # The counters are not kept: a SET follows each reset, and another begins a write.
        if not writing:
            self._write.rolled_back()
        elif (
            self._statement.keyword in ("BEGIN", "START")
            and (counts.get("Com_begin"), counts["Com_set_option"]) == ("1", "2")
            and not counts.keys() & {"Com_rollback", "Com_call_procedure"}
            and all(map(_WRITES_ROWS.fullmatch, writing))
            and code != ER.LOCK_DEADLOCK
        ):
            await self._roll_back()  # All of it ran in the caller's one transaction.


async def count_changes(wire: MysqlWire, kinds: Sequence[str], outcomes: Sequence[Outcome]) -> int:
    """Of all the call's statements. The session's counters include what triggers do, even hidden ones."""
    if not (changed := rows_changed(kinds, outcomes)):
        return 0
    counts = {name: int(value) for name, value in await wire.fetch(_CHANGES)}
    statements = sum(count for name, count in counts.items() if _WRITES_ROWS.fullmatch(name))
    # Without a trigger the statement's own count is exact, while these include temporary tables.
    if statements <= sum(kind != "SELECT" for kind in kinds):
        return changed
    inserted = sum(map(_inserted, kinds, outcomes))
    return max(changed, inserted + counts["Handler_update"] + counts["Handler_delete"])


def rows_changed(kinds: Iterable[str], outcomes: Iterable[Outcome]) -> int:
    """The total of statements of these `Analysis.row_counts`. A last comment has an outcome of its own."""
    return sum(map(_changed, chain(kinds, repeat("")), outcomes))


def _inserted(kind: str, outcome: Outcome) -> int:
    """Those of its changed rows that the server did not count twice."""
    return 0 if kind in ("UPDATE", "DELETE") else max(0, 2 * _changed(kind, outcome) - outcome.rows)


def _changed(kind: str, outcome: Outcome) -> int:
    """The server counts a row twice when it is replaced, or updated by an upsert."""
    count = outcome.rows
    if kind == "SELECT":
        return 0
    if outcome.summary is None or not count or kind not in ("REPLACE", "UPSERT", "UPSERT IGNORE"):
        return count
    # Records, duplicates and warnings, in the session's language. A single row has no summary.
    numbers = list(map(int, _NUMBERS.findall(outcome.summary)))
    records, duplicates = numbers[:2] if numbers else (1, count - 1)
    if kind == "REPLACE":
        return max(records, duplicates)
    return min(records, count) if kind == "UPSERT IGNORE" else count - duplicates
