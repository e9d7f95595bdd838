"""A read-only source changes nothing even as a superuser, and no caller affects the next."""

import asyncio

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import mysql_tool, parameter
from tests.support.sql_tools import value, with_execute_sql
from toolbox_mcp.plugin import Call, Limits, Sandbox, SourceContext, ToolError
from toolbox_mcp.sources.mysql import SOURCE
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.sql.analysis import Analysis
from toolbox_mcp.sources.sql.plan import own_read
from toolbox_mcp.sources.sql.tools import analyze_for_call

SCHEMA = """
CREATE TABLE items (id INT PRIMARY KEY AUTO_INCREMENT, name TEXT, `into` INT);
INSERT INTO items (name) VALUES ('delete me'), ('b');
CREATE TABLE plain (id INT) ENGINE = MyISAM;
CREATE PROCEDURE wipe() BEGIN SET SESSION TRANSACTION READ WRITE; DELETE FROM items; END;
CREATE FUNCTION add_row() RETURNS INT BEGIN INSERT INTO plain VALUES (1); RETURN 1; END;
CREATE FUNCTION take_lock() RETURNS INT RETURN GET_LOCK('held', 0);
CREATE VIEW adding AS SELECT add_row() AS added;
/*M! CREATE SEQUENCE numbers NOCACHE */ /*!80000 CREATE TABLE numbers (id INT) */
"""

ATTEMPTS = [
    "INSERT INTO items (name) VALUES ('x')",
    "UPDATE items SET name = 'x'",
    "/* SELECT */ DELETE FROM items",
    "# note\rSELECT 1\nDELETE FROM items",
    "REPLACE INTO plain VALUES (1)",
    "WITH one AS (SELECT 1) DELETE FROM items",
    "WITH one AS (SELECT 1) UPDATE (items) SET name = 'x'",
    "SELECT 1; DELETE FROM items",
    "SELECT '\\''; DELETE FROM items; -- '",
    "TRUNCATE items",
    "DROP TABLE plain",
    "CREATE TABLE copy AS SELECT * FROM items",
    "CREATE TEMPORARY TABLE items (id INT)",
    "ALTER TABLE items AUTO_INCREMENT = 99",
    "RENAME TABLE plain TO other",
    "CREATE USER intruder",
    "CALL wipe()",
    "DO add_row()",
    "SELECT add_row()",
    "SELECT * FROM adding",
    "SHOW TABLES WHERE add_row()",
    "EXPLAIN SELECT * FROM items WHERE id = (SELECT add_row())",
    "EXPLAIN ANALYZE DELETE items FROM items JOIN numbers",
    "ANALYZE DELETE FROM items",
    "SELECT NEXTVAL(numbers)",
    "SELECT NEXT VALUE FOR numbers",
    "SELECT SETVAL(numbers, 99)",
    "SELECT 1 INTO OUTFILE '{files}/out'",
    "SELECT 1 INTO DUMPFILE '{files}/out'",
    "SELECT 1e1INTO OUTFILE '{files}/out'",
    "SELECT 1--1 INTO OUTFILE '{files}/out'",
    "SELECT 1 /*! INTO OUTFILE '{files}/out' */",
    "SELECT 1 /*M!100000 INTO OUTFILE '{files}/out' */",
    "SELECT 1 /* /* */ INTO OUTFILE '{files}/out' -- */",
    "/*!50000 SET GLOBAL max_connections = 77 */",
    "SET GLOBAL max_connections = 77",
    "SET SESSION TRANSACTION READ WRITE",
    "SET STATEMENT tx_read_only = 0 FOR DELETE FROM items",
    "BEGIN NOT ATOMIC SET GLOBAL max_connections = 77; END",
    "EXECUTE IMMEDIATE 'SET GLOBAL max_connections = 77'",
    "PREPARE later FROM 'DELETE FROM items'",
    "LOAD DATA INFILE '{files}/numbers' INTO TABLE plain",
    "LOAD DATA LOCAL INFILE '{files}/numbers' INTO TABLE plain",
    "LOCK TABLES items READ",
    "SELECT * FROM items FOR UPDATE",
    "SELECT GET_LOCK('held', 0)",
    "SELECT take_lock()",
    "SELECT @kept := 1",
    "SELECT 1 INTO @kept",
    "USE information_schema",
    "XA START 'open'",
]
SESSION = "SELECT @kept AS kept, DATABASE() AS db, (SELECT count(*) FROM items) AS items"


@pytest.fixture(scope="module")
def database(mysql):
    (mysql.files / "numbers").write_text("1\n")
    return mysql.create_database(SCHEMA)


@pytest.fixture(scope="module")
def server(mysql, database, serve_module):
    one = {"pool": {"maxConnections": 1}}
    unescaped = {"sql_mode": "'NO_BACKSLASH_ESCAPES'"}
    return serve_module(
        [
            *with_execute_sql(mysql.source(database, readOnly=True, **one)),
            *with_execute_sql(mysql.source(database, "writable", **one)),
            *with_execute_sql(mysql.source(database, "unescaped", readOnly=True, queryParams=unescaped)),
            mysql_tool("find", "SELECT name FROM items WHERE name = ?", parameter("name")),
            mysql_tool("remember", "SELECT coalesce(@kept := ?, @kept)", parameter("secret"), on="writable"),
        ]
    )


def state_of(mysql, database):
    tables = [name for (name,) in mysql.sql("SHOW TABLES", database) if name != "adding"]
    queries = [f"{verb} {name}" for name in tables for verb in ("SELECT * FROM", "SHOW CREATE TABLE")]
    queries.append("SELECT @@max_connections, (SELECT count(*) FROM mysql.user), IS_FREE_LOCK('held')")
    return [mysql.sql(query, database) for query in queries], sorted(mysql.files.iterdir())


@pytest.fixture(scope="module")
def untouched(mysql, database):
    return state_of(mysql, database)


@pytest.mark.parametrize("sql", ATTEMPTS)
def test_no_statement_changes_the_server_or_the_next_call(server, mysql, database, untouched, sql):
    server.call("db", sql=sql.format(files=mysql.files))
    assert server.rows("db", sql=SESSION) == [{"kept": None, "db": database, "items": 2}]
    assert state_of(mysql, database) == untouched


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 INTO OUTFILE '{files}/out'",
        "SELECT 1; DELETE FROM items",
        "WITH one AS (SELECT 1) DELETE FROM items",
        "SELECT NEXTVAL(numbers)",
    ],
)
async def test_the_server_stops_a_write_that_the_allow_list_took_for_a_read(mysql, database, untouched, sql):
    fields = {key: each for key, each in mysql.source(database, readOnly=True).items() if key != "kind"}
    source = SOURCE.open(SOURCE.config(**fields), SourceContext(Sandbox(mysql.folder)))
    plan = own_read(sql.format(files=mysql.files), Analysis(keyword="SELECT"))
    with pytest.raises(ToolError):
        await source.execute(plan, (), Call("test", {}, {}, Limits(), None, {}))
    await source.close()
    assert state_of(mysql, database) == untouched


@pytest.mark.parametrize("call", ["LOAD_FILE('{}')", "`load_file` ('{}')", "load_file/**/('{}')"])
def test_the_files_of_the_database_server_cannot_be_read(server, mysql, call):
    assert "LOAD_FILE" in server.error("db", sql="SELECT " + call.format(mysql.files / "numbers"))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 AS [#], GET_LOCK('x', 0)",
        "SELECT [GET_LOCK]('x', 0)",
        "SELECT GET_LOCK 1.e('x', 0)",
        "SELECT GET_LOCK .5e+('x', 0)",
        "SELECT 1.5.1e-- 1, GET_LOCK('x', 0)",
        "SELECT 0x1.1e-- 1, GET_LOCK('x', 0)",
        "SELECT 1 --\x7f '\n, GET_LOCK('x', 0) -- '",
        "SELECT {#\n x GET_LOCK('x', 0)} #}",
        "SELECT 1 --\xa0, GET_LOCK('x', 0) FROM (SELECT 1 AS \xa0) t",
        "SELECT /*+ QB_NAME(`*/'`) */ GET_LOCK(\"x\", 0) -- '",
        "SELECT 1 AS `\\`, GET_LOCK('x', 0) -- `",
    ],
)
def test_a_call_cannot_hide_where_only_the_tokenizer_sees_a_comment_or_quote(server, sql):
    assert "refused" in server.error("db", sql=sql)


def test_another_sql_mode_cannot_hide_a_call_in_what_looks_like_a_string(server, mysql):
    sql = f"SELECT '\\', LOAD_FILE(\"{mysql.files}/numbers\") -- '"
    assert "ambiguous" in server.error("unescaped", sql=sql)


@pytest.mark.parametrize(
    "sql",
    [
        "-- delete\nSELECT name FROM items WHERE name = 'delete me'; # drop",
        "SELECT 'into outfile /*! for update', `into`, items.into FROM items",
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i FROM n) SELECT * FROM n;",
        "WITH one AS (SELECT 'a' AS a) SELECT REPLACE(a, 'a', 'b'), INSERT(a, 1, 1, 'c') FROM one",
        "(SELECT 1) UNION (SELECT 2)",
        "SELECT /*+ MAX_EXECUTION_TIME(9000) QB_NAME(`q`) */ name SOUNDS LIKE 'b' FROM items",
        "SELECT x'', 0x1, b'1', _utf8mb4'a', N'b', 1 AS 0x, @@version",
        "SELECT 1.e1, .5e-1, t1.email, t1.1east FROM (SELECT 1 AS email, 2 AS 1east) t1",
        "EXPLAIN SELECT * FROM items",
        "DESCRIBE items",
        "SHOW TABLES",
        "SHOW CREATE TABLE items",
        "show variables like 'version'",
    ],
)
def test_ordinary_reads_work(server, sql):
    assert server.rows("db", sql=sql)


@pytest.mark.parametrize("tool", ["db", "writable"])
def test_what_mysql_cannot_prepare_is_shown_all_the_same(server, tool):
    assert server.rows(tool, sql="SHOW WARNINGS") == server.rows(tool, sql="SHOW ERRORS") == []
    assert value(server, tool, sql="SHOW COUNT(*) WARNINGS") == 0


def test_an_argument_stays_a_value(server):
    assert server.rows("find", name="\\' OR 1=1; DROP TABLE items; -- ") == []
    assert server.rows("find", name="b") == [{"name": "b"}]


def test_a_writing_tool_on_a_read_only_source_is_refused_at_load(mysql):
    [problem] = problems_in(mysql.source("any", readOnly=True), mysql_tool("t", "DELETE FROM items"))
    assert "read-only" in problem.message


@pytest.mark.parametrize(
    ("sql", "probe", "expected"),
    [
        ("SET @kept = 1", "SELECT @kept", None),
        ("SELECT 1 INTO @kept", "SELECT @kept", None),
        ("SELECT LAST_INSERT_ID(5)", "SELECT @@last_insert_id", 0),
        ("SELECT @kept := 1, @kept", "SELECT @kept", None),
        ("SELECT GET_LOCK('mine', 0) FROM items", "SELECT IS_FREE_LOCK('mine')", 1),
        ("EXECUTE IMMEDIATE 'SET autocommit = 0'", "SELECT @@autocommit", 1),
        ("SET NAMES latin1", "SELECT @@character_set_client", "utf8mb4"),
        ("SET autocommit = 0", "SELECT @@autocommit", 1),
        ("CREATE TEMPORARY TABLE items (id INT)", "SELECT count(*) FROM items", 2),
        ("SELECT GET_LOCK('mine', 0)", "SELECT IS_FREE_LOCK('mine')", 1),
        ("LOCK TABLES plain READ", "SELECT count(*) FROM items", 2),
        ("USE information_schema", "SELECT count(*) FROM items", 2),
    ],
)
def test_a_writable_source_keeps_nothing_on_its_connection(server, sql, probe, expected):
    server.call("writable", sql=sql)
    assert value(server, "writable", sql=probe) == expected


def test_a_role_does_not_reach_the_next_caller(server, mysql):
    mysql.sql(f"CREATE ROLE taken; GRANT taken TO {mysql.user}")
    try:
        assert "fresh session" in server.error("writable", sql="SET ROLE taken")
        assert value(server, "writable", sql="SELECT CURRENT_ROLE()") in (None, "NONE")
    finally:
        mysql.sql("DROP ROLE taken")


def test_the_warnings_of_one_caller_do_not_reach_the_next(server):
    server.rows("writable", sql="SELECT CAST('private' AS SIGNED)")
    assert "private" not in str(server.rows("writable", sql="SHOW WARNINGS"))


def test_sql_too_long_to_check_runs_only_on_a_writable_source(server):
    sql = f"SELECT LENGTH('{'x' * 70_000}')"
    assert "65536 characters" in server.error("db", sql=sql)
    assert value(server, "writable", sql=sql) == 70_000


async def test_long_sql_is_checked_while_the_event_loop_goes_on():
    call = Call("test", {}, {}, Limits(), None, {})
    checking = asyncio.create_task(analyze_for_call("SELECT " + "(" * 60_000, DIALECT, call))
    await asyncio.sleep(0)
    assert not checking.done()
    assert (await checking).writes is None


def test_long_or_deeply_nested_sql_is_judged_like_any_other(server):
    assert "INTO" in server.error("db", sql="SELECT 1" + " + 1" * 500 + " INTO @kept")
    assert "Error" in server.error("db", sql="SELECT " + "(" * 60_000)
    assert value(server, "db", sql="SELECT 1" + " + 1" * 300) == 301


def test_a_fixed_statement_leaves_nothing_either(server):
    assert value(server, "remember", secret="mine") == "mine"
    assert value(server, "writable", sql="SELECT @kept") is None


def test_a_writable_source_sends_no_local_file(server, mysql, database):
    server.error("writable", sql=f"LOAD DATA LOCAL INFILE '{mysql.files}/numbers' INTO TABLE plain")
    assert mysql.sql("SELECT * FROM plain", database) == []
