"""A success is committed, and a failure says exactly what it stored."""

import asyncio
import mmap
import random
import shutil
import socket
import sqlite3
from contextlib import closing

import apsw
import pytest

from tests.support.embedded import run, stored_by_cancelled, stored_by_failing, until_working, workers
from tests.support.waiting import eventually
from toolbox_mcp.plugin import Call, Limits, ToolError, Write
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode
from toolbox_mcp.sources.sql.transaction import WriteLimits
from toolbox_mcp.sources.sql.worker import Channel, Request
from toolbox_mcp.sources.sqlite.dialect import DIALECT
from toolbox_mcp.sources.sqlite.driver import Connection

SCHEMA = """
CREATE TABLE t (id INTEGER PRIMARY KEY, parent REFERENCES t DEFERRABLE INITIALLY DEFERRED);
INSERT INTO t (id) VALUES (0);
"""
NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {})"
TWENTY = NUMBERS.format(20) + " INSERT INTO t SELECT i, {} FROM n RETURNING id"


@pytest.fixture
async def source(confined):
    source = confined("file:own.db?_pragma=foreign_keys(1)&_pragma=busy_timeout(50)&_pragma=synchronous(0)")
    await run(source, SCHEMA)
    return source


def ids_in(data):
    with closing(sqlite3.connect(data / "own.db")) as connection:
        return [row[0] for row in connection.execute("SELECT id FROM t WHERE id")]


async def test_a_write_whose_rows_are_cut_fails_when_it_cannot_commit(source, data):
    with closing(sqlite3.connect(data / "own.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM t")
        assert await stored_by_failing(source, TWENTY.format("NULL"), "SQLITE_BUSY", max_rows=5) is None
    assert await stored_by_failing(source, TWENTY.format(99), "FOREIGN KEY", max_rows=5) is None
    assert ids_in(data) == []
    write = Write()
    assert len(await run(source, TWENTY.format("NULL"), write=write, max_rows=5)) == 5
    assert (write.stored, len(ids_in(data))) == ("committed", 20)


async def test_each_failure_says_what_it_stored(source, data):
    one = "INSERT INTO t (id) VALUES (1)"
    for sql, words, stored, ids in [
        ("INSERT INTO t (id) VALUES (1), (0)", "UNIQUE", None, []),
        ("INSERT OR FAIL INTO t (id) VALUES (1), (0), (2)", "UNIQUE", "partial", [1]),
        ("INSERT OR FAIL INTO t (id) VALUES (0), (1)", "UNIQUE", None, []),
        ("INSERT OR FAIL INTO t VALUES (1, 99), (0, NULL)", "constraint", None, []),
        ("INSERT INTO t VALUES (1, 99)", "FOREIGN KEY", None, []),
        ("BEGIN; INSERT INTO t VALUES (1, 99); COMMIT", "FOREIGN KEY", None, []),
        (f"BEGIN; {one}", "rolled back", None, []),
        (f"SAVEPOINT s; {one} RETURNING id", "rolled back", None, []),
        (f"{one}; {one}", "UNIQUE", "partial", [1]),
        (f"{one}; BEGIN; DELETE FROM t", "rolled back", "partial", [1]),
        (f"{one}; SELECT absent", "no such column", "committed", [1]),
        (f"BEGIN; {one}; COMMIT; SELECT absent", "no such column", "committed", [1]),
        (f"{one} RETURNING randomblob(40000000)", "larger than", None, []),
        ("CREATE TEMP TABLE aside AS SELECT 1; SELECT absent", "no such column", None, []),
        ("VACUUM INTO 'copy.db'", "other files", None, []),
    ]:
        assert (sql, await stored_by_failing(source, sql, words), ids_in(data)) == (sql, stored, ids)
        await run(source, "DELETE FROM t WHERE id")


async def test_a_cancel_that_races_with_the_commit_learns_the_outcome(source, data):
    chance, outcomes = random.Random(1), {}
    for number in range(1, 201):
        sql = f"INSERT INTO t (id) VALUES ({number})"
        await run(source, "SELECT 1")
        outcomes[number] = await stored_by_cancelled(source, sql, chance.choice([0, 0.001, 0.002, 0.05]))
    assert set(outcomes.values()) <= {None, "committed"}
    assert ids_in(data) == [number for number, stored in outcomes.items() if stored] != []


async def test_a_write_that_waits_for_a_lock_stops_when_it_is_cancelled(confined, source, data):
    patient, [worker] = confined("own.db"), workers("sqlite")
    with closing(sqlite3.connect(data / "own.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert await stored_by_cancelled(patient, "INSERT INTO t (id) VALUES (1)", 0.2) is None
    assert (ids_in(data), workers("sqlite")) == ([], [worker])


async def test_a_worker_that_dies_before_the_commit_has_stored_nothing(source, data):
    sql = f"BEGIN; INSERT INTO t (id) VALUES (1); {NUMBERS.format(-1)} SELECT count(*) FROM n; COMMIT"
    [worker] = workers("sqlite")
    failing = asyncio.create_task(stored_by_failing(source, sql, "process ended"))
    await until_working(worker)
    worker.kill()
    assert await failing is None
    assert await run(source, "SELECT count(*) AS n FROM t WHERE id") == [b'{"n":0}']


async def test_a_worker_that_dies_during_the_commit_leaves_the_outcome_unknown(confined, data):
    source, write = confined("own.db"), Write()
    await run(source, "CREATE TABLE t AS SELECT 1 AS n")
    [worker] = workers("sqlite")
    with closing(sqlite3.connect(data / "own.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM t")  # VACUUM announces its commit, and then waits.
        failing = asyncio.create_task(run(source, "VACUUM", write=write))
        connections = source._engine.worker().connections
        await asyncio.to_thread(eventually, lambda: any(each.is_committing for each in connections))
        worker.kill()
        with pytest.raises(ToolError, match="process ended"):
            await failing
    assert write.stored == "unknown"


async def test_a_write_to_a_file_that_was_removed_meanwhile_fails(confined, data):
    source = confined("file:wal.db?_pragma=journal_mode(WAL)")
    await run(source, "CREATE TABLE t (n)")
    with closing(sqlite3.connect(data / "wal.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        [worker] = workers("sqlite")
        sql = f"{NUMBERS.format(3_000_000)} SELECT count(*) FROM n; INSERT INTO t VALUES (1)"
        failing = asyncio.create_task(stored_by_failing(source, sql, "replaced or removed"))
        await until_working(worker)
        (data / "wal.db").unlink()
    assert await failing is None


async def test_a_call_learns_nothing_of_the_write_before_it(source):
    counters = "SELECT last_insert_rowid() AS id, changes() AS last, total_changes() AS total"
    for n in 1, 11:
        writes = f"INSERT INTO t (id) VALUES ({n}); INSERT INTO t (id) VALUES ({n + 1}), ({n + 2})"
        assert await run(source, f"{writes}; {counters}") == [b'{"id":%d,"last":2,"total":3}' % (n + 2)]
        assert await run(source, counters) == [b'{"id":0,"last":0,"total":0}']


async def test_a_statement_that_ran_without_a_limit_is_counted_whole_under_one(source):
    await run(
        source, "CREATE TABLE log (n); CREATE TRIGGER wipe AFTER INSERT ON t BEGIN DELETE FROM log; END"
    )
    sql = "INSERT INTO t DEFAULT VALUES"
    await run(source, sql)
    await run(source, "INSERT INTO log VALUES (1), (2), (3)")
    plan = ExecutionPlan(sql, DIALECT.analyze(sql), Mode.TRANSACTION, limits=WriteLimits(max_rows=2))
    with pytest.raises(ToolError, match="would have changed 4 rows"):
        await source.execute(plan, (), Call("test", {}, {}, Limits(), None, {}, Write()))


async def test_a_write_that_has_run_before_is_refused_in_a_read_only_call(source, data):
    sql = "INSERT INTO t DEFAULT VALUES"
    plan = ExecutionPlan(sql, DIALECT.analyze(sql), Mode.READ_ONLY)
    for _ in range(2):
        await run(source, sql)
        with pytest.raises(ToolError, match="it runs only SELECT"):
            await source.execute(plan, (), Call("test", {}, {}, Limits(), None, {}, Write()))
    assert ids_in(data) == [1, 2]


def settings_for(path):
    settings = {"path": str(path), "roots": None, "options": "mode=rw", "pragmas": (), "source": str(path)}
    return settings | dict.fromkeys(("read_only", "confined", "transient"), False)


def answer(connection, sql, **fields):
    request = Request("execute", sql, DIALECT.analyze(sql).steps, **fields)
    connection.begin(request)
    connection.execute(request)
    connection.end()


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_connections_write_through_one_session_and_the_log_is_emptied_at_rest(data, journal, monkeypatch):
    path = data / "own.db"
    with closing(sqlite3.connect(path)) as owner:
        owner.executescript(f"PRAGMA journal_mode = {journal}; {SCHEMA}")
    opened = []
    monkeypatch.setattr(apsw, "connection_hooks", [opened.append])
    ours, theirs = socket.socketpair()
    first, second = (Connection(Channel(theirs, mmap.mmap(-1, 1)), settings_for(path)) for _ in range(2))
    with ours, theirs, closing(first), closing(second):
        for number, connection in enumerate([first, second, first, second], 1):
            sql = f"INSERT INTO t (id) VALUES ({number})"
            answer(connection, sql, writes=True)
            connection.rest()
            answer(connection, "SELECT 1", read_only=True)
        assert [log.stat().st_size for log in data.glob("*-wal")] == [0] * (journal == "wal")
    assert (len(opened), ids_in(data)) == (1, [1, 2, 3, 4])


async def until_the_log_is_empty(data):
    await asyncio.to_thread(eventually, lambda: not (data / "own.db-wal").stat().st_size)


@pytest.mark.parametrize("write", ["INSERT INTO t (id) VALUES (1)", "DROP TABLE t", "VACUUM"])
async def test_a_file_in_wal_mode_can_be_replaced_after_a_write(source, confined, data, write):
    await run(source, "PRAGMA journal_mode = WAL")
    shutil.copy(data / "own.db", data / "backup.db")
    # While it has the file open, closing another connection leaves the log as it is.
    await run(confined("own.db", readOnly=True), "SELECT * FROM t")
    await run(source, write)
    await until_the_log_is_empty(data)
    (data / "backup.db").replace(data / "own.db")
    await run(source, "INSERT INTO t (id) VALUES (2)")
    assert ids_in(data) == [2]


@pytest.mark.parametrize("is_in_use", [False, True], ids=["its connection ends", "a reader is in the way"])
def test_the_log_is_emptied_though_the_writer_could_not_rest(data, is_in_use):
    path = data / "own.db"
    ours, theirs = socket.socketpair()
    channels = [Channel(theirs, mmap.mmap(-1, 1)) for _ in range(2)]
    writer, other = (Connection(channel, settings_for(path)) for channel in channels)
    # Within one process, only connections of the same library see each other's locks.
    with ours, theirs, closing(other), closing(apsw.Connection(str(path))) as reader:
        reader.execute(f"PRAGMA journal_mode = WAL; {SCHEMA}").fetchall()
        with closing(writer):
            answer(writer, "INSERT INTO t (id) VALUES (1)", writes=True)
            if is_in_use:
                reader.execute("BEGIN; SELECT * FROM t").fetchall()
                writer.rest()
                reader.execute("ROLLBACK")
                answer(other, "SELECT 1", read_only=True)
                assert channels[1].has_written
                other.rest()
        assert (data / "own.db-wal").stat().st_size == 0
