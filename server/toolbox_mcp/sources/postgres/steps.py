"""Several plans in one PostgreSQL transaction."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from toolbox_mcp.plugin import Call, Limits, Rows, Write
from toolbox_mcp.sources.postgres.driver import messages
from toolbox_mcp.sources.postgres.driver.connection import PostgresConnection
from toolbox_mcp.sources.postgres.driver.messages import Fields, warning_text
from toolbox_mcp.sources.postgres.driver.values import as_arguments, collect_rows, rows_affected
from toolbox_mcp.sources.postgres.system_catalog import Fetch, SystemCatalog
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.database import OpenTransaction
from toolbox_mcp.sources.sql.plan import ExecutionPlan


@dataclass(eq=False, repr=False)
class PostgresSteps(OpenTransaction):
    _connection: PostgresConnection
    _catalog: SystemCatalog
    _opening: Sequence[bytes]
    """Begins the transaction. It travels with the first statement."""
    _write: Write
    _has_cascades: Callable[[ExecutionPlan], Awaitable[bool]]
    _admit: Callable[[Fetch, ExecutionPlan], Awaitable[None]] | None
    _cascading: ExecutionPlan | None = None
    _is_open: bool = False

    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Rows:
        connection = self._connection
        if self._admit and call.name:
            await self._admit(self._fetch, plan)
        earlier = None
        if plan.limits and await self._has_cascades(plan):
            self._cascading = plan
            head = self._head()
            earlier = await connection.count_changes(plan, b"".join(head), len(head))
        texts = await self._bind(plan, values, call.limits)
        reply = await connection.run_step(self._head(), comment + plan.sql, texts, call.limits)
        own = rows_affected(reply) if plan.analysis.kind is Kind.ROW_WRITE else 0
        self.changed += own
        self.with_cascades += await connection.changes_since(earlier, plan, reply) if earlier else own
        if reply.columns is None:
            rows = Rows([], rows_affected(reply))
        else:
            encoder = self._catalog.encoders.get(reply.columns) or await self._catalog.new_encoder(
                reply.columns, connection.encoding, connection.fetch
            )
            rows = await collect_rows(reply, encoder, call.limits)
        rows.warnings = list(map(warning_text, reply.warnings))
        return rows

    async def _bind(self, plan: ExecutionPlan, values: Sequence[Any], limits: Limits) -> Fields:
        delimiters: Sequence[bytes | None] = ()
        if any(isinstance(value, list | tuple) for value in values):
            described = await self._connection.run_step(self._head(), plan.sql, None, limits)
            types = messages.read_parameter_types(described.parameters)
            delimiters = await self._catalog.array_delimiters(types, self._connection.fetch)
        return as_arguments(values, delimiters)

    async def _fetch(self, sql: str, values: Fields) -> list[Fields]:
        if head := self._head():
            await self._connection.run_step(head, "SELECT", [], Limits())
        return await self._connection.fetch(sql, values)

    def _head(self) -> Sequence[bytes]:
        was_open, self._is_open = self._is_open, True
        return () if was_open else self._opening

    async def run_deferred(self) -> None:
        connection, plan = self._connection, self._cascading
        earlier = plan and await connection.count_changes(plan)
        await connection.fetch("SET CONSTRAINTS ALL IMMEDIATE")
        if plan and earlier:
            self.with_cascades += (await connection.count_changes(plan))[0] - earlier[0]

    async def commit(self) -> None:
        self._is_open = False
        await self._connection.end_steps(self._write)

    async def close(self) -> None:
        if self._is_open and self._connection.idle:
            await self._connection.end_steps(None)
