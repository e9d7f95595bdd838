"""Every prebuilt tool runs, finds what it should, and returns its documented columns."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.mysql import running_mysql
from tests.support.sql_tools import described_tables, schema_resource
from tests.support.waiting import eventually
from toolbox_mcp.sources.mysql import REPORTS
from toolbox_mcp.sources.sql.reports import read_report

DOCS = Path(__file__).parents[4] / "docs/reference/sources/mysql.md"
WIDE = ", ".join(f"column_{n} INT" for n in range(40))
SCHEMA = f"""
CREATE TABLE makers (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL UNIQUE COMMENT 'a "name"') COMMENT 'Who';
CREATE TABLE items (maker INT DEFAULT 7, {WIDE},
    CONSTRAINT made_by FOREIGN KEY (maker) REFERENCES makers (id), CONSTRAINT positive CHECK (column_0 > 0));
CREATE TRIGGER tidy BEFORE DELETE ON makers FOR EACH ROW DELETE FROM items WHERE maker = old.id;
INSERT INTO makers VALUES (1, 'one'); SELECT * FROM makers
"""
TOOLSETS = {
    "data": {"execute_sql", "list_tables", "get_query_plan", "list_active_queries"},
    "monitor": {"get_query_plan", *(path.stem for path in REPORTS.iterdir())} - {"list_tables"},
}


@pytest.fixture(scope="module")
def mysql():
    """The reports cover a whole server, so they get one that holds no other test's tables."""
    with running_mysql() as own:
        yield own


@pytest.fixture(scope="module")
def database(mysql):
    return mysql.create_database(SCHEMA)


@pytest.fixture(scope="module")
def server(mysql, database, serve_module):
    fields = mysql.source(database)
    env = {
        f"MYSQL_{key.upper()}": str(fields[key]) for key in ("host", "port", "database", "user", "password")
    }
    return serve_module([schema_resource("mysql-source")], "--prebuilt=mysql", env=env)


@pytest.fixture(scope="module")
def contention(mysql, database):
    """One transaction holds a row that another waits for, until the module ends."""
    update = "UPDATE makers SET name = name WHERE id = 1"
    sessions = (
        f"SELECT id FROM information_schema.processlist WHERE db = '{database}' AND info LIKE '%/* c */'"
    )
    with ThreadPoolExecutor() as threads:
        for count, sql in enumerate([f"BEGIN; {update}; DO SLEEP(300)", update], 1):
            threads.submit(mysql.sql, f"SET innodb_lock_wait_timeout = 300; {sql} /* c */", database)
            eventually(lambda count=count: len(mysql.sql(sessions)) == count)
        yield
        for (session,) in sorted(mysql.sql(sessions), reverse=True):
            mysql.sql(f"KILL {session}")


@pytest.mark.parametrize("name", TOOLSETS)
def test_the_toolsets_have_their_tools(server, name):
    assert set(server.tools(f"/mcp/{name}")) == TOOLSETS[name]


@pytest.mark.parametrize("path", sorted(REPORTS.iterdir()), ids=lambda path: path.stem)
def test_a_report_returns_its_documented_columns(server, contention, path):
    arguments = {"data_free_threshold_bytes": 0} if path.stem == "list_table_fragmentation" else {}
    # InnoDB refreshes its transaction tables only after 0.1 s without a reader.
    rows = eventually(lambda: server.rows(path.stem, **arguments), interval=0.2)
    assert tuple(rows[0]) == read_report(path).columns
    [line] = [line for line in DOCS.read_text().splitlines() if line.startswith(f"| `{path.stem}`")]
    assert line.split("|")[-2].split() == list(rows[0])


def test_locks_name_their_table_and_who_waits(server, database, contention):
    def waiting():
        return [row for row in server.rows("list_all_locks") if row["lock_status"] == "WAITING"]

    [lock] = eventually(waiting, interval=0.2)
    assert (lock["table_schema"], lock["table_name"]) == (database, "makers")
    assert lock["query"].startswith("UPDATE makers")
    assert server.rows("list_all_locks", table_name="items") == []


def test_tables_are_described_in_full(server, database):
    listed = server.rows("list_tables", table_names="items, makers")
    items, makers = (json.loads(row["object_details"]) for row in listed if row["schema_name"] == database)
    assert [column["ordinal_position"] for column in items["columns"]] == list(range(1, 42))
    assert items["columns"][0]["column_default"] == "7"
    key, check = items["constraints"]
    assert key == {
        "constraint_name": "made_by",
        "constraint_type": "FOREIGN KEY",
        "constraint_definition": "",
        "constraint_columns": ["maker"],
        "foreign_key_referenced_table": "makers",
        "foreign_key_referenced_columns": ["id"],
    }
    assert (check["constraint_type"], check["constraint_definition"].strip("()")) == (
        "CHECK",
        "`column_0` > 0",
    )
    assert check.keys() == key.keys()
    assert (makers["comment"], makers["columns"][1]["column_comment"]) == ("Who", 'a "name"')
    assert {index["index_name"]: index["is_primary"] for index in makers["indexes"]} == {
        "PRIMARY": 1,
        "name": 0,
    }
    assert [trigger["trigger_name"] for trigger in makers["triggers"]] == ["tidy"]


def test_filters_narrow_the_result(server, database):
    simple = server.rows("list_tables", table_names="makers", output_format="simple")
    assert [json.loads(row["object_details"]) for row in simple] == [{"name": "makers"}]
    unkeyed = server.rows("list_tables_missing_unique_indexes", table_schema=database)
    assert unkeyed == [{"table_schema": database, "table_name": "items"}]
    [busiest] = server.rows("list_table_stats", sort_by="rows_inserted", limit=1)
    assert (busiest["table_name"], busiest["rows_inserted"]) == ("makers", 1)
    assert busiest["io_writes"] is not None
    assert server.rows("list_active_queries", min_duration_secs=10**6) == []


def test_a_plan_is_one_json_document(server):
    [plan] = server.rows("get_query_plan", sql_statement="SELECT * FROM items WHERE column_1 = 'a';")
    assert "items" in json.dumps(plan.get("query_block") or plan["query_plan"])
    assert "limit" not in json.dumps(plan).lower()


@pytest.mark.parametrize("sql", ["ANALYZE SELECT 1", "SELECT 1; DELETE FROM items", "DELETE FROM items"])
def test_planning_runs_nothing(server, sql):
    assert "only reads" in server.error("get_query_plan", sql_statement=sql)


def test_the_schema_resource_describes_tables(server):
    tables = described_tables(server)
    assert set(tables) == {"items", "makers"}
    name = {"name": "name", "type": "varchar(9)", "nullable": False, "comment": 'a "name"'}
    assert tables["makers"]["columns"][1] == name
    assert tables["items"]["keys"] == ["FOREIGN KEY (maker) REFERENCES makers(id)"]


def test_tables_whose_names_differ_only_in_case_are_kept_apart(server, mysql, database):
    tables = ("Twin (a INT PRIMARY KEY)", "twin (b INT PRIMARY KEY)", "TWIN (c INT)")
    mysql.sql("; ".join(f"CREATE TABLE {table}" for table in tables), database)
    try:
        listed = [json.loads(row["object_details"]) for row in server.rows("list_tables")]
        described = described_tables(server)
        unkeyed = server.rows("list_tables_missing_unique_indexes", table_schema=database)
    finally:
        mysql.sql("DROP TABLE Twin, twin, TWIN", database)
    assert {row["table_name"] for row in unkeyed} == {"items", "TWIN"}
    for name, column in (("Twin", "a"), ("twin", "b")):
        [table] = [each for each in listed if (each["schema_name"], each["object_name"]) == (database, name)]
        assert [each["column_name"] for each in table["columns"]] == [column]
        assert [each["index_columns"] for each in table["indexes"]] == [[column]]
        assert described[name]["keys"] == [f"PRIMARY KEY ({column})"]
