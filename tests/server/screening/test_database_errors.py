"""A database quotes the row that broke a constraint, with its masked columns."""

import pytest

from tests.support.definitions import mysql_tool, sqlite_tool
from tests.support.guarded import settings
from tests.support.postgres_tools import source, tool

SETUP = (
    "CREATE TABLE person (ssn varchar(20) PRIMARY KEY, age int CHECK (age > 0))",
    "INSERT INTO person VALUES ('canary', 1)",
)
COPY = "INSERT INTO person SELECT * FROM person"


@pytest.fixture(scope="module")
def server(serve_module, postgres, mysql):
    documents = [
        settings(screening=[{"maskColumns": ["ssn"]}]),
        source(postgres, postgres.create_database(";".join(SETUP))),
        {"kind": "source", **mysql.source(mysql.create_database(), "my")},
        {"kind": "source", "name": "duck", "type": "duckdb", "database": "duck.db"},
        tool("pg_check", "UPDATE person SET age = 0"),
        tool("pg_copy", COPY),
    ]
    for name, sql in zip(("create", "fill", "copy"), (*SETUP, COPY), strict=True):
        documents += [
            mysql_tool(f"my_{name}", sql, on="my"),
            sqlite_tool(f"duck_{name}", sql, on="duck", type="duckdb-sql"),
        ]
    server = serve_module(documents)
    for name in "my_create", "my_fill", "duck_create", "duck_fill":
        server.rows(name)
    return server


@pytest.mark.parametrize("name", ["pg_check", "pg_copy", "my_copy", "duck_copy"])
def test_the_quoted_row_is_masked(server, name):
    message = server.error(name)
    assert "[masked]" in message
    assert "canary" not in message
