import pytest

from tests.support.definitions import MEMORY, parameter, sqlite_tool

FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
EXTENSION = {"extensions": {"com.google.cloud/toolbox.v1": {}}}


@pytest.fixture(scope="module")
def server(serve_module, postgres):
    secure = [parameter("pin", secure=True), parameter("note", required=False)]
    return serve_module(
        [
            MEMORY,
            {"kind": "source"} | postgres.source(name="pg"),
            sqlite_tool("slow", FOREVER, limits={"timeout": "200ms"}),
            sqlite_tool(
                "cast", "SELECT $1::int, $2::text", type="postgres-sql", source="pg", parameters=secure
            ),
            {"kind": "settings", "audit": {"arguments": True}},
        ]
    )


def call_securely(server, arguments, secure):
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": EXTENSION}
    params = {"name": "cast", "arguments": arguments, "secureArguments": secure}
    params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "cast"}
    return server.rpc("tools/call", params, headers=headers)


def test_a_call_past_its_time_limit_is_stopped_and_says_so(server):
    assert "timed out after 0.2 s" in server.error("slow")


def test_a_secure_value_that_the_database_quotes_reaches_neither_the_model_nor_the_log(server):
    [block] = call_securely(server, {"note": "plain-words"}, {"pin": "canary's"})["result"]["content"]
    assert 'invalid input syntax for type integer: "[redacted]"' in block["text"]
    assert "plain-words" in server.logs()
    assert "canary" not in server.logs()


@pytest.mark.parametrize("secure", [{}, {"pin": "1", "note": "x"}])
def test_a_missing_or_misplaced_secure_value_is_the_applications_error(server, secure):
    assert call_securely(server, {}, secure)["error"]["code"] == -32602


def test_a_call_of_an_unknown_tool_is_audited(server):
    assert server.rpc("tools/call", {"name": "drop_all"})["error"]["code"] == -32602
    assert 'name="drop_all" decision="refused" rule="notFound"' in server.logs()
