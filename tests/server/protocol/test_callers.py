"""What one caller began, another cannot continue, answer or cancel."""

import pytest
from mcp import Client, MCPError
from mcp.client.sse import sse_client

from tests.support.wire import HANDSHAKE, STATELESS, Wire, http, texts

ASKS = {"elicitation": {}}
CALL = {"name": "echo_confirmed", "arguments": {"text": "a"}}
RAN = ['{"text":">a"}']


@pytest.fixture(scope="module")
def url(start, issuer):
    service = {"kind": "authService", **issuer.service(mcpEnabled=True)}
    limit = {"targets": [{"tools": ["count"]}], "requests": 1, "period": "1h"}
    settings = {"kind": "settings", "publicUrl": "https://tools.example", "rateLimits": [limit]}
    return f"{start([service, settings]).url}/mcp"


@pytest.fixture(scope="module")
def as_user(issuer):
    return lambda subject: {"authorization": f"Bearer {issuer.token(sub=subject)}"}


@pytest.mark.parametrize(
    ("method", "body"), [("GET", None), ("DELETE", None), ("POST", b"{"), ("POST", b"[]")]
)
def test_a_missing_token_is_the_first_complaint(url, method, body):
    response = http().request(method, url, content=body, headers={"content-type": "application/json"})
    assert response.status_code == 401
    assert response.headers["www-authenticate"].startswith("Bearer ")


def test_nothing_behind_a_token_is_publicly_cacheable(url, as_user):
    wire = Wire(url, headers=as_user("a"))
    assert wire.result("server/discover")["cacheScope"] == "private"
    assert wire.result("tools/list")["cacheScope"] == "private"
    assert wire.result("resources/read", uri="text://guide")["cacheScope"] == "private"


def test_a_caller_past_its_rate_is_told_when_to_retry(url, as_user):
    wire = Wire(url, headers=as_user("a"))
    wire.call("count", to=1)
    assert wire.error("tools/call", name="count", arguments={"to": 1}) == (429, -32600)
    assert int(wire.response.headers["retry-after"]) > 0


async def test_an_sse_connection_outlives_a_refused_call(url, as_user):
    async with Client(sse_client(f"{url}/sse", headers=as_user("c")), mode="legacy") as client:
        await client.call_tool("count", {"to": 1})
        with pytest.raises(MCPError, match="too many calls"):
            await client.call_tool("count", {"to": 1})
        assert not (await client.call_tool("echo", {"text": "a"})).is_error


def test_state_is_good_for_one_caller(url, as_user):
    asker, other = (Wire(url, STATELESS, ASKS, as_user(subject)) for subject in "ab")
    state = asker.result("tools/call", **CALL)["requestState"]
    retry = {**CALL, "requestState": state, "inputResponses": {"confirm": {"action": "accept"}}}
    assert other.error("tools/call", **retry) == (200, -32602)
    assert texts(asker.result("tools/call", **retry)) == RAN


def test_a_sessions_id_lets_no_other_caller_answer_or_cancel(url, as_user):
    asker, other = (Wire(url, HANDSHAKE, ASKS, as_user(subject)) for subject in "ab")
    other.headers["mcp-session-id"] = asker.headers["mcp-session-id"]
    with asker.open("tools/call", **CALL) as messages:
        question = next(messages)
        assert other.post({"id": question["id"], "result": {"action": "decline"}}).status_code == 400
        other.post({"method": "notifications/cancelled", "params": {"requestId": 2}})
        asker.post({"id": question["id"], "result": {"action": "accept"}})
        assert texts(next(messages)["result"]) == RAN


def test_only_the_caller_who_opened_an_sse_stream_can_post_to_it(url, as_user):
    with http().stream("GET", f"{url}/sse", headers=as_user("a")) as response:
        lines = response.iter_lines()
        endpoint = next(line for line in lines if line.startswith("data:")).removeprefix("data: ")
        notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        statuses = [http().post(endpoint, json=notice, headers=as_user(each)).status_code for each in "ab"]
    assert statuses == [202, 404]
