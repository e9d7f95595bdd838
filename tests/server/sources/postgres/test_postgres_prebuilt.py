"""Every prebuilt tool runs, and returns the columns that the manual gives for it."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.postgres import VERSION
from tests.support.postgres_tools import running
from tests.support.programs import program
from tests.support.reference import Reference
from tests.support.waiting import eventually
from toolbox_mcp.sources.postgres import REPORTS
from toolbox_mcp.sources.sql.reports import read_report

SCHEMA = """
CREATE EXTENSION pg_stat_statements;
CREATE TABLE cities (id serial PRIMARY KEY, name text);
CREATE TABLE hotels (id int PRIMARY KEY, city int REFERENCES cities);
COMMENT ON TABLE hotels IS 'Places to stay';
INSERT INTO cities (name) SELECT n % 3 FROM generate_series(1, 30) n;
ANALYZE cities;
CREATE VIEW city_names AS SELECT name FROM cities;
CREATE TRIGGER skip BEFORE UPDATE ON hotels FOR EACH ROW
    EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE PROCEDURE rest() LANGUAGE sql AS 'SELECT 1';
CREATE PUBLICATION feed FOR TABLE hotels;
CREATE INDEX broken ON cities (name);
UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'broken'::regclass;
SELECT pg_create_physical_replication_slot('replica', true);
"""
ARGUMENTS = {
    "get_column_cardinality": {"table_name": "cities"},
    "get_query_plan": {"query": "DELETE FROM cities"},
    "list_active_queries": {"min_duration": "0 seconds", "exclude_application_names": "a, b"},
    "long_running_transactions": {"min_duration": "0 seconds"},
}


def documented_columns():
    page = (Path(__file__).parents[4] / "docs/reference/sources/prebuilt.md").read_text()
    section = page.split("## PostgreSQL tools\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)`.*\|(.*)\|$", section, re.MULTILINE)
    return {name: re.findall("`(.+?)`", columns) for name, columns in rows}


COLUMNS = documented_columns()


@pytest.fixture(scope="module")
def environment(postgres, tmp_path_factory):
    """A database with something for each tool to find, a lock holder and a replica among it."""
    database = postgres.create_database(SCHEMA)
    address = (
        f"host={postgres.folder} port={postgres.port} user=postgres dbname={database} application_name=load"
    )
    commands = [
        [program("psql"), address, "-c", "SELECT pg_sleep(901), count(*) FROM cities"],
        [
            program("pg_receivewal", VERSION),
            "-d",
            address,
            "--no-loop",
            "-S",
            "replica",
            "-D",
            tmp_path_factory.mktemp("wal"),
        ],
    ]
    with ExitStack() as stack:
        for command in commands:
            stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(
            postgres.sql,
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'load'",
        )
        eventually(lambda: running(postgres, "(901)") and postgres.sql("TABLE pg_stat_replication"))
        fields = postgres.source(database)
        yield {
            f"POSTGRES_{key.upper()}": str(fields[key])
            for key in ("host", "port", "database", "user", "password")
        }


@pytest.fixture(scope="module")
def server(environment, serve_module):
    return serve_module(None, "--prebuilt", "postgres", env=environment)


def test_the_manual_lists_every_tool(server):
    assert set(COLUMNS) == set(server.tools()) - {"execute_sql"}
    assert all(list(read_report(path).columns) == COLUMNS[path.stem] for path in REPORTS.iterdir())


@pytest.mark.parametrize("name", COLUMNS)
def test_a_tool_returns_its_documented_columns(server, name):
    first, *_ = server.rows(name, **ARGUMENTS.get(name, {}))
    assert list(first[0] if name == "list_stored_procedure" else first) == COLUMNS[name]


def test_list_tables_describes_the_named_tables(server):
    [table] = server.rows("list_tables", table_names="hotels, absent")
    details = table["object_details"]
    assert details["comment"] == "Places to stay"
    assert [column["column_name"] for column in details["columns"]] == ["id", "city"]
    assert details["constraints"][0]["foreign_key_referenced_table"] == "cities"
    assert details["indexes"][0]["index_columns"] == ["id"]
    assert details["triggers"][0]["trigger_name"] == "skip"
    names = [row["object_details"] for row in server.rows("list_tables", output_format="simple")]
    assert names == [{"name": "cities"}, {"name": "hotels"}]


def test_foreign_tables_and_materialized_views_are_listed(postgres, environment, serve):
    database = postgres.create_database(
        "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;"
        "CREATE FOREIGN TABLE far (id int) SERVER s; CREATE MATERIALIZED VIEW kept AS SELECT 1"
    )
    server = serve(None, "--prebuilt", "postgres", env=environment | {"POSTGRES_DATABASE": database})
    [table], [view] = server.rows("list_tables"), server.rows("list_views")
    assert (table["object_name"], table["object_details"]["object_type"]) == ("far", "FOREIGN TABLE")
    assert view["view_name"] == "kept"


def test_filters_and_estimates_are_right(server):
    assert [row["view_name"] for row in server.rows("list_views", view_name="CITY")] == ["city_names"]
    assert len(server.rows("list_pg_settings", limit=3)) == 3
    assert [list(row.values()) for row in server.rows("get_column_cardinality", table_name="cities")] == [
        ["id", 30],
        ["name", 3],
    ]
    [trigger] = server.rows("list_triggers")
    assert (trigger["timing"], trigger["events"], trigger["activation_level"]) == ("BEFORE", "UPDATE", "ROW")


@pytest.mark.parametrize(
    "query", ["DELETE FROM cities", "ANALYZE DELETE FROM cities", "SELECT 1; DELETE FROM cities"]
)
def test_a_plan_runs_nothing(server, query):
    server.call("get_query_plan", query=query)
    assert server.rows("execute_sql", sql="SELECT count(*) FROM cities") == [{"count": 30}]


def test_a_login_with_no_rights_can_use_every_tool(postgres, environment, serve):
    postgres.sql("CREATE ROLE onlooker LOGIN PASSWORD 'onlooker-secret'")
    login = {"POSTGRES_USER": "onlooker", "POSTGRES_PASSWORD": "onlooker-secret"}
    server = serve(
        None,
        "--prebuilt",
        "postgres",
        env=environment | login | {"POSTGRES_QUERY_PARAMS": "{sslmode: disable}"},
    )
    for name in COLUMNS:
        server.rows(name, **(ARGUMENTS | {"get_query_plan": {"query": "SELECT 1"}}).get(name, {}))


def test_toolsets_and_parameters_are_those_of_toolbox(server, environment, monkeypatch, tmp_path):
    def outline(tool):
        schema = tool["inputSchema"]
        fields = {
            name: (each["type"], each.get("default") or None) for name, each in schema["properties"].items()
        }
        return fields, schema.get("required", [])

    for name, setting in environment.items():
        monkeypatch.setenv(name, setting)
    with Reference(tmp_path, "", "--prebuilt", "postgres") as toolbox:
        for toolset in ("", "data", "monitor", "health", "view-config", "replication"):
            ours, theirs = (
                {name: outline(tool) for name, tool in each.tools(f"/mcp/{toolset}").items()}
                for each in (server, toolbox)
            )
            assert ours == theirs
