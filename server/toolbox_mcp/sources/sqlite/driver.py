"""Guarded SQLite sessions, and the connections that borrow them. This runs in the worker process."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import apsw

from toolbox_mcp.sources.sql.analysis import Step
from toolbox_mcp.sources.sql.transaction import LEFT_OPEN, Transaction, WriteLimits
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
from toolbox_mcp.sources.sqlite.authorizer import Authorizer
from toolbox_mcp.sources.sqlite.values import Keys, encoded_rows
from toolbox_mcp.sources.sqlite.verify import compile_only, fingerprint

T = TypeVar("T")

# SQLite builds a whole row before it returns any, so only a cap on its heap bounds one query's memory.
_HEAP_MIB = 128
_VALUE_BYTES = 32 << 20
_ON_ROWS = {"SELECT", "WITH", "VALUES", "INSERT", "REPLACE", "UPDATE", "DELETE"}
_QUERIES = {"SELECT", "WITH"}
_NEVER_WRITE = {"SELECT", "VALUES", "EXPLAIN"}
_FAILURES = apsw.Error, MemoryError, OverflowError, UnicodeError
# After this long, a writer leaves the queue and waits for SQLite's lock as it would behind another program.
_TURN_SECONDS = 0.05
# Compiled without the hook that counts rows, a DELETE may empty a table unseen. This keeps the two apart.
_COUNTED = "/* counted */"
_SOUNDS = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "01230120022455012623010202")


_IDLE: WeakValueDictionary[int, deque["_Session"]] = WeakValueDictionary()
_IDLE_LOCK = threading.Lock()


class _DatabaseFile:
    """Tells a worker's own writes to a database file from someone replacing or overwriting it.

    Connections share it, so that one's write does not make the others open the file again.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._version: tuple[int, ...] = ()
        self._generation = 0
        self._writers: set[object] = set()
        self.turn = threading.Lock()
        """Our writers queue here. Waiting for SQLite's own lock means sleeping, and trying again."""
        self.owes_checkpoint = False
        """The log was in use at the last pause after a write, so any connection's next pause will do."""

    def has_log(self) -> bool:
        real = Path(self._path).resolve()
        try:
            return real.exists() and Path(f"{real}-wal").stat().st_size > 0
        except OSError:
            return False

    def generation(self) -> int:
        """It rises whenever the file has changed by any hand but ours."""
        with self._lock:
            version = file_version(self._path)
            compared = 2 if self._writers else None
            self._generation += version[:compared] != self._version[:compared]
            self._version = version
            return self._generation

    def begin_write(self, writer: object) -> tuple[int, ...]:
        """Returns the file's version."""
        self.generation()
        self._writers.add(writer)
        return self._version

    def end_write(self, writer: object) -> None:
        if writer in self._writers:
            self.generation()
            self._writers.remove(writer)


@lru_cache(maxsize=1024)
def _database_file(path: str, _options: str) -> _DatabaseFile:
    """One that is opened as immutable would not see what another source writes, so options count too."""
    return _DatabaseFile(path)


class Connection:
    """Brings one session to its source, and borrows the one that was used last.

    That one has the schema parsed, and pages in its cache that no other session's write has made stale.
    """

    def __init__(self, channel: Channel, settings: dict[str, Any]) -> None:
        self._channel, self._settings = channel, settings
        self._file = _database_file(settings["path"], settings["options"])
        self._has_turn = False
        self._session = _Session(channel, settings)
        self._is_borrowing = False
        self._returning = threading.Lock()
        with _IDLE_LOCK:
            self._idle = _IDLE.setdefault(settings["source"], deque())
        self._idle.appendleft(self._session)

    def begin(self, request: Request) -> bool:
        if request.action == "probe":
            return False
        self._has_turn = request.writes and self._file.turn.acquire(timeout=_TURN_SECONDS)
        return self._borrow().is_current()

    def end(self) -> None:
        session = self._session
        if self._is_borrowing and not session.held:
            with self._returning:  # An interrupt must not reach its next borrower.
                self._is_borrowing = False
            (self._idle.append if session.is_open else self._idle.appendleft)(session)
        if self._has_turn:
            self._has_turn = False
            self._file.turn.release()
        if self._file.owes_checkpoint:
            self._channel.has_written = True

    def _borrow(self) -> "_Session":
        if not self._is_borrowing:
            self._session = self._idle.pop()
            self._session.channel = self._channel
            self._is_borrowing = True
        return self._session

    def close(self) -> None:
        session = self._borrow()
        self._is_borrowing = False  # What is left to do must not be interrupted.
        session.close()
        if self._channel.has_written:
            session.empty_log()
            session.close()

    def interrupt(self) -> None:
        with self._returning:
            if self._is_borrowing:
                self._session.interrupt()

    def rest(self) -> None:
        self._borrow().empty_log()
        self.end()

    def probe(self) -> str | None:
        return _Session(self._channel, self._settings).probe()

    def verify(self, request: Request) -> Sequence[tuple[str, str, str]]:
        return self._session.guarded(self._session.verify, request)

    def execute(self, request: Request) -> Answer:
        return self._session.guarded(self._session.execute, request)


class _Session:
    """Opens on first use, and closes itself after anything but a read or a change of rows."""

    _keys: Keys

    def __init__(self, channel: Channel, settings: dict[str, Any]) -> None:
        self.channel = channel
        self.held: _Transaction | None = None
        self._settings = settings
        self._authorizer = Authorizer(settings["read_only"], settings["confined"], settings["transient"])
        self._handle: apsw.Connection | None = None
        self._file = _database_file(settings["path"], settings["options"])
        self._generation = 0
        self._version: tuple[int, ...] = ()
        self._lock_timeout = self._lock_deadline = 0.0
        self._described: Sequence[tuple[str, str]] = ()
        self._described_at = 0
        self._committing = self._takes_quoted_strings = False
        self._has_journal = True
        self._rollback_reason = ""
        self._earlier_changes = 0

    @property
    def is_open(self) -> bool:
        return self._handle is not None

    def is_current(self) -> bool:
        """Closes it otherwise, or it would go on using a file that has been replaced or overwritten."""
        if self._handle and (self.held or self._file.generation() == self._generation):
            return True
        self.close()
        return False

    def close(self) -> None:
        handle, self._handle, self.held = self._handle, None, None
        if handle:
            handle.close(force=True)

    def interrupt(self) -> None:
        if handle := self._handle:
            with suppress(apsw.ConnectionClosedError):
                handle.interrupt()

    def empty_log(self) -> None:
        """As closing would. A file put in this one's place would inherit the write-ahead log."""
        if self.held:
            return
        try:
            if self._file.has_log():
                self._checkpoint()
            self._file.owes_checkpoint = False
        except (*_FAILURES, Unusable):
            self._file.owes_checkpoint = True

    def _checkpoint(self) -> None:
        if not (self.is_current() and self._handle):
            self._handle = self._open()
        lock_timeout, self._lock_timeout = self._lock_timeout, 0
        self._file.begin_write(self)
        try:
            self._handle.execute("PRAGMA schema_version").fetchall()  # Only a read opens the log.
            self._handle.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        finally:
            self._file.end_write(self)
            self._lock_timeout = lock_timeout

    def probe(self) -> str | None:
        def read(handle: apsw.Connection, _: Request) -> str:
            self._lock_timeout = 0
            return fingerprint(handle)

        try:
            return self.guarded(read, Request("probe"))
        except StatementFailed as failure:
            if not failure.args[1].startswith("SQLITE_BUSY"):
                raise Unusable(failure.args[0]) from None
            return None
        finally:
            self.close()

    def verify(self, handle: apsw.Connection, request: Request) -> Sequence[tuple[str, str, str]]:
        columns: Sequence[tuple[str, str, str]] = ()
        for step in request.steps:
            if step.keyword not in _ON_ROWS:
                return ()
            columns = self._strictly(handle, step, partial(compile_only, handle, step.sql, step.placeholders))
            if step.keyword not in _NEVER_WRITE | _QUERIES and handle.readonly("main"):
                raise StatementFailed("it writes, but the file is read-only", "SQLITE_READONLY")
        return columns

    def execute(self, handle: apsw.Connection, request: Request) -> Answer:
        steps = request.steps
        transaction = self._transaction(handle, request) if request.limits or request.holds else self.held
        columns: Sequence[str] = ()
        affected = 0
        for at, step in enumerate(steps, 1):
            if transaction and step.keyword in ("COMMIT", "END"):
                self._described = ()
                break
            is_last, before = at == len(steps), handle.total_changes()
            values = request.values[: step.placeholders]
            columns = self._run(handle, step, values, is_counted=bool(transaction), keeps_rows=is_last)
            if self._committing and not is_last:
                if all(later.keyword in _NEVER_WRITE for later in steps[at:]):
                    self.channel.mark("committed")
                else:
                    self.channel.mark("committed", "rolled_back")  # The later writes are not stored yet.
            # The total also counts what triggers and virtual tables write.
            changed = handle.total_changes() - before
            if changed and step.keyword in _ON_ROWS:
                affected += handle.changes()
                if transaction:
                    transaction.count(changed)
            elif is_last and self._described and not columns and step.keyword in _QUERIES:
                columns = self._columns_without_rows(handle, step)
        if transaction and request.holds:
            if transaction.refusal:
                raise StatementFailed(*transaction.refusal)
            return columns, affected
        returns_rows, self.held = bool(self._described), None
        if transaction:
            ending = transaction.last_statement()
            self._run(handle, Step(ending, ending, 0), (), is_counted=False, keeps_rows=False)
        if handle.in_transaction:
            raise StatementFailed(LEFT_OPEN, "SQLITE_ERROR")
        return columns, None if returns_rows else affected

    def _transaction(self, handle: apsw.Connection, request: Request) -> "_Transaction | None":
        limits = request.limits or WriteLimits()
        if self.held:
            self.held.limits = limits
            return self.held
        keywords = ["UPDATE"] if request.holds else [step.keyword for step in request.steps]
        if _NEVER_WRITE.issuperset(keywords):
            return None
        if not self._has_journal:
            raise StatementFailed(*limits.refusal("the database's journal_mode is OFF"))
        transaction = _Transaction(handle, limits, keywords)
        self.held = transaction if request.holds else None
        return transaction

    def _run(
        self,
        handle: apsw.Connection,
        step: Step,
        values: Sequence[Any],
        *,
        is_counted: bool,
        keeps_rows: bool,
    ) -> Sequence[str]:
        """Returns the columns, if rows were kept. When it fails, it tells the server what it has stored."""
        channel = self.channel
        if channel.interrupted:
            raise StatementFailed("the call was cancelled", "SQLITE_INTERRUPT")
        columns: Sequence[str] = ()
        cursor, before = handle.cursor(), handle.total_changes()
        cursor.exec_trace = self._note_columns
        # VACUUM passes no commit hook.
        self._committing = step.keyword == "VACUUM" and not self._authorizer.read_only
        if self._committing:
            channel.begin_commit()
        try:
            sql = _COUNTED + step.sql if is_counted else step.sql
            self._strictly(handle, step, partial(cursor.execute, sql, values))
            if keeps_rows and (first := next(cursor, None)) is not None:
                description, rows = cursor.description_full, chain([first], cursor)
                columns = [column[0] for column in description]
                channel.put_rows(encoded_rows(columns, description, rows, self._keys, channel.max_bytes))
            # A write commits at its last step, whether or not its rows are wanted.
            if not columns or handle.txn_state() == apsw.SQLITE_TXN_WRITE:
                deque(cursor, maxlen=0)
            cursor.close()
        except BaseException as error:
            # Closing a statement that has rows left would commit it.
            self._rollback_reason = self._rollback_reason or "the statement failed"
            cursor.close(force=True)
            if self._committing and not isinstance(error, apsw.IOError):
                # OR FAIL and RAISE(FAIL) commit the rows before the one at fault.
                if isinstance(error, apsw.ConstraintError) and handle.total_changes() != before:
                    channel.mark("committed", "rolled_back")
                elif isinstance(error, apsw.Error):
                    channel.mark("rolled_back")
            if isinstance(error, UnicodeDecodeError):
                column = _column_holding(handle, error.object, step.sql, values)
                message = f"the column {column} holds text that is not valid UTF-8; select it with hex()"
                raise StatementFailed(message, "SQLITE_MISMATCH") from None
            raise
        finally:
            if self._committing:
                self._file.end_write(self)
        return columns

    def _strictly(self, handle: apsw.Connection, step: Step, start: Callable[[], T]) -> T:
        """SQLite would read a name in double quotes that matches no column as a string.

        Views and triggers may rely on that, so it is allowed once the step's own names have resolved.
        """
        if self._takes_quoted_strings:
            self._allow_quoted_strings(handle, False)
        try:
            return start()
        except apsw.SQLError as error:
            if "should this be a string literal" not in str(error):
                raise
            self._allow_quoted_strings(handle, True)
            try:
                compile_only(handle, step.unambiguous, step.placeholders)
            except apsw.SQLError as own:
                raise error if f'"{str(own).rpartition(": ")[2]}"' in str(error) else own from None
        return start()

    def _allow_quoted_strings(self, handle: apsw.Connection, allowed: bool) -> None:
        handle.config(apsw.SQLITE_DBCONFIG_DQS_DML, allowed)
        handle.config(apsw.SQLITE_DBCONFIG_DQS_DDL, allowed)
        self._takes_quoted_strings = allowed

    def _note_columns(self, cursor: apsw.Cursor, _sql: object, _values: object) -> bool:
        # Not description_full: it would remember these names, from before SQLite checks the schema.
        self._described, self._described_at = cursor.get_description(), self._authorizer.queries
        return True

    def _columns_without_rows(self, handle: apsw.Connection, step: Step) -> list[str]:
        """A query that has ended no longer tells them, and they may have changed if it was compiled again."""
        if self._authorizer.queries == self._described_at:
            return [name for name, _ in self._described]
        return [name for name, *_ in compile_only(handle, step.sql, step.placeholders)]

    def _before_commit(self) -> bool:
        """SQLite calls this once it holds its locks and has checked every constraint. True rolls back."""
        if self._rollback_reason or self.channel.interrupted or not (handle := self._handle):
            return True
        stored = filter(handle.db_filename, handle.db_names())
        if self._committing or apsw.SQLITE_TXN_WRITE not in map(handle.txn_state, stored):
            return False
        if self._file.begin_write(self)[:2] != self._version[:2]:
            self._file.end_write(self)
            self._rollback_reason = "the database file was replaced or removed during the call"
            return True
        self._committing = True
        self.channel.begin_commit()
        return False

    def _wait_for_lock(self, attempts: int) -> bool:
        """SQLite's own busy timeout sleeps through an interrupt."""
        if not attempts:
            self._lock_deadline = time.monotonic() + self._lock_timeout
        if self.channel.interrupted or time.monotonic() >= self._lock_deadline:
            return False
        time.sleep(min(0.001 * (attempts + 1), 0.02))
        return True

    def guarded(self, work: Callable[[apsw.Connection, Request], T], request: Request) -> T:
        """Do the work under the request's guards, and word its failure for the caller."""
        authorizer, settings = self._authorizer, self._settings
        authorizer.refusal = self._rollback_reason = ""
        authorizer.confined = request.caller_written or settings["confined"]
        was_read_only, authorizer.read_only = authorizer.read_only, request.read_only or settings["read_only"]
        longest = min(max(_VALUE_BYTES, self.channel.max_bytes), _HEAP_MIB << 20)
        try:
            for step in request.steps:
                if step.keyword == "EXPLAIN":
                    self.close()  # It alone never notices that another connection has changed the schema.
            if self._handle is None:
                self._handle = self._open()
            elif authorizer.read_only != was_read_only:
                self._set_guards(self._handle)
            self._handle.limit(apsw.SQLITE_LIMIT_LENGTH, longest)
            return work(self._handle, request)
        except _FAILURES as error:
            self.close()
            number = getattr(error, "extendedresult", apsw.SQLITE_ERROR)
            code = apsw.mapping_extended_result_codes.get(number) or apsw.mapping_result_codes[number & 0xFF]
            raise StatementFailed(f"{self._explain(error, longest)} ({code})", code) from None
        finally:
            if not self.held:
                self._reset()

    def _reset(self) -> None:
        """Leave nothing of this call for the next. Opening again would parse the whole schema."""
        if not (handle := self._handle):
            return
        if handle.in_transaction or not self._authorizer.is_clean:
            self.close()
            return
        handle.preupdate_hook(None)
        handle.set_last_insert_rowid(0)
        self._earlier_changes = handle.total_changes()

    def _add_change_counters(self, handle: apsw.Connection) -> None:
        """SQLite's own cannot be reset, and would tell one caller what another has changed."""

        def total_changes(*_: Any) -> int:
            return handle.total_changes() - self._earlier_changes

        def changes(*_: Any) -> int:
            return handle.changes() if total_changes() else 0

        self._earlier_changes = 0
        for counter in total_changes, changes:
            handle.create_scalar_function(counter.__name__, counter, 0, flags=apsw.SQLITE_INNOCUOUS)

    def _open(self) -> apsw.Connection:
        settings = self._settings
        path = real_path(settings["path"], settings["roots"])
        try:
            self._generation, version = self._file.generation(), file_version(path)
            handle = apsw.Connection(
                f"{Path(path).as_uri()}?{settings['options']}",
                apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE,
            )
        except apsw.Error as error:
            raise Unusable(error) from None
        self._version = version or file_version(path)
        self._keys = Keys(handle)
        self._lock_timeout = LOCK_TIMEOUT
        handle.set_busy_handler(self._wait_for_lock)
        # As in the builds that systems ship: deleted rows leave no trace, and a schema may use soundex().
        handle.execute("PRAGMA secure_delete = ON").fetchall()
        handle.create_scalar_function("soundex", _soundex, 1, deterministic=True)
        self._add_change_counters(handle)
        if settings["transient"]:
            handle.execute(f"PRAGMA synchronous = OFF; PRAGMA max_page_count = {_HEAP_MIB << 8}").fetchall()
        for pragma in settings["pragmas"]:
            answer = handle.execute(f"PRAGMA {pragma}").fetchall()
            if pragma.startswith("busy_timeout"):
                self._lock_timeout = int(str(answer[0][0])) / 1000
                handle.set_busy_handler(self._wait_for_lock)
            elif pragma.startswith("journal_mode"):
                self._has_journal = answer != [("off",)]
        self._takes_quoted_strings = True
        handle.set_commit_hook(self._before_commit)
        self._authorizer.is_clean = True
        self._set_guards(handle)
        return handle

    def _set_guards(self, handle: apsw.Connection) -> None:
        """Setting an authorizer makes SQLite judge each statement again that it has compiled before."""
        handle.authorizer = None
        handle.execute(f"PRAGMA query_only = {self._authorizer.read_only}", can_cache=False)
        handle.authorizer = self._authorizer.judge

    def _explain(self, error: Exception, longest: int) -> str:
        if isinstance(error, MemoryError | apsw.NoMemError):
            return f"it needs more than the {_HEAP_MIB} MiB of memory that SQLite may use; select less"
        if isinstance(error, apsw.TooBigError):
            return f"a value or row is larger than the limit of {longest} bytes; select less"
        if isinstance(error, OverflowError):
            return "an integer argument does not fit in SQLite's 64 bits; pass it as a string"
        if getattr(error, "extendedresult", None) == apsw.SQLITE_CONSTRAINT_COMMITHOOK:
            return self._rollback_reason
        return self._authorizer.refusal or str(error)


class _Transaction(Transaction):
    """For statements that may have to be rolled back. `keywords` are their first words."""

    def __init__(self, handle: apsw.Connection, limits: WriteLimits, keywords: Sequence[str]) -> None:
        super().__init__(limits)
        if keywords[0] != "BEGIN":
            # SQLite does not wait for the write lock in a transaction that has read.
            may_only_read = set(keywords) <= {"SELECT", "WITH", "PRAGMA"}
            handle.execute("BEGIN" if may_only_read else "BEGIN IMMEDIATE")
        self._handle = handle
        self._deleted: dict[str, int] = {}
        self._cascaded = 0
        self._row = ("", 0)
        # SQLite's own count leaves out the rows that REPLACE deletes, and all of a write to a view.
        handle.preupdate_hook(self._note)

    def _note(self, change: apsw.PreUpdate) -> None:
        if not change.depth:
            self._row = change.table_name, change.rowid_new
            if change.op == "DELETE":
                self._deleted[change.table_name] = self._deleted.get(change.table_name, 0) + 1
        elif change.op != "INSERT":
            # A trigger that stamps the row just written changes no other. A table without rowids gives 0.
            is_same_row = change.rowid and (change.table_name, change.rowid) == self._row
            self._cascaded += not is_same_row

    def count(self, with_triggers: int) -> None:
        """Call after each statement that changed anything, with the rise in `total_changes`."""
        own = self._handle.changes()
        if self._deleted:
            # These are a virtual table's bookkeeping.
            for (name,) in self._handle.execute("SELECT name FROM pragma_table_list WHERE type = 'shadow'"):
                self._deleted.pop(str(name), None)
        own = max(own, sum(self._deleted.values()))
        self.changed += own + self._cascaded if own else with_triggers
        self._cascaded = 0
        self._deleted.clear()

    def last_statement(self) -> str:
        """What ends it. Raises StatementFailed, and then closing the connection rolls it back."""
        if self.refusal:
            raise StatementFailed(*self.refusal)
        if self.commits:
            return "COMMIT"
        if self._handle.status(apsw.SQLITE_DBSTATUS_DEFERRED_FKS)[0]:
            code = "SQLITE_CONSTRAINT_FOREIGNKEY"  # As the commit would say.
            raise StatementFailed(f"FOREIGN KEY constraint failed ({code})", code)
        return "ROLLBACK"


def _column_holding(handle: apsw.Connection, text: bytes, sql: str, values: Sequence[Any]) -> str:
    """apsw does not say which column it could not decode, so the query is asked. A write cannot be."""
    names = [name for name, *_ in compile_only(handle, sql, len(values))]
    columns = [f"c{place}" for place in range(len(names))]
    cases = (
        f"WHEN CAST({each} AS BLOB) = x'{text.hex()}' THEN {place}" for place, each in enumerate(columns)
    )
    search = (
        f"WITH result({', '.join(columns)}) AS ({sql.rstrip().removesuffix(';')}\n) "
        f"SELECT CASE {' '.join(cases)} END AS place FROM result WHERE place IS NOT NULL LIMIT 1"
    )
    with suppress(apsw.Error):
        for (place,) in handle.execute(search, values).fetchall():
            return names[int(str(place))]
    return " or ".join(names)


def _soundex(*values: Any) -> str:
    """As SQLite's optional function, where anything but a consonant separates two equal sounds."""
    [value] = values
    word = re.search(
        b"[A-Z].*", (value if type(value) is bytes else str(value or "").encode()).upper(), re.DOTALL
    )
    if not word:
        return "?000"
    text = re.sub("[^A-Z]", "A", word[0].decode("latin-1"))
    sounds = [sound for sound, _ in groupby(text.translate(_SOUNDS))][1:]
    return (text[0] + "".join(sounds).replace("0", "") + "000")[:4]


DRIVER = Driver(
    Connection, stack_bytes=4 << 20, prepare_process=partial(apsw.hard_heap_limit, _HEAP_MIB << 20)
)
