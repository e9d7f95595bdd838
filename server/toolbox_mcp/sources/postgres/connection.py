"""One connection: running a query between its guards, and leaving nothing behind for the next caller."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from toolbox_mcp.plugin import Limits, SourceError, ToolError
from toolbox_mcp.sources.postgres import messages
from toolbox_mcp.sources.postgres.config import PostgresConfig
from toolbox_mcp.sources.postgres.errors import query_error
from toolbox_mcp.sources.postgres.login import Login, log_in
from toolbox_mcp.sources.postgres.messages import DESCRIBE_RESULT, SYNC, Fields, statement
from toolbox_mcp.sources.postgres.options import Options
from toolbox_mcp.sources.postgres.session import INTRODUCTION, UNLOCK, Session, plan_session
from toolbox_mcp.sources.postgres.statements import outlives_reset
from toolbox_mcp.sources.postgres.wire import Reply, Wire
from toolbox_mcp.sources.sql.database import Query

_BEGIN = statement("BEGIN")
_BEGIN_READ_ONLY = statement("BEGIN READ ONLY")
_ROLLBACK = statement("ROLLBACK")
_ROLLBACK_AND_UNLOCK = _ROLLBACK + statement(UNLOCK)
_CHECK_CONSTRAINTS = statement("SET CONSTRAINTS ALL IMMEDIATE")

_MOST_PREPARED = 256
_OWN_ROWS = 1024 * 1024
_STALE_PLAN = ("RevalidateCachedQuery", "FetchPreparedStatement")
_NEEDS_OWN_TRANSACTION = "PreventInTransactionBlock"


class Connection:
    session: Session
    pid: bytes | None
    server_start: bytes | None

    def __init__(self, login: Login, options: Options) -> None:
        self._login = login
        self._wire = Wire(login.transport)
        self._prepares = options.named_statements
        self._prepared: dict[str, bytes] = {}
        self._clean = True

    @classmethod
    async def open(cls, config: PostgresConfig, options: Options) -> Self:
        """Raises SourceError."""
        connection = cls(await log_in(config, options), options)
        try:
            await connection._introduce(config, options)
        except BaseException as error:
            connection.close()
            if isinstance(error, ToolError) and not isinstance(error, SourceError):
                raise SourceError("the database refused the source's settings", str(error)) from None
            raise
        return connection

    async def _introduce(self, config: PostgresConfig, options: Options) -> None:
        [[self.pid, self.server_start, date_style, float_digits]] = await self.fetch(INTRODUCTION)
        self.session = plan_session(
            options,
            [each.setting for each in config.claim_settings],
            pooled=self.pid != b"%d" % self._login.announced_pid,
            date_style=(date_style or b"").decode(),
            float_digits=int(float_digits or 0),
        )
        self._prepares = self._prepares and not self.session.pooled
        if self.session.setup:
            await self.fetch(self.session.setup)

    @property
    def usable(self) -> bool:
        return self._clean and self._wire.open and not self._wire.running

    @property
    def running(self) -> bool:
        return self._wire.running

    def close(self) -> None:
        self._wire.open = False
        self._login.close()

    async def fetch(self, sql: str, values: Sequence[bytes | None] = ()) -> list[Fields]:
        """The rows of a small query of our own."""
        reply = await self._wire.send(statement(sql, values) + SYNC, Reply(0, _OWN_ROWS))
        if reply.error:
            raise query_error(reply.error)
        return [row for run, _ in reply.runs for row in messages.read_rows(run)]

    async def describe(self, sql: str, claims: Sequence[bytes]) -> tuple[int, ...]:
        """The types of the placeholders. The statement is analysed but not run, and its locks are let go."""
        batch = _BEGIN_READ_ONLY + self._prelude(claims) + messages.parse(sql)
        self._clean = False
        reply = await self._wire.send(batch + messages.DESCRIBE_STATEMENT + _ROLLBACK + SYNC, Reply(-1, 0))
        if reply.in_transaction:
            await self._wire.send(_ROLLBACK + SYNC, Reply(-1, 0))
        self._clean = True
        if reply.error:
            raise query_error(reply.error)
        return messages.read_parameter_types(reply.parameters)

    async def run(
        self, query: Query, comment: str, values: Fields, claims: Sequence[bytes], limits: Limits
    ) -> Reply:
        """Raises ToolError. If the result is far past the byte limit, the query is still `running` after."""
        resets = query.caller_written or query.statement.changes_session
        if query.read_only:
            head, tail = _BEGIN_READ_ONLY, b"" if resets else _ROLLBACK_AND_UNLOCK
        elif resets and self.session.pooled:
            # An open transaction keeps the backend ours until it has been reset.
            head, tail = _BEGIN, _CHECK_CONSTRAINTS
        else:
            head = tail = b""
        prelude = self._prelude(claims)
        # Text on the wire is at most half as long again as its JSON, which bytea reaches.
        room = limits.max_bytes * 3 // 2 + 65536
        reply = Reply(bool(head) + bool(prelude), room, query.read_only or not query.statement.refusal)

        sql = comment + query.sql
        name, prepare = self._prepared.get(sql, b""), b""
        if not name:
            name = self._next_name() if self._prepares and not (resets or comment) else b""
            prepare = messages.parse(sql, name)
        bind, execute = messages.bind(values, name), messages.execute(limits.max_rows + 1)

        self._clean = False
        await self._wire.send(
            b"".join((head, prelude, prepare, bind, DESCRIBE_RESULT, execute, tail, SYNC)), reply
        )
        if not self._wire.running:
            if prepare and name and not reply.error:
                self._prepared[sql] = name
            if resets or reply.in_transaction or reply.settings_changed:
                retire = query.statement.changes_session and outlives_reset(query.sql)
                await self._reset(reply, commit=head is _BEGIN and not reply.error, retire=retire)
            else:
                self._clean = True
        if not reply.error:
            return reply
        routine = reply.error.get("R") if self.usable else None
        if routine in _STALE_PLAN and self._prepared:
            self._prepared.clear()
            return await self.run(query, comment, values, claims, limits)
        if routine == _NEEDS_OWN_TRANSACTION and self.session.pooled and not (query.read_only or claims):
            return await self._run_outside_transaction(sql, values)
        raise query_error(reply.error)

    async def _run_outside_transaction(self, sql: str, values: Fields) -> Reply:
        """For VACUUM and its like, which leave nothing on the session."""
        reply = await self._wire.send(statement(sql, values) + SYNC, Reply(0, 0))
        self._clean = not reply.settings_changed
        if reply.error:
            raise query_error(reply.error)
        return reply

    def _prelude(self, claims: Sequence[bytes]) -> bytes:
        if not self.session.prelude:
            return b""
        # Behind a pooler we need the pid while the query runs, in case it must be ended.
        return statement(self.session.prelude, claims) + (messages.FLUSH if self.session.pooled else b"")

    def _next_name(self) -> bytes:
        if len(self._prepared) >= _MOST_PREPARED:
            self._prepared.clear()
        return b"toolbox_%d" % len(self._prepared)

    async def _reset(self, reply: Reply, *, commit: bool, retire: bool) -> None:
        ending = ("COMMIT; " if commit else "ROLLBACK; ") if reply.in_transaction else ""
        self._prepared.clear()
        # A pooler closes the backend of a client that leaves in the middle of a transaction.
        script = ending + self.session.reset + ("; BEGIN" if retire else "")
        outcome = await self._wire.send(messages.script(script), Reply(0, 0))
        self._clean = not (outcome.error or retire)
        if commit and outcome.error and not outcome.tag:
            reply.error = outcome.error

    async def interrupt(self, patience: float) -> bytes | None:
        """Cancel the running query and close. Returns the backend's pid if the query may still be running."""
        with suppress(OSError, SourceError):
            async with asyncio.timeout(patience):
                await self._login.request_cancel()
                await self._wire.finish()
        self.close()
        if not self._wire.running:
            return None
        if not self.session.pooled:
            return self.pid
        return next((row[0] for row in messages.read_rows(self._wire.reply.earlier_row)), None)
