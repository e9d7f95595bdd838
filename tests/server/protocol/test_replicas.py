"""An older client's answer finds the replica that asked, whichever one it is sent to."""

import ssl
import time

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import SecretStr

from tests.support.certificates import self_signed
from tests.support.guarded import bearer, settings
from tests.support.wire import HANDSHAKE, Wire, http, texts
from toolbox_mcp.protocol.replicas import ANSWER_PATH, TICKET_PATH, Replicas

ASKS = {"elicitation": {}}
CALL = {"name": "echo_confirmed", "arguments": {"text": "a"}}
ACCEPT = {"result": {"action": "accept"}}
RAN = ['{"text":">a"}']


@pytest.fixture(scope="module")
def documents(issuer):
    return [settings(stateKey="shared"), {"kind": "authService", **issuer.service(mcpEnabled=True)}]


@pytest.fixture(scope="module")
def pair(start, documents):
    return start(documents), start(documents)


def answer(server, token, question, outcome=ACCEPT):
    message = {"jsonrpc": "2.0", "id": question["id"], **outcome}
    return http().post(f"{server.url}/mcp", json=message, headers=bearer(token)).status_code


@pytest.mark.parametrize(
    "outcome", [ACCEPT, {"result": {"action": "decline"}}, {"error": {"code": -1, "message": "no"}}]
)
def test_an_answer_at_another_replica_ends_the_call_once(pair, issuer, outcome):
    asker, other = pair
    wire = Wire(f"{asker.url}/mcp", HANDSHAKE, ASKS, bearer(issuer.token()))
    with wire.open("tools/call", **CALL) as messages:
        question = next(messages)
        assert answer(other, issuer.token(sub="bob"), question) == 400
        assert answer(other, issuer.token(), question, outcome) == 202
        assert (texts(next(messages)["result"]) == RAN) == (outcome is ACCEPT)
    assert answer(other, issuer.token(), question) == 400


def test_only_a_replica_can_name_an_address_or_forward_an_answer(pair, issuer):
    server, seen = pair[0], len(issuer.requests_to(ANSWER_PATH))
    for question_id in issuer.url, "é", 7, Replicas(SecretStr("another key"), issuer.url).question_id():
        assert answer(server, issuer.token(), {"id": question_id}) == 400
    assert len(issuer.requests_to(ANSWER_PATH)) == seen
    for body in b"", b"\xff", Replicas(SecretStr("shared"), server.url).question_id():
        assert http().post(server.url + ANSWER_PATH, content=body).status_code == 400
        assert http().post(server.url + TICKET_PATH, content=body).status_code == 400


def test_an_answer_reaches_a_replica_that_speaks_tls(pair, start, documents, issuer, tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    asker = start(documents, "--tls-cert", certificate, "--tls-key", key)
    with httpx.Client(verify=ssl.create_default_context(cafile=certificate), timeout=60) as trusting:
        monkeypatch.setattr("tests.support.wire.http", lambda: trusting)
        wire = Wire(f"https://127.0.0.1:{asker.port}/mcp", HANDSHAKE, ASKS, bearer(issuer.token()))
        with wire.open("tools/call", **CALL) as messages:
            assert answer(pair[0], issuer.token(), next(messages)) == 202
            assert texts(next(messages)["result"]) == RAN


def test_a_replica_that_can_take_no_more_answers_ends_the_calls_that_wait_for_one(start):
    server = start()
    with Wire(f"{server.url}/mcp", HANDSHAKE, ASKS).open("tools/call", **CALL) as messages:
        next(messages)
        server.process.terminate()
        assert "began to shut down" in texts(next(messages)["result"])[0]


def test_an_old_question_no_longer_names_an_address(monkeypatch):
    replicas, asked = Replicas(SecretStr("shared")), time.time()
    question = Replicas(SecretStr("shared"), "http://127.0.0.1:1").question_id()
    for later, address in ((600, "http://127.0.0.1:1"), (1300, None)):
        monkeypatch.setattr(time, "time", lambda now=asked + later: now)
        assert replicas.asker(question) == address


async def test_a_stranger_at_the_address_of_a_replica_cannot_vouch_for_a_ticket():
    asked = []

    async def accept(request):
        asked.append(request.path)
        return web.Response(status=202, body=await request.read())

    async with RawTestServer(accept) as stranger:
        ticket = Replicas(SecretStr("shared"), f"http://127.0.0.1:{stranger.port}").question_id()
        assert not await Replicas(SecretStr("shared")).take_ticket(ticket)
    assert asked == [TICKET_PATH]
