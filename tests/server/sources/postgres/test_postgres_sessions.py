"""What one call does to its connection never reaches the next, directly or through PgBouncer."""

import pytest

from tests.support.definitions import parameter
from tests.support.postgres_tools import tool, with_sql_tool
from tests.support.sql_tools import value

SCHEMA = """
CREATE EXTENSION dblink;
CREATE SCHEMA "été";
CREATE TABLE notes (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE shifting (a int);
INSERT INTO shifting VALUES (1);
CREATE SEQUENCE counter;
CREATE FUNCTION localise() RETURNS void LANGUAGE sql AS $$SET DateStyle = 'German'$$;
"""
SESSION = """
SELECT session_user, current_user, 'é' AS text, current_schemas(false) AS path,
    dblink_get_connections() AS links, current_setting('app.tenant', true) AS tenant,
    (SELECT json_object_agg(name, setting) FROM pg_settings) AS settings,
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) AS locks,
    (SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()) AS temporary,
    (SELECT count(*) FROM pg_listening_channels()) AS channels,
    (SELECT count(*) FROM pg_cursors WHERE name <> '') AS cursors,
    (SELECT count(*) FROM pg_prepared_statements WHERE from_sql) AS prepared
"""
CHANGES = [
    "SET search_path = nowhere",
    "SET client_encoding = 'LATIN1'",
    "SET standard_conforming_strings = off",
    "SET TIME ZONE 'Asia/Tokyo'",
    "SET app.tenant = 'red'",
    "RESET app.tenant",
    "SET application_name = 'other'",
    "SET ROLE pg_monitor",
    "SET SESSION AUTHORIZATION pg_monitor",
    "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
    "SELECT set_config('work_mem', '7MB', false)",
    "RESET ALL",
    "DISCARD ALL",
    "DEALLOCATE ALL",
    "CREATE TEMP TABLE scratch (id int)",
    "SELECT pg_advisory_lock(5)",
    "SELECT pg_advisory_lock(5), 1 / (random() * 0)::int",
    "BEGIN ISOLATION LEVEL SERIALIZABLE",
    "LISTEN news",
    "PREPARE toolbox_0 AS SELECT 'forged'",
    "DECLARE kept CURSOR WITH HOLD FOR SELECT 1",
    "DO 'BEGIN SET work_mem = 7000; PERFORM pg_advisory_lock(6); END'",
    "SELECT localise()",
]


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.create_database(SCHEMA)


@pytest.fixture(scope="module")
def pooler(postgres):
    with postgres.pgbouncer() as pooler:
        yield pooler


def configuration(postgres, database, port):
    fields = {"port": port, "pool": {"maxConnections": 1}, "queryParams": {"search_path": "public, été"}}
    return [
        *with_sql_tool(postgres, database, **fields),
        tool("session", SESSION),
        tool("shifting", "SELECT * FROM shifting"),
        tool("add", "INSERT INTO notes VALUES ($1)", parameter("id", "integer")),
        *(tool(f"fixed{index}", sql) for index, sql in enumerate(CHANGES)),
    ]


@pytest.fixture(scope="module", params=["direct", "pgbouncer"])
def server(request, postgres, database, pooler, serve_module):
    port = postgres.port if request.param == "direct" else pooler.port
    return serve_module(configuration(postgres, database, port), "--result-format", "array")


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_session_does_not_reach_the_next_call(server, change):
    before = server.rows("session")
    assert before[0][0]["path"] == ["public", "été"]
    server.call("db", sql=change)
    assert server.rows("session") == before
    server.call(f"fixed{CHANGES.index(change)}")
    assert server.rows("session") == before


def test_a_sequence_value_does_not_reach_the_next_call(server):
    server.rows("db", sql="SELECT nextval('counter')")
    assert "not yet defined" in server.error("db", sql="SELECT lastval()")


def test_a_link_to_another_database_does_not_reach_the_next_call(server, postgres):
    link = f"host={postgres.folder} port={postgres.port} user=postgres"
    assert server.rows("db", sql=f"SELECT dblink_connect('kept', '{link}') AS link") == [[{"link": "OK"}]]
    assert server.rows("session")[0][0]["links"] is None


def test_writes_are_committed_and_counted(server, postgres, database):
    postgres.sql("TRUNCATE notes", database)
    assert server.rows("add", id=1) == [{"rowsAffected": 1}]
    assert server.rows("db", sql="INSERT INTO notes VALUES (2), (3)") == [{"rowsAffected": 2}]
    assert server.rows("db", sql="UPDATE notes SET id = 0 WHERE false") == [{"rowsAffected": 0}]
    assert server.rows("db", sql="DELETE FROM notes WHERE id = 3 RETURNING id") == [[{"id": 3}]]
    assert server.rows("db", sql="SELECT 1 WHERE false") == [[]]
    assert postgres.sql("SELECT sum(id) FROM notes", database) == "3"


def test_a_write_that_fails_at_commit_is_an_error(server):
    assert "23505" in server.error("db", sql="INSERT INTO notes VALUES (50), (50)")


def test_a_statement_that_cannot_be_in_a_transaction_runs(server):
    assert server.rows("db", sql="VACUUM notes") == [{"rowsAffected": 0}]


def test_a_tool_follows_a_change_to_its_table(server, postgres, database):
    [[before]] = server.rows("shifting")
    postgres.sql(f"SET lock_timeout = '20s'; ALTER TABLE shifting ADD c{len(before)} int", database)
    assert server.rows("shifting") == [[before | {f"c{len(before)}": None}]]


def test_a_new_server_works_on_the_backend_that_an_old_one_used(postgres, database, pooler, serve):
    config = [*with_sql_tool(postgres, database, port=pooler.port), tool("pid", "SELECT pg_backend_pid()")]
    first = serve(config)
    backend = value(first, "pid")
    first.stop()
    assert value(serve(config), "pid") == backend


@pytest.mark.parametrize("key", ["client_encoding", "CLIENT_ENCODING"])
def test_a_source_cannot_change_the_encoding_that_statements_are_parsed_in(postgres, database, serve, key):
    server = serve(with_sql_tool(postgres, database, queryParams={key: "LATIN1"}))
    assert value(server, "db", sql="SELECT chr(233)") == "é"
