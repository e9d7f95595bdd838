"""A confirmation works once on a server that has no shared store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.fixtures import install_scripted_plugin
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import settings
from tests.support.http_api import api_source, reply_tool
from tests.support.wire import HANDSHAKE, STATELESS, Wire
from toolbox_mcp.access import confirmations
from toolbox_mcp.access.confirmations import Confirmations

CONFIRM = {"confirm": {"message": "Go on?"}}
FORM = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}}
NAME = {"method": "elicitation/create", "params": FORM}
CURIOUS = {"kind": "tool", "name": "curious", "type": "scripted", "description": "Asks.", **CONFIRM}
CATALOG = [MEMORY, sqlite_tool("one", **CONFIRM), settings(stateKey="kept")]


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    env = install_scripted_plugin(tmp_path_factory.mktemp("plugin"))
    return serve_module([*CATALOG, CURIOUS | {"rounds": [{"name": NAME}]}], env=env)


def call(server, name="one", asked=None, action="accept"):
    answers = asked and {
        "inputResponses": {key: {"action": action} for key in asked["inputRequests"]},
        "requestState": asked["requestState"],
    }
    wire = Wire(f"{server.url}/mcp", STATELESS, {"elicitation": {}})
    return wire.result("tools/call", name=name, **answers or {})


def refusal(result):
    assert result["isError"]
    return result["content"][0]["text"]


@pytest.mark.parametrize("first", ["accept", "decline"])
def test_an_answered_question_cannot_be_answered_again(server, first):
    asked = call(server)
    assert call(server, "one", asked, first).get("isError", False) == (first == "decline")
    assert "already used" in refusal(call(server, "one", asked))


def test_a_confirmed_tool_that_asks_for_more_runs_once(server):
    confirmation = call(server, "curious")
    question = call(server, "curious", confirmation)
    assert "name" in call(server, "curious", question)["content"][0]["text"]
    for earlier in confirmation, question:
        assert "already used" in refusal(call(server, "curious", earlier))


def test_a_reload_forgets_nothing_and_nobody_honours_the_question_of_a_process_that_is_gone(serve):
    server = serve(CATALOG)
    used, pending = call(server), call(server)
    assert not call(server, "one", used).get("isError")
    server.rewrite([*CATALOG[:2], settings(stateKey="kept", rateLimits=[{"requests": 1000}])])
    assert "already used" in refusal(call(server, "one", used))
    assert not call(server, "one", pending).get("isError")
    orphan = call(server)
    server.stop()
    assert "is gone" in refusal(call(serve(CATALOG), "one", orphan))


def test_one_answer_sent_to_two_replicas_runs_once(server, serve):
    other = serve(CATALOG)
    assert not call(other, "one", call(server)).get("isError")
    asked = call(server)
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda replica: call(replica, "one", asked), [other, server] * 3)
    assert sorted(result.get("isError", False) for result in results) == [False] + [True] * 5


@pytest.fixture(scope="module")
def edited(serve_module):
    return serve_module(CATALOG)


API = api_source("http://127.0.0.1:1", headers={"Authorization": "one"})


@pytest.mark.parametrize("version", [HANDSHAKE, STATELESS])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (CATALOG[:2], [MEMORY, sqlite_tool("one", "SELECT 2", **CONFIRM)]),
        (CATALOG[:2], [MEMORY, sqlite_tool("one", "SELECT 2")]),
        (CATALOG[:2], [MEMORY | {"database": "other.db"}, CATALOG[1]]),
        (
            [API, reply_tool("one", **CONFIRM)],
            [API | {"headers": {"Authorization": "two"}}, reply_tool("one", **CONFIRM)],
        ),
    ],
    ids=["statement", "no question", "source", "credential"],
)
def test_an_answer_is_good_only_for_the_definition_that_was_asked_about(edited, version, before, after):
    edited.rewrite(before)
    wire = Wire(f"{edited.url}/mcp", version, {"elicitation": {}})
    with wire.open("tools/call", name="one") as messages:
        asked = next(messages)
        edited.rewrite(after)
        if version == STATELESS:
            result = call(edited, "one", asked["result"])
        else:
            wire.post({"id": asked["id"], "result": {"action": "accept"}})
            result = next(messages)["result"]
    assert "was changed after the question was asked" in refusal(result)


async def test_past_the_bound_the_oldest_are_refused_and_new_ones_work(monkeypatch):
    monkeypatch.setattr(confirmations, "MAX_OPEN", 3)
    tickets = Confirmations(None, None)
    for ticket in "abcde":
        await tickets.issue(ticket)
    assert [ticket for ticket in "abcdee" if await tickets.take(ticket)] == list("cde")
