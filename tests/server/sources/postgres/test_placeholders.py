"""What is said of a placeholder with no type, held against what PostgreSQL itself does."""

import asyncio

import pytest

from tests.support.drift import watching
from tests.support.engines import sql_tool
from toolbox_mcp.sources.postgres.dialect import DIALECT

FROM = "SELECT relname FROM pg_class WHERE"
RECIPE = "(column = $1 OR $1 IS NULL)"


@pytest.mark.parametrize(
    "condition",
    [
        "$1 IS NULL OR relname = $1",
        "relpages > 0 AND ($1 IS NULL OR relname = $1::text)",
        "$1 IS NOT NULL",
        "CASE WHEN $1 IS NULL THEN true ELSE relname = $1 END",
    ],
)
def test_a_null_test_before_any_typed_use_is_refused_with_the_recipe(postgres, condition):
    assert RECIPE in DIALECT.analyze(f"{FROM} {condition}").error
    with pytest.raises(Exception, match="could not determine data type"):
        postgres.sql(f"PREPARE p AS {FROM} {condition}")


@pytest.mark.parametrize(
    "sql",
    [
        f"{FROM} relname = $1 OR $1 IS NULL",
        f"{FROM} $1::text IS NULL OR relname = $1",
        f"{FROM} relname <> $1 AND ($1 IS NULL OR relpages > 0)",
        f"{FROM} EXISTS (SELECT $1 IS NULL FROM lower($1)) AND true",
        "SELECT $1 IS NULL FROM lower($1)",
        "UPDATE pg_class SET relhasindex = $1 IS NULL WHERE relname = $1",
        f"{FROM} relname = '$1 IS NULL'",
    ],
)
def test_what_postgres_takes_is_not_refused(postgres, sql):
    postgres.sql(f"PREPARE p AS {sql}")
    assert DIALECT.analyze(sql).placeholders is not None


def test_where_only_the_database_can_tell_its_error_gets_the_recipe(postgres):
    title = {"name": "title", "type": "string", "description": "A title."}
    tool = sql_tool("postgres", "find", f"{FROM} $1 IS NULL ORDER BY relname = $1", parameters=[title])

    async def status():
        async with watching({"kind": "source", **postgres.source(name="postgres")}, tool) as watched:
            return (await watched.statuses("postgres"))["find"]

    assert RECIPE in asyncio.run(status()).message
