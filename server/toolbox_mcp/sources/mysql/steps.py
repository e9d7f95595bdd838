"""Several plans in one MySQL transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import Call, Rows, Write
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.mysql.driver.connection import MysqlSession, can_run_at_once
from toolbox_mcp.sources.mysql.driver.transaction import MysqlTransaction, count_changes, rows_changed
from toolbox_mcp.sources.mysql.driver.values import as_argument
from toolbox_mcp.sources.mysql.driver.wire import Outcome, is_connection_lost, query_error
from toolbox_mcp.sources.mysql.verify import check_write_limits
from toolbox_mcp.sources.sql.analysis import Analysis, Kind
from toolbox_mcp.sources.sql.database import OpenTransaction
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode

WHOLE = ExecutionPlan("", Analysis(), Mode.TRANSACTION)
"""Stands for all the steps, where a session is set up and cleared."""


class MysqlSteps(OpenTransaction):
    def __init__(self, session: MysqlSession, write: Write) -> None:
        self._session = session
        self._wire = session.wire
        self._write = write
        self._is_open = self._is_first = True
        self._is_lost = False
        self._kinds: list[str] = []
        self._outcomes: list[Outcome] = []

    async def isolate(self) -> None:
        """Under any other level, a query reads a snapshot while a write sees the newest rows."""
        with self._errors():
            await self._wire.fetch("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")

    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Rows:
        session, sql = self._session, comment + plan.sql
        with self._errors():
            await check_write_limits(self._wire, plan)
            bound = list(map(as_argument, values))
            at_once, self._is_first = self._is_first and can_run_at_once(plan, bound), False
            prepared = None if at_once else await session.prepare(plan, sql)
            rows = await session.execute(plan, prepared or sql, bound, call, at_once=at_once, is_step=True)
            if plan.analysis.kind is Kind.ROW_WRITE:
                self._kinds += plan.analysis.row_counts[:1]
                self._outcomes += self._wire.outcomes[:1]
                self.changed = self.with_cascades = rows_changed(self._kinds, self._outcomes)
                if plan.limits and plan.limits.counted:
                    self.with_cascades = await count_changes(self._wire, self._kinds, self._outcomes)
        return rows

    async def execute_own(self, plan: ExecutionPlan, values: Sequence[str | int | None], call: Call) -> int:
        """As text, since preparing it would take a round trip more."""
        first, *rest = plan.sql.split("?")
        sql = first + "".join(_literal(value) + text for value, text in zip(values, rest, strict=True))
        with self._errors():
            self._session.running = True
            await self._wire.send(sql)
            await self._wire.columns()
            self._session.running = False
        return self._wire.affected

    async def commit(self) -> None:
        self._is_open = False
        transaction = MysqlTransaction(self._wire, WHOLE, self._write)
        with self._errors():
            await transaction.end(wanted=True, reset=self._session.for_reads)

    async def close(self) -> None:
        if self._is_lost or self._session.running or not self._wire.alive:
            return
        with self._errors():
            if self._is_open:
                await self._wire.send("ROLLBACK AND NO CHAIN NO RELEASE")
                await self._wire.columns()
                if self._wire.warnings:  # A table has lost its transactions since the tool was checked.
                    self._write.committed()
                    self._write.rolled_back()
            self._session.end(WHOLE)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except MySQLError as error:
            self._session.running, self._is_lost = False, is_connection_lost(error)
            raise query_error(error) from None


def _literal(value: str | int | None) -> str:
    if value is None:
        return "NULL"
    return DIALECT.literal(value) if isinstance(value, str) else f"{value:d}"
