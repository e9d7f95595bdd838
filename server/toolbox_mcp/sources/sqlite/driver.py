"""One guarded SQLite connection, and its values as JSON. This runs in the worker process."""

import math
import re
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, groupby
from operator import length_hint
from pathlib import Path
from typing import Any, TypeVar

import apsw
import msgspec

from toolbox_mcp.sources.sql.analysis import Step
from toolbox_mcp.sources.sql.row_format import embedded_json, row_encoder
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
from toolbox_mcp.sources.sqlite.file import database_file
from toolbox_mcp.sources.sqlite.verify import compile_only, fingerprint

T = TypeVar("T")

# SQLite builds a whole row before it returns any, so only a cap on its heap bounds one query's memory.
_HEAP_MIB = 128
_VALUE_BYTES = 32 << 20
_ON_ROWS = {"SELECT", "WITH", "VALUES", "INSERT", "REPLACE", "UPDATE", "DELETE"}
_QUERIES = {"SELECT", "WITH"}
_NEVER_WRITE = {"SELECT", "VALUES", "EXPLAIN"}
_INFINITIES = {math.inf: "Infinity", -math.inf: "-Infinity"}
_TEXT_TYPE = re.compile("char|clob|text", re.IGNORECASE)
_SOUNDS = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "01230120022455012623010202")


class Connection:
    """Opens on first use, and closes itself after anything but a read or a change of rows."""

    def __init__(self, channel: Channel, settings: dict[str, Any]) -> None:
        self._channel = channel
        self._settings = settings
        self._authorizer = Authorizer(settings["read_only"], settings["confined"], settings["transient"])
        self._handle: apsw.Connection | None = None
        self._file = database_file(settings["path"], settings["options"])
        self._generation = 0
        self._version: tuple[int, ...] = ()
        self._lock_timeout = self._lock_deadline = 0.0
        self._committing = self._returns_rows = False
        self._rollback_reason = ""
        self._earlier_changes = 0
        self._held: _Transaction | None = None

    def close(self) -> None:
        handle, self._handle, self._held = self._handle, None, None
        if handle:
            handle.close(force=True)

    def interrupt(self) -> None:
        if handle := self._handle:
            with suppress(apsw.ConnectionClosedError):
                handle.interrupt()

    def rest(self) -> None:
        """Empty the write-ahead log, as closing would. A file put in this one's place would inherit it."""
        if self._held or not (handle := self._handle):
            return
        if self._file.generation() != self._generation:
            self.close()
            return
        lock_timeout, self._lock_timeout = self._lock_timeout, 0
        self._file.begin_write(self)
        with suppress(apsw.Error):  # Another connection is using the log.
            handle.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        self._file.end_write(self)
        self._lock_timeout = lock_timeout

    def probe(self) -> str | None:
        try:
            with self._session() as handle:
                self._lock_timeout = 0
                return fingerprint(handle)
        except StatementFailed as failure:
            if not failure.args[1].startswith("SQLITE_BUSY"):
                raise Unusable(failure.args[0]) from None
            return None
        finally:
            self.close()

    def verify(self, request: Request) -> Sequence[tuple[str, str, str]]:
        columns: Sequence[tuple[str, str, str]] = ()
        with self._session() as handle:
            for step in request.steps:
                if step.keyword not in _ON_ROWS:
                    return ()
                columns = _strictly(handle, step, partial(compile_only, handle, step.sql, step.placeholders))
                if step.keyword not in _NEVER_WRITE | _QUERIES and handle.readonly("main"):
                    raise StatementFailed("it writes, but the file is read-only", "SQLITE_READONLY")
        return columns

    def execute(self, request: Request) -> Answer:
        steps, limits = request.steps, request.limits
        self._authorizer.confined = request.caller_written or self._settings["confined"]
        last_write = max((at for at, step in enumerate(steps) if step.keyword not in _NEVER_WRITE), default=0)
        if any(step.keyword == "EXPLAIN" for step in steps):
            self.close()  # EXPLAIN alone never notices that another connection has changed the schema.
        with self._session(request.read_only) as handle:
            columns: Sequence[str] = ()
            affected = 0
            transaction = self._held
            if transaction:
                transaction.limits = limits or WriteLimits()
            elif request.holds:
                transaction = self._held = _Transaction(handle, limits or WriteLimits(), ["UPDATE"])
            elif limits and not all(step.keyword in _NEVER_WRITE for step in steps):
                transaction = _Transaction(handle, limits, [step.keyword for step in steps])
            for at, step in enumerate(steps):
                sql, keyword, placeholders, _ = step
                if transaction and keyword in ("COMMIT", "END"):
                    self._returns_rows = False
                    break
                before = handle.total_changes()
                with (
                    _naming_bad_text(handle, sql, request.values[:placeholders]),
                    self._statement(handle, keyword, writes_follow=at < last_write) as cursor,
                ):
                    # Compiled outside such a transaction, a DELETE may empty a table unseen by its hook.
                    start = partial(
                        cursor.execute, sql, request.values[:placeholders], can_cache=not transaction
                    )
                    _strictly(handle, step, start)
                    if at == len(steps) - 1 and (first := next(cursor, None)) is not None:
                        columns = [column[0] for column in cursor.get_description()]
                        keys = _text_keys(handle, cursor)
                        self._channel.put_rows(
                            _items(columns, keys, chain([first], cursor), self._channel.max_bytes)
                        )
                        if handle.txn_state() != apsw.SQLITE_TXN_WRITE:
                            break
                    # A write commits at its last step, whether or not its rows are wanted.
                    deque(cursor, maxlen=0)
                is_query = keyword in _QUERIES and handle.total_changes() == before
                if at == len(steps) - 1 and is_query and self._returns_rows and not columns:
                    # A statement that has ended without a row no longer tells its columns.
                    columns = [name for name, *_ in compile_only(handle, sql, placeholders)]
                # The total also counts what triggers and virtual tables write.
                if keyword in _ON_ROWS and handle.total_changes() != before:
                    affected += handle.changes()
                    if transaction:
                        transaction.count(handle.total_changes() - before)
            if transaction and request.holds:
                if transaction.refusal:
                    raise StatementFailed(*transaction.refusal)
                return columns, affected
            returns_rows, self._held = self._returns_rows, None
            if transaction:
                ending = transaction.last_statement()
                with self._statement(handle, ending, writes_follow=False) as cursor:
                    cursor.execute(ending)
            if handle.in_transaction:
                raise StatementFailed(LEFT_OPEN, "SQLITE_ERROR")
            return columns, None if returns_rows else affected

    @contextmanager
    def _statement(self, handle: apsw.Connection, keyword: str, writes_follow: bool) -> Iterator[apsw.Cursor]:
        """Tells the server what the statement stores."""
        if self._channel.interrupted:
            raise StatementFailed("the call was cancelled", "SQLITE_INTERRUPT")
        cursor, before = handle.cursor(), handle.total_changes()
        cursor.exec_trace = self._note_columns
        self._committing = False
        if keyword == "VACUUM" and not self._authorizer.read_only:  # It passes no commit hook.
            self._committing = True
            self._channel.mark("sent")
        try:
            yield cursor
            cursor.close()
        except BaseException as error:
            # Closing a statement that has rows left would commit it.
            self._rollback_reason = self._rollback_reason or "the statement failed"
            cursor.close(force=True)
            if self._committing and not isinstance(error, apsw.IOError):
                # OR FAIL and RAISE(FAIL) commit the rows before the one at fault.
                if isinstance(error, apsw.ConstraintError) and handle.total_changes() != before:
                    self._channel.mark("committed", "rolled_back")
                elif isinstance(error, apsw.Error):
                    self._channel.mark("rolled_back")
            raise
        finally:
            self._file.end_write(self)
        if self._committing:
            self._channel.mark("committed")
            if writes_follow:
                self._channel.mark("rolled_back")  # They are not stored yet.

    def _note_columns(self, cursor: apsw.Cursor, *_: Any) -> bool:
        # Not get_description(): it would remember these names, from before SQLite checks the schema.
        self._returns_rows = bool(cursor.description)
        return True

    def _before_commit(self) -> bool:
        """SQLite calls this once it holds its locks and has checked every constraint. True rolls back."""
        if file_version(self._settings["path"])[:2] != self._version[:2]:
            self._rollback_reason = "the database file was replaced or removed during the call"
        if self._rollback_reason or self._channel.interrupted or not (handle := self._handle):
            return True
        stored = (name for name in handle.db_names() if handle.db_filename(name))
        if not self._committing and apsw.SQLITE_TXN_WRITE in map(handle.txn_state, stored):
            self._channel.mark("sent")
            self._committing = True
            self._file.begin_write(self)
        return False

    def _wait_for_lock(self, attempts: int) -> bool:
        """SQLite's own busy timeout sleeps through an interrupt."""
        if not attempts:
            self._lock_deadline = time.monotonic() + self._lock_timeout
        if self._channel.interrupted or time.monotonic() >= self._lock_deadline:
            return False
        time.sleep(min(0.001 * (attempts + 1), 0.02))
        return True

    @contextmanager
    def _session(self, read_only: bool = False) -> Iterator[apsw.Connection]:
        authorizer = self._authorizer
        authorizer.refusal = self._rollback_reason = ""
        was_read_only, authorizer.read_only = authorizer.read_only, read_only or self._settings["read_only"]
        longest = min(max(_VALUE_BYTES, self._channel.max_bytes), _HEAP_MIB << 20)
        try:
            # An open connection would go on using a file that has since been replaced or overwritten.
            if self._handle is None or not (self._held or self._file.generation() == self._generation):
                self.close()
                self._handle = self._open()
            elif authorizer.read_only != was_read_only:
                self._set_guards(self._handle)
            self._handle.limit(apsw.SQLITE_LIMIT_LENGTH, longest)
            yield self._handle
        except (apsw.Error, MemoryError, OverflowError, UnicodeError) as error:
            self.close()
            number = getattr(error, "extendedresult", apsw.SQLITE_ERROR)
            code = apsw.mapping_extended_result_codes.get(number) or apsw.mapping_result_codes[number & 0xFF]
            raise StatementFailed(f"{self._explain(error, longest)} ({code})", code) from None
        finally:
            if not self._held:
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
        handle.set_commit_hook(self._before_commit)
        self._authorizer.is_clean = True
        self._set_guards(handle)
        return handle

    def _set_guards(self, handle: apsw.Connection) -> None:
        """Setting an authorizer makes SQLite judge each statement again that it has compiled before."""
        handle.authorizer = None
        handle.execute(f"PRAGMA query_only = {self._authorizer.read_only}", can_cache=False)
        handle.authorizer = self._authorizer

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
        if handle.execute("PRAGMA journal_mode").get == "off":
            raise StatementFailed(*limits.refusal("the database's journal_mode is OFF"))
        if keywords[0] != "BEGIN":
            # SQLite does not wait for the write lock in a transaction that has read.
            may_only_read = set(keywords) <= {"SELECT", "WITH", "PRAGMA"}
            handle.execute("BEGIN" if may_only_read else "BEGIN IMMEDIATE")
        self._handle = handle
        self._deleted: Counter[str] = Counter()
        self._cascaded: Counter[str] = Counter()
        self._row = ("", 0)
        # SQLite's own count leaves out the rows that REPLACE deletes, and all of a write to a view.
        handle.preupdate_hook(self._note)

    def _note(self, change: apsw.PreUpdate) -> None:
        if not change.depth:
            self._row = change.table_name, change.rowid_new
            if change.op == "DELETE":
                self._deleted[change.table_name] += 1
        elif change.op != "INSERT":
            # A trigger that stamps the row just written changes no other. A table without rowids gives 0.
            is_same_row = change.rowid and (change.table_name, change.rowid) == self._row
            self._cascaded[change.table_name] += not is_same_row

    def count(self, with_triggers: int) -> None:
        """Call after each statement that changed anything, with the rise in `total_changes`."""
        own = self._handle.changes()
        if self._deleted:
            # These are a virtual table's bookkeeping.
            for (name,) in self._handle.execute("SELECT name FROM pragma_table_list WHERE type = 'shadow'"):
                del self._deleted[str(name)]
        own = max(own, self._deleted.total())
        self.changed += own + self._cascaded.total() if own else with_triggers
        self._cascaded.clear()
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


def _strictly(handle: apsw.Connection, step: Step, start: Callable[[], T]) -> T:
    """SQLite would read a name in double quotes that matches no column as a string.

    Views and triggers in the file may rely on that, so it is allowed once the step's own names have resolved.
    """
    _allow_quoted_strings(handle, False)
    try:
        return start()
    except apsw.SQLError as error:
        if "should this be a string literal" not in str(error):
            raise
        _allow_quoted_strings(handle, True)
        try:
            compile_only(handle, step.unambiguous, step.placeholders)
        except apsw.SQLError as own:
            raise error if f'"{str(own).rpartition(": ")[2]}"' in str(error) else own from None
    return start()


def _allow_quoted_strings(handle: apsw.Connection, allowed: bool) -> None:
    handle.config(apsw.SQLITE_DBCONFIG_DQS_DML, allowed)
    handle.config(apsw.SQLITE_DBCONFIG_DQS_DDL, allowed)


def _text_keys(handle: apsw.Connection, cursor: apsw.Cursor) -> list[int]:
    """The places of a primary key's text. `[1]` must stay text there, for the caller to send it back."""
    keys = []
    for place, (_, declared, schema, table, column) in enumerate(cursor.description_full):
        if declared and _TEXT_TYPE.search(declared):
            with suppress(apsw.SQLError):  # A table-valued function has no such record.
                if handle.column_metadata(schema, table, column)[3]:
                    keys.append(place)
    return keys


def _items(
    columns: Sequence[str], keys: Sequence[int], rows: Iterable[Sequence[Any]], max_bytes: int
) -> Iterator[bytes | None]:
    encode = row_encoder(columns)
    for row in rows:
        if sum(map(length_hint, row)) > max_bytes:
            yield None
            continue
        values = list(map(_json_value, row))
        for place in keys:
            values[place] = row[place]
        yield encode(values)


def _json_value(value: Any) -> Any:
    if type(value) is not str:
        return _INFINITIES.get(value, value) if type(value) is float else value
    # SQLite has no JSON type, so text that holds an object or array stands for one.
    if value.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return embedded_json(value.encode())
    return value


@contextmanager
def _naming_bad_text(handle: apsw.Connection, sql: str, values: Sequence[Any]) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        column = _column_holding(handle, error.object, sql, values)
        message = f"the column {column} holds text that is not valid UTF-8; select it with hex()"
        raise StatementFailed(message, "SQLITE_MISMATCH") from None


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


def _prepare_process() -> None:
    apsw.hard_heap_limit(_HEAP_MIB << 20)


DRIVER = Driver(Connection, stack_bytes=4 << 20, prepare_process=_prepare_process)
