"""The stdio transport, driven through pipes."""

import json
import os
import subprocess

import pytest

from tests.support.server import BIN, run_command
from tests.support.waiting import eventually
from tests.support.wire import HANDSHAKE, STATELESS, texts, validate
from toolbox_mcp.protocol.transports.stdio import MAX_UNANSWERED

HELLO = {"protocolVersion": HANDSHAKE, "capabilities": {"elicitation": {}}}
META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def line(method, request_id=None, **params):
    identified = {} if request_id is None else {"id": request_id}
    return json.dumps({"jsonrpc": "2.0", **identified, "method": method, "params": params})


@pytest.fixture(scope="module")
def replies(server, plugin_env):
    """By id, to a script that is piped in whole. The server must then end by itself."""
    script = [
        line("initialize", "hello", **HELLO),
        line("tools/call", "slow", name="pause", arguments={"duration": "300ms"}),
        line("tools/call", "quick", name="echo_number", arguments={"number": 7}),
        line("tools/call", "cancelled", name="pause", arguments={"duration": "25s"}),
        line("notifications/cancelled", requestId="cancelled"),
        "",
        "x" * 5000,
        line("tools/call", "unanswered", name="echo_confirmed", arguments={"text": "a"}),
        line("subscriptions/listen", "listen", notifications={}, _meta=META),
        line("tools/call", "stateless", name="echo_number", arguments={"number": 8}, _meta=META),
    ]
    command = ("toolbox-mcp", "--stdio", "--config", server.config, "--http-max-request-bytes", 1000)
    done = run_command(*command, input="\r\n".join(script), env=plugin_env, timeout=60)
    assert done.returncode == 0, done.stderr
    messages = [
        validate(STATELESS if '"_meta"' in text else HANDSHAKE, json.loads(text))
        for text in done.stdout.splitlines()
    ]
    return {message.get("id"): message for message in messages if "method" not in message}


def test_a_running_call_finishes_after_the_input_ends(replies):
    assert "isError" not in replies["slow"]["result"]


def test_a_cancelled_call_gets_no_reply(replies):
    assert "cancelled" not in replies


def test_a_line_past_the_limit_is_refused_and_the_next_is_served(replies):
    assert "exceeds 1000 bytes" in replies[None]["error"]["message"]
    assert texts(replies["stateless"]["result"]) == ["8"]


def test_each_request_is_answered_in_its_own_era(replies):
    assert "resultType" not in replies["quick"]["result"]
    assert replies["stateless"]["result"]["resultType"] == "complete"


def test_the_end_of_the_input_ends_questions_and_subscriptions(replies):
    assert replies["unanswered"]["result"]["isError"]
    assert replies["listen"]["result"]["resultType"] == "complete"


def test_input_that_was_left_unread_is_served_once_the_client_reads(tmp_path):
    (tmp_path / "tools.yaml").touch()
    # A long one's reply is more than a pipe holds, and its end is the first thing in a read.
    ids = ["a" * 2**17, *range(MAX_UNANSWERED - 2), "b" * 2**17, "c" * 2**17, "last"]
    pings = [line("ping", each) + "\n" for each in ids]
    (tmp_path / "input").write_text("".join(pings))
    command = [BIN / "toolbox-mcp", "--stdio"]
    with (
        (tmp_path / "input").open() as requests,
        subprocess.Popen(command, cwd=tmp_path, stdin=requests, stdout=subprocess.PIPE) as process,
    ):
        # The server shares our place in the file.
        eventually(lambda: os.lseek(requests.fileno(), 0, os.SEEK_CUR) >= len("".join(pings[:-2])))
        assert [json.loads(reply)["id"] for reply in process.stdout] == ids
