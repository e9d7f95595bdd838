"""Checking a tool does its database no harm, and gives no false verdict."""

import asyncio
import itertools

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
GRANT SELECT, DELETE ON events, recent, secrets, orders TO reader;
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


async def test_a_check_does_not_lock_every_partition_and_still_sees_a_missing_grant(cramped):
    tools = [tool(name, sql, DAY) for name, sql in STATEMENTS.items()]
    samples = {name: [{"day": 7}] for name in STATEMENTS}
    overflows = cramped.log().count("out of shared memory")
    with neighbour(cramped, "postgres"):
        async with watching(source(cramped, "postgres", **LOGIN), *tools) as watched:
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


async def test_a_check_that_has_no_answer_is_repeated_ever_more_slowly(postgres, monkeypatch):
    monkeypatch.setattr(live_source, "RECHECK_INTERVAL", 0.01)
    database = postgres.create_database(ORDERS)
    hold = "DO $$ BEGIN LOCK orders; PERFORM pg_sleep(60); END $$"
    async with watching(*with_sql_tool(postgres, database)) as holder:
        holding = asyncio.create_task(holder.call("db", sql=hold))
        while not (
            await holder.call("db", sql="SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        ).items:
            await asyncio.sleep(0.01)
        async with watching(source(postgres, database), tool("total", "SELECT total FROM orders")) as watched:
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


async def test_a_statement_that_can_be_planned_only_with_its_values_is_ready(postgres):
    database = postgres.create_database(ORDERS)
    join = "SELECT a.id FROM orders a FULL JOIN orders b ON "
    either = tool(
        "either",
        join + "CASE WHEN $1 THEN a.id = b.id ELSE a.total = b.total END",
        parameter("by_id", "boolean"),
    )
    samples = {"either": [{"by_id": True}, {"by_id": False}], "never": [{}]}
    async with watching(source(postgres, database), either, tool("never", join + "a.id < b.id")) as watched:
        flagged, broken = await watched.judge(samples)
    assert flagged.keys() == broken.keys() == {"never"}


async def test_a_source_whose_fingerprint_times_out_is_ready_and_says_that_it_is_not_watched(postgres):
    database = postgres.create_database(ORDERS)
    hold = "DO $$ BEGIN LOCK pg_description; PERFORM pg_sleep(60); END $$"
    documents = *with_sql_tool(postgres, database), tool("total", "SELECT total FROM orders")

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
