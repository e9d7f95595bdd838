"""A statement does what its author meant, or is refused with the form that works, on every engine."""

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import MEMORY, parameter, sql_tool, sqlite_tool
from tests.support.sql_tools import settled, sqlite_source, value, with_execute_sql
from tests.support.waiting import eventually
from toolbox_mcp.facade.sources import runs_callers_sql, sql_dialect
from toolbox_mcp.plugin import Parameter
from toolbox_mcp.sources.sql.templating import SqlTemplate
from toolbox_mcp.templates import RenderError, Template

ENGINES = ["postgres", "mysql", "sqlite", "duckdb"]
HINT = {"annotations": {"readOnlyHint": True}}
COUNT = "SELECT count(*) AS n FROM orders"
DISCARDED = {
    "postgres": [
        "SET search_path = staging",
        "SELECT set_config('search_path', 'staging', true)",
        "SELECT set_config('search_path', item, false) FROM orders",
        "DO $$BEGIN SET search_path = staging; END$$",
        "SELECT 1 AS id INTO TEMP orders",
        "CREATE TABLE pg_temp.orders (id int)",
        "SELECT pg_advisory_lock(1)",
        "PREPARE p AS SELECT 1",
    ],
    "mysql": [
        "SET autocommit = 0",
        "/*!40101 SET sql_safe_updates = 1 */",
        "SET @global = 1",
        "SELECT 3 INTO @keep",
        "DO @keep := 3",
        "USE information_schema",
        "LOCK TABLES orders WRITE",
    ],
    "sqlite": [
        "PRAGMA foreign_keys = 0",
        "PRAGMA main.query_only(1)",
        "CREATE TABLE temp.orders (id int)",
        "ATTACH ':memory:' AS other",
        "CREATE TEMP TABLE kept (id int); INSERT INTO kept VALUES (1)",
    ],
    "duckdb": ["USE temp", "SET VARIABLE keep = 3", "CREATE OR REPLACE TEMP VIEW orders AS SELECT 1"],
}
ABOUT_THE_LAST = {"mysql": ["LAST_INSERT_ID", "ROW_COUNT"], "sqlite": ["last_insert_rowid", "changes"]}
SCRATCH = "CREATE TEMPORARY TABLE kept AS SELECT 1 AS n; SELECT n FROM kept"
IN_ONE_CALL = {
    "postgres": [
        "DO $$BEGIN SET LOCAL search_path = public; PERFORM FROM orders; END$$",
        "SELECT set_config('app.org', 'a', true), id FROM orders",
    ],
    "mysql": ["SELECT @n := @n + 1 FROM orders, (SELECT @n := 0) AS start", "SELECT LAST_INSERT_ID(3)"],
    "sqlite": [
        SCRATCH,
        "DELETE FROM orders WHERE id = 0; SELECT changes()",
        "PRAGMA user_version = 2",
        f"PRAGMA cache_size = 9; {COUNT}; PRAGMA cache_size = 99",
    ],
    "duckdb": [SCRATCH, "SET VARIABLE keep = 3; SELECT getvariable('keep')"],
}
TEMPLATES = {
    "quoted": ("SELECT '{{.v}}' AS v", {}),
    "bare": (COUNT + " WHERE id = {{.v}}", {}),
    "table": ("SELECT count(*) AS n FROM {{.v}}", {}),
    "part": ("SELECT count(*) AS n FROM ord{{.v}}", {}),
    "formatted": (COUNT + " WHERE item = {{printf \"'%s'\" .v}}", {}),
    "assigned": (COUNT + " WHERE id = {{$x := .v}}{{with $x}}{{.}}{{end}}", {}),
    "commented": (COUNT + " WHERE id = 1 -- {{.v}}", {}),
    "escaped": ("SELECT {{.v}} AS v", {"escape": "single-quotes"}),
    "twice": ("SELECT '{{.v}}' AS v", {"escape": "single-quotes"}),
    "listed": ("SELECT {{.v}} AS n FROM orders", {"allowedValues": ["count(*)", "max(id) + 1"]}),
    "open": (COUNT + " WHERE {{.v}}", {"allowedValues": [".*"]}),
    "members": (COUNT + " WHERE id IN ({{array .v}})", {"type": "array"}),
    "sorted": ("SELECT id FROM orders ORDER BY {{.v}} LIMIT 1", {}),
    "row": ("INSERT INTO orders VALUES ({{.v}})", {}),
    "discount": ("SELECT 140 * (1 - {{.v}} / 100) AS n LIMIT {{.v}}", {"type": "float"}),
    "minus": (COUNT + " WHERE id < 100-{{.v}} AND item = 'nut'", {"type": "integer"}),
    "absent": ("UPDATE orders SET item = '{{.v}}'", {"required": False}),
}


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def server(request, engine, serve_module, tmp_path_factory):
    if engine in ("sqlite", "duckdb"):
        source = {"kind": "source", "name": "db", "type": engine, "database": ":memory:"}
    else:
        database = request.getfixturevalue(engine)
        source = {"kind": "source"} | database.source(database.create_database(), name="db")

    def tool(name, statement, *parameters, **fields):
        statement = statement.replace("?", "$1") if engine == "postgres" else statement
        return sql_tool(name, statement, *parameters, type=f"{engine}-sql", **fields)

    source, execute = with_execute_sql(source)
    names = parameter("names", "array")
    through_with = "WITH k AS (SELECT ? AS n) SELECT id FROM orders WHERE item NOT IN (SELECT n FROM k)"
    tools = [
        *(
            tool(name, sql, templateParameters=[parameter("v", **rules)])
            for name, (sql, rules) in TEMPLATES.items()
        ),
        execute | {"name": "reader"} | HINT,
        tool("hinted", "DELETE FROM orders", **HINT),
        tool("setting", DISCARDED[engine][0]),
        tool("forgotten", "DELETE FROM orders WHERE item = ?", parameter("item"), parameter("org")),
        tool("in_quotes", "DELETE FROM orders WHERE item LIKE '%?%'", parameter("item")),
        tool("unprinted", "DELETE FROM orders", templateParameters=[parameter("org")]),
        tool("through_with", through_with, names),
    ]
    server = serve_module([source, execute, *tools])
    server.rows("db", sql="CREATE TABLE orders (id int, item varchar(20))")
    server.rows("db", sql="INSERT INTO orders VALUES (1, 'nut'), (2, 'bolt'), (3, 'gear')")
    return server


def test_a_statement_whose_effect_would_be_discarded_is_refused(server, engine):
    for sql in ["CREATE TEMPORARY TABLE orders (id int)", *DISCARDED[engine]]:
        assert "the next call would not find" in server.error("db", sql=sql), sql
    assert "the next call would not find" in settled(server, "tool/setting")["message"]


def test_a_statement_that_needs_an_earlier_calls_session_is_refused(server, engine):
    server.error("db", sql="ROLLBACK")
    for function in ABOUT_THE_LAST.get(engine, ()):
        for sql in (f"SELECT {function}()", f"INSERT INTO orders (id) VALUES ({function}())"):
            assert "nothing of an earlier call" in server.error("db", sql=sql)


def test_a_call_may_use_what_it_sets(server, engine):
    for sql in IN_ONE_CALL[engine]:
        assert not server.call("db", sql=sql).get("isError"), sql


@pytest.mark.parametrize(
    ("name", "unused"), [("forgotten", "org"), ("in_quotes", "item"), ("unprinted", "org")]
)
def test_a_parameter_that_nothing_uses_makes_the_tool_invalid(server, name, unused):
    assert name not in server.tools()
    assert f"{unused}, so its value would be ignored" in settled(server, f"tool/{name}")["message"]


def test_a_skipped_number_is_an_unused_parameter():
    [problem] = problems_in(MEMORY, sqlite_tool("t", "SELECT ?2", parameter("a"), parameter("b")))
    assert "no placeholder for a" in problem.message


def test_a_question_a_copy_or_a_condition_over_the_tool_is_a_use():
    def errors(*others, **fields):
        tool = sqlite_tool("t", "SELECT ?", parameter("a", **fields.pop("a", {})), parameter("why"), **fields)
        found = problems_in(MEMORY, tool, sqlite_tool("other"), *others)
        return [each.message for each in found if each.severity == "error"]

    def policy(over):
        rule = {"effect": "deny", "targets": [{"tools": [over]}], "condition": "arguments.why == ''"}
        return {"kind": "settings", "access": "Open"}, {"kind": "accessPolicy", "name": "p", "rules": [rule]}

    assert errors(confirm={"message": "Because {{.why}}?"}) == []
    assert errors(a={"valueFromParam": "why"}) == []
    assert errors(*policy("t")) == []
    assert "no placeholder for why" in errors(*policy("other"))[0]


def test_counting_the_arguments_in_a_condition_is_no_use_of_a_parameter_named_size():
    rule = {"effect": "deny", "condition": "arguments.size() > 5"}
    tool = sqlite_tool("t", "SELECT ?", parameter("a"), parameter("size"))
    found = problems_in(MEMORY, tool, {"kind": "accessPolicy", "name": "p", "rules": [rule]})
    assert ["no placeholder for size" in each.message for each in found] == [True]


@pytest.mark.parametrize("type", ["sqlite", "duckdb"])
def test_each_value_of_a_script_goes_where_its_author_meant(serve, type):
    script = "CREATE OR REPLACE TABLE" if type == "duckdb" else "CREATE TABLE"
    script += " t (n int); INSERT INTO t VALUES ({} + {}); SELECT n, {} AS last FROM t"
    three = [parameter(name, "integer") for name in "abc"]
    tools = [
        sql_tool("bare", script.format("?", "?", "?"), *three, type=f"{type}-sql"),
        sql_tool("short", script.format("?", "?", "?"), *three[:2], type=f"{type}-sql"),
        sql_tool("numbered", script.format("$1", "$2", "$3"), *three, type=f"{type}-sql"),
        sql_tool("repeated", "SELECT ?; SELECT ? AS a", three[0], type=f"{type}-sql"),
    ]
    server = serve([MEMORY | {"type": type}, *tools])
    for name in ("bare", "short"):
        assert "number the placeholders" in settled(server, f"tool/{name}")["message"]
    assert server.rows("numbered", a=1, b=2, c=9) == [{"n": 3, "last": 9}]
    assert value(server, "repeated", a=4) == 4


def test_a_branch_that_drops_a_placeholder_does_not_move_the_others(serve):
    statement = "SELECT {{if .both}}? AS a, {{end}}? AS b"
    both = [parameter("both", "boolean")]
    server = serve(
        [MEMORY, sqlite_tool("t", statement, parameter("a"), parameter("b"), templateParameters=both)]
    )
    assert server.rows("t", a="a", b="b", both=True) == [{"a": "a", "b": "b"}]
    assert "must keep each ?" in server.error("t", a="a", b="b", both=False)


def test_a_list_that_goes_where_the_tokens_cannot_follow_is_refused(server, engine):
    if engine in ("mysql", "sqlite"):
        assert "as one text" in settled(server, "tool/through_with")["message"]
    else:
        reason = "as one text" if engine == "postgres" else "VARCHAR[]"
        assert reason in server.error("through_with", names=["nut"])


def test_text_stays_within_its_quotes(server, engine):
    for text in ["a' OR 'x'='x", "'", "two words", "-- /*", ""]:
        assert value(server, "quoted", v=text) == value(server, "escaped", v=text) == text
    for name in ("quoted", "escaped"):
        if engine == "mysql":
            assert "the tool's author can" in server.error(name, v="a\\' OR 1 -- ")
        else:
            assert value(server, name, v="a\\' OR 1 -- ") == "a\\' OR 1 -- "
    assert "quoted twice" in server.error("twice", v="a")


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("bare", "1 OR 1=1"),
        ("bare", "1e0or.1"),
        ("assigned", "1 OR 1=1"),
        ("table", "orders -- "),
        ("table", "orders, orders"),
        ("part", "ers WHERE 1=1"),
        ("formatted", "a' OR 'x'='x"),
        ("members", ["1) OR (1=1"]),
        ("sorted", "id DESC, (SELECT 1)"),
        ("row", "4, 'a'), (5, 'b'"),
    ],
)
def test_text_outside_quotes_must_be_a_name_or_a_number(server, name, sent):
    assert "must be a name or a number" in server.error(name, v=sent)


def test_names_numbers_and_what_the_author_allows_are_written_as_they_are(server):
    assert value(server, "table", v="orders") == value(server, "part", v="ers") == 3
    assert value(server, "bare", v="2") == value(server, "formatted", v="nut") == 1
    assert value(server, "members", v=["1", "3"]) == value(server, "open", v="id = 1 OR id = 2") == 2
    assert value(server, "listed", v="count(*)") == 3


def test_a_value_may_be_a_sort_order_or_one_row(server):
    assert value(server, "sorted", v="id desc, item") == 3
    server.rows("row", v="4, 'cog'")
    assert value(server, "db", sql="SELECT item FROM orders WHERE id = 4") == "cog"
    server.rows("db", sql="DELETE FROM orders WHERE id = 4")


def test_a_whole_float_is_printed_as_a_fraction_where_it_is_divided(server):
    assert float(value(server, "discount", v=10)) == 126


def test_a_value_changes_no_token_around_it_and_an_absent_one_is_not_printed(server):
    assert value(server, "minus", v=-1) == 1
    assert "in a comment" in server.error("commented", v="x\nOR 1=1")
    assert "was not given" in server.error("absent")


@pytest.mark.parametrize(
    ("statement", "rules", "sent"),
    [
        ("SELECT E{{.v}}", {"escape": "single-quotes"}, "'a\\'' OR true --'"),
        ("DO $$BEGIN DELETE FROM t WHERE a = '{{.v}}'; END$$", {}, "a' OR 'x'='x"),
        ("DO $$BEGIN DELETE FROM t WHERE a < 9-{{.v}}; END$$", {"type": "integer"}, -1),
        ("SELECT $${{.v}}$$", {}, "$$, 1, $$"),
        ("SELECT * FROM sales_{{.v}}", {"type": "integer"}, -1),
    ],
)
def test_no_value_leaves_a_block_of_code_an_escape_string_or_a_name(statement, rules, sent):
    template = SqlTemplate(
        Template(statement), [Parameter(**parameter("v", **rules))], sql_dialect("postgres")
    )
    with pytest.raises(RenderError, match="rendered: v "):
        template.render({"v": sent})


@pytest.mark.parametrize(
    ("statement", "allowed", "is_sql"),
    [
        ("SELECT * FROM {{.v}}", None, False),
        ("SELECT * FROM {{.v}}", ["[a-z_]+", r"\w{1,9}"], False),
        ("SELECT * FROM t ORDER BY {{.v}}", ["(a|b) (ASC|DESC)", "count(*)"], False),
        ("SELECT * FROM t WHERE a = '{{.v}}'", [".*"], False),
        ("SELECT * FROM {{.v}}", ["[a-z ]+"], True),
        ("SELECT * FROM t WHERE {{.v}}", ["(?s).*"], True),
        ("EXPLAIN (FORMAT JSON) {{.v}}", None, True),
        ("{{.v}}", None, True),
    ],
)
def test_a_caller_writes_sql_only_where_the_author_asks_for_it(statement, allowed, is_sql):
    rules = {"allowedValues": allowed} if allowed else {}
    tool = sql_tool("t", statement, type="postgres-sql", templateParameters=[parameter("v", **rules)])
    assert runs_callers_sql(tool) == is_sql


def test_a_tool_that_says_it_only_reads_cannot_write(server):
    assert "remove the hint" in settled(server, "tool/hinted")["message"]
    assert "read-only" in server.error("reader", sql="DELETE FROM orders")
    assert value(server, "reader", sql=COUNT) == 3


def test_sqlite_takes_no_misspelt_name_for_a_string(serve, tmp_path):
    scaffolded = sqlite_tool("names", 'SELECT "name" FROM "t"')
    compared = sqlite_tool("compared", "SELECT 1 FROM t WHERE 'b' <> \"name\"")
    server = serve([*with_execute_sql(sqlite_source(tmp_path / "a.db")), scaffolded, compared])
    server.rows("db", sql="CREATE TABLE t (name); INSERT INTO t VALUES ('a')")
    server.rows("db", sql='CREATE VIEW old AS SELECT name, "text" AS kind FROM t')
    for sql in [
        "DELETE FROM t WHERE \"nmae\" <> 'a'",
        'DELETE FROM t WHERE name <> "nmae"',
        'SELECT "nmae" FROM old',
    ]:
        assert "nmae" in server.error("db", sql=sql), sql
    assert value(server, "db", sql='SELECT "kind" FROM old') == "text"
    row, beside = server.rows("db", sql='SELECT name FROM t WHERE name = "a" OR name IN ("b", "c")')
    assert row == {"name": "a"}
    assert '"a" matches no column' in beside["warnings"][0]
    assert value(server, "db", sql='SELECT name FROM t WHERE name = "name"') == "a"
    assert value(server, "compared") == 1
    assert value(server, "names") == "a"
    server.rows("db", sql="ALTER TABLE t RENAME name TO title")
    for name in ("names", "compared"):
        assert "no such column" in server.error(name)
        eventually(lambda name=name: "no such column" in settled(server, f"tool/{name}").get("message", ""))
