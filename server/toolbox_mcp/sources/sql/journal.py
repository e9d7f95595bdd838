"""The journal: a table in the source's own database, with a row for each guarded write and each proposal.

A write and its row are committed together. The unique `call_key` lets only one of two equal calls do that,
on whichever replicas they run. Times are the database's, so replicas need not agree on one.
"""

import asyncio
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, Self, TypeVar

import msgspec

from toolbox_mcp.plugin import Limits, Rows, SourceError, ToolError, Write
from toolbox_mcp.plugin.call import own_call
from toolbox_mcp.plugin.errors import Inconclusive
from toolbox_mcp.secrets import redacted_json, spellings_of
from toolbox_mcp.sources.sql.config import JournalConfig
from toolbox_mcp.sources.sql.database import Database, OpenTransaction
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode
from toolbox_mcp.sources.sql.transaction import WriteLimits

T = TypeVar("T")
State = Literal["waiting", "approved", "declined", "lapsed", "done"]

FORMAT = 1
MOST_STORED_BYTES = 64 * 1024
"""Of a result, and of a call's arguments."""
MOST_WAITING = 100
"""Proposals of one caller."""
MOST_LISTED = 200

_PRUNE_INTERVAL = 60.0
_UPKEEP_TIMEOUT = 4.0
_BATCH = 1000
_LIMITS = Limits(max_bytes=8 << 20)

_CREATE = """CREATE TABLE IF NOT EXISTS {table} (
  id varchar(32) NOT NULL PRIMARY KEY, format integer NOT NULL, call_key varchar(64) UNIQUE,
  state varchar(16) NOT NULL, tool text NOT NULL, caller text NOT NULL,
  created_at bigint NOT NULL, expires_at bigint NOT NULL, applied_at bigint,
  decided_by text, decided_at bigint, reason text, details {long_text} NOT NULL, result {long_text}
){options}"""
# The dots keep SQLite's driver from decoding a text that looks like JSON.
_READ = """SELECT id, format, state, tool, caller, created_at, expires_at, {now} AS now_at,
  decided_by, concat('.', reason) AS reason, concat('.', details) AS details,
  concat('.', result) AS result FROM {table} WHERE """
_WAITS = "call_key IS NOT NULL AND state = 'waiting' AND expires_at > {now} AND format = {format}"
_PROPOSE = """INSERT INTO {table} (id, format, call_key, state, tool, caller, created_at, expires_at, details)
  VALUES (?, {format}, ?, 'waiting', ?, ?, {now}, {now} + ?, ?)"""
_RECORD = """INSERT INTO {table}
  (id, format, call_key, state, tool, caller, created_at, applied_at, expires_at, details, result)
  VALUES (?, {format}, ?, 'done', ?, ?, {now}, {now}, {now} + ?, ?, ?)"""
_APPLY = """UPDATE {table} SET state = 'done', call_key = ?, applied_at = {now}, expires_at = {now} + ?,
  result = ? WHERE id = ? AND state = 'approved' AND expires_at > {now}"""
_DECIDE = """UPDATE {table} SET state = ?, decided_by = ?, decided_at = {now}, reason = ?
  WHERE id = ? AND state = 'waiting' AND expires_at > {now}"""
_RELEASE = """UPDATE {table} SET call_key = NULL,
  state = CASE WHEN state IN ('waiting', 'approved') THEN 'lapsed' ELSE state END WHERE """
_DELETE = "DELETE FROM {table} WHERE "
_EXPIRED = "call_key IS NOT NULL AND expires_at <= {now} AND format = {format}"


class StoredRows(msgspec.Struct, omit_defaults=True, rename="camel"):
    """Rows as they were before any mask, since whoever reads them may have other masks."""

    sql: str
    """Its author's, from which a reader's masks are traced."""
    rows: list[msgspec.Raw]
    columns: Sequence[str] = ()
    affected: int | None = None
    truncated: str | None = None
    repeat_mark: str = ""
    changed_nothing: bool = False

    @classmethod
    def of(cls, rows: Rows, sql: str, secure: Sequence[str]) -> Self:
        kept, room, truncated = [], MOST_STORED_BYTES, rows.truncated
        for item in rows.items:
            if (room := room - len(item)) < 0:
                truncated = f"the journal's limit of {MOST_STORED_BYTES} bytes"
                break
            kept.append(item)
        items = list(map(msgspec.Raw, redacted_json(kept, spellings_of(secure), is_cut=False)))
        return cls(sql, items, rows.columns, rows.affected, truncated, rows.repeat_mark, rows.changed_nothing)

    def as_rows(self) -> Rows:
        return Rows(
            list(map(bytes, self.rows)),
            self.affected,
            self.truncated,
            columns=self.columns,
            repeat_mark=self.repeat_mark,
            changed_nothing=self.changed_nothing,
        )


class Details(msgspec.Struct, omit_defaults=True, rename="camel"):
    """What was asked for, and what it does."""

    definition: str
    """A digest of the tool."""
    names: Sequence[str]
    """All that the caller's tokens call the caller."""
    claims: Mapping[str, Any]
    """Those by which the source chose the caller's rows."""
    arguments: msgspec.Raw
    effect: str
    """A digest of the three below."""
    rows_changed: int
    before: StoredRows | None = None
    after: StoredRows | None = None


class Entry(msgspec.Struct):
    """A row of the table."""

    id: str
    format: int
    state: str
    tool: str
    caller: str
    created_at: int
    expires_at: int
    now_at: int
    decided_by: str | None
    dotted_reason: str | None = msgspec.field(name="reason")
    encoded_details: str = msgspec.field(name="details")
    encoded_result: str | None = msgspec.field(name="result")

    @property
    def has_expired(self) -> bool:
        return self.expires_at <= self.now_at

    @property
    def reason(self) -> str:
        return (self.dotted_reason or "")[1:]

    @property
    def details(self) -> Details:
        return self._decoded(self.encoded_details, Details)

    @property
    def result(self) -> StoredRows:
        return self._decoded(self.encoded_result or "", StoredRows)

    def _decoded(self, text: str, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(text[1:].encode(), type=kind)
        except msgspec.DecodeError:
            raise ToolError(f"the journal's entry {self.id} is damaged, so nothing was done") from None


class Taken(ToolError):
    """Another call has the key, or has used the approval."""

    def __init__(self) -> None:
        super().__init__("the same call is being made elsewhere, so this one stored nothing; call again")


def create_journal_sql(dialect: Dialect, table: str) -> str:
    return _sql(dialect, table, _CREATE)


def _sql(dialect: Dialect, table: str, text: str) -> str:
    support = dialect.transaction_support
    text = text.format(
        table=dialect.quote(*table.split(".")),
        format=FORMAT,
        now=support.now,
        long_text=support.long_text,
        options=support.table_options,
    )
    first, *rest = text.split("?")
    return first + "".join(dialect.numbered_placeholder.format(n) + each for n, each in enumerate(rest, 1))


@lru_cache(maxsize=256)
def _plan(dialect: Dialect, table: str, text: str) -> ExecutionPlan:
    sql = _sql(dialect, table, text)
    mode = Mode.READ_ONLY if text.startswith("SELECT") else Mode.TRANSACTION
    return ExecutionPlan(sql, dialect.analyze(sql), mode)


class Journal:
    """Of one open source. A method without a `transaction` makes its own, which carries no caller."""

    def __init__(self, database: Database, config: JournalConfig) -> None:
        self._database = database
        self._config = config

    async def prepare(self) -> None:
        """Creates the table if it is missing. Raises ToolError, with the SQL, if it cannot be used."""
        try:
            await self._verify()
        except QueryError as error:
            if error.suggests_drift:
                with suppress(QueryError):  # We may lack the right, or another replica may be quicker.
                    await self._write(_CREATE)
            try:
                await self._verify()
            except QueryError as still:
                sql = " ".join(create_journal_sql(self._database.dialect, self._config.table).split())
                raise ToolError(
                    f"the journal cannot be used ({str(still).removeprefix('unable to execute query: ')}); "
                    f"run this, and grant the login SELECT, INSERT, UPDATE and DELETE on it: {sql}"
                ) from None

    async def _verify(self) -> None:
        await self._database.verify(self._plan(_READ + "id = ?"))
        for text in _RECORD, _APPLY, _DECIDE, _DELETE + "id = ?":
            await self._database.verify(
                msgspec.structs.replace(self._plan(text), limits=WriteLimits(dry_run=True))
            )

    async def find(self, column: Literal["id", "call_key"], value: str) -> Entry | None:
        for entry in await self._read(Entry, f"{_READ}{column} = ?", value):
            if entry.format != FORMAT:
                raise ToolError(
                    f"the journal has this call in format {entry.format}, which only a newer server reads"
                )
            return entry
        return None

    async def waiting_for(self, tool: str) -> tuple[list[Entry], bool]:
        """The oldest proposals, and whether there are more."""
        rows = await self._rows(f"{_READ}{_WAITS} AND tool = ? ORDER BY id LIMIT {MOST_LISTED + 1}", tool)
        entries = [msgspec.json.decode(item, type=Entry) for item in rows.items[:MOST_LISTED]]
        return entries, bool(rows.truncated or rows.items[MOST_LISTED:])

    async def propose(self, key: str, tool: str, caller: str, seconds: float, details: Details) -> str:
        """Returns the proposal's id. Raises Taken."""
        if await self.count_waiting(" AND caller = ?", caller) >= MOST_WAITING:
            raise ToolError(f"{MOST_WAITING} proposals of yours wait already, so no other is taken")
        entry_id = _new_id()
        await self._write(_PROPOSE, entry_id, key, tool, caller, _milliseconds(seconds), _json(details))
        return entry_id

    async def decide(self, entry: Entry, state: State, by: str, reason: str | None, write: Write) -> bool:
        """False if it no longer waits."""
        return bool(await self._write(_DECIDE, state, by, reason, entry.id, write=write))

    async def release(self, entry: Entry) -> bool:
        """Frees its key, and ends it if it is a proposal. False if it has moved on since it was read."""
        return bool(await self._write(_RELEASE + "id = ? AND state = ?", entry.id, entry.state))

    async def record(
        self,
        transaction: OpenTransaction,
        key: str | None,
        tool: str,
        caller: str,
        seconds: float,
        details: Details,
        result: StoredRows,
    ) -> None:
        """Notes a write. With a `key`, raises Taken if that has been used within its time."""
        values = _new_id(), key, tool, caller, _milliseconds(seconds), _json(details), _json(result)
        await self._within(transaction, _RECORD, values)

    async def apply(
        self, transaction: OpenTransaction, entry: Entry, key: str | None, seconds: float, result: StoredRows
    ) -> None:
        """Uses up an approval. Raises Taken."""
        values = key, _milliseconds(seconds), _json(result), entry.id
        if not await self._within(transaction, _APPLY, values):
            raise Taken

    async def prune(self) -> bool:
        """Frees expired keys and deletes old rows, a batch of each. Says whether more may be left."""
        # An id begins with its time, so old rows are found by the primary key.
        oldest = _time_prefix(time.time() - self._config.keep)
        keep = _milliseconds(self._config.keep)
        old = f"call_key IS NULL AND created_at < {{now}} - {keep} AND format = {{format}}"
        is_full = False
        for change, condition, last in (_RELEASE, _EXPIRED, "g"), (_DELETE, old, oldest):
            query = f"SELECT id FROM {{table}} WHERE {condition} AND id < ? LIMIT {_BATCH}"
            if ids := [each["id"] for each in await self._read(dict[str, str], query, last)]:
                # By their ids, since MySQL would lock every row that it looked at.
                await self._write(f"{change}{condition} AND id IN ({', '.join('?' * len(ids))})", *ids)
            is_full = is_full or len(ids) == _BATCH
        return is_full

    async def count_waiting(self, condition: str = "", *values: str) -> int:
        query = f"SELECT count(*) AS n FROM {{table}} WHERE {_WAITS}{condition}"
        return (await self._read(dict[str, int], query, *values))[0]["n"]

    def _plan(self, text: str) -> ExecutionPlan:
        return _plan(self._database.dialect, self._config.table, text)

    async def _rows(self, text: str, *values: str) -> Rows:
        call = own_call(_LIMITS)
        async with self._database.transaction(call, has_caller=False) as transaction:
            return await transaction.execute(self._plan(text), values, call)

    async def _read(self, kind: type[T], text: str, *values: str) -> list[T]:
        rows = await self._rows(text, *values)
        if rows.truncated:
            raise ToolError(f"the journal could not be read, because of {rows.truncated}")
        return [msgspec.json.decode(item, type=kind) for item in rows.items]

    async def _write(self, text: str, *values: str | int | None, write: Write | None = None) -> int:
        call = own_call(_LIMITS, write)
        async with self._database.transaction(call, has_caller=False) as transaction:
            changed = await self._within(transaction, text, values)
            if (changed or text is _CREATE) and not call.write.trial:
                await transaction.commit()
            return changed

    async def _within(self, transaction: OpenTransaction, text: str, values: Sequence[Any]) -> int:
        support = self._database.dialect.transaction_support
        try:
            return await transaction.execute_own(self._plan(text), values, own_call(_LIMITS))
        except QueryError as error:
            if text is not _CREATE and error.code == support.duplicate:
                raise Taken from None
            # The database's own words may quote the row, which holds what masks would hide.
            message = f"the journal could not be written (error {error.code}), so nothing was stored"
            raise QueryError(message, error.code, suggests_drift=error.suggests_drift) from None


class Upkeep:
    """What a source's health check does for its journal: it creates it, counts proposals, and prunes."""

    def __init__(self, config: JournalConfig) -> None:
        self._config = config
        self._prepared_for: object = self
        self._prunes_at = 0.0
        self.waiting: int | None = None
        """Proposals, as last counted."""

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._prunes_at

    async def run(self, database: Database) -> list[str]:
        """Returns warnings for the source's status. Raises SourceError."""
        journal, fingerprint, prunes = Journal(database, self._config), database.fingerprint, self.is_due
        if prunes:
            self._prunes_at = time.monotonic() + _PRUNE_INTERVAL
        try:
            async with asyncio.timeout(_UPKEEP_TIMEOUT):
                if self._prepared_for != fingerprint:
                    await journal.prepare()
                    self._prepared_for = fingerprint
                self.waiting = await journal.count_waiting()
                while prunes:
                    prunes = await journal.prune()
        except (TimeoutError, Inconclusive):
            pass  # A later check goes on.
        except SourceError:
            raise
        except ToolError as error:
            self._prepared_for = self
            return [str(error)]
        return []


def _new_id() -> str:
    return _time_prefix(time.time()) + secrets.token_hex(10)


def _time_prefix(seconds: float) -> str:
    return f"{max(0, _milliseconds(seconds)):012x}"


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _json(value: msgspec.Struct) -> str:
    return msgspec.json.encode(value).decode()
