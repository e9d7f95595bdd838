"""One connection: running a query between its guards, and leaving nothing behind for the next caller.

A read takes one round trip. A write takes a second for its COMMIT, so whatever goes wrong before that, even
a lost connection, has certainly stored nothing.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import sub
from time import monotonic
from typing import Protocol, Self

from toolbox_mcp.plugin import Call, Limits, SourceError, ToolError, Write
from toolbox_mcp.sources.postgres.config import PostgresConfig, PostgresOptions
from toolbox_mcp.sources.postgres.driver import messages
from toolbox_mcp.sources.postgres.driver.login import Login, log_in
from toolbox_mcp.sources.postgres.driver.messages import SYNC, UTF8, Fields, Values, query_error, statement
from toolbox_mcp.sources.postgres.driver.session import (
    SERVER_FACTS,
    UNLOCK,
    ServerFacts,
    SessionSetup,
    session_setup,
)
from toolbox_mcp.sources.postgres.driver.values import as_array, rows_affected
from toolbox_mcp.sources.postgres.driver.wire import Reply, Wire
from toolbox_mcp.sources.sql import errors
from toolbox_mcp.sources.sql.analysis import Analysis
from toolbox_mcp.sources.sql.errors import QueryError, WriteRefused
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode
from toolbox_mcp.sources.sql.row_format import has_offset, lost_offset
from toolbox_mcp.sources.sql.transaction import Transaction, WriteLimits

# A prepared statement keeps its placeholders' types through a migration, and nothing announces one. A date
# placeholder for what is now a timestamp would go on dropping the time of day, with no error.
STATEMENT_LIFETIME = 1.0

_RUN = messages.DESCRIBE_RESULT + messages.EXECUTE
_RUN_DESCRIBED = messages.DESCRIBE_STATEMENT + _RUN
_ROLLBACK = statement("ROLLBACK")
_COMMIT = statement("COMMIT")
_ROLLBACK_AND_UNLOCK = _ROLLBACK + statement(UNLOCK)
_REPEATABLE_READ = statement("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
_STEPS = ExecutionPlan("", Analysis(), Mode.TRANSACTION)
_FORGET = statement("DEALLOCATE ALL")
_CHECK_CONSTRAINTS = statement("SET CONSTRAINTS ALL IMMEDIATE")
_CHANGES = """
SELECT pg_catalog.sum(pg_catalog.pg_stat_get_xact_tuples_updated(oid)
                      + pg_catalog.pg_stat_get_xact_tuples_deleted(oid)),
       pg_catalog.sum(pg_catalog.pg_stat_get_xact_tuples_inserted(oid))
           FILTER (WHERE relispartition OR relname = ANY ($1::pg_catalog.name[]))
FROM pg_catalog.pg_class WHERE relkind = 'r' AND relpersistence <> 't' AND oid >= 16384
"""

_MOST_PREPARED = 256
_OWN_ROWS = 1024 * 1024
_COMMIT_TIMEOUT = 1.0
# No such object, no right to it, or it is in use: VACUUM and its like find that out before they begin.
_REFUSED_AT_ONCE = ("42", "3D", "3F", "55006")
# time, timestamp and tsrange, and arrays of them.
_WITHOUT_ZONE = {1083, 1114, 3908, 1183, 1115, 3909}
_FIRST_USER_TYPE = 16384
_BASE_TYPES = """
WITH RECURSIVE bases(oid) AS (
    SELECT $1::pg_catalog.oid
    UNION SELECT greatest(typbasetype, typelem) FROM pg_catalog.pg_type JOIN bases USING (oid)
) SELECT oid FROM bases
"""


class Identity(Protocol):
    """How the database is told who calls, at the start of each transaction."""

    @property
    def expressions(self) -> Sequence[str]: ...

    def for_check(self, given: Sequence[bytes]) -> Sequence[bytes]:
        """The values to bind when there is no caller. `given` are stand-ins for the claims, if any."""


class PostgresConnection:
    session: SessionSetup
    server: ServerFacts

    def __init__(self, login: Login, options: PostgresOptions, identity: Identity | None) -> None:
        self._identity = identity
        self._login = login
        self._wire = Wire(login.transport)
        self._prepares = options.named_statements
        self._prepared: dict[str, bytes] = {}
        self._prepared_until = 0.0
        self._clean = True
        self.encoding = UTF8

    @classmethod
    async def open(
        cls, config: PostgresConfig, options: PostgresOptions, identity: Identity | None = None
    ) -> Self:
        """Raises SourceError."""
        connection = cls(await log_in(config, options), options, identity)
        try:
            await connection._set_up(config, options)
        except BaseException as error:
            connection.close()
            if isinstance(error, ToolError) and not isinstance(error, SourceError):
                raise SourceError("the database refused the source's settings", str(error)) from None
            raise
        return connection

    async def _set_up(self, config: PostgresConfig, options: PostgresOptions) -> None:
        [row] = await self.fetch(SERVER_FACTS)
        self.server = ServerFacts(*map(messages.as_str, row))
        if not self.server.suits(options.target):
            raise errors.unreachable(f"{config.host}:{config.port}", f"the server is not {options.target}")
        claims = self._identity.expressions if self._identity else ()
        pooled = self.server.pid != str(self._login.announced_pid)
        self._session_for = lru_cache(8)(partial(session_setup, options, claims, self.server, pooled=pooled))
        self.session = self._session_for(Limits().timeout)
        self._prepares = self._prepares and not pooled
        if self.session.setup:
            await self.fetch(self.session.setup)
        self.encoding = self._wire.encoding = self.session.encoding

    @property
    def usable(self) -> bool:
        return self._clean and self._wire.open and not self._wire.running

    @property
    def idle(self) -> bool:
        """It can `fetch`, though it may not be fit for another call."""
        return self._wire.idle

    @property
    def running(self) -> bool:
        return self._wire.running

    def close(self) -> None:
        self._wire.open = False
        self._login.close()

    async def ping(self) -> None:
        await self._wire.send(messages.script(""), Reply(0, 0))

    async def fetch(self, sql: str, values: Values = ()) -> list[Fields]:
        """The rows of a small query of our own."""
        reply = await self._wire.send(statement(sql, self.encoded(values)) + SYNC, Reply(0, _OWN_ROWS))
        if reply.error:
            error = query_error(reply.error)
            if isinstance(error, QueryError):
                error.show_own_values(sql, list(map(messages.as_str, values)))
            raise error
        return self.rows_of(reply)

    def rows_of(self, reply: Reply) -> list[Fields]:
        rows = (row for run, _ in reply.runs for row in messages.read_rows(run))
        return [messages.as_utf8(row, self.encoding) for row in rows]

    async def describe(self, sql: str, claims: Sequence[bytes]) -> tuple[int, ...]:
        """The types of the placeholders. The statement is analysed but not run, and its locks are let go."""
        reply = await self.dry_run(messages.parse(self.encode(sql)) + messages.DESCRIBE_STATEMENT, 0, claims)
        if reply.error:
            raise query_error(reply.error)
        return messages.read_parameter_types(reply.parameters)

    async def dry_run(self, batch: bytes, before: int, claims: Sequence[bytes]) -> Reply:
        """In a read-only transaction that leaves nothing. `before` statements precede the wanted one."""
        claims = self._identity.for_check(claims) if self._identity else ()
        head = [*self.session.begin_read_only, *self._prelude(claims)]
        self._clean = False
        self._prepared.clear()
        reply = await self._wire.send(
            b"".join((*head, batch, _FORGET, _ROLLBACK, SYNC)), Reply(len(head) + before, _OWN_ROWS)
        )
        if reply.in_transaction:
            await self._wire.send(messages.script("ROLLBACK; DEALLOCATE ALL"), Reply(-1, 0))
        self._clean = True
        return reply

    def forget_statements(self) -> None:
        self._prepared.clear()

    async def run(
        self, plan: ExecutionPlan, comment: str, values: Values, claims: Values, call: Call
    ) -> Reply:
        """The reply holds the database's error, if any. After a read that was cut, it may be `running`."""
        limits, sql, session = call.limits, comment + plan.sql, self.session
        if plan.mode is Mode.AUTOCOMMIT and not session.pooled:
            return await self._run_autocommit(plan, sql, values, call, is_code=True)
        if limits.timeout != session.timeout:
            session = self._session_for(limits.timeout)
        resets = plan.caller_written or plan.analysis.changes_session
        read_only, writes = plan.read_only, plan.writes
        head: Sequence[bytes] = ()
        tail = b""
        resets_at_once = resets and not (writes or plan.limits or plan.analysis.outlives_reset)
        if resets_at_once:
            head, end = (session.begin_read_only, _ROLLBACK) if read_only else (session.begin, _COMMIT)
            tail = end + session.reset_in_batch
            self._prepared.clear()
        elif read_only:
            head, tail = session.begin_read_only, b"" if resets else _ROLLBACK_AND_UNLOCK
        elif writes or (session.pooled and (resets or len(session.begin) > 1)):
            # Behind a pooler, an open transaction also keeps the backend ours until it has been reset.
            head, tail = session.begin, _CHECK_CONSTRAINTS
        elif not resets:
            tail = session.after_read
        if session is not self.session:
            # Should the batch never be sent, the connection must not be taken for what it is not.
            head, self.session, self._clean = (*session.retime, *head), session, False
        earlier = None
        if writes and plan.limits and plan.limits.cascades:
            # The counters may still hold earlier transactions, and stand still only within one.
            self._clean = False
            earlier, head = await self.count_changes(plan, b"".join(head), len(head)), ()

        zoned = self._with_offsets(values)
        if self.encoding != UTF8:
            values, claims = self.encoded(values), self.encoded(claims)
        if (now := monotonic()) > self._prepared_until or len(self._prepared) > _MOST_PREPARED:
            self._prepared.clear()
            self._prepared_until = now + STATEMENT_LIFETIME
        keeps = self._prepares and not (resets or comment or zoned)
        # The types of its placeholders come with the rows, and a write waits for our COMMIT.
        query = self._bound(sql, values, keeps) + (_RUN_DESCRIBED if zoned else _RUN)
        if session.prelude:
            head = (*head, self._bound(session.prelude, claims, keeps) + session.run_prelude)
        if sweeps := tail is session.after_read:
            tail += self._bound(session.restore, (), keeps) + messages.EXECUTE

        self._clean = False
        reply = Reply(len(head), _room(limits.max_bytes), limits.max_rows, not writes)
        await self._wire.send(b"".join((*head, query, tail, SYNC)), reply)
        if reply.error:
            self._prepared.clear()  # The server may have skipped preparing some.
        if zoned and not reply.error and (refusal := await self._lost_offset(zoned, reply.parameters)):
            if self._wire.idle:
                reply.error = {"C": refusal.code}
                await self._end(plan, reply, Write())
            raise refusal
        if reply.room < 0 and not writes:
            # What the query met beyond the limit is no part of the answer.
            failed, reply.error = reply.error, None
            if failed or not self._wire.idle:
                return reply
        transaction = Transaction(plan.limits) if plan.limits else None
        if transaction and writes and not reply.error:
            transaction.changed = rows_affected(reply)
            if earlier:
                transaction.changed = await self.changes_since(earlier, plan, reply)
        if resets_at_once and not reply.error:
            resets = reply.settings_changed = False
        elif resets_at_once and reply.before < -1:
            reply.error = None  # Only the reset has failed, and it is tried again.
        elif sweeps:
            reply.settings_changed = False  # Before version 14, the server reports what we put back.
        if resets or reply.in_transaction or reply.settings_changed:
            await self._end(plan, reply, call.write if writes else Write(), transaction)
        else:
            self._clean = True
        if transaction and transaction.refusal:
            raise WriteRefused(transaction.refusal)
        if reply.error:
            reply.runs.clear()
            if writes and _needs_own_transaction(reply) and self.usable:
                return await self._run_autocommit(plan, sql, values, call, is_code=False)
        return reply

    def begin_steps(self, claims: Sequence[bytes], timeout: float, *, is_isolated: bool) -> list[bytes]:
        """What must precede the first step."""
        session = self.session if timeout == self.session.timeout else self._session_for(timeout)
        head = [*(() if session is self.session else session.retime), *session.begin]
        self.session, self._clean = session, False
        if is_isolated:
            head.append(_REPEATABLE_READ)
        return [*head, *self._prelude(claims)]

    async def run_step(self, head: Sequence[bytes], sql: str, values: Fields | None, limits: Limits) -> Reply:
        """Leaves the transaction open. Without `values` it is only described. Raises ToolError."""
        batch = messages.parse(self.encode(sql))
        zoned = self._with_offsets(values or [])
        if zoned or values is None:
            batch += messages.DESCRIBE_STATEMENT
        if values is not None:
            batch += messages.bind(self.encoded(values)) + _RUN
        reply = Reply(len(head), _room(limits.max_bytes), limits.max_rows)
        await self._wire.send(b"".join((*head, batch, SYNC)), reply)
        if reply.error:
            raise query_error(reply.error)
        if zoned and (refusal := await self._lost_offset(zoned, reply.parameters)):
            raise refusal
        return reply

    async def end_steps(self, write: Write | None) -> None:
        """Commits, or without a `write` rolls back. Raises ToolError."""
        # After an error, the server would answer COMMIT with a rollback that looks like success.
        reply = Reply(0, 0, in_transaction=True, error=self._wire.reply.error if write else None)
        ending = Transaction(WriteLimits(dry_run=write is None))
        await self._end(_STEPS, reply, write or Write(), ending)
        if reply.error:
            raise query_error(reply.error)

    async def changes_since(self, earlier: Sequence[int], plan: ExecutionPlan, reply: Reply) -> int:
        """The rows that a statement has changed, with its cascades. `earlier` is from `count_changes`."""
        own = rows_affected(reply)
        changed, inserted = map(sub, await self.count_changes(plan), earlier)
        own_inserts = min(own, inserted) if reply.tag.startswith((b"INSERT", b"MERGE")) else 0
        return max(own, int(changed + own_inserts))

    async def count_changes(self, plan: ExecutionPlan, head: bytes = b"", before: int = 0) -> list[int]:
        """The rows updated or deleted anywhere so far, and those inserted into the statement's own tables."""
        targets = self.encoded([as_array(list(plan.analysis.mentions.targets))])
        reply = await self._wire.send(head + statement(_CHANGES, targets) + SYNC, Reply(before, _OWN_ROWS))
        if reply.error:
            raise query_error(reply.error)
        return [int(count or 0) for count in messages.read_rows(reply.runs[0][0])[0]]

    async def _run_autocommit(
        self, plan: ExecutionPlan, sql: str, values: Values, call: Call, *, is_code: bool
    ) -> Reply:
        """For what commits by itself: a procedure that does, or VACUUM and its like."""
        if plan.limits:
            raise WriteRefused(plan.limits.refusal("it commits by itself"))
        if self.session.needs_transaction:
            raise ToolError(
                "unable to execute query: this statement cannot run in a transaction, and behind a pooler "
                "the source's settings hold only in one; use a source that connects directly"
            )
        if zoned := self._with_offsets(values):
            described = await self.dry_run(
                messages.parse(self.encode(sql)) + messages.DESCRIBE_STATEMENT, 0, ()
            )
            if refusal := await self._lost_offset(zoned, described.parameters):
                raise refusal
        batch = messages.parse(self.encode(sql)) + messages.bind(self.encoded(values)) + _RUN + SYNC
        session = self._session_for(call.limits.timeout)
        head = () if session is self.session else session.retime
        reply = Reply(len(head), _room(call.limits.max_bytes), call.limits.max_rows)
        self._clean, self.session = False, session
        call.write.sent()
        await self._wire.send(b"".join((*head, batch)), reply)
        if not reply.error:
            call.write.committed()
        elif not reply.started or (not is_code and reply.error.get("C", "").startswith(_REFUSED_AT_ONCE)):
            call.write.rolled_back()
        if self.session.pooled:
            self._clean = not reply.settings_changed
        else:
            await self._end(plan, reply, call.write)
        return reply

    def _with_offsets(self, values: Values) -> list[int]:
        """The numbers of the placeholders whose values hold a time with an offset."""
        return [
            number
            for number, value in enumerate(values, 1)
            if value and b":" in value and has_offset(value.decode(), in_utc=self.session.in_utc)
        ]

    async def _lost_offset(self, numbers: Sequence[int], description: bytes) -> QueryError | None:
        """PostgreSQL drops the offset in silence if the placeholder's type has no zone."""
        for number, oid in enumerate(messages.read_parameter_types(description), 1):
            if number not in numbers:
                continue
            types = {oid}
            if oid >= _FIRST_USER_TYPE and self._wire.idle:
                types = {int(base or 0) for [base] in await self.fetch(_BASE_TYPES, [b"%d" % oid])}
            if types & _WITHOUT_ZONE:
                return QueryError(f"unable to execute query: {lost_offset(f'${number}')}", "22007")
        return None

    async def _end(
        self, plan: ExecutionPlan, reply: Reply, write: Write, transaction: Transaction | None = None
    ) -> None:
        """End the transaction and reset the session, as far as needed. A failed commit is `reply.error`."""
        commits = reply.in_transaction and not (reply.error or plan.read_only)
        if transaction and not transaction.commits:
            commits = False
        steps = ["COMMIT" if commits else "ROLLBACK"] if reply.in_transaction else []
        ran = not _needs_own_transaction(reply)
        retires = ran and plan.analysis.outlives_reset
        if not commits or plan.caller_written or plan.analysis.changes_session or reply.settings_changed:
            self._prepared.clear()
            steps.append(self.session.reset)
        else:
            steps.append(self.session.after_write)
        if retires:
            # A pooler closes the backend of a client that leaves in the middle of a transaction.
            steps.append("BEGIN")
        outcome = Reply(0, 0)
        if commits and self._wire.open:
            write.sent()
        try:
            await self._wire.send(messages.script("; ".join(steps)), outcome)
        except SourceError:
            if commits and not outcome.tag:
                raise
        except asyncio.CancelledError:
            if commits:
                await self._wire.finish(_COMMIT_TIMEOUT)
            raise
        else:
            self._clean = not (outcome.error or retires)
        finally:
            if commits and outcome.tag:
                write.committed()
            elif commits and outcome.error and "R" in outcome.error and not self._wire.running:
                write.rolled_back()
        if commits and not outcome.tag:
            reply.error, reply.started = outcome.error, True

    def _prelude(self, claims: Sequence[bytes]) -> list[bytes]:
        sql = self.session.prelude
        return [self._bound(sql, self.encoded(claims), False) + self.session.run_prelude] if sql else []

    def _bound(self, sql: str, values: Values, keep: bool) -> bytes:
        """The messages that make it ready to run. With `keep`, it stays prepared for the next calls."""
        if not keep:
            return messages.parse(self.encode(sql)) + messages.bind(values)
        if name := self._prepared.get(sql):
            return messages.bind(values, name) if values else _bind_nothing(name)
        name = b"toolbox_%d" % len(self._prepared)
        prepare = messages.parse(self.encode(sql), name)
        self._prepared[sql] = name
        return prepare + messages.bind(values, name)

    def encode(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError:
            raise ToolError(f"a character is not in the database's encoding, {self.encoding}") from None

    def encoded(self, values: Values) -> Values:
        if self.encoding == UTF8:
            return values
        return [value and self.encode(value.decode()) for value in values]

    async def interrupt(self, seconds: float) -> bytes | None:
        """Cancel the running query and close. Returns the backend's pid if the query may still be running."""
        with suppress(OSError):
            async with asyncio.timeout(seconds):
                await self._login.request_cancel()
                await self._wire.finish(seconds)
        self.close()
        if not self._wire.running:
            return None
        if not self.session.pooled:
            return self.server.pid.encode()
        return next((row[0] for row in messages.read_rows(self._wire.reply.earlier_row)), None)


_bind_nothing = lru_cache(_MOST_PREPARED)(partial(messages.bind, ()))


def _needs_own_transaction(reply: Reply) -> bool:
    """With a context, the error came from within a function, where nothing would help."""
    error = reply.error or {}
    return error.get("R") == "PreventInTransactionBlock" and "W" not in error


def _room(max_bytes: int) -> int:
    """Text on the wire is at most half as long again as its JSON, which bytea reaches."""
    return max_bytes * 3 // 2 + 65536
