"""Checking a tool gives no false verdict, and does no harm to a second application on its database."""

import asyncio
import itertools
from contextlib import nullcontext

import pytest

from tests.support.definitions import parameter
from tests.support.drift import watching
from tests.support.neighbour import ORDERS, neighbour
from tests.support.postgres import Postgres
from tests.support.postgres_tools import source, tool, with_sql_tool
from toolbox_mcp.runtime import live_source
from toolbox_mcp.runtime.status import status_of

DAY = parameter("day", "integer")
LOGIN = {"user": "reader", "password": "reader-secret"}
EVENTS = """
CREATE TABLE events (day int, a int, b int, c int) PARTITION BY LIST (day);
CREATE INDEX ON events (a); CREATE INDEX ON events (b); CREATE INDEX ON events (c);
SELECT format('CREATE TABLE events_%s PARTITION OF events FOR VALUES IN (%1$s)', day)
FROM generate_series(1, 600) day \\gexec
CREATE VIEW recent AS SELECT * FROM events;
CREATE FUNCTION of_day(int) RETURNS SETOF events STABLE LANGUAGE sql AS 'SELECT * FROM events WHERE day = $1';
CREATE TABLE secrets (id int);
CREATE ROLE reader LOGIN PASSWORD 'reader-secret';
"""
STATEMENTS = {
    "plain": "SELECT a FROM events WHERE day = $1;",
    "optional": "SELECT a FROM events WHERE $1::int IS NULL OR day = $1",
    "viewed": "SELECT a FROM recent JOIN orders ON id = a WHERE day = $1",
    "called": "SELECT a FROM of_day($1)",
    "nested": "SELECT a FROM events WHERE day = $1 AND b = (SELECT max(id) FROM secrets)",
    "purge": "DELETE FROM events WHERE day = $1",
}


@pytest.fixture(scope="module")
def cramped():
    """A server whose lock table has no room for all the partitions and their indexes."""
    settings = {"max_connections": "12", "max_locks_per_transaction": "10", "max_wal_senders": "0"}
    with Postgres(**settings, wal_level="minimal", shared_preload_libraries="") as server:
        server.sql(ORDERS + EVENTS)
        with pytest.raises(AssertionError, match="out of shared memory"):
            server.sql("EXPLAIN SELECT * FROM events")
        yield server


@pytest.fixture(scope="module")
def pooler(postgres):
    with postgres.pgbouncer(pool_size=6) as running:
        yield running


@pytest.fixture(params=["direct", "pgbouncer"])
def is_pooled(request):
    return request.param == "pgbouncer"


@pytest.fixture
def shop(postgres, is_pooled, request):
    """A source whose database has a second application. Its tool `db` runs any SQL."""
    database = postgres.create_database(f"{ORDERS} CREATE TABLE notes (id int)")
    pooler = request.getfixturevalue("pooler") if is_pooled else None
    with neighbour(postgres, database, pooler):
        yield with_sql_tool(postgres, database, port=(pooler or postgres).port)


async def test_a_check_does_not_lock_every_partition_and_still_sees_a_missing_grant(cramped, is_pooled):
    cramped.sql("GRANT SELECT, DELETE ON events, recent, secrets, orders TO reader")
    tools = [tool(name, sql, DAY) for name, sql in STATEMENTS.items()]
    samples = {name: [{"day": 7}] for name in STATEMENTS}
    overflows = cramped.log().count("out of shared memory")
    way = cramped.pgbouncer(3, tuple(LOGIN.values())) if is_pooled else nullcontext(cramped)
    with way as nearest, neighbour(cramped, "postgres"):
        async with watching(source(cramped, "postgres", port=nearest.port, **LOGIN), *tools) as watched:
            assert await watched.judge(samples) == ({}, {})
            for right, expected in (
                ("SELECT ON secrets", {"nested"}),
                ("DELETE ON events", {"nested", "purge"}),
                ("SELECT ON events", STATEMENTS.keys() - {"viewed"}),
            ):
                cramped.sql(f"REVOKE {right} FROM reader")
                flagged, broken = await watched.judge(samples)
                assert flagged.keys() == broken.keys() == expected, (flagged, broken)
    assert cramped.log().count("out of shared memory") == overflows


@pytest.mark.parametrize("is_pooled", [False], ids=["direct"])
async def test_a_check_that_has_no_answer_is_repeated_ever_more_slowly(shop, monkeypatch):
    monkeypatch.setattr(live_source, "RECHECK_INTERVAL", 0.01)
    hold = "DO $$ BEGIN LOCK notes; PERFORM pg_sleep(60); END $$"
    async with watching(*shop) as holder:
        holding = asyncio.create_task(holder.call("db", sql=hold))
        while not (
            await holder.call("db", sql="SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        ).items:
            await asyncio.sleep(0.01)
        async with watching(shop[0], tool("total", "SELECT count(*) FROM notes")) as watched:
            live, waits = watched.runtime.snapshot.sources["db"], []
            live.start_checking()
            for _ in range(4):
                await live._round.wait()
                waits.append(live._backoffs["total"][0])
            assert (
                all(later >= earlier for earlier, later in itertools.pairwise(waits)) and waits[-1] > waits[0]
            )
            holding.cancel()
            await asyncio.wait([holding])
            while live.verifications["total"].fault:
                await live._round.wait()


async def test_a_statement_that_can_be_planned_only_with_its_values_is_ready(shop):
    join = "SELECT a.id FROM orders a FULL JOIN orders b ON "
    either = tool(
        "either",
        join + "CASE WHEN $1 THEN a.id = b.id ELSE a.total = b.total END",
        parameter("by_id", "boolean"),
    )
    samples = {"either": [{"by_id": True}, {"by_id": False}], "never": [{}]}
    async with watching(*shop, either, tool("never", join + "a.id < b.id")) as watched:
        flagged, broken = await watched.judge(samples)
    assert flagged.keys() == broken.keys() == {"never"}


async def test_a_partition_that_no_tool_reads_brings_no_check(shop, monkeypatch):
    checked, verify_tool = [], live_source.verify_tool
    tools = tool("total", "SELECT total FROM orders"), tool("notes", "SELECT id FROM notes")
    async with watching(*shop, *tools) as watched:

        async def checks_after(change):
            checked.clear()
            await watched.call("db", sql=change)
            await watched.statuses()
            return sum(each.verify is not None for each in checked)

        monkeypatch.setattr(
            live_source, "verify_tool", lambda tool, *rest: checked.append(tool) or verify_tool(tool, *rest)
        )
        await checks_after("CREATE SCHEMA logs")
        await checks_after("CREATE TABLE logs.lines (day int PRIMARY KEY) PARTITION BY LIST (day)")
        for day in range(3):
            partition = f"CREATE TABLE logs.day_{day} PARTITION OF logs.lines FOR VALUES IN ({day})"
            assert await checks_after(partition) == 0
        assert await checks_after("ALTER TABLE notes ADD body text") == 1


async def test_a_source_whose_fingerprint_times_out_is_ready_and_says_that_it_is_not_watched(shop):
    hold = "DO $$ BEGIN LOCK pg_description; PERFORM pg_sleep(60); END $$"
    documents = *shop, tool("total", "SELECT total FROM orders")

    async def warnings():
        assert (await watched.statuses())["total"].state == "ready"
        return " ".join(status_of(watched.runtime.snapshot).objects["source/db"].warnings)

    async with watching(*documents) as watched:
        assert "not watched" not in await warnings()
        holding = asyncio.create_task(watched.call("db", sql=hold))
        while "not watched" not in await warnings():
            assert not holding.done()
        assert (await watched.call("total")).items
        holding.cancel()
        await asyncio.wait([holding])
        while "not watched" in await warnings():
            await asyncio.sleep(0.01)
