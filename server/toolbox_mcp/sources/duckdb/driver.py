"""The locked-down DuckDB database, and one connection to it. This runs in the source's worker process."""

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import duckdb

from toolbox_mcp.sources.duckdb.guard import ClearedStep, admit, check_write_limits
from toolbox_mcp.sources.duckdb.values import fitted, selection
from toolbox_mcp.sources.duckdb.verify import bind_only, fingerprint
from toolbox_mcp.sources.sql.row_format import row_encoder
from toolbox_mcp.sources.sql.transaction import LEFT_OPEN, Transaction
from toolbox_mcp.sources.sql.worker import (
    LOCK_TIMEOUT,
    Answer,
    Channel,
    Driver,
    Request,
    StatementFailed,
    Unusable,
    file_version,
    real_path,
)

Cursor = duckdb.DuckDBPyConnection
K = TypeVar("K")
V = TypeVar("V")

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
    "async_threads": 1,
    # It counts deleted rows, so ORDER BY with LIMIT would miss rows that are there.
    "disabled_optimizers": "row_group_pruner",
    # Below the size of a pod's /tmp, past which the pod would be evicted.
    "max_temp_directory_size": "512MiB",
}
_PREPARABLE = {"SELECT", "INSERT", "UPDATE", "DELETE"}
_MOST_KEPT, _LONGEST_KEPT = 256, 4096


class _Database:
    """The one instance that all connections share, because DuckDB opens a file only once."""

    def __init__(self) -> None:
        self._idle = threading.Condition()
        self._instance: Cursor | None = None
        self._version: tuple[int, ...] = ()
        self._calls = self._connections = 0
        self.broken = False
        self._admitted: dict[tuple[str, bool], list[ClearedStep]] = {}
        self._parsed: dict[str, duckdb.Statement] = {}

    def admit(self, cursor: Cursor, request: Request, settings: dict[str, Any]) -> list[ClearedStep]:
        """A fixed statement is parsed and judged once. Parsing takes about as long as a small query."""
        sql, read_only = request.sql, request.read_only or settings["read_only"]
        if steps := self._admitted.get((sql, read_only)):
            return steps
        steps = admit(cursor, sql, read_only=read_only, confined=settings["roots"] is not None)
        # The parser replaces some statements with others, which it may have read from a file.
        if not request.caller_written and all(it.kind in _PREPARABLE and it.sql in sql for it in steps):
            _keep(self._admitted, (sql, read_only), steps, sql)
        return steps

    def parse(self, cursor: Cursor, sql: str, *, is_fixed: bool) -> duckdb.Statement:
        """A statement of our own making."""
        if (statement := self._parsed.get(sql)) is None:
            [statement] = cursor.extract_statements(sql)
            if is_fixed:
                _keep(self._parsed, sql, statement, sql)
        return statement

    def count(self, connections: int) -> None:
        """The last connection to leave closes the file, which folds its log into it."""
        with self._idle:
            self._connections += connections
            if not self._connections:
                self._close()

    def replaced(self, settings: dict[str, Any]) -> bool:
        # Our own writes change a file's size and time.
        compared = None if settings["read_only"] else 2
        return file_version(settings["path"])[:compared] != self._version[:compared]

    @contextmanager
    def cursor(self, settings: dict[str, Any], channel: Channel) -> Iterator[Cursor]:
        """A session for one call, so that it leaves nothing for the next."""
        deadline = time.monotonic() + LOCK_TIMEOUT
        with self._idle:
            while self._instance is None or self.broken or self.replaced(settings):
                if channel.interrupted:
                    raise duckdb.InterruptException
                if not self._calls:
                    self._close()
                    try:
                        self._instance = _open(settings)
                        self._version, self.broken = file_version(settings["path"]), False
                        continue
                    except duckdb.Error as error:
                        # After a reload, the source that this one replaces has the file for a moment more.
                        if "Could not set lock" not in str(error) or time.monotonic() > deadline:
                            raise Unusable(error) from None
                self._idle.wait(0.05)
            cursor = self._instance.cursor()
            self._calls += 1
        try:
            with cursor:
                yield cursor
        finally:
            with self._idle:
                self._calls -= 1

    def _close(self) -> None:
        instance, self._instance = self._instance, None
        self._admitted.clear()
        self._parsed.clear()
        if instance:
            instance.close()


def _keep(kept: dict[K, V], key: K, value: V, sql: str) -> None:
    """What is kept counts against the worker's memory."""
    if len(sql) <= _LONGEST_KEPT:
        if len(kept) >= _MOST_KEPT:
            kept.clear()
        kept[key] = value


def _open(settings: dict[str, Any]) -> Cursor:
    roots, folders = settings["roots"], settings["folders"]
    path = real_path(settings["path"], None if settings["transient"] else roots)
    allowed = [real_path(each, roots) for each in folders if os.path.isdir(each)]
    with suppress(OSError):
        os.chdir(settings["start"])
    config = _SETTINGS | {
        "memory_limit": f"{settings['memory']}B",
        "threads": settings["threads"],
        "temp_directory": settings["spill"],
    }
    if settings["transient"] and not os.path.exists(path):
        duckdb.connect(path, config=config).close()
    instance = duckdb.connect(path, settings["read_only"], config)
    instance.execute("SET GLOBAL TimeZone = 'UTC'")
    instance.execute("SET allowed_directories = $1::VARCHAR[]", [allowed])
    instance.execute("SET enable_external_access = false; SET lock_configuration = true")
    return instance


_DATABASE = _Database()


class Connection:
    def __init__(self, channel: Channel, settings: dict[str, Any]) -> None:
        self._channel = channel
        self._settings = settings
        self._cursor: Cursor | None = None
        self._written = False
        _DATABASE.count(1)

    def close(self) -> None:
        _DATABASE.count(-1)

    def begin(self, request: Request) -> bool:
        return False

    def end(self) -> None:
        """A call's session has ended with its statements."""

    def rest(self) -> None:
        """DuckDB folds its log into the file by itself."""

    def interrupt(self) -> None:
        if cursor := self._cursor:
            with suppress(duckdb.Error):  # The call has just ended.
                cursor.interrupt()

    def probe(self) -> str:
        with self._session(Request("probe")) as (cursor, _):
            return fingerprint(cursor)

    def verify(self, request: Request) -> Sequence[tuple[str, str, str]]:
        columns: Sequence[tuple[str, str, str]] = ()
        with self._session(request) as (cursor, steps):
            if request.limits:
                check_write_limits(request.limits, steps)
            for step in steps:
                if step.kind not in _PREPARABLE:
                    return ()
                columns = bind_only(cursor, step)
        return columns

    def execute(self, request: Request) -> Answer:
        """All of it is one transaction, unless the SQL has its own."""
        limits, read_only = request.limits, request.read_only
        with self._session(request) as (cursor, steps):
            if limits:
                check_write_limits(limits, steps)
            self._written = explicit = False
            transaction, affected = Transaction(limits), 0
            # In a file that was opened read-only, nothing can change between binding a query and running it.
            is_lone_read = self._settings["read_only"] and [step.kind for step in steps] == ["SELECT"]
            if not is_lone_read:
                begin = "BEGIN TRANSACTION READ ONLY" if read_only else "BEGIN"
                cursor.execute(_DATABASE.parse(cursor, begin, is_fixed=True))
            columns: Sequence[str] | None = None
            for step in steps:
                if self._channel.interrupted:
                    raise duckdb.InterruptException
                if step.kind == "TRANSACTION":
                    explicit = not limits and self._switch_transaction(cursor, step, explicit)
                    continue
                bound = fitted(cursor, step.sql, _bound(step, request.values))
                self._written |= step.writes
                if step.writes_files:
                    self._channel.begin_commit()
                if step.returns_rows and (step is steps[-1] or (limits and step.changes_rows)):
                    # A query is only bound here. Anything else runs whole, and its rows are held.
                    relation = cursor.sql(step.parsed, params=bound)
                    if limits and step.changes_rows:
                        transaction.changed += len(relation)
                    if step is steps[-1]:
                        columns = () if relation is None else self._put_rows(cursor, relation, bound, request)
                else:
                    affected += _drain(cursor.execute(step.sql, bound), step)
                if step.writes_files:
                    self._channel.mark("committed", "rolled_back")
            if explicit:
                raise StatementFailed(LEFT_OPEN, "TransactionException")
            transaction.changed += affected
            if transaction.refusal:
                raise StatementFailed(*transaction.refusal)
            if transaction.commits and not (is_lone_read or read_only):
                self._commit(cursor)  # Otherwise closing the session rolls back.
            return (columns, None) if columns is not None else ((), affected)

    def _switch_transaction(self, cursor: Cursor, step: ClearedStep, explicit: bool) -> bool:
        """Returns whether the SQL's own transaction is open now."""
        begins = step.keyword in ("begin", "start")
        if begins == explicit:
            problem = "a transaction is open already" if begins else "no transaction is open"
            raise StatementFailed(problem, "TransactionException")
        if step.keyword in ("rollback", "abort"):
            cursor.rollback()
            self._written = False
        elif self._commit(cursor):
            self._channel.mark("rolled_back")  # What follows is not stored yet.
        cursor.execute(step.sql if begins else "BEGIN")
        return begins

    def _commit(self, cursor: Cursor) -> bool:
        """Returns whether there was anything to store."""
        written, self._written = self._written, False
        if self._channel.interrupted:
            raise duckdb.InterruptException
        if not written:
            cursor.commit()
            return False
        if _DATABASE.replaced(self._settings):
            raise StatementFailed("the database file was replaced or removed during the call", "IOException")
        # An interrupted commit would leave a doubt.
        self._cursor = None
        self._channel.begin_commit()
        try:
            cursor.commit()
        except (duckdb.TransactionException, duckdb.ConstraintException):
            self._channel.mark("rolled_back")
            raise
        self._channel.mark("committed")
        self._cursor = cursor
        return True

    def _put_rows(
        self, cursor: Cursor, relation: duckdb.DuckDBPyRelation, bound: dict[str, Any], request: Request
    ) -> Sequence[str]:
        columns = relation.columns
        selected, read = selection(relation.types)
        # Written out, since the relation's own methods would each bind the query again.
        sql = f"SELECT {selected} FROM ({relation.sql_query()}\n) LIMIT {self._channel.max_rows + 1}"
        statement = _DATABASE.parse(cursor, sql, is_fixed=not request.caller_written)
        cursor.execute(statement, bound if statement.named_parameters else None)
        self._channel.put_rows(map(row_encoder(columns), map(read, iter(cursor.fetchone, None))))
        return columns

    @contextmanager
    def _session(self, request: Request) -> Iterator[tuple[Cursor, list[ClearedStep]]]:
        settings = self._settings
        try:
            with _DATABASE.cursor(settings, self._channel) as cursor:
                self._cursor = cursor
                yield cursor, _DATABASE.admit(cursor, request, settings)
        except (duckdb.OutOfMemoryException, MemoryError):
            limit = f"{settings['memory'] >> 20} MiB"
            message = (
                f"it needs more than the {limit} of memory that the source's memoryLimit allows; "
                "work on fewer rows, use an approximate function such as approx_quantile, or have that raised"
            )
            raise StatementFailed(message, "OutOfMemoryException") from None
        except RecursionError:
            raise StatementFailed("a value is nested too deeply", "InvalidInputException") from None
        except duckdb.Error as error:
            _DATABASE.broken |= isinstance(error, duckdb.FatalException | duckdb.InternalException)
            # The rest quotes the SQL as it was rewritten here, or is a stack trace.
            message = re.split(r"\n+(?:LINE \d+:|Stack Trace:)", str(error))[0]
            if isinstance(error, duckdb.PermissionException):
                message += "; SQL reads only the folders that the source lists under allowedDirectories"
            raise StatementFailed(message, type(error).__name__) from None
        finally:
            self._cursor = None


def _bound(step: ClearedStep, values: Sequence[Any]) -> dict[str, Any]:
    numbered = {str(at): value for at, value in enumerate(values, 1)}
    if missing := set(step.placeholders) - set(numbered):
        raise StatementFailed(
            f"there is no value for the placeholder ${min(missing)}", "InvalidInputException"
        )
    return {name: numbered[name] for name in step.placeholders}


def _drain(cursor: Cursor, step: ClearedStep) -> int:
    """Run a statement to its end. Returns how many rows it changed."""
    if step.returns_rows:
        cursor.complete()
        return 0
    count = cursor.fetchone()
    return count[0] if count and type(count[0]) is int else 0


DRIVER = Driver(Connection, stack_bytes=8 << 20)
