"""A success is committed, a failure says what it stored, and no statement outlives its caller."""

import asyncio
import json
import random

import pytest

from tests.support.embedded import has_ended, run, stored_by_cancelled, stored_by_failing, workers
from tests.support.waiting import eventually
from toolbox_mcp.plugin import ToolError, Write

pytestmark = pytest.mark.asyncio(loop_scope="module")

ONE = "INSERT INTO t VALUES (1)"


@pytest.fixture(scope="module")
def source(open_source):
    return open_source(pool={"maxConnections": 1})


async def emptied(source):
    await source.check()
    await run(source, "CREATE OR REPLACE TABLE t (id INTEGER PRIMARY KEY)")


async def ids_in(source):
    return [int(row[6:-1]) for row in await run(source, "FROM t ORDER BY id")]


@pytest.mark.parametrize(
    ("sql", "words", "stored", "ids"),
    [
        (f"{ONE}; {ONE}", "Constraint", None, []),
        (f"{ONE}; SELECT absent", "absent", None, []),
        (f"{ONE}; SELECT error('late') FROM t; SELECT 1", "late", None, []),
        (f"BEGIN; {ONE}", "rolled back", None, []),
        (f"{ONE}; COMMIT", "no transaction", None, []),
        (f"BEGIN; {ONE}; COMMIT; {ONE}", "Constraint", "partial", [1]),
        (f"{ONE}; BEGIN; DELETE FROM t; ROLLBACK; SELECT absent", "absent", "partial", [1]),
    ],
)
async def test_each_failure_says_what_it_stored(source, sql, words, stored, ids):
    await emptied(source)
    assert (await stored_by_failing(source, sql, words), await ids_in(source)) == (stored, ids)


@pytest.mark.parametrize("sql", ["{} RETURNING id", "WITH new AS ({} RETURNING id) FROM new"])
async def test_a_write_is_whole_when_its_rows_are_cut(source, sql):
    await emptied(source)
    write = Write()
    assert len(await run(source, sql.format("INSERT INTO t FROM range(?)"), 20, write=write, max_rows=5)) == 5
    assert (write.stored, len(await ids_in(source))) == ("committed", 20)


async def test_a_cancel_that_races_with_the_commit_learns_the_outcome(source):
    await emptied(source)
    chance, outcomes = random.Random(1), {}
    for number in range(40):
        await run(source, "SELECT 1")
        patience = chance.choice([0, 0.002, 0.004, 0.008, 1])
        outcomes[number] = await stored_by_cancelled(source, f"INSERT INTO t VALUES ({number})", patience)
    assert set(outcomes.values()) <= {None, "committed"}
    assert await ids_in(source) == [number for number, stored in outcomes.items() if stored] != []


async def test_a_long_query_is_interrupted_and_one_that_ignores_that_is_killed(source):
    await emptied(source)
    await run(source, ONE)
    [worker] = workers("duckdb")
    assert (
        await stored_by_cancelled(source, "DELETE FROM t; SELECT sum(range) FROM range(1e15::BIGINT)", 0.2)
        is None
    )
    assert not has_ended(worker)
    stuck = "DELETE FROM t; SELECT jaro_similarity(repeat('a', 2000000), repeat('b', 2000000))"
    assert await stored_by_cancelled(source, stuck, 0.5) is None
    eventually(lambda: has_ended(worker))
    assert await ids_in(source) == [1]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT repeat('x', 1000000000)",
        "SELECT len(list(range)) FROM range(200000000)",
        "SELECT median(range) FROM range(10000000)",
    ],
)
async def test_a_query_that_needs_too_much_memory_fails_alone(source, sql):
    with pytest.raises(ToolError, match="128 MiB of memory that the source's memoryLimit"):
        await run(source, sql)
    assert len(await run(source, "SELECT repeat('x', 1000000) FROM range(20)")) == 8


async def test_a_call_leaves_nothing_for_the_next(source):
    await run(source, "CREATE TEMP TABLE aside AS SELECT 1; SET VARIABLE v = 1")
    left = "SELECT getvariable('v') AS v, count(*) AS n FROM duckdb_tables() WHERE temporary"
    assert await run(source, left) == [b'{"v":null,"n":0}']


async def test_calls_that_share_a_parsed_statement_keep_their_own_values_and_see_a_new_schema(open_source):
    source, sql = open_source(), "SELECT *, $1 AS v FROM t; "
    values = [*range(50), *map(str, range(50))]
    for name in "old", "new":
        await run(source, f"CREATE OR REPLACE TABLE t AS SELECT 1 AS {name}")
        found = await asyncio.gather(*(run(source, sql, value) for value in values))
        assert [json.loads(row) for [row] in found] == [{name: 1, "v": value} for value in values]
