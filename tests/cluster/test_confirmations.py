"""Confirmations through a Service with two pods, which takes each request to either."""

import asyncio

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from tests.support.cluster_objects import constant_tool
from tests.support.cluster_serving import start_serving
from tests.support.guarded import audit_records
from tests.support.wire import STATELESS, Wire, texts


async def person(_context, _question):
    return ElicitResult(action="accept", content={})


async def confirmed_values(url, mode):
    # With no connection kept, half of the answers reach the pod that did not ask.
    limits = httpx2.Limits(max_keepalive_connections=0)
    async with (
        asyncio.timeout(60),
        httpx2.AsyncClient(limits=limits, trust_env=False, timeout=60) as http,
        Client(
            streamable_http_client(url, http_client=http), mode=mode, elicitation_callback=person
        ) as client,
    ):
        return [(await client.call_tool("asks", {})).content[0].text for _ in range(20)]


def accepted(wire):
    state = wire.result("tools/call", name="asks")["requestState"]
    return {"name": "asks", "requestState": state, "inputResponses": {"confirm": {"action": "accept"}}}


async def test_every_confirmation_finishes_once_whichever_pod_gets_its_answer(namespace, database):
    start_serving(namespace, database, constant_tool("asks", 7, confirm={"message": "Go on?"}), replicas=2)
    namespace.wait_ready("tool/asks")
    for mode in "legacy", "auto":
        assert await confirmed_values(namespace.url(), mode) == ['[{"value":7}]'] * 20
    logs = (namespace.kubectl("logs", pod["metadata"]["name"]) for pod in namespace.pods())
    runs = [
        sum((record.get("name"), record.get("outcome")) == ("asks", "ok") for record in audit_records(log))
        for log in logs
    ]
    assert (len(runs), sum(runs)) == (2, 40)
    assert all(runs)

    first, second = (Wire(url, STATELESS, {"elicitation": {}}) for url in namespace.pod_urls())
    answer = accepted(first)
    assert texts(second.result("tools/call", **answer)) == ['[{"value":7}]']
    for pod in first, second:
        assert "already used" in texts(pod.result("tools/call", **answer))[0]

    answer = accepted(first)
    namespace.kubectl("delete", "pod", namespace.pods()[0]["metadata"]["name"])
    assert "is gone" in texts(second.result("tools/call", **answer))[0]
