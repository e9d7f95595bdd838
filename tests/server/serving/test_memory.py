"""A served process under its memory budget, and where the budget comes from."""

import contextlib
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.definitions import MEMORY, mysql_tool, parameter, sqlite_tool
from tests.support.http_api import api_source, http_api, reply_tool
from tests.support.plugins import install_plugin
from tests.support.postgres_tools import source, tool
from tests.support.server import BIN, config_text, run_command
from tests.support.sql_tools import sqlite_source
from tests.support.waiting import eventually
from tests.support.wire import http
from toolbox_mcp.budget import BUDGET, BUSY, NO_ROOM
from toolbox_mcp.serving.memory import container_limit, weigh_workers

PLUGIN = """
from toolbox_mcp.plugin import *

async def collected(_, call):
    collector = RowCollector(call.limits)
    all(map(collector.add, [b'"%b"' % (b"x" * 10_000)] * 300))
    return collector.rows

async def worded(_, call):
    return Content.text("x" * 3_000_000)

def kind(run):
    return ToolType(ToolConfig, lambda *_: Tool(run, [], description="Is large.", read_only=True))

PLUGIN = Plugin(tools={"collected": kind(collected), "worded": kind(worded)})
"""
NUMBERS = "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 300)"
TEXT = "repeat('x', 10000) AS text"
LITE_TEXT = "hex(zeroblob(5000)) AS text"
API = {"text": "x" * 100, "times": "30000"}
READS = {"pg_read": {}, "my_read": {}, "lite_read": {}, "get": API, "collected": {}, "worded": {}}
WRITES = {"pg_write": {}, "lite_write": {}, "post": API}


@pytest.fixture(scope="module")
def server(serve_module, postgres, mysql, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "large.txt").write_text("x" * 3_000_000)
    (folder / "lite.db").touch()
    insert = f"{NUMBERS} INSERT INTO t SELECT n FROM s RETURNING"
    with http_api() as api:
        documents = [
            source(postgres, postgres.create_database("CREATE TABLE t (n int)")),
            {"kind": "source", **mysql.source(mysql.create_database(), "my")},
            sqlite_source(folder / "lite.db", "lite"),
            api_source(api.url),
            tool("hog", f"SELECT {TEXT} FROM generate_series(1, 800)"),
            tool("length", "SELECT length($1) AS n", parameter("text")),
            tool("pg_read", f"{NUMBERS} SELECT {TEXT} FROM s"),
            tool("pg_write", f"{insert} {TEXT}"),
            tool("pg_count", "SELECT count(*) AS n FROM t"),
            mysql_tool("my_read", f"{NUMBERS} SELECT {TEXT} FROM s", on="my"),
            sqlite_tool("lite_read", f"{NUMBERS} SELECT {LITE_TEXT} FROM s", on="lite"),
            sqlite_tool("lite_write", f"CREATE TABLE IF NOT EXISTS t (n); {insert} {LITE_TEXT}", on="lite"),
            sqlite_tool("lite_count", "SELECT count(*) AS n FROM t", on="lite"),
            reply_tool("get"),
            reply_tool("post", method="POST"),
            *({"kind": "tool", "name": name, "type": name} for name in ("collected", "worded")),
            {"kind": "resource", "name": "file", "type": "file", "path": "large.txt", "uri": "file://large"},
        ]
        env = install_plugin(tmp_path_factory.mktemp("site"), "toolbox_large", PLUGIN)
        yield serve_module(documents, "--memory-budget=6MiB", "--enable-api", folder=folder, env=env)


def request(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


@contextlib.contextmanager
def unread_reply(server):
    """It takes more than the whole budget."""
    body = json.dumps(request("hog")).encode()
    head = b"POST /mcp HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(head + body)
        assert client.recv(12) == b"HTTP/1.1 200"
        yield


@pytest.fixture(scope="module")
def when_full(server):
    """The response to each kind of work. They all wait for room at once."""
    large = {"text": "x" * 1_000_000}
    read = {"jsonrpc": "2.0", "id": 1, "method": "resources/read", "params": {"uri": "file://large"}}
    posts = {name: ("/mcp", request(name, **arguments)) for name, arguments in (READS | WRITES).items()} | {
        "file": ("/mcp", read),
        "request": ("/mcp", request("length", **large)),
        "rest request": ("/api/tool/length/invoke", large),
        "small": ("/mcp", request("length", text="abc")),
    }
    with unread_reply(server), ThreadPoolExecutor(len(posts)) as pool:
        responses = pool.map(lambda post: http().post(server.url + post[0], json=post[1]), posts.values())
        return dict(zip(posts, responses, strict=True))


@pytest.mark.parametrize("name", [*READS, "file"])
def test_a_large_read_is_refused_as_busy(when_full, name):
    assert BUSY in when_full[name].text
    assert "xxx" not in when_full[name].text


@pytest.mark.parametrize("name", ["request", "rest request"])
def test_a_large_request_is_refused_before_it_runs(when_full, name):
    response = when_full[name]
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert BUSY in response.text


@pytest.mark.parametrize("name", WRITES)
def test_a_write_that_has_run_succeeds_with_fewer_rows(when_full, server, name):
    result = when_full[name].json()["result"]
    assert not result.get("isError")
    assert NO_ROOM in result["content"][-1]["text"]
    if name != "post":
        assert server.rows(name.replace("write", "count")) == [{"n": 300}]


def test_a_small_call_goes_on(when_full):
    assert when_full["small"].json()["result"]["content"][0]["text"] == '{"n":3}'


@pytest.mark.parametrize("name", READS)
def test_the_room_comes_back_and_serves_a_result_larger_than_the_budget(when_full, server, name):
    texts = [block["text"] for block in server.call(name, **READS[name])["content"]]
    assert sum(map(len, texts)) >= 3_000_000


@pytest.mark.parametrize("name", ["pg_read", "my_read", "lite_read", "get"])
def test_large_reads_that_wait_for_each_other_come_whole(server, name):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: server.call(name, **READS[name]), range(3)))
    assert results == [server.call(name, **READS[name])] * 3


def test_a_batch_cannot_gather_more_than_the_budget(server):
    headers = {"mcp-protocol-version": "2025-03-26"}
    first, second = (
        http().post(f"{server.url}/mcp", json=[request("collected")] * 16, headers=headers).json()[::15]
    )
    assert len(first["result"]["content"]) == 300
    assert second["result"]["content"][0]["text"] == BUSY


def test_replies_that_wait_on_an_sse_stream_count_until_they_are_read(server):
    with http().stream("GET", f"{server.url}/mcp/sse") as stream:
        events = (line[6:] for line in stream.iter_lines() if line.startswith("data:"))
        endpoint = next(events)

        def run(name):
            before = server.logs().count(f'name="{name}"')
            http().post(endpoint, json=request(name))
            eventually(lambda: server.logs().count(f'name="{name}"') > before)

        run("hog")
        run("collected")
        assert sorted(BUSY in next(events) for _ in range(2)) == [False, True]
        assert "isError" not in server.call("pg_read")


def test_replies_that_wait_on_stdio_count_until_they_are_read(tmp_path):
    config = tmp_path / "tools.yaml"
    config.write_text(config_text([MEMORY, sqlite_tool("long", "SELECT hex(zeroblob(1500000))")]))
    command = [BIN / "toolbox-mcp", "--stdio", "--config", config, "--memory-budget=1MiB"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        for _ in range(2):
            print(json.dumps(request("long")), file=process.stdin, flush=True)
            assert "audit" in process.stderr.readline()
        assert [BUSY in process.stdout.readline() for _ in range(2)] == [False, True]


IN_A_CONTAINER = """
import sys
from toolbox_mcp.serving import process
process.container_limit = lambda: 512 << 20
sys.argv.pop(0)
exec(open(sys.argv[0]).read())
"""
HUGE = {"limits": {"maxBytes": "400MiB", "maxRows": 10**9, "timeout": "2m"}}


@pytest.fixture(scope="module")
def contained(serve_module, postgres, mysql):
    """It takes its container to have 512 MiB, and each of its tools asks for 400."""
    text = "repeat('x', 1000000) AS text"
    with http_api() as api:
        documents = [
            source(postgres, postgres.create_database()),
            {"kind": "source", **mysql.source(mysql.create_database(), "my")},
            MEMORY | {"name": "lite"},
            {"kind": "source", "name": "duck", "type": "duckdb", "database": ":memory:"},
            api_source(api.url),
            tool("pg", f"{NUMBERS} SELECT {text} FROM s", **HUGE),
            tool("many", "SELECT generate_series(1, 600000) AS n", resultFormat="array", **HUGE),
            mysql_tool("my", f"{NUMBERS} SELECT {text} FROM s", on="my", **HUGE),
            sqlite_tool("lite", f"{NUMBERS} SELECT hex(zeroblob(500000)) FROM s", on="lite", **HUGE),
            sqlite_tool("duck", f"SELECT {text} FROM range(20)", on="duck", type="duckdb-sql", **HUGE),
            reply_tool("get", **HUGE),
        ]
        yield serve_module(documents, command=("python", "-c", IN_A_CONTAINER, BIN / "toolbox-mcp"))


@pytest.mark.parametrize("name", ["pg", "my", "lite", "duck", "get", "many"])
def test_a_result_is_cut_to_what_the_container_can_hold_and_says_so(contained, name):
    arguments = {"text": "x" * 1000, "times": "20000"} if name == "get" else {}
    *rows, notice = (block["text"] for block in contained.call(name, **arguments)["content"])
    limit = "524288 rows" if name == "many" else "16777216 bytes"
    assert f"the limit of {limit}, the most that the server's memory allows" in notice
    assert 1 << 20 < sum(map(len, rows)) <= 16 << 20


def test_a_budget_that_is_no_size_is_refused():
    assert "such as 128MiB" in run_command("toolbox-mcp", "--memory-budget=128").stderr


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"memory.max": 1000}, 1000),
        ("0::/pod/box", {"pod/memory.max": 700, "pod/box/memory.max": "max"}, 700),
        ("3:cpu:/a\n4:memory:/elsewhere", {"memory/memory.limit_in_bytes": 900}, 900),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, None),
        ("0::/", {}, None),
    ],
)
def test_the_limit_is_the_least_of_the_cgroups(tmp_path, groups, files, limit):
    texts = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert container_limit(tmp_path) == limit


def test_near_the_limit_the_largest_worker_is_ended(monkeypatch):
    def start(size):
        command = [sys.executable, "-c", f"held = b'x' * {size}; print(flush=True); input()"]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    with start(1) as small, start(80 << 20) as large:
        large.stdout.readline()
        monkeypatch.setattr(BUDGET, "workers", {small, large})
        weigh_workers(None)
        weigh_workers(1 << 40)
        assert BUDGET.workers == {small, large}
        weigh_workers(100 << 20)
        eventually(large.poll)
        assert small.poll() is None
