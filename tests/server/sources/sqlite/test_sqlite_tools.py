"""Values, statements, limits and the prebuilt tools, through a running server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.catalogs import problems_in
from tests.support.definitions import parameter, sqlite_tool
from tests.support.sql_tools import (
    cut_rows,
    described_tables,
    schema_resource,
    settled,
    sqlite_source,
    text_of,
    value,
    with_execute_sql,
)

NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
SHOP = """
CREATE TABLE makers (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE DEFAULT 'none');
CREATE TABLE items (id INTEGER, maker REFERENCES makers (id));
CREATE TRIGGER tidy AFTER DELETE ON makers BEGIN
    DELETE FROM items WHERE maker = CASE WHEN 1 THEN old.id END; SELECT ';';
END;
"""
VALUES = {
    "integer": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(allow_nan=False, allow_infinity=False),
    "string": st.text().filter(lambda text: not text.startswith(("{", "["))),
}


@pytest.fixture(scope="module")
def server(serve_module):
    server = serve_module(
        [
            *with_execute_sql(sqlite_source(":memory:")),
            *with_execute_sql(sqlite_source(":memory:", "small", limits={"maxBytes": 100, "timeout": "1s"})),
            *(sqlite_tool(kind, "SELECT ? AS v", parameter("v", kind)) for kind in VALUES),
            sqlite_tool("swapped", "SELECT $2 AS b, ?1 AS a, '$1?' AS c", parameter("a"), parameter("b")),
            sqlite_tool("sum", "SELECT sum(value) FROM json_each(?)", parameter("v", "array", of="integer")),
            sqlite_tool("misspelt", "SELECT nmae FROM sqlite_master"),
            sqlite_tool("unrun", "CREATE TABLE unrun (n); SELECT n FROM unrun"),
            schema_resource(),
        ]
    )
    server.rows("db", sql=SHOP)
    return server


@pytest.mark.parametrize(
    ("sql", "encoded"),
    [
        ("9007199254740993", "9007199254740993"),
        ("0.1", "0.1"),
        ("-9e999", '"-Infinity"'),
        ("NULL", "null"),
        ("json_object('a', (SELECT json_group_array(1)))", '{"a":[1]}'),
        ("concat('a', 'b')", '"ab"'),
        ("soundex(' Ashcraft') || soundex('Pfister') || soundex(NULL)", '"A226P236?000"'),
        ("x'00ff'", '"AP8="'),
        ("'123'", '"123"'),
        ("'null'", '"null"'),
        ("'[not json'", '"[not json"'),
        ("""'{"n": 9007199254740993.10}'""", '{"n":9007199254740993.10}'),
        ("'2024-02-29 10:00:00'", '"2024-02-29 10:00:00"'),
    ],
)
def test_values_are_exact(server, sql, encoded):
    assert text_of(server, "db", sql=f"SELECT {sql} AS v") == f'{{"v":{encoded}}}'


def test_repeated_and_odd_column_names_are_kept(server):
    assert text_of(server, "db", sql="SELECT 1 AS a, 2 AS a, 3 AS '%b\"'") == '{"a":1,"a_2":2,"%b\\"":3}'


@pytest.mark.parametrize("kind", VALUES)
@settings(derandomize=True, deadline=None, max_examples=50)
@given(data=st.data())
def test_an_argument_comes_back_unchanged(server, kind, data):
    sent = data.draw(VALUES[kind])
    assert server.rows(kind, v=sent) == [{"v": sent}]


def test_an_integer_that_sqlite_cannot_hold_is_refused(server):
    assert "64" in server.error("integer", v=2**63)


def test_numbered_placeholders_bind_by_number(server):
    assert server.rows("swapped", a="1", b="2") == [{"b": "2", "a": "1", "c": "$1?"}]


def test_an_array_binds_as_json(server):
    assert value(server, "sum", v=[1, 2, 4]) == 7


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("SELECT ?, ?", "2 placeholders"),
        ("SELECT :a", "named placeholder"),
        ("-- nothing", "no statement"),
        pytest.param("SELECT " + "1" * 300_000, "limit of", id="long"),
    ],
)
def test_a_statement_that_cannot_work_is_refused_at_load(statement, words):
    [problem] = problems_in(sqlite_source(":memory:"), sqlite_tool("t", statement, parameter("a")))
    assert words in problem.message


def test_statements_are_checked_without_being_run(server):
    assert "no such column: nmae" in settled(server, "tool/misspelt")["message"]
    assert settled(server, "tool/unrun")["state"] == "ready"
    assert "unrun" not in described_tables(server)


def test_callers_share_a_database_in_memory_and_sources_do_not(server):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: server.rows("db", sql=f"INSERT INTO items (id) VALUES ({n})"), range(20)))
    assert value(server, "db", sql="SELECT count(*) FROM items") == 20
    assert "no such table: items (SQLITE_ERROR)" in server.error("small", sql="SELECT * FROM items")


def test_endless_rows_are_cut_at_the_limit(server):
    rows, notice = cut_rows(server, "db", sql=f"{NUMBERS} SELECT i FROM n")
    assert (len(rows), rows[-1]) == (10_000, {"i": 10_000})
    assert "10000 rows" in notice


def test_text_in_any_kind_of_key_stays_text(serve):
    server = serve(with_execute_sql(sqlite_source(":memory:")))
    tables = """
        CREATE TABLE parent (id PRIMARY KEY, code UNIQUE, doc JSON UNIQUE, note);
        CREATE TABLE "a `child" (Parent, tags TEXT, FOREIGN KEY (PARENT) REFERENCES parent);
        CREATE VIEW renamed AS SELECT parent AS owner, tags FROM "a `child";
        INSERT INTO "a `child" VALUES (NULL, NULL), ('[1]', '[2]');
        INSERT INTO parent VALUES ('[1]', '{}', '[3]', '[4]') RETURNING *"""
    parent = {"id": "[1]", "code": "{}", "doc": [3], "note": [4]}
    assert server.rows("db", sql=tables) == server.rows("db", sql="SELECT * FROM parent") == [parent]
    children = [{"owner": None, "tags": None}, {"owner": "[1]", "tags": [2]}]
    assert server.rows("db", sql="SELECT * FROM renamed") == children
    assert server.rows("db", sql="SELECT value FROM json_each('[[1]]')") == [{"value": [1]}]


def test_a_column_may_have_any_name(server):
    names = """SELECT 1 AS 'a"b', '[2]' AS 'c\\', 3 AS ':"[', 4 AS '', 5 AS '%s', 6 AS '%s'"""
    assert server.rows("db", sql=names) == [{'a"b': 1, "c\\": [2], ':"[': 3, "": 4, "%s": 5, "%s_2": 6}]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_max_cost_is_refused_where_nothing_is_estimated_unless_it_is_for_the_whole_server(engine):
    source, tool = with_execute_sql(sqlite_source(":memory:") | {"type": engine})
    limits = {"limits": {"maxCost": 1000}}
    for documents in (source | limits,), (source, tool | limits):
        [problem] = problems_in(*documents)
        assert "maxCost would stop nothing; remove it" in problem.message
    assert problems_in({"kind": "settings"} | limits, source, tool) == []


def test_a_write_is_whole_when_its_rows_are_cut(server):
    write = f"CREATE TABLE t (i); {NUMBERS} INSERT INTO t SELECT i FROM n LIMIT 500 RETURNING i"
    assert "100 bytes" in cut_rows(server, "small", sql=write)[1]
    assert value(server, "small", sql="SELECT count(*) FROM t") == 500


def test_one_huge_value_is_not_returned(server):
    assert cut_rows(server, "db", sql="SELECT zeroblob(9000000)")[0] == []
    assert "larger than the limit" in server.error("db", sql="SELECT randomblob(900000000)")


def test_a_query_that_takes_too_long_is_stopped(server):
    assert "timed out" in server.error("small", sql=f"BEGIN EXCLUSIVE; {NUMBERS} SELECT count(*) FROM n")
    assert server.rows("small", sql="BEGIN EXCLUSIVE; COMMIT") == []


def test_the_schema_resource_describes_tables(server):
    tables = described_tables(server)
    assert tables["makers"]["columns"][1] == {"name": "name", "type": "text", "nullable": False}
    assert tables["makers"]["keys"] == ["PRIMARY KEY (id)", "UNIQUE (name)"]
    assert tables["items"]["keys"] == ["FOREIGN KEY (maker) REFERENCES makers(id)"]


def test_the_prebuilt_tools_work(serve):
    server = serve(None, "--prebuilt=sqlite", "--result-format=array", env={"SQLITE_DATABASE": "shop.db"})
    assert set(server.tools("/mcp/sqlite_database_tools")) == {"execute_sql", "list_tables"}
    server.rows("execute_sql", sql=SHOP)
    assert server.rows("execute_sql", sql="INSERT INTO items (id) VALUES (1), (2)") == [{"rowsAffected": 2}]
    with_trigger = "INSERT INTO makers (id) VALUES (1); UPDATE items SET maker = 1; DELETE FROM makers"
    assert server.rows("execute_sql", sql=with_trigger) == [{"rowsAffected": 1 + 2 + 1}]
    assert server.rows("execute_sql", sql="SELECT 1 WHERE 0") == [[]]
    simple = text_of(server, "list_tables", output_format="simple", table_names="items, absent")
    assert json.loads(simple) == [{"object_details": {"name": "items"}}]
    items, makers = (row["object_details"] for row in server.rows("list_tables")[0])
    assert [each["constraint_type"] for each in makers["constraints"]] == ["PRIMARY KEY", "UNIQUE"]
    assert [column["is_primary_key"] for column in makers["columns"]] == [1, 0]
    assert makers["indexes"][0]["index_columns"] == ["name"]
    assert (items["triggers"], makers["constraints"][1]["constraint_columns"]) == ([], ["name"])
    assert makers["triggers"][0]["trigger_name"] == "tidy"
    assert items["constraints"][0]["foreign_key_referenced_columns"] == ["id"]
