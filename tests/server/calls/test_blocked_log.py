"""While standard error takes no more, no write runs, and reads go on."""

import fcntl
import os

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client

from tests.support.definitions import mysql_tool, sqlite_tool
from tests.support.guarded import call, settings
from tests.support.http_api import api_source, http_api, reply_tool
from tests.support.postgres_tools import source, tool
from tests.support.server import BIN, config_text
from tests.support.sql_tools import sqlite_source
from tests.support.waiting import eventually

TABLE = "CREATE TABLE t (n int)"
ADD, COUNT = "INSERT INTO t VALUES (1)", "SELECT count(*) AS n FROM t"
ADDER = f"CREATE FUNCTION adder() RETURNS int LANGUAGE sql AS '{ADD} RETURNING n'"
ENGINES = ["pg", "my", "sqlite", "duckdb"]


def logging_to(path):
    return "/bin/sh", "-c", f'exec "$@" 2>{path}', "-", BIN / "toolbox-mcp"


@pytest.fixture(scope="module")
def blocked(serve_module, postgres, mysql, tmp_path_factory):
    """A server whose log is a full pipe, and the pipe's other end."""
    folder = tmp_path_factory.mktemp("blocked")
    os.mkfifo(pipe := folder / "log")
    with open(os.open(pipe, os.O_RDWR), "rb", buffering=0) as reader, http_api() as api:
        documents = [
            source(postgres, postgres.create_database(f"{TABLE}; {ADDER}")),
            {"kind": "source", **mysql.source(mysql.create_database(), "my")},
            sqlite_source(folder / "lite.db", "sqlite"),
            {"kind": "source", "name": "duckdb", "type": "duckdb", "database": str(folder / "duck.db")},
            api_source(api.url),
            reply_tool("get"),
            reply_tool("post", method="POST"),
            tool("hidden_add", "SELECT adder()"),
            {
                "kind": "tool",
                "name": "any",
                "type": "sqlite-execute-sql",
                "source": "sqlite",
                "description": "A.",
            },
        ]
        for name, sql in ("create", TABLE), ("add", ADD), ("count", COUNT):
            documents += [
                tool(f"pg_{name}", sql),
                mysql_tool(f"my_{name}", sql, on="my"),
                sqlite_tool(f"sqlite_{name}", sql, on="sqlite"),
                sqlite_tool(f"duckdb_{name}", sql, on="duckdb", type="duckdb-sql"),
            ]
        server = serve_module(documents, command=logging_to(pipe), folder=folder)
        for engine in ENGINES[1:]:
            server.rows(f"{engine}_create")
        for _ in range(fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ) // 256):
            server.rpc("tools/call", {"name": "x" * 256})
        yield server, reader


@pytest.mark.parametrize("engine", ENGINES)
def test_a_write_is_refused_and_a_read_shows_that_it_did_not_run(blocked, engine):
    server, _ = blocked
    response = call(server, f"{engine}_add")
    assert response.status_code == 503
    assert "cannot write its audit log" in response.text
    assert server.rows(f"{engine}_count") == [{"n": 0}]


def test_a_callers_own_sql_may_read_and_not_write(blocked):
    server, _ = blocked
    assert server.post("tools/call", {"name": "any", "arguments": {"sql": ADD}}).status_code == 503
    assert server.rows("any", sql=COUNT) == [{"n": 0}]


def test_a_select_cannot_write_through_a_function(blocked):
    server, _ = blocked
    assert "cannot write its audit log" in server.error("hidden_add")
    assert server.rows("pg_count") == [{"n": 0}]


def test_only_a_get_reaches_an_api(blocked):
    server, _ = blocked
    assert [call(server, name).status_code for name in ("get", "post")] == [200, 503]


@pytest.mark.parametrize("transport", ["sse", "stdio"])
async def test_the_other_transports_refuse_a_write_too(blocked, tmp_path, transport):
    server, _ = blocked
    config = tmp_path / "tools.yaml"
    tools = sqlite_tool("sqlite_add", ADD), sqlite_tool("sqlite_count", COUNT)
    config.write_text(config_text([sqlite_source(server.folder / "lite.db"), *tools]))
    shell, *arguments = map(str, (*logging_to("/dev/full"), "--stdio", "--config", config))
    stdio = StdioServerParameters(command=shell, args=arguments)
    async with Client(stdio if transport == "stdio" else sse_client(f"{server.url}/mcp/sse")) as client:
        # A full disk shows only once a line has failed, and stdio logs none at its start.
        await client.call_tool("sqlite_count")
        with pytest.raises(MCPError, match="cannot write its audit log"):
            await client.call_tool("sqlite_add")
        assert (await client.call_tool("sqlite_count")).content[0].text == '{"n":0}'


def test_writes_run_again_once_the_log_is_read(blocked):
    server, reader = blocked

    def read_and_write():
        reader.read(1 << 20)
        return call(server, "sqlite_add").status_code == 200

    eventually(read_and_write)
    assert server.rows("sqlite_count") == [{"n": 1}]


@pytest.mark.parametrize(("enabled", "status"), [(True, 503), (False, 200)])
def test_a_full_disk_refuses_writes_unless_the_audit_log_is_off(serve, tmp_path, enabled, status):
    documents = [
        sqlite_source(tmp_path / "a.db"),
        sqlite_tool("create", TABLE),
        settings(audit={"enabled": enabled}),
    ]
    assert call(serve(documents, command=logging_to("/dev/full")), "create").status_code == status
