"""A list is bound as one value. No engine may compare it as a text and call that an answer."""

import re

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import parameter, sql_tool
from tests.support.sql_tools import settled, sqlite_source, with_execute_sql
from tests.support.waiting import eventually

NAMES = parameter("names", "array")
MEMBERSHIP = {
    "postgres": "name <> ALL($1)",
    "mysql": "name NOT IN (SELECT item FROM JSON_TABLE(?, '$[*]' COLUMNS (item TEXT PATH '$')) AS list)",
    "sqlite": "name NOT IN (SELECT value FROM json_each(?))",
}
ADVICE = {"postgres": "ANY($1)", "mysql": "JSON_TABLE(?", "sqlite": "json_each(?)"}
NEVER_RIGHT = [
    "name NOT IN (?)",
    "name IN ('cat', ?)",
    "? NOT IN (name, note)",
    "name in ( /* ) */ (?) )",
    "name NOT IN (SELECT ?)",
    "(name, 1) NOT IN ((?, 1))",
    "lower(name) NOT IN (lower(?))",
    "name NOT IN (SELECT ? AS item)",
    "name NOT IN (SELECT ? UNION SELECT 'cat')",
    "name NOT IN (replace(replace(?, '[', ''), ']', ''))",
    "name NOT IN (CAST(? AS CHAR(99)))",
    "name NOT IN (CASE WHEN 1 = 1 THEN ? ELSE name END)",
]
WRONG_FOR_TEXT = [
    "name <> ?",
    "? != animals.name",
    "NOT name = ?",
    "name NOT LIKE ?",
    "name > ?",
    "name NOT BETWEEN 'a' AND ?",
    "name <> CAST(? AS CHAR)",
    "json_note <> ?",
    "name <> CASE WHEN 1 = 1 THEN ? END",
    "CASE name WHEN ? THEN 0 ELSE 1 END = 1",
]
WRONG = {
    "postgres": [
        "name <> ALL(ARRAY[?])",
        "name IS DISTINCT FROM ?",
        "name <> ?::text",
        "name NOT IN (?::varchar(99))",
        "name NOT IN (SELECT unnest(ARRAY[?]))",
        "doc->>0 <> ?",
        "doc#>>'{0}' <> ?",
        "? <> json_extract_path_text(doc, '0')",
        "name NOT LIKE '%' || ? || '%'",
    ],
    "mysql": [
        "NOT FIND_IN_SET(name, ?)",
        "NOT name <=> ?",
        "name NOT LIKE concat('%', ?, '%')",
        "JSON_EXTRACT(doc, '$') <> ?",
        "? <> JSON_UNQUOTE(JSON_EXTRACT(doc, '$[0]'))",
        "name <> BINARY ?",
        "name <> ALL(SELECT ?)",
        "name NOT IN (CONVERT(? USING utf8mb4))",
    ],
    "sqlite": [
        "name IS NOT ?1",
        "name NOT LIKE '%' || $1 || '%'",
        "name NOT IN (VALUES (?))",
        "name NOT IN (SELECT value FROM json_each(json_array(?)))",
    ],
}
RIGHT = {
    "postgres": [
        "doc::jsonb = ?",
        "? = doc::jsonb",
        "doc::jsonb @> ?",
        "ARRAY['ant', 'bee'] = ?",
        "name = ANY(?)",
        "doc::jsonb #> '{}' = ?",
        "ARRAY['ant', 'bee']::varchar[] = ?::varchar(9)[]",
        "ARRAY['ant', 'bee'] = CASE WHEN true THEN ?::text ARRAY END",
        """name = ANY(string_to_array(translate(?, '[]"', ''), ','))""",
        "name IN (SELECT unnest(?::text[]))",
        "(?::text[] IS NULL OR name LIKE ANY(?))",
    ],
    "mysql": [
        "JSON_CONTAINS(?, JSON_QUOTE(name))",
        "JSON_CONTAINS(doc, ?)",
        "JSON_EXTRACT(doc, '$') = JSON_EXTRACT(?, '$')",
        """? LIKE concat('%"', name, '"%')""",
    ],
    "sqlite": [
        "json(doc) = ?",
        "doc -> '$' = ?",
        "name = ? ->> 0",
        """? LIKE '%"' || name || '"%'""",
        "CASE ? WHEN '[]' THEN 0 ELSE 1 END",
        "(?1 = '[]' OR name IN (SELECT value FROM json_each(?1)))",
    ],
}


def tools_for(engine):
    def tool(name, statement, **fields):
        statement = statement.replace("?", "$1") if engine == "postgres" else statement
        return sql_tool(name, statement, NAMES, type=f"{engine}-sql", **fields)

    table = [parameter("table", allowedValues=["animals"])]
    wrong = [*NEVER_RIGHT, *WRONG_FOR_TEXT, *WRONG[engine]]
    return [
        *(tool(f"wrong{n}", f"DELETE FROM animals WHERE {each}") for n, each in enumerate(wrong)),
        *(
            tool(f"right{n}", f"SELECT name FROM animals WHERE {each}")
            for n, each in enumerate(RIGHT[engine])
        ),
        tool("templated", "DELETE FROM {{.table}} WHERE name NOT IN (?)", templateParameters=table),
        tool(
            "branching", "DELETE FROM animals {{if .table}}WHERE name <> ?{{end}}", templateParameters=table
        ),
        tool("whole", "SELECT name FROM animals WHERE doc = ?"),
        tool("converted", "SELECT name FROM animals WHERE doc = CONVERT(?, JSON)"),
        tool("others", f"SELECT name FROM animals WHERE {MEMBERSHIP[engine]}"),
        tool("store", "UPDATE animals SET name = name, note = ? WHERE name = 'ant'"),
    ]


@pytest.fixture(scope="module", params=MEMBERSHIP)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def server(request, engine, serve_module, tmp_path_factory):
    if engine == "sqlite":
        source = sqlite_source(tmp_path_factory.mktemp("lists") / "animals.db")
    else:
        database = request.getfixturevalue(engine)
        source = {"kind": "source"} | database.source(database.create_database(), name="db")
    server = serve_module([*with_execute_sql(source), *tools_for(engine)])
    server.rows("db", sql="CREATE TABLE animals (name VARCHAR(20), doc JSON, note TEXT, json_note TEXT)")
    rows = """('ant', '["ant","bee"]'), ('bee', '[]'), ('cat', '[]')"""
    server.rows("db", sql=f"INSERT INTO animals (name, doc) VALUES {rows}")
    return server


def test_a_list_in_an_in_clause_makes_the_tool_invalid_and_names_the_form_that_works(server, engine):
    for name in [*(f"wrong{n}" for n in range(len(NEVER_RIGHT))), "templated"]:
        assert name not in server.tools()
        assert ADVICE[engine] in settled(server, f"tool/{name}")["message"]
    assert server.rows("others", names=["ant", "bee"]) == [{"name": "cat"}]


@pytest.mark.parametrize(
    ("type", "statement"),
    [
        ("mysql", "REPLACE INTO kept SELECT * FROM animals WHERE name NOT IN (?)"),
        ("sqlite", "REPLACE INTO kept SELECT * FROM animals WHERE name NOT IN (?)"),
        ("sqlite", "INSERT INTO log VALUES (?); DELETE FROM animals WHERE name NOT IN (?)"),
    ],
)
def test_neither_replace_nor_a_later_statement_escapes_the_check(type, statement):
    login = {"host": "127.0.0.1", "port": 3306, "user": "u", "password": "p"} if type == "mysql" else {}
    source = {"kind": "source", "name": "db", "type": type, "database": "d", **login}
    [problem] = problems_in(source, sql_tool("t", statement, NAMES, type=f"{type}-sql"))
    assert ADVICE[type] in problem.message


def test_no_comparison_with_a_text_column_runs(server, engine):
    served = server.tools()
    for name in (tool["name"] for tool in tools_for(engine) if tool["name"].startswith("wrong")):
        if name in served:
            assert ADVICE[engine] in server.error(name, names=["ant", "bee"])
        else:
            assert ADVICE[engine] in settled(server, f"tool/{name}")["message"]
    assert ADVICE[engine] in server.error("branching", names=["ant"], table="animals")
    assert server.rows("db", sql="SELECT count(*) AS n FROM animals") == [{"n": 3}]


def test_a_templated_tool_whose_comparison_is_refused_is_not_ready(server, engine):
    eventually(lambda: ADVICE[engine] in settled(server, "tool/branching").get("message", ""), timeout=60)


def test_a_templated_tool_fails_for_a_value_that_never_takes_a_list_but_not_for_one_pair(serve, postgres):
    columns = {"p": "a text[], b text", "q": "a text, b text[]", "r": "a text, b text"}
    tables = "; ".join(f"CREATE TABLE {name} ({each})" for name, each in columns.items())

    def tool(name, *allowed):
        chosen = [parameter("t", allowedValues=allowed), parameter("c", allowedValues=["a", "b"])]
        statement = "SELECT 1 FROM {{.t}} WHERE {{.c}} = $1 LIMIT {{.n}}"
        chosen.append(parameter("n", "integer"))
        return sql_tool(name, statement, NAMES, type="postgres-sql", templateParameters=chosen)

    source = postgres.source(postgres.create_database(tables))
    server = serve([{"kind": "source"} | source, tool("sound", "p", "q"), tool("unsound", "p", "q", "r")])
    assert settled(server, "tool/sound")["state"] == "ready"
    assert re.search(r"with t = r: .*ANY\(\$1\)", settled(server, "tool/unsound")["message"])


def test_lists_for_arrays_json_columns_and_json_functions_work(server, engine):
    for n, condition in enumerate(RIGHT[engine]):
        assert {"name": "ant"} in server.rows(f"right{n}", names=["ant", "bee"]), condition


def test_a_json_column_equals_a_list_or_the_tool_says_how_to_compare_them(server, engine, request):
    if engine == "postgres":
        assert "operator does not exist: json" in server.error("whole", names=["ant", "bee"])
    elif engine == "mysql" and not request.getfixturevalue("mysql").mariadb:
        assert "JSON_EXTRACT(?, '$')" in server.error("whole", names=["ant", "bee"])
        assert server.rows("converted", names=["ant", "bee"]) == [{"name": "ant"}]
    else:
        assert server.rows("whole", names=["ant", "bee"]) == [{"name": "ant"}]


def test_the_form_named_for_integers_tells_large_ids_apart_on_mysql(serve, mysql):
    table = f"CREATE TABLE t (id BIGINT); INSERT INTO t VALUES ({2**53}), ({2**53 + 1})"
    source = mysql.source(mysql.create_database(table))
    ids = parameter("ids", "array", items=parameter("id", "integer"))

    def config(condition):
        return [source, sql_tool("find", f"SELECT id FROM t WHERE id {condition}", ids, type="mysql-sql")]

    server = serve(config("IN (?)"))
    server.rewrite(config(re.search(r"write column (.*?);", settled(server, "tool/find")["message"])[1]))
    assert server.rows("find", ids=[2**53 + 1]) == [{"id": 2**53 + 1}]


def test_duckdb_too_names_the_form_that_works(serve):
    source = {"kind": "source", "name": "db", "type": "duckdb", "database": ":memory:"}
    conditions = {"wrong": "'cat' NOT IN ($1)", "member": "'cat' <> ALL($1)", "whole": "['ant'] = $1"}
    conditions["cast"] = "'cat' <> $1::varchar"
    tools = [
        sql_tool(name, f"SELECT {each} AS holds", NAMES, type="duckdb-sql")
        for name, each in conditions.items()
    ]
    server = serve([source, *tools])
    for name in ("wrong", "cast"):
        assert "ANY($1)" in settled(server, f"tool/{name}")["message"]
    assert server.rows("member", names=["ant"]) == server.rows("whole", names=["ant"]) == [{"holds": True}]


def test_a_list_can_be_stored_as_text(server):
    server.rows("store", names=["x"])
    assert server.rows("db", sql="SELECT name FROM animals WHERE note = '[\"x\"]'") == [{"name": "ant"}]
