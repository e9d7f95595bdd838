"""No stored value in an error, no masked one under another name, and nothing of other callers."""

import json

import pytest

from tests.support.definitions import parameter
from tests.support.engines import ENGINES, sources_with_items, sql_tool

PG, MY, LITE, DUCK = ([engine] for engine in ENGINES)
PEOPLE = """
CREATE TABLE people (id int PRIMARY KEY, name varchar(20), age int CHECK (age > 0), ssn varchar(20) UNIQUE);
INSERT INTO people VALUES (1, 'ann', 30, 'ca"nary''s, (x)'), (2, 'bob', 40, 'canary');
CREATE VIEW staff AS SELECT name, ssn AS tax_id FROM people;
CREATE VIEW payroll (who, code) AS SELECT name, tax_id FROM staff;
CREATE VIEW roster AS SELECT name FROM people WHERE ssn IS NOT NULL
"""
ROUTINES = {
    "postgres": """
        CREATE FUNCTION lookup() RETURNS text STABLE LANGUAGE sql AS 'SELECT min(ssn) FROM people';
        CREATE VIEW working AS SELECT * FROM people WHERE age > 17 WITH CHECK OPTION""",
    "mysql": "CREATE FUNCTION lookup() RETURNS text READS SQL DATA RETURN (SELECT min(ssn) FROM people)",
    "sqlite": "CREATE VIRTUAL TABLE notes USING fts5(body)",
    "duckdb": "CREATE MACRO lookup() AS (SELECT min(ssn) FROM people)",
}


def cases(*rows):
    return [(engine, *rest) for engines, *rest in rows for engine in engines]


# Each gives the name of a person, and then only what comes from ssn.
RENAMING = cases(
    (ENGINES, "SELECT name, ssn FROM people"),
    (ENGINES, "SELECT name, ssn AS tax_id, p.ssn t2, lower(ssn) t3 FROM people p"),
    (ENGINES, "SELECT min(name) AS name, min(ssn) AS least FROM people"),
    (ENGINES, "SELECT name, (SELECT max(ssn) FROM people) AS most FROM people"),
    (ENGINES, "SELECT name, concat((SELECT 'a'), ssn) AS joined FROM people"),
    (PG + DUCK, "SELECT name, trim(FROM ssn) AS trimmed FROM people"),
    (PG, "SELECT name, p.*::text AS spelt FROM people p"),
    (MY, "SELECT name, insert(ssn, 1, 0, 'x') AS longer FROM people"),
    (PG + LITE, "SELECT qualify, ssn AS x FROM (SELECT name AS qualify, ssn FROM people) t"),
    (ENGINES, "SELECT * FROM staff"),
    (ENGINES, "SELECT * FROM payroll"),
    (ENGINES, "SELECT a, b AS c FROM (SELECT name AS a, ssn AS b FROM people) AS t"),
    (ENGINES, "WITH k (a, b) AS (SELECT name, lower(ssn) FROM people) SELECT * FROM k"),
    (ENGINES, "SELECT name, 'x' AS b FROM people UNION SELECT name, ssn FROM people"),
    (ENGINES, "SELECT name FROM people WHERE ssn LIKE 'c%' ORDER BY ssn"),
    (ENGINES, "SELECT r.* FROM roster r JOIN people p ON p.name = r.name AND p.ssn <> ''"),
    (PG + MY + DUCK, "SELECT name, lookup() AS found FROM people"),
    (PG + DUCK, "SELECT name, p AS whole, CAST(p AS text) AS spelt FROM people p"),
    (PG + DUCK, "SELECT * FROM (SELECT name, ssn FROM people) t (a, b)"),
    (PG + LITE + DUCK, "UPDATE people SET age = age WHERE id = 2 RETURNING name, ssn AS tax_id, ssn, ssn"),
    (LITE + DUCK, "SELECT * FROM (SELECT a.name, a.ssn, b.ssn FROM people a, people b)"),
)
UNFOLLOWED = cases(
    (ENGINES, "SELECT min(ssn) FROM people", "give it one with AS"),
    (ENGINES, "SELECT * FROM (SELECT lower(ssn) FROM people) t", "give it one with AS"),
    (ENGINES, "SELECT 1, 'a', 2, 'b' UNION SELECT * FROM people", "name each"),
    (ENGINES, "WITH k (a, b, c, d) AS (SELECT * FROM people) SELECT * FROM k", "select each with AS"),
    (PG + DUCK, "SELECT d FROM people p (a, b, c, d)", "select each with AS"),
    (PG + DUCK, "SELECT x FROM people, unnest(ARRAY[ssn]) t (x)", "unnest() takes one"),
    (PG, "SELECT * FROM lookup() x", "lookup() may return one"),
    (DUCK, "SELECT * RENAME (ssn AS x) FROM people", "list the columns"),
    (DUCK, "SELECT min(COLUMNS('s.n')) AS x FROM people", "list the columns"),
    (DUCK, "SELECT #4 AS x FROM people", "list the columns"),
    (DUCK, "SUMMARIZE people", "list the columns"),
)
MASKED = {"labels": {"masked": "yes"}}


@pytest.fixture(scope="module")
def server(serve_module, postgres, mysql, tmp_path_factory):
    scripts = {engine: f"{PEOPLE}; {ROUTINES[engine]}" for engine in ENGINES}
    documents = sources_with_items(postgres, mysql, tmp_path_factory.mktemp("db"), **scripts)
    for engine in ENGINES:
        value = {"parameters": [parameter("value")]}
        slot = "$1" if engine == "postgres" else "?"
        documents += [
            sql_tool(engine, engine),
            sql_tool(engine, f"{engine}-masked", **MASKED),
            sql_tool(engine, f"{engine}-absent", labels={"absent": "yes"}),
            sql_tool(engine, f"{engine}-query") | {"type": f"{engine}-query"},
            sql_tool(engine, f"{engine}-masked-query", **MASKED) | {"type": f"{engine}-query"},
            sql_tool(
                engine, f"{engine}-save", f"UPDATE people SET name = {slot} WHERE id = 9", **value, **MASKED
            ),
            sql_tool(
                engine, f"{engine}-find", f"SELECT id FROM people WHERE name <> {slot}", **value, **MASKED
            ),
        ]
    table = {"templateParameters": [parameter("table")]}
    documents.append(sql_tool("postgres", "any-table", "SELECT * FROM {{.table}}", **table))
    statements = [*RENAMING, *UNFOLLOWED]
    documents += [
        sql_tool(engine, f"t{at}", sql, **MASKED) for at, (engine, sql, *_) in enumerate(statements)
    ]
    screening = [
        {"targets": [MASKED], "maskColumns": ["ssn"]},
        {"targets": [{"labels": {"absent": "yes"}}], "maskColumns": ["passport"]},
        {"targets": [MASKED], "applyTo": ["arguments"], "detect": ["email"]},
    ]
    return serve_module([*documents, {"kind": "settings", "screening": screening}])


@pytest.mark.parametrize(
    ("engine", "sql", "named"),
    cases(
        (ENGINES, "UPDATE people SET age = -1", "age"),
        (PG + DUCK + LITE, "INSERT INTO people SELECT id + 5, name, age, ssn FROM people", "ssn|UNIQUE"),
        (MY, "INSERT INTO people SELECT id + 5, name, age, ssn FROM people", "ssn'"),
        (PG + DUCK + LITE, "UPDATE people SET id = NULL, age = 0 WHERE id = 1", "id|age"),
        (PG + DUCK, "SELECT CAST(ssn AS int) FROM people", "integer|INT32"),
        (PG + DUCK, "SELECT CAST(ssn AS date) FROM people", "date"),
        (PG + DUCK, "SELECT CAST(ssn AS json) FROM people WHERE id = 2", "json|JSON"),
        (PG, "SELECT left(ssn, 6)::regclass FROM people", "relation"),
        (PG, "SELECT left(ssn, 6)::regproc FROM people", "function"),
        (PG, "SELECT current_setting(ssn) FROM people", "parameter"),
        (PG, "SELECT to_tsquery(ssn || ' x') FROM people WHERE id = 2", "tsquery"),
        (PG, "SELECT CAST(ssn AS jsonpath) FROM people WHERE id = 2", "jsonpath"),
        (PG, "SELECT has_database_privilege(ssn, 'connect') FROM people", "database"),
        (PG, "SELECT has_column_privilege('people', ssn, 'select') FROM people", "column"),
        (PG, "SELECT query_to_xml(ssn, true, true, '') FROM people WHERE id = 2", "syntax"),
        (PG, "UPDATE working SET age = 1", "working"),
        (DUCK, "SELECT strptime(ssn, '%Y') FROM people", "parse"),
        (MY, "UPDATE people SET age = ssn WHERE id = 2", "age"),
        (MY, "UPDATE people SET age = 1 WHERE ssn = 5", "incorrect"),
        (LITE, "SELECT json_extract('{}', ssn) FROM people", "JSON path"),
        (LITE, "SELECT * FROM people, notes WHERE notes MATCH '*' || ssn AND id = 2", "special query"),
    ),
)
def test_an_error_says_what_failed_and_quotes_no_stored_value(server, engine, sql, named):
    message = server.error(engine, sql=sql)
    assert "nary" not in message
    assert "ann" not in message.replace("cannot", "")
    is_numbered = "people_chk_1" in message  # MySQL gives only the name that it made up for a CHECK.
    assert is_numbered or any(name in message for name in named.split("|")), message


@pytest.mark.parametrize("engine", PG + MY + DUCK)
def test_an_error_quotes_a_value_that_the_call_itself_sent(server, engine):
    assert "canary" in server.error(engine, sql="INSERT INTO people VALUES (7, 'eve', 1, 'canary')")


@pytest.mark.parametrize("at", range(len(RENAMING)), ids=[" ".join(each) for each in RENAMING])
def test_a_fixed_statement_is_masked_by_where_its_columns_come_from(server, at):
    [name, *others] = server.rows(f"t{at}")[0].values()
    assert name in ("ann", "bob")
    assert set(others) <= {"[masked]"}


@pytest.mark.parametrize("at", range(len(UNFOLLOWED)), ids=[" ".join(each[:2]) for each in UNFOLLOWED])
def test_a_statement_whose_columns_cannot_be_followed_is_refused_with_the_form_that_works(server, at):
    assert UNFOLLOWED[at][2] in server.error(f"t{len(RENAMING) + at}")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("tool", ["masked", "masked-query"])
def test_a_masked_caller_runs_no_sql_of_their_own_while_the_login_reads_the_column(server, engine, tool):
    message = server.error(f"{engine}-{tool}", sql="SELECT * FROM payroll")
    assert "people.ssn" in message
    assert "`exclude`" in message


@pytest.mark.parametrize("engine", ENGINES)
def test_a_masked_caller_runs_sql_where_the_login_reads_no_such_column(server, engine):
    assert server.rows(f"{engine}-absent", sql="SELECT count(*) AS n FROM people") == [{"n": 2}]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("value", ["[masked]", "write to [redacted]", "ann@example.com"])
def test_a_marker_is_never_stored_in_place_of_a_value_but_may_be_searched_for(server, engine, value):
    assert "in place of real values" in server.error(f"{engine}-save", value=value)
    assert len(server.rows(f"{engine}-find", value=value)) == 2


@pytest.mark.parametrize(
    ("engine", "sql"),
    cases(
        (PG, "SELECT query FROM pg_stat_activity"),
        (PG, 'SELECT query FROM U&"pg_stat_\\0061ctivity"'),
        (PG, "SELECT query FROM pg_catalog.pg_stat_get_activity(NULL)"),
        (MY, "SHOW FULL PROCESSLIST"),
        (MY, "SELECT info FROM information_schema . `processlist`"),
        (MY, "SELECT trx_query FROM information_schema.innodb_trx"),
        (MY, "SELECT * FROM performance_schema.threads"),
        (MY, "SHOW ENGINE INNODB /**/ STATUS"),
    ),
)
def test_a_query_tool_shows_no_sql_of_other_callers(server, engine, sql):
    assert "shows the SQL of other callers" in server.error(f"{engine}-query", sql=sql)


@pytest.mark.parametrize("engine", PG + MY)
def test_a_name_in_a_string_is_no_use_of_it(server, engine):
    assert server.rows(f"{engine}-query", sql="SELECT 'pg_stat_activity, processlist' AS threads")


@pytest.mark.parametrize(
    ("engine", "sql"), [("postgres", "SELECT 1 FROM pg_stat_activity"), ("mysql", "SHOW PROCESSLIST")]
)
def test_execute_sql_shows_sessions_only_where_callers_are_not_told_apart(
    server, serve, postgres, mysql, tmp_path, engine, sql
):
    assert server.rows(engine, sql=sql)
    corp = {"kind": "authService", "name": "corp", "type": "google", "clientId": "toolbox"}
    guarded = serve([*sources_with_items(postgres, mysql, tmp_path)[:2], corp, sql_tool(engine, "run")])
    assert "shows the SQL of other callers" in guarded.error("run", sql=sql)


@pytest.mark.parametrize("sql", ["SHOW GRANTS", "SHOW CREATE USER CURRENT_USER", "DO 1; SHOW GRANTS"])
def test_an_account_is_shown_without_its_password(server, sql):
    shown = json.dumps(server.rows("mysql", sql=sql))
    assert "@" in shown
    assert "IDENTIFIED" not in shown


@pytest.mark.parametrize(
    ("engine", "sql"),
    cases(
        (PG, "SELECT a FROM pg_authid a"),
        (PG, "TABLE pg_shadow"),
        (MY, "SELECT * FROM mysql.user"),
        (MY, "SELECT priv FROM `mysql`.global_priv"),
    ),
)
def test_a_table_of_hashes_is_refused(server, engine, sql):
    assert "holds passwords" in server.error(engine, sql=sql)


def test_a_template_cannot_be_pointed_at_a_table_of_hashes(server):
    assert server.rows("any-table", table="items")
    assert "holds passwords" in server.error("any-table", table="pg_authid")
