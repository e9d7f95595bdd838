"""One guarded SQLite connection. Its methods block, so a worker thread calls all but `interrupt`."""

import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from toolbox_mcp.plugin import Limits, Rows, ToolError
from toolbox_mcp.sources.sql.database import QueryError
from toolbox_mcp.sources.sqlite.authorizer import Authorizer
from toolbox_mcp.sources.sqlite.script import Script, Step
from toolbox_mcp.sources.sqlite.values import collect, text_value

# SQLite builds a whole row before it returns any, so only a cap on its heap bounds one query's memory.
# The cap is shared by all sources in the process.
HEAP_MIB = 128
_ON_ROWS = {"SELECT", "WITH", "VALUES", "INSERT", "REPLACE", "UPDATE", "DELETE"}


class Connection:
    """Opens on first use, and closes itself after anything but a read, so that nothing is left on it."""

    def __init__(self, connect: Callable[[], sqlite3.Connection], authorizer: Authorizer) -> None:
        self._connect = connect
        self._authorizer = authorizer
        self._handle: sqlite3.Connection | None = None
        self._interrupted = False

    @property
    def usable(self) -> bool:
        return self._handle is not None and not self._interrupted

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            handle.close()

    def interrupt(self) -> None:
        self._interrupted = True
        if handle := self._handle:
            with suppress(sqlite3.ProgrammingError):  # The worker has just closed it.
                handle.interrupt()

    def execute(self, script: Script, values: Sequence[Any], limits: Limits) -> Rows:
        """Run every statement, and return the result of the last."""
        with self._session() as handle:
            affected = 0
            for step in script.steps:
                before = handle.total_changes
                with closing(self._start(handle, step.sql, values[: step.placeholders])) as cursor:
                    if step is script.steps[-1] and cursor.description:
                        rows = collect(cursor, limits)
                        break
                    deque(cursor, maxlen=0)
                # The total also counts what triggers and virtual tables write.
                if step.keyword in _ON_ROWS and handle.total_changes != before:
                    affected += handle.execute("SELECT changes()").fetchone()[0]
            else:
                rows = Rows([], affected)
            if handle.in_transaction:
                raise ToolError(
                    "the SQL left a transaction open, so it was rolled back; end it with COMMIT in one call"
                )
            return rows

    def verify(self, steps: Sequence[Step]) -> None:
        """Compile statements up to the first that later ones may depend on, such as CREATE TABLE."""
        with self._session() as handle:
            for step in steps:
                if step.keyword not in _ON_ROWS:
                    break
                self._start(handle, f"EXPLAIN {step.sql}", [None] * step.placeholders).close()

    def _start(self, handle: sqlite3.Connection, sql: str, values: Sequence[Any]) -> sqlite3.Cursor:
        if self._interrupted:
            raise ToolError("the call was cancelled")
        return handle.execute(sql, values)

    @contextmanager
    def _session(self) -> Iterator[sqlite3.Connection]:
        self._authorizer.refusal = ""
        try:
            if self._handle is None:
                self._handle = self._connect()
                self._handle.text_factory = text_value
                self._handle.execute(f"PRAGMA hard_heap_limit = {HEAP_MIB << 20}")
                self._handle.execute(f"PRAGMA query_only = {self._authorizer.read_only}")
                self._handle.set_authorizer(self._authorizer)
            yield self._handle
        except (sqlite3.Error, MemoryError, OverflowError, UnicodeError) as error:
            self.close()
            code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
            raise QueryError(f"unable to execute query: {self._explain(error)} ({code})", code) from None
        finally:
            if not self._authorizer.only_read:
                self.close()

    def _explain(self, error: Exception) -> str:
        if isinstance(error, MemoryError):
            return f"it needs more than the {HEAP_MIB} MiB of memory that SQLite may use; select less"
        if isinstance(error, OverflowError):
            return "an integer argument does not fit in SQLite's 64 bits; pass it as a string"
        return self._authorizer.refusal or str(error)
