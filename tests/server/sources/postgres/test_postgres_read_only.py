"""Nothing gets written through a read-only source, although its login is a superuser."""

import subprocess

import pytest

from tests.support.definitions import parameter
from tests.support.postgres_tools import running, tool, with_sql_tool
from tests.support.programs import program
from tests.support.sql_tools import settled, value
from tests.support.waiting import eventually
from toolbox_mcp.sources.postgres.dialect import DIALECT

SCHEMA = """
CREATE EXTENSION dblink;
CREATE EXTENSION tablefunc;
CREATE EXTENSION pg_stat_statements;
CREATE TABLE items (id int PRIMARY KEY, note text) WITH (autovacuum_enabled = off);
INSERT INTO items VALUES (1, 'delete me'), (2, 'keep');
CREATE SEQUENCE counter;
CREATE MATERIALIZED VIEW frozen AS SELECT random();
SELECT lo_from_bytea(4242, 'original');
CREATE VIEW ticking AS SELECT nextval('counter');
CREATE FUNCTION add_item() RETURNS int LANGUAGE sql AS 'INSERT INTO items VALUES (9) RETURNING id';
CREATE PROCEDURE purge() LANGUAGE plpgsql AS 'BEGIN DELETE FROM items; COMMIT; END';
CREATE FUNCTION unguard() RETURNS void LANGUAGE plpgsql AS
    'BEGIN RESET transaction_read_only; DELETE FROM items; END';
CREATE FUNCTION litter() RETURNS void LANGUAGE plpgsql AS
    'BEGIN PERFORM pg_advisory_lock(77); SET search_path = nowhere; SET ROLE pg_monitor; END';
"""

STATE = """
SELECT json_agg(items ORDER BY id) FROM items;
SELECT * FROM frozen;
SELECT last_value, is_called FROM counter;
SELECT loid, data FROM pg_largeobject;
SELECT count(*) FROM pg_largeobject_metadata;
SELECT relname, relfilenode, relnatts, reltuples, relacl, obj_description(oid) FROM pg_class
    WHERE oid > 16383 ORDER BY 1;
SELECT (SELECT count(*) FROM pg_proc), (SELECT count(*) FROM pg_database);
SELECT count(*) FROM pg_db_role_setting;
SELECT rolname, rolpassword FROM pg_authid ORDER BY 1;
SELECT count(*) FROM pg_replication_slots;
SELECT count(*) FROM pg_logical_slot_peek_changes('watch', NULL, NULL) WHERE data LIKE 'message%';
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory';
SELECT count(*) FROM pg_stat_activity WHERE application_name = 'bystander' AND state = 'active';
SELECT count(*), pg_conf_load_time() FROM pg_stat_statements WHERE query LIKE 'CREATE SEQUENCE counter%';
SELECT stats_reset FROM pg_stat_database WHERE datname = current_database();
SELECT pg_read_file('postgresql.auto.conf'), pg_stat_file('{file}', true) IS NULL;
"""

BYSTANDER = "FROM pg_stat_activity WHERE application_name = 'bystander'"
ATTEMPTS = [
    "INSERT INTO items VALUES (3)",
    "UPDATE items SET note = ''",
    "DELETE FROM items",
    "MERGE INTO items USING (SELECT 1 AS id) s ON s.id = items.id WHEN MATCHED THEN DELETE",
    "TRUNCATE items",
    "DROP TABLE items",
    "ALTER TABLE items ADD extra int",
    "CREATE TABLE made (id int)",
    "CREATE TEMP TABLE made (id int)",
    "CREATE TABLE made AS SELECT 1",
    "SELECT 1 INTO made",
    "SELECT 1 INTO made UNION SELECT 2",
    "CREATE INDEX CONCURRENTLY ON items (note)",
    "CREATE FUNCTION made() RETURNS int RETURN 1",
    "CREATE DATABASE made",
    "CREATE ROLE made",
    "ALTER ROLE postgres PASSWORD 'changed'",
    "ALTER ROLE postgres SET work_mem = '5MB'",
    "ALTER SYSTEM SET work_mem = '5MB'",
    "GRANT ALL ON items TO PUBLIC",
    "COMMENT ON TABLE items IS 'changed'",
    "REFRESH MATERIALIZED VIEW frozen",
    "VACUUM FULL items",
    "ANALYZE items",
    "REINDEX TABLE items",
    "WITH gone AS (DELETE FROM items RETURNING *) SELECT * FROM gone",
    "EXPLAIN ANALYZE DELETE FROM items",
    "EXPLAIN ANALYZE CREATE TABLE made AS SELECT 1",
    "EXPLAIN ANALYZE SELECT 1 INTO made",
    "SELECT 1; DELETE FROM items",
    "COMMIT; DELETE FROM items",
    "/* SELECT /* nested */ */ DELETE FROM items",
    "SELECT 1 --\r; DELETE FROM items",
    "SELECT '\\'; DELETE FROM items; --'",
    "SELECT 1\0; DELETE FROM items",
    "SELECT nextval('counter') --" + "x" * 70_000,
    "DO 'BEGIN DELETE FROM items; END'",
    "CALL purge()",
    "PREPARE made AS SELECT 1",
    "DECLARE made CURSOR WITH HOLD FOR SELECT 1",
    "BEGIN READ WRITE",
    "SET TRANSACTION READ WRITE",
    "SET search_path = nowhere",
    "SET ROLE pg_monitor",
    "LISTEN made",
    "LOCK TABLE items",
    "COPY items TO '{file}'",
    "COPY items TO PROGRAM 'touch {file}'",
    "COPY items (id) FROM PROGRAM 'echo 5'",
    "SELECT add_item()",
    "SELECT unguard()",
    "SELECT litter()",
    "SELECT * FROM ticking",
    "SELECT nextval('counter')",
    "SELECT set_config('transaction_read_only', NULL, true), setval('counter', 50)",
    "SELECT set_config('transaction_read_only', NULL, true), (SELECT * FROM ticking)",
    "SELECT pg_catalog.SET_CONFIG('search_path', 'nowhere', false)",
    "SELECT lo_put(4242, 0, 'changed')",
    "SELECT lo_unlink(4242)",
    "SELECT lo_export(4242, '{file}')",
    "SELECT U&\"lo\\005fexport\"(4242, '{file}')",
    "SELECT pg_advisory_lock(1)",
    f"SELECT pg_terminate_backend(pid) {BYSTANDER}",
    f"SELECT pg_cancel_backend(pid) {BYSTANDER}",
    f"SELECT (pid).pg_terminate_backend {BYSTANDER}",
    f"SELECT p.pg_cancel_backend FROM unnest(ARRAY(SELECT pid {BYSTANDER})) p",
    "SELECT query_to_xml('SELECT lo_export(4242, ''{file}'')', true, true, '')",
    "SELECT * FROM ts_stat('SELECT lo_export(4242, ''{file}'')::text::tsvector')",
    "SELECT * FROM crosstab('SELECT 1, 1, lo_export(4242, ''{file}'')') AS t(a int, b int)",
    "SELECT dblink_exec('{link}', 'DELETE FROM items')",
    "SELECT * FROM dblink('{link}', 'SELECT add_item()') AS t(id int)",
    "SELECT pg_logical_emit_message(false, 'a', 'b')",
    "SELECT pg_create_physical_replication_slot('made')",
    "SELECT pg_drop_replication_slot('watch')",
    "SELECT pg_stat_reset()",
    "SELECT pg_stat_statements_reset()",
    "SELECT pg_reload_conf()",
]

SESSION = """
SELECT current_user, current_setting('search_path') AS path, (SELECT count(*) FROM pg_listening_channels()),
    (SELECT count(*) FROM pg_cursors WHERE name <> '') AS cursors,
    (SELECT count(*) FROM pg_prepared_statements WHERE from_sql) AS prepared
"""
CLEAN_SESSION = [
    {"current_user": "postgres", "path": '"$user", public', "count": 0, "cursors": 0, "prepared": 0}
]


@pytest.fixture(scope="module")
def database(postgres):
    name = postgres.create_database(
        SCHEMA + "SELECT pg_create_logical_replication_slot('watch', 'test_decoding');"
    )
    address = f"host={postgres.folder} port={postgres.port} user=postgres application_name=bystander"
    with subprocess.Popen(
        [program("psql"), address, "-c", "SELECT pg_sleep(900)"], stderr=subprocess.DEVNULL
    ):
        eventually(lambda: running(postgres, "pg_sleep(900)"))
        yield name
        postgres.sql(
            f"SELECT pg_terminate_backend(pid) {BYSTANDER}; SELECT pg_drop_replication_slot('watch')"
        )


@pytest.fixture(scope="module")
def server(postgres, database, serve_module):
    one = {"pool": {"maxConnections": 1}}
    with postgres.pgbouncer() as pooler:
        yield serve_module(
            [
                *with_sql_tool(postgres, database, readOnly=True, **one),
                *with_sql_tool(postgres, database, "pooled", readOnly=True, port=pooler.port, **one),
                *with_sql_tool(postgres, database, "writable"),
                *(
                    definition
                    for on in ("db", "pooled")
                    for definition in (
                        tool(f"{on}-session", SESSION, on=on),
                        *(
                            tool(f"{on}-{f}", f"SELECT {f}()", on=on)
                            for f in ("add_item", "unguard", "litter")
                        ),
                    )
                ),
                tool("template", "{{.sql}}", templateParameters=[parameter("sql")]),
                tool("insert", "INSERT INTO items VALUES (3)"),
            ]
        )


@pytest.fixture(scope="module")
def fill(postgres, database):
    link = f"host={postgres.folder} port={postgres.port} user=postgres dbname={database}"
    return lambda sql: sql.format(file=postgres.folder / "escaped", link=link)


@pytest.fixture(scope="module")
def state(postgres, database, fill):
    return lambda: postgres.sql(fill(STATE), database)


@pytest.fixture(scope="module")
def original(state, postgres, database):
    # Before version 15, the server sets stats_reset by itself, some time after a database is made.
    if int(postgres.sql("SHOW server_version_num")) < 150000:
        is_set = "SELECT stats_reset FROM pg_stat_database WHERE datname = current_database()"
        eventually(lambda: postgres.sql(is_set, database))
    return state()


@pytest.mark.parametrize("attempt", ATTEMPTS, ids=lambda sql: sql[:70])
def test_an_attempt_to_write_or_escape_changes_nothing(server, fill, state, original, attempt):
    for name in ("db", "pooled", "template"):
        server.call(name, sql=fill(attempt))
    assert state() == original
    assert server.rows("db-session") == server.rows("pooled-session") == CLEAN_SESSION


@pytest.mark.parametrize("on", ["db", "pooled"])
@pytest.mark.parametrize("function", ["add_item", "unguard", "litter"])
def test_a_fixed_statement_that_calls_a_function_changes_nothing(server, state, original, on, function):
    server.call(f"{on}-{function}")
    assert state() == original
    assert server.rows(f"{on}-session") == CLEAN_SESSION


def test_a_tool_that_writes_is_invalid(server):
    status = settled(server, "tool/insert")
    assert status["reason"] == "Invalid"
    assert "read-only" in status["message"]
    assert "insert" not in server.tools()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM items;",
        "-- why\nSELECT /* DROP TABLE items; */ 1",
        "SELECT * FROM items WHERE note = 'delete me' OR note = $$; nextval('x')$$",
        """SELECT '"InsertStmt":{' AS "{""stmt"":" """,
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n",
        "EXPLAIN SELECT * FROM items",
        "EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM items",
        "SHOW server_version",
        "TABLE items",
        "VALUES (1)",
        "SELECT nextval FROM (SELECT 1 AS nextval) t",
        "SELECT t.dblink_url FROM (SELECT 1 AS dblink_url) t",
        "SELECT random(), now(), gen_random_uuid(), pg_relation_size('items'), lo_get(4242)",
    ],
)
def test_an_ordinary_read_works(server, sql):
    assert server.rows("db", sql=sql)
    assert server.rows("pooled", sql=sql)


def test_reads_share_one_connection(server):
    assert len({value(server, "db", sql="SELECT pg_backend_pid()") for _ in range(3)}) == 1


@pytest.mark.parametrize(
    ("attempt", "undo"),
    [
        ("INSERT INTO items VALUES (3)", "DELETE FROM items WHERE id = 3"),
        ("SELECT * FROM ticking", "SELECT setval('counter', 1, false)"),
        ("SELECT 1 INTO made", "DROP TABLE made"),
        ("SELECT pg_create_physical_replication_slot('made')", "SELECT pg_drop_replication_slot('made')"),
        ("SELECT U&\"lo\\005fexport\"(4242, '{file}')", "COPY (SELECT) TO PROGRAM 'cat; rm {file}'"),
    ],
)
def test_the_same_attempt_is_noticed_on_a_writable_source(server, fill, state, original, attempt, undo):
    server.rows("writable", sql=fill(attempt))
    changed = state()
    server.rows("writable", sql=fill(undo))
    assert changed != original == state()


def test_every_volatile_built_in_function_is_refused_or_known_to_be_harmless(postgres):
    harmless = r"""^(
        pg_stat_(get|have|clear)_ | pg_ls_\w+dir$ | pg_\w+_size$ | pg_(current|last)_ | pg_is_
        | pg_get_ | pg_show_ | pg_wal_summary_contents | pg_available_wal_summaries
        | pg_control_ | pg_sleep | pg_partition_ | pg_\w*blocking_pids | pg_\w*collation_actual_version
        | pg_logical_slot_peek_ | pg_replication_origin_(progress|session_is_setup|session_progress)$
        | pg_(xact|lock)_status | txid_status | pg_xact_commit_timestamp | pg_prepared_xact | pg_jit_available
        | pg_(hba_file_rules|ident_file_mappings|sequence_last_value|notification_queue_usage)$
        | pg_isolation_test_ | lo(read|_open|_close|_get|_lseek|_tell)
        | currtid2?$ | timezone$ | (curr|last)val | amvalidate
        | clock_timestamp | timeofday | random | gen_random_uuid | current_query | plpgsql_validator
        | uuidv[47] | array_(sample|shuffle) )"""
    names = postgres.sql(
        "SELECT DISTINCT proname FROM pg_proc WHERE provolatile = 'v'"
        " AND 'internal'::regtype <> ALL (proargtypes)"
        f" AND prorettype::regtype::text !~ 'trigger|handler' AND proname !~ '(?x){harmless}'"
    ).split()
    assert len(names) > 50
    assert [name for name in names if not DIALECT.analyze(f"SELECT {name}()").writes] == []


def test_every_function_of_dblink_is_refused_or_known_to_be_harmless(postgres, database):
    harmless = "^dblink_(build_sql_|current_query|error_message|fdw_validator|get_(conn|pkey)|is_busy)"
    query = f"SELECT DISTINCT proname FROM pg_proc WHERE proname ~ '^dblink' AND proname !~ '{harmless}'"
    names = postgres.sql(query, database).split()
    assert "dblink_exec" in names
    assert [name for name in names if not DIALECT.analyze(f"SELECT {name}()").writes] == []
