"""The telemetry of a real server's calls to a real database."""

import json
import re

import pytest

from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.otlp import Receiver
from tests.support.plugins import install_plugin
from tests.support.ports import free_port
from tests.support.waiting import eventually

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
PROMPT = {"OTEL_BSP_SCHEDULE_DELAY": "20", "OTEL_BLRP_SCHEDULE_DELAY": "20"}
SLOW = {"OTEL_BSP_SCHEDULE_DELAY": "600000", "OTEL_BLRP_SCHEDULE_DELAY": "600000"}
PLUGIN = """
from opentelemetry import trace

from toolbox_mcp import plugin

tracer = trace.get_tracer(__name__)


class Source:
    def __init__(self, config, context):
        pass

    async def check(self):
        return []

    async def close(self):
        pass


async def work(source, call):
    with tracer.start_as_current_span("plugin's work"):
        return plugin.RowCollector(call.limits).rows


TOOL = plugin.Tool(run=work, read_only=True)
TOOLS = {"spanning-work": plugin.ToolType(plugin.ToolConfig, lambda config, context: TOOL)}
PLUGIN = plugin.Plugin(sources={"spanning": plugin.SourceType(plugin.SourceConfig, Source, TOOLS)})
"""


@pytest.fixture(scope="module")
def collector():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def traced(serve_module, postgres, collector):
    def tool(name, statement, **fields):
        return sqlite_tool(name, statement, type="postgres-sql", **fields)

    documents = [
        {"kind": "source", **postgres.source(name="db")},
        tool("own_query", "SELECT current_query() AS query"),
        tool("bound", "SELECT $1::text::int", parameters=[parameter("word")]),
        tool("templated", "SELECT '{{.word}}'", templateParameters=[parameter("word")]),
        {
            "kind": "tool",
            "name": "free",
            "type": "postgres-execute-sql",
            "source": "db",
            "description": "SQL.",
        },
        {"kind": "toolset", "name": "travel", "tools": ["own_query"]},
    ]
    flags = ("--telemetry-otlp", f"127.0.0.1:{collector.port}", "--sql-commenter", "--logging-format", "json")
    return serve_module(documents, *flags, env=PROMPT | {"OTEL_EXPORTER_OTLP_INSECURE": "true"})


def series(server):
    lines = server.http.get(f"{server.admin_url}/metrics").text.splitlines()
    return {line.rpartition(" ")[0] for line in lines if not line.startswith("#")}


@pytest.mark.parametrize("carrier", ["header", "meta"])
def test_one_trace_runs_from_the_caller_into_the_database(traced, collector, postgres, carrier):
    trace = carrier.encode().hex().ljust(32, "1")
    context = {"traceparent": f"00-{trace}-{PARENT}-01"}
    params = {"name": "own_query", "_meta": context if carrier == "meta" else {}}
    result = traced.rpc("tools/call", params, "/mcp/travel", context if carrier == "header" else None)[
        "result"
    ]
    eventually(lambda: len(collector.trace(trace)) == 3)

    spans = collector.trace(trace)
    request, call, query = (
        spans[name] for name in ("toolbox/server/mcp/http", "tools/call own_query", "postgres")
    )
    assert [request.parent_id, call.parent_id, query.parent_id] == [PARENT, request.span_id, call.span_id]
    assert f"traceparent='00-{trace}-{query.span_id}-01'" in result["content"][0]["text"]
    assert call.resource["service.name"] == "toolbox"
    assert call.attributes == {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2025-11-25",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "own_query",
        "toolset.name": "travel",
        "jsonrpc.request.id": "1",
        "network.transport": "tcp",
        "network.protocol.name": "http",
    }
    assert query.attributes == {
        "db.system.name": "postgresql",
        "db.namespace": "postgres",
        "db.query.text": "SELECT current_query() AS query",
        "db.response.returned_rows": 1,
        "server.address": "127.0.0.1",
        "server.port": postgres.port,
        "toolbox.source.name": "db",
    }


def test_a_calls_log_record_carries_its_trace_on_stderr_and_to_the_collector(traced, collector):
    traced.rpc("tools/call", {"name": "bound", "arguments": {}}, headers={"traceparent": TRACEPARENT})
    exported = eventually(lambda: [log for log in collector.logs if log.trace_id == TRACE])
    printed = [line for line in map(json.loads, traced.logs().splitlines()) if line.get("trace_id") == TRACE]
    assert [log.body for log in exported] == [line["message"] for line in printed]


def test_no_argument_or_password_is_in_a_span(traced, collector, postgres):
    assert "hunter2" in traced.error("bound", word="hunter2")
    traced.rows("templated", word="hunter2")
    traced.rows("free", sql="SELECT 'hunter2'")
    eventually(lambda: collector.spans_named("tools/call free"))
    sent = b"".join(export.body for export in collector.exports if export.signal == "traces")
    assert b"hunter2" not in sent
    assert postgres.source()["password"].encode() not in sent
    assert collector.spans_named("tools/call bound")[-1].attributes["error.type"] == "tool_error"
    assert any(span.attributes.get("db.response.status_code") == "22P02" for span in collector.spans)


def test_names_that_callers_make_up_add_no_series(traced):
    def misbehave(word):
        traced.rpc(word)
        traced.rpc("tools/call", {"name": word})
        traced.rpc("prompts/get", {"name": word})
        traced.rpc("resources/read", {"uri": f"text://{word}"})
        traced.rpc("tools/list", path=f"/mcp/{word}")
        traced.rpc("tools/list", headers={"mcp-protocol-version": word})
        traced.rpc("initialize", {"protocolVersion": word, "capabilities": {}})
        traced.http.get(f"{traced.url}/mcp/{word}/sse")
        return series(traced)

    first = misbehave("madeup1")
    assert misbehave("madeup2") == first
    assert not any("madeup" in name for name in first)


def test_what_is_still_waiting_is_sent_at_exit(serve, receiver):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.grpc_url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    server = serve([MEMORY, sqlite_tool("one")], env=variables | SLOW | {"OTEL_SERVICE_NAME": "agents"})
    server.rows("one")
    assert receiver.exports == []
    server.stop()
    assert receiver.spans_named("tools/call one")[0].resource["service.name"] == "agents"
    assert receiver.spans_named("toolbox/server/init")
    assert receiver.logs
    for name in ("mcp.server.operation.duration", "toolbox.tool.execution.duration"):
        assert [
            (point.attributes["gen_ai.tool.name"], point.value) for point in receiver.points_named(name)
        ] == [("one", 1)]


def test_exporting_is_loaded_only_when_a_reload_asks_and_survives_a_dead_collector(serve, receiver):
    def config(endpoint):
        return [
            MEMORY,
            sqlite_tool("one"),
            {"kind": "settings", "telemetry": {"otlp": {"endpoint": endpoint}}},
        ]

    server = serve([MEMORY, sqlite_tool("one")], env=PROMPT | {"PYTHONPROFILEIMPORTTIME": "1"})
    server.rows("one")
    assert not re.search("opentelemetry|grpc|protobuf", server.logs())

    server.rewrite(config(f"http://127.0.0.1:{free_port()}"))
    eventually(lambda: server.rows("one") and "Cannot export traces" in server.logs())
    assert "opentelemetry" in server.logs()

    server.rewrite(config(receiver.url))
    assert server.rows("one") == [{"one": 1}]
    eventually(lambda: receiver.spans_named("tools/call one"))


def test_a_plugins_span_is_a_child_of_the_calls_span_whatever_the_settings_become(serve, receiver, tmp_path):
    def config(generation, **telemetry):
        return [
            {"kind": "source", "name": "own", "type": "spanning"},
            {
                "kind": "tool",
                "name": generation,
                "type": "spanning-work",
                "source": "own",
                "description": "Work.",
            },
            {"kind": "settings", "telemetry": telemetry},
        ]

    def check_parent(collector, tool):
        server.rows(tool)
        [call] = eventually(lambda: collector.spans_named(f"tools/call {tool}"))
        own = collector.trace(call.trace_id)["plugin's work"]
        assert (own.parent_id, own.resource) == (call.span_id, call.resource)

    server = serve(config("off"), env=PROMPT | install_plugin(tmp_path / "site", "spanning", PLUGIN))
    server.rows("off")
    server.rewrite(config("on", otlp={"endpoint": receiver.url}))
    check_parent(receiver, "on")
    with Receiver() as second:
        otlp = {"endpoint": second.grpc_url, "protocol": "grpc"}
        server.rewrite(config("unsampled", otlp=otlp, sampling={"ratio": 0}))
        server.rows("unsampled")
        server.rewrite(config("moved", otlp=otlp))
        check_parent(second, "moved")
        server.stop()
    assert [len(each.spans_named("plugin's work")) for each in (receiver, second)] == [1, 1]


def test_the_query_histogram_names_the_product_the_database_and_the_status_code(serve, mysql, receiver):
    database = mysql.create_database()
    free = {
        "kind": "tool",
        "name": "free",
        "type": "mysql-execute-sql",
        "source": "db",
        "description": "SQL.",
    }
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=billing",
    }
    server = serve([{"kind": "source", **mysql.source(database)}, free], env=variables)
    [row] = server.rows("free", sql="SELECT VERSION() AS v")
    server.error("free", sql="SELECT 1 FROM absent")
    server.stop()
    points = receiver.points_named("db.client.operation.duration")
    labels = {
        "db.system.name": "mariadb" if "MariaDB" in row["v"] else "mysql",
        "db.namespace": database,
        "server.address": "127.0.0.1",
        "server.port": mysql.port,
        "toolbox.source.name": "db",
    }
    failed = {"db.response.status_code": "1146", "error.type": "QueryError"}
    assert [point.attributes for point in points] == [labels, labels | failed]
    assert points[0].resource["service.name"] == "billing"


@pytest.mark.parametrize("headers", [{}, {"traceparent": TRACEPARENT}], ids=["untraced", "traced"])
def test_only_mcp_messages_count_as_rejected(serve, headers):
    server = serve([MEMORY, sqlite_tool("one")])
    assert server.post("ping", headers=headers | {"content-type": "text/plain"}).status_code == 415
    assert server.post("ping", path="/mcp?sessionId=absent", headers=headers).status_code == 404
    assert server.post("ping", path="/absent", headers=headers).status_code == 404
    metrics = server.http.get(f"{server.admin_url}/metrics").text
    assert re.findall(r'rejections_total\{\w+="(\d+)"\} (\d+)', metrics) == [("415", "1"), ("404", "1")]
