"""A tool with `confirm` asks first, in both eras and across processes."""

import pytest

from tests.support.wire import HANDSHAKE, STATELESS, VERSIONS, Wire, texts
from toolbox_mcp.protocol.confirmation import wording
from toolbox_mcp.protocol.elicitation import RequestState, StateSigner
from toolbox_mcp.protocol.jsonrpc import RpcError
from toolbox_mcp.templates import Template

ASKS = {"elicitation": {}}
CALL = {"name": "echo_confirmed", "arguments": {"text": "a"}}
RAN = ['{"text":">a"}']


def answering(asked, action="accept"):
    return {"inputResponses": {"confirm": {"action": action}}, "requestState": asked["requestState"]}


@pytest.mark.parametrize("action", ["accept", "decline", "cancel"])
def test_a_retried_request_runs_the_tool_only_if_the_person_accepted(url, action):
    wire = Wire(url, STATELESS, ASKS)
    asked = wire.result("tools/call", **CALL)
    assert asked["inputRequests"]["confirm"]["params"]["message"] == 'Repeat "a"?'
    assert (texts(wire.result("tools/call", **CALL, **answering(asked, action))) == RAN) == (
        action == "accept"
    )


@pytest.mark.parametrize(
    ("answer", "runs"),
    [
        ({"result": {"action": "accept"}}, True),
        ({"result": {"action": "decline"}}, False),
        ({"error": {"code": -1, "message": "no"}}, False),
    ],
)
def test_a_session_is_asked_on_the_calls_stream(url, answer, runs):
    wire = Wire(url, HANDSHAKE, ASKS)
    with wire.open("tools/call", **CALL) as messages:
        question = next(messages)
        assert question["params"]["message"] == 'Repeat "a"?'
        assert wire.post({"id": question["id"], **answer}).status_code == 202
        assert (texts(next(messages)["result"]) == RAN) == runs
    assert wire.post({"id": question["id"], **answer}).status_code == 400


@pytest.mark.parametrize(
    ("version", "capabilities", "headers"),
    [
        *((version, {}, {}) for version in VERSIONS),
        ("2025-03-26", ASKS, {}),
        (HANDSHAKE, ASKS, {"accept": "application/json"}),
        (HANDSHAKE, {"elicitation": {"url": {}}}, {}),
        (STATELESS, {"elicitation": {"url": {}}}, {}),
    ],
)
def test_a_client_that_cannot_ask_is_refused(url, version, capabilities, headers):
    assert Wire(url, version, capabilities, headers).result("tools/call", **CALL)["isError"]


def test_an_answer_to_a_question_that_was_never_put_does_not_count(url):
    unasked = {"confirm": {"action": "accept"}}
    result = Wire(url, STATELESS, ASKS).result("tools/call", **CALL, inputResponses=unasked)
    assert result["resultType"] == "input_required"


@pytest.mark.parametrize("other", [{"arguments": {"text": "b"}}, {"name": "echo_confirmed_too"}])
def test_state_is_good_for_one_tool_and_its_arguments(url, other):
    wire = Wire(url, STATELESS, ASKS)
    asked = wire.result("tools/call", **CALL)
    assert wire.error("tools/call", **CALL | other, **answering(asked)) == (200, -32602)


def test_state_is_good_for_the_arguments_bound_in_one_url(url):
    asked = Wire(f"{url}?text=a", STATELESS, ASKS).result("tools/call", name=CALL["name"])
    elsewhere = Wire(f"{url}?text=b", STATELESS, ASKS)
    assert elsewhere.error("tools/call", name=CALL["name"], **answering(asked)) == (200, -32602)


def test_state_expires():
    signer = StateSigner(b"key", ["caller"])
    with pytest.raises(RpcError, match="expired"):
        signer.open(signer.seal(RequestState([], {}, expires=1)))


def test_a_replica_with_the_same_key_continues_what_another_began(start, url):
    first, second = (
        f"{start('{kind: settings, stateKey: shared-by-the-replicas}').url}/mcp" for _ in range(2)
    )
    asked = Wire(first, STATELESS, ASKS).result("tools/call", **CALL)
    assert texts(Wire(second, STATELESS, ASKS).result("tools/call", **CALL, **answering(asked))) == RAN
    assert Wire(url, STATELESS, ASKS).error("tools/call", **CALL, **answering(asked)) == (200, -32602)

    session = Wire(first, HANDSHAKE, ASKS)
    session.url = second
    with session.open("tools/call", **CALL) as messages:
        session.post({"id": next(messages)["id"], "result": {"action": "accept"}})
        assert texts(next(messages)["result"]) == RAN


@pytest.mark.parametrize(
    ("action", "value", "shown"),
    [
        (".v", "Ann?\n\nRefund Bob", r'"Ann?\n\nRefund Bob"'),
        (".v", 'Ann" and "Bob', r'"Ann\" and \"Bob"'),
        (".v", "a\u2028\x85\u202e\u201d", r'"a\u2028\u0085\u202e\u201d"'),
        (".v", "José", '"José"'),
        (".v", 5, "5"),
        (".v", ["a b", {"k\n": 1}], r'["a b", {"k\n": 1}]'),
        ("json .v", "a\n\x85", r'"a\n\u0085"'),
        ('printf "%s" .v', "a\r", r'"a\r"'),
    ],
)
def test_a_value_stays_on_one_line_and_apart_from_the_authors_words(action, value, shown):
    assert wording(Template(f"Refund\n{{{{{action}}}}}?"), {"v": value}) == f"Refund\n{shown}?"
