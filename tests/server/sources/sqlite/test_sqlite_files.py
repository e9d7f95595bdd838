"""Which files a source may open, and what happens when they change."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.catalogs import problems_in
from tests.support.embedded import run
from tests.support.sql_tools import sqlite_source, value
from toolbox_mcp.plugin import SourceError, ToolError
from toolbox_mcp.sources.sql.database import run_own_query
from toolbox_mcp.sources.sql.plan import own_read
from toolbox_mcp.sources.sqlite.dialect import DIALECT

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def write_database(path, number):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"CREATE TABLE t AS SELECT {number} AS n")


@pytest.mark.parametrize("database", ["../x.db", "/x.db", "file:../x.db", "file:%2e%2e/x.db?mode=ro"])
def test_a_path_outside_the_data_volumes_is_refused_at_load(data, database):
    [problem] = problems_in(sqlite_source(database), folder=data, confined=True, data_roots=(data,))
    assert "not under a data volume" in problem.message


@pytest.mark.parametrize("option", ["vfs=unix-none", "mode=wide", "_pragma=temp_store_directory(x)"])
def test_an_unknown_option_is_refused_at_load(option):
    [problem] = problems_in(sqlite_source(f"file:x.db?{option}"))
    assert option.partition("=")[0] in problem.message


@pytest.mark.parametrize(
    "sql", ["ATTACH '{}' AS o; CREATE TABLE o.t (n)", "ATTACH '' || '{}' AS o", "VACUUM INTO '{}'"]
)
async def test_a_writable_source_in_a_pod_reaches_no_other_file(confined, tmp_path, sql):
    source = confined("own.db")
    await run(source, "CREATE TABLE own (n)")
    with pytest.raises(ToolError, match="other files"):
        await run(source, sql.format(tmp_path / "outside.db"))
    assert not (tmp_path / "outside.db").exists()


def test_outside_a_pod_only_a_fixed_statement_reaches_another_file(serve, tmp_path):
    write_database(tmp_path / "other.db", 7)
    attach = f"ATTACH '{tmp_path}/other.db' AS o; SELECT n FROM o.t"
    tool = {"kind": "tool", "source": "db", "description": "Runs SQL."}
    server = serve(
        [
            {"kind": "source", "name": "db", "type": "sqlite", "database": ":memory:"},
            {**tool, "name": "fixed", "type": "sqlite-sql", "statement": attach},
            {**tool, "name": "any", "type": "sqlite-execute-sql"},
        ]
    )
    assert value(server, "fixed") == 7
    for sql in attach, f"VACUUM INTO '{tmp_path}/copy.db'":
        assert "other files" in server.error("any", sql=sql)
    assert value(server, "fixed") == 7


async def test_a_plain_vacuum_works_in_a_pod(confined):
    assert await run(confined("own.db"), "CREATE TABLE t (n); VACUUM; SELECT 1 AS n") == [b'{"n":1}']


async def test_a_link_made_later_does_not_lead_out(confined, data, tmp_path):
    source = confined("link.db")
    write_database(tmp_path / "outside.db", 1)
    (data / "link.db").symlink_to(tmp_path / "outside.db")
    with pytest.raises(SourceError):
        await run(source, "SELECT * FROM t")


async def test_a_read_only_source_waits_for_its_file_and_follows_a_replacement(confined, data):
    source = confined("late.db", readOnly=True)
    with pytest.raises(SourceError):
        await source.check()
    assert not (data / "late.db").exists()
    for number in (1, 2):
        write_database(data / "draft.db", number)
        (data / "draft.db").replace(data / "late.db")
        await source.check()
        assert await run(source, "SELECT n FROM t") == [b'{"n":%d}' % number]


async def test_a_file_that_is_no_database_fails_the_check(confined, data):
    (data / "notes.db").write_text("not a database, but long enough to look like a header" * 9)
    with pytest.raises(SourceError) as raised:
        await confined("notes.db").check()
    assert "not a database" in raised.value.detail


async def test_options_of_a_file_uri_apply(confined):
    source = confined("file:own.db?_pragma=foreign_keys(1)&cache=shared")
    await run(source, "CREATE TABLE own (n)")
    assert await run(source, "PRAGMA foreign_keys") == [b'{"foreign_keys":1}']


@pytest.mark.parametrize("patience", [0, 0.001, 0.1])
async def test_cancelling_at_any_moment_frees_the_connection(confined, patience):
    source = confined(":memory:", pool={"maxConnections": 1, "acquireTimeout": "60s"})
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(patience):
            await run(source, f"{ENDLESS}; CREATE TABLE later (n)")
    assert await run(source, "SELECT name FROM sqlite_master") == []


@pytest.mark.parametrize("how", ["rename", "overwrite", "link"])
async def test_the_very_next_call_reads_a_file_that_was_replaced(confined, data, how):
    source = confined("live.db", readOnly=True)
    for number in (1, 2):
        draft = data / f"{number}.db"
        write_database(draft, number)
        if how == "overwrite":
            shutil.copy2(draft, data / "live.db")
        elif how == "rename":
            draft.replace(data / "live.db")
        else:
            (data / "link").symlink_to(draft)
            (data / "link").replace(data / "live.db")
        assert await run(source, "SELECT n FROM t") == [b'{"n":%d}' % number]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_the_first_call_after_a_migration_sees_it(confined, data, journal):
    source, plan = confined("own.db", readOnly=True), "EXPLAIN QUERY PLAN SELECT n FROM t WHERE n = 1"
    with closing(sqlite3.connect(data / "own.db")) as owner:
        owner.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE t AS SELECT 1 AS n")
        assert await run(source, "SELECT * FROM t") == [b'{"n":1}']
        owner.executescript("ALTER TABLE t ADD COLUMN m DEFAULT 2")
        assert await run(source, "SELECT * FROM t") == [b'{"n":1,"m":2}']
        assert b"SCAN" in (await run(source, plan))[0]
        owner.executescript("CREATE INDEX by_n ON t (n)")
        assert b"by_n" in (await run(source, plan))[0]
        owner.executescript("ALTER TABLE t DROP COLUMN m")
        with pytest.raises(ToolError, match="no such column"):
            await source.verify(own_read("SELECT m FROM t", DIALECT.analyze("SELECT m FROM t")))


async def test_a_migration_changes_the_keys_and_the_columns_of_an_empty_result(confined, data):
    source, empty = confined("own.db", readOnly=True), "SELECT * FROM t WHERE 0"
    plan = own_read(empty, DIALECT.analyze(empty))
    with closing(sqlite3.connect(data / "own.db")) as owner:
        owner.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT '[1]' AS n")
        assert await run(source, "SELECT n FROM t") == [b'{"n":[1]}']
        assert (await run_own_query(source, plan)).columns == ["n"]
        owner.executescript("CREATE UNIQUE INDEX by_n ON t (n); ALTER TABLE t ADD COLUMN m")
        assert (await run_own_query(source, plan)).columns == ["n", "m"]
        assert await run(source, "SELECT n FROM t") == [b'{"n":"[1]"}']


async def test_a_file_with_a_view_in_recent_syntax_opens(confined):
    view = "CREATE VIEW v AS SELECT group_concat(value ORDER BY value DESC) AS n FROM json_each('[1,2]')"
    await run(confined("new.db"), view)
    assert await run(confined("new.db", readOnly=True), "SELECT n FROM v") == [b'{"n":"2,1"}']
