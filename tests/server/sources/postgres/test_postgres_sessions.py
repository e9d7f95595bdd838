"""What one call does to its connection never reaches the next, directly or through PgBouncer."""

import pytest

from tests.support.definitions import parameter
from tests.support.postgres import Postgres
from tests.support.postgres_tools import tool, with_sql_tool
from tests.support.relay import Relay
from tests.support.sql_tools import settled, value
from tests.support.waiting import eventually

SCHEMA = """
CREATE EXTENSION dblink;
CREATE SCHEMA "été";
CREATE TABLE notes (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE shifting (a int);
INSERT INTO shifting VALUES (1);
CREATE SEQUENCE counter;
CREATE FUNCTION localise() RETURNS void LANGUAGE sql AS $$SET DateStyle = 'German'$$;
CREATE FUNCTION perform(code text) RETURNS int LANGUAGE plpgsql AS $$BEGIN EXECUTE code; RETURN 1; END$$;
CREATE FUNCTION enter() RETURNS text STABLE LANGUAGE sql AS $$SELECT set_config('work_mem', '7MB', false)$$;
CREATE VIEW entered AS SELECT enter(), pg_advisory_lock(7)::text, perform('SET ROLE pg_monitor');
"""
SESSION = """
SELECT session_user, current_user, 'é' AS text, current_schemas(false) AS path,
    dblink_get_connections() AS links, current_setting('app.tenant', true) AS tenant,
    (SELECT json_object_agg(name, setting) FROM pg_settings WHERE name !~ '^plpgsql') AS settings,
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) AS locks,
    (SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()) AS temporary,
    (SELECT count(*) FROM pg_listening_channels()) AS channels,
    (SELECT count(*) FROM pg_cursors WHERE name <> '') AS cursors,
    (SELECT count(*) FROM pg_prepared_statements WHERE from_sql) AS prepared
"""
CHANGES = [
    "SET search_path = nowhere",
    "DO 'BEGIN SET app.tenant = red; SET client_encoding = latin1; SET ROLE pg_monitor; PERFORM 1; END'",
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
    "SELECT enter()",
    "SELECT * FROM entered",
    "SELECT perform('SET search_path = nowhere; LISTEN news; CREATE TEMP TABLE scratch ()')",
    "UPDATE shifting SET a = perform('SET SESSION AUTHORIZATION pg_monitor') WHERE enter() <> ''",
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
        *with_sql_tool(postgres, database, "plain", port=port),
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
    if (fixed := f"fixed{CHANGES.index(change)}") in server.tools():
        server.call(fixed)
    else:
        assert "fresh session" in settled(server, f"tool/{fixed}")["message"]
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
    assert server.rows("plain", sql="VACUUM notes") == [{"rowsAffected": 0}]


def test_a_tool_follows_a_change_to_its_table(server, postgres, database):
    [[before]] = server.rows("shifting")
    postgres.sql(f"SET lock_timeout = '20s'; ALTER TABLE shifting ADD c{len(before)} int", database)
    assert server.rows("shifting") == [[before | {f"c{len(before)}": None}]]


@pytest.mark.parametrize("read_only", [True, False])
def test_a_tool_follows_a_change_of_type_on_its_first_call(postgres, serve, read_only):
    database = postgres.create_database("CREATE TABLE t (id int, v int); INSERT INTO t VALUES (1, 1)")
    server = serve(
        [
            *with_sql_tool(postgres, database, readOnly=read_only, pool={"maxConnections": 1}),
            tool("one", "SELECT v FROM t WHERE id = $1", parameter("id", "integer")),
            tool("some", "SELECT v FROM t WHERE id = ANY ($1)", parameter("ids", "array", of="integer")),
        ]
    )
    assert value(server, "one", id=1) == value(server, "some", ids=[1]) == 1
    postgres.sql("ALTER TABLE t ALTER id TYPE bigint USING 3000000000", database)
    assert value(server, "one", id=3_000_000_000) == value(server, "some", ids=[3_000_000_000]) == 1
    postgres.sql("ALTER TABLE t ALTER v TYPE text", database)
    assert value(server, "one", id=3_000_000_000) == "1"


def test_a_placeholder_follows_a_change_of_type_that_causes_no_error(postgres, serve):
    database = postgres.create_database("CREATE TABLE t (at date); INSERT INTO t VALUES ('2024-01-01')")
    config = tool("at", "SELECT count(*) FROM t WHERE at = $1", parameter("at"))
    server = serve([*with_sql_tool(postgres, database, pool={"maxConnections": 1}), config])
    assert value(server, "at", at="2024-01-01") == 1
    postgres.sql("ALTER TABLE t ALTER at TYPE timestamp USING '2024-01-01 12:00'", database)
    eventually(lambda: value(server, "at", at="2024-01-01 12:00") == 1)


@pytest.fixture(scope="module", params=["direct", "pgbouncer"])
def configured(request, postgres, pooler, serve_module):
    """A server whose sources have settings of their own, and its database."""
    database = postgres.create_database(
        "CREATE SCHEMA tenant; CREATE TABLE o (id int); CREATE TABLE tenant.o (id int);"
        "CREATE INDEX o_ix ON o (id); CREATE INDEX o_ix ON tenant.o (id)"
    )
    port = postgres.port if request.param == "direct" else pooler.port
    modes = {"default_transaction_read_only": "on", "default_transaction_isolation": "repeatable read"}
    config = [
        *with_sql_tool(postgres, database, port=port, queryParams=modes),
        *with_sql_tool(postgres, database, "guarded", port=port, queryParams=modes, readOnly=True),
        *with_sql_tool(postgres, database, "tenant", port=port, queryParams={"search_path": "tenant"}),
        tool("add", "INSERT INTO o VALUES (1)"),
        tool("isolation", "SHOW transaction_isolation"),
    ]
    return serve_module(config), database, request.param


def test_the_defaults_for_transactions_apply(configured, postgres):
    server, database, _ = configured
    assert "25006" in server.error("add")
    assert "25006" in server.error("db", sql="INSERT INTO o VALUES (1)")
    assert postgres.sql("SELECT count(*) FROM o", database) == "0"
    assert value(server, "isolation") == "repeatable read"
    for name in ("db", "guarded"):
        assert value(server, name, sql="SHOW transaction_isolation") == "repeatable read"


def test_a_statement_outside_a_transaction_has_the_settings_or_is_refused(configured, postgres):
    server, database, way = configured
    result = server.call("tenant", sql="DROP INDEX CONCURRENTLY o_ix")
    left = postgres.sql("SELECT schemaname FROM pg_indexes WHERE indexname = 'o_ix' ORDER BY 1", database)
    expected = (False, ["public"]) if way == "direct" else (True, ["public", "tenant"])
    assert (bool(result.get("isError")), left.split()) == expected


def test_a_write_follows_its_address_from_a_standby_to_a_primary(postgres, serve):
    standby = Postgres()
    standby.write("data/standby.signal", "")
    with standby, Relay(standby.port) as address:
        write = tool("add", "SELECT pg_current_xact_id() IS NOT NULL")
        server = serve([*with_sql_tool(postgres, "postgres", port=address.port), write])
        assert "25006" in server.error("add")
        assert value(server, "db", sql="SELECT pg_is_in_recovery()") is True
        address.target = postgres.port
        assert value(server, "add") is True


def test_connections_that_went_silent_while_idle_fail_no_call(postgres, database, serve):
    idle = (
        "SELECT bool_and(now() - state_change > '1.5s') FROM pg_stat_activity WHERE application_name = 'hush'"
    )
    with Relay(postgres.port) as firewall:
        fields = {"port": firewall.port, "queryParams": {"application_name": "hush"}}
        server = serve(with_sql_tool(postgres, database, **fields))
        assert value(server, "db", sql="SELECT 1") == 1
        firewall.silence()
        eventually(lambda: postgres.sql(idle) == "t")
        assert value(server, "db", sql="SELECT 1") == 1


def test_a_connection_is_replaced_at_the_end_of_its_life(postgres, database, serve):
    pool = {"maxConnections": 1, "maxLifetime": "200ms"}
    server = serve([*with_sql_tool(postgres, database, pool=pool), tool("pid", "SELECT pg_backend_pid()")])
    first = value(server, "pid")
    eventually(lambda: value(server, "pid") != first)


def test_the_database_judges_syntax_that_our_parser_refuses(postgres, serve):
    database = postgres.create_database('CREATE TABLE "system_user" AS SELECT 1 AS id')
    server = serve(with_sql_tool(postgres, database))
    reserved = postgres.sql("SELECT count(*) FROM pg_get_keywords() WHERE word = 'system_user'") == "1"
    result = server.call("db", sql="TABLE system_user")
    assert ("42601" if reserved else '{"id":1}') in result["content"][0]["text"]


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
