"""A child's life: what it is given, and what happens when it fails."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.ports import free_port
from tests.support.stores import (
    VALKEY_PASSWORD,
    delegated_children,
    valkey_server,
    valkey_source,
    valkey_tool,
)
from tests.support.waiting import eventually
from toolbox_mcp.plugin import Sandbox, SourceContext, SourceError
from toolbox_mcp.sources.delegated import SOURCE, launching

PING = valkey_tool("ping", "PING")
NATIVE = [MEMORY, sqlite_tool("one", "SELECT 1 AS n")]


def children(server):
    return delegated_children(server.process.pid)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def failure_of(server, reference):
    eventually(lambda: server.status()["objects"][reference]["state"] == "failed")
    return server.status()["objects"][reference]["message"]


def only_child(server):
    eventually(lambda: server.rows("ping") == ["PONG"])
    [child] = children(server)
    return child


@pytest.fixture(scope="module")
def server(serve_module, valkey):
    tools = [
        PING,
        valkey_tool("literal", "ECHO", "${TEXT}"),
        valkey_tool("indented", "ECHO", "  a\r---\rkind: source\nb"),
        valkey_tool("misspelt", "PING", comands=[]),
        valkey_tool("unparsable", "ECHO", "? a"),
        {
            "kind": "tool",
            "name": "foreign",
            "type": "postgres-execute-sql",
            "source": "cache",
            "description": "SQL.",
        },
    ]
    # Our own reader fills ${...} in a file, so that text arrives through a variable.
    variables = {"TEXT": "${HOME}", "OTHER_SECRET": "hush"}
    return serve_module([*NATIVE, valkey_source(valkey), *tools], env=variables)


def test_a_child_gets_no_secret_in_its_environment_or_command_line_or_on_disk(server):
    child = only_child(server)
    assert not {"TEXT", "OTHER_SECRET"} & child.environ().keys()
    command = child.cmdline()
    assert VALKEY_PASSWORD not in " ".join(command)
    config = Path(command[command.index("--config") + 1].replace("self", str(child.pid)))
    assert str(config.readlink()).startswith("/memfd:")


def test_a_result_does_not_repeat_the_sources_password(serve, valkey):
    server = serve([valkey_source(valkey), valkey_tool("setting", "CONFIG", "GET", "requirepass")])
    assert eventually(lambda: server.rows("setting")) == [{"requirepass": "[redacted]"}]


def test_a_child_listens_on_loopback_and_refuses_a_request_without_its_host_name(server):
    [address] = [each.laddr for each in only_child(server).net_connections() if each.status == "LISTEN"]
    assert address.ip == "127.0.0.1"
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert (
        httpx.post(f"http://127.0.0.1:{address.port}/mcp", json=listing, trust_env=False).status_code == 403
    )


def test_text_in_a_tool_is_neither_a_variable_nor_yaml(server):
    assert server.rows("literal") == ["${HOME}"]
    assert server.rows("indented") == ["a\n---\nkind: source\nb"]


@pytest.mark.parametrize(
    ("tool", "reason"),
    [
        ("misspelt", 'definition: unknown field "comands"'),
        ("foreign", "not a compatible type"),
        ("unparsable", "refused"),
    ],
)
def test_a_tool_that_the_child_refuses_fails_alone(server, tool, reason):
    assert reason in failure_of(server, f"tool/{tool}")
    assert server.rows("ping") == ["PONG"]


def test_a_killed_child_comes_back_and_native_tools_lose_no_call(server):
    victim, done = only_child(server), threading.Event()

    def traffic(tool):
        failures = []
        while not done.is_set():
            failures.append(server.call(tool).get("isError", False))
        return failures

    with ThreadPoolExecutor() as pool:
        native, delegated = pool.submit(traffic, "one"), pool.submit(traffic, "ping")
        try:
            victim.kill()
            eventually(lambda: is_gone(victim) and server.rows("ping"))
        finally:
            done.set()
    assert native.result()
    assert not any(native.result())
    assert any(delegated.result())


def test_a_child_that_hangs_is_replaced(server):
    frozen = only_child(server)
    frozen.suspend()
    assert server.rows("one") == [{"n": 1}]
    eventually(lambda: is_gone(frozen))
    assert only_child(server) != frozen


def test_a_source_that_cannot_start_says_why_without_secrets_and_then_recovers(serve):
    port = free_port()
    typo = valkey_source("127.0.0.1:1", "typo", password="hush-hush", passwort="hush-hush")
    server = serve([valkey_source(f"127.0.0.1:{port}"), PING, typo])
    assert "connection refused" in failure_of(server, "source/cache")
    assert failure_of(server, "source/typo") == 'unknown field "passwort"'
    assert str(port) not in server.error("ping")
    assert "hush" not in json.dumps(server.status()) + server.logs()
    with valkey_server(port=port):
        eventually(lambda: server.rows("ping") == ["PONG"])


def test_a_change_replaces_only_its_own_child_and_lets_running_calls_finish(serve, valkey):
    steady = [valkey_source(valkey, "other"), valkey_tool("push", "RPUSH", "jobs", "a", source="other")]
    steady += [valkey_tool("clients", "INFO", "clients", source="other")]
    changing = [valkey_source(valkey), valkey_tool("pop", "BLPOP", "jobs", "25")]
    server = serve([*steady, *changing])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.rows, "pop")
        eventually(lambda: "blocked_clients:1" in server.rows("clients")[0])
        before = children(server)
        server.rewrite([*steady, *changing, PING])
        assert server.rows("ping") == ["PONG"]
        server.rows("push")
        assert running.result() == [["jobs", "a"]]
    eventually(lambda: len(children(server)) == 2)
    assert len(before & children(server)) == 1


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_no_child_outlives_the_server(serve, valkey, ending):
    server = serve([valkey_source(valkey), PING])
    child = only_child(server)
    getattr(server.process, ending)()
    eventually(lambda: is_gone(child))


async def test_without_the_binary_a_source_says_what_to_install(monkeypatch):
    monkeypatch.setattr(launching, "find_binary", lambda: None)
    source = SOURCE.open(SOURCE.config(name="cache", type="valkey"), SourceContext(Sandbox(Path())))
    with pytest.raises(SourceError, match=r"install toolbox-operator\[delegated\]"):
        await source.check()
    await source.close()
