"""What an audit record says of the source, the tables and the SQL."""

import json

import pytest

from tests.support.definitions import parameter
from tests.support.postgres_tools import tool, with_sql_tool
from tests.support.sql_tools import settled, value
from tests.support.waiting import eventually
from tests.support.wire import STATELESS, TOOLBOX, Wire
from toolbox_mcp.plugin import Call, Limits
from toolbox_mcp.plugin.call import AuditDetails
from toolbox_mcp.sources.sql.database import comment_for


@pytest.fixture(scope="module")
def documents(postgres):
    database = postgres.create_database("CREATE TABLE staff (id int); CREATE TABLE leavers (id int)")
    table = parameter("table", escape="double-quotes")
    return [
        *with_sql_tool(postgres, database, sqlCommenter=True),
        tool("archive", "INSERT INTO leavers SELECT id FROM staff"),
        tool("any", "TABLE {{.table}}", templateParameters=[table]),
        tool("fixed", "TABLE {{.table}}", templateParameters=[table | {"secure": True}]),
    ]


@pytest.fixture(scope="module")
def server(serve_module, documents):
    settings = {"kind": "settings", "audit": {"statements": True}}
    return serve_module([*documents, settings], "--logging-format", "json")


def record_of(server, name, /, **arguments):
    def records():
        return [json.loads(line) for line in server.logs().splitlines() if '"toolbox_mcp.audit"' in line]

    before = len(records())
    server.call(name, **arguments)
    return eventually(lambda: records()[before:])[0]


def test_a_fixed_tool_is_recorded_with_its_source_and_tables_but_no_statement(server):
    settled(server, "tool/archive")
    record = record_of(server, "archive")
    assert (record["source"], record["reads"], record["writes"]) == (
        "db",
        ["public.staff"],
        ["public.leavers"],
    )
    assert not record.keys() & {"statement", "code", "tables_incomplete"}


def test_the_callers_sql_is_recorded_whole_with_its_tables_and_the_errors_code(server):
    sql = f"SELECT absent,\n'{'x' * 20_000}' FROM staff JOIN public.leavers USING (id)"
    record = record_of(server, "db", sql=sql)
    assert (record["statement"], record["reads"], record["code"]) == (
        sql,
        ["public.leavers", "public.staff"],
        "42703",
    )
    assert "arguments" not in record


def test_a_template_is_recorded_as_it_was_filled(server):
    record = record_of(server, "any", table="staff")
    assert (record["statement"], record["reads"]) == ('TABLE "staff"', ["public.staff"])


def test_a_secure_value_does_not_reach_the_record_within_the_sql(server):
    before = server.logs().count('"name":"fixed"')
    wire = Wire(f"{server.url}/mcp", STATELESS, TOOLBOX)
    result = wire.result("tools/call", name="fixed", secureArguments={"table": "hidden_name"})
    assert "42P01" in json.dumps(result)
    eventually(lambda: server.logs().count('"name":"fixed"') > before)
    assert "hidden_name" not in server.logs()


def test_code_whose_tables_cannot_be_read_is_marked(server):
    assert record_of(server, "db", sql="DO 'BEGIN PERFORM FROM staff; END'")["tables_incomplete"]


def test_statements_are_left_out_by_default(serve, documents):
    record = record_of(serve(documents, "--logging-format", "json"), "db", sql="TABLE staff")
    assert record["reads"] == ["public.staff"] and "statement" not in record


def test_the_comment_names_the_caller(server):
    assert value(server, "db", sql="SELECT current_query()").startswith("/*caller='anonymous',")


def test_no_name_of_a_caller_escapes_the_comment():
    call = Call("t", {}, {}, Limits(), None, {}, audit=AuditDetails("*/ DROP '\\\n?$1 /*! \ud800" * 100))
    comment = comment_for("mysql", call, None)
    assert not set(comment.removeprefix("/*").removesuffix("*/ ")) & set("*/\\\n?$ ")
    assert comment.startswith("/*caller='%2A%2F%20DROP%20%27") and len(comment) < 1000
