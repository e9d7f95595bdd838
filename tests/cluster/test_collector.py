"""A call through the cluster reaches a real OTLP receiver, and a failing collector costs calls nothing."""

import secrets
from contextlib import closing

import pytest

from tests.support.cluster import PATIENCE, new_namespace, node_address
from tests.support.cluster_meters import memory
from tests.support.cluster_serving import start_serving
from tests.support.cluster_traffic import Connection, rows, steady_traffic
from tests.support.otlp import Receiver
from tests.support.waiting import eventually

# Metrics would otherwise wait for a minute.
EXPORT_OFTEN = {"name": "server", "env": [{"name": "OTEL_METRIC_EXPORT_INTERVAL", "value": "1000"}]}


@pytest.fixture(scope="module")
def namespace(node_postgres):
    with new_namespace() as namespace:
        template = {"spec": {"containers": [EXPORT_OFTEN]}}
        yield start_serving(namespace, node_postgres.new_database(), podTemplate=template)


def export_to(namespace, endpoint, protocol="http/protobuf"):
    namespace.patch(
        "toolbox/default", {"spec": {"telemetry": {"otlp": {"endpoint": endpoint, "protocol": protocol}}}}
    )
    namespace.wait_ready("toolbox/default")


def flood(namespace, calls):
    with closing(Connection(namespace.url())) as connection:
        for _ in range(calls):
            assert connection.rows("steady") == [{"value": 1}]


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_calls_spans_metrics_and_logs_arrive_in_the_callers_trace(namespace, protocol):
    trace_id, caller_span = secrets.token_hex(16), secrets.token_hex(8)
    with Receiver(node_address()) as receiver:
        export_to(namespace, receiver.grpc_url if protocol == "grpc" else receiver.url, protocol)
        rows(namespace.url(), "steady", headers={"traceparent": f"00-{trace_id}-{caller_span}-01"})

        def arrived(found):
            return eventually(found, timeout=PATIENCE)

        call = arrived(lambda: receiver.trace(trace_id).get("tools/call steady"))
        points = arrived(lambda: receiver.points_named("toolbox.tool.execution.duration"))
        logs = arrived(lambda: [log for log in receiver.logs if log.trace_id == trace_id])

    spans = receiver.trace(trace_id).values()
    assert caller_span in {span.parent_id for span in spans}
    assert call.attributes["gen_ai.tool.name"] == "steady"
    assert "postgresql" in {span.attributes.get("db.system.name") for span in spans}
    assert any(point.value and point.attributes["gen_ai.tool.name"] == "steady" for point in points)
    assert "steady" in str(logs)


def test_a_collector_that_hangs_and_then_dies_costs_no_call_and_bounded_memory(namespace):
    (pod,) = namespace.pods()
    with steady_traffic(namespace.url(), "steady"):
        with Receiver(node_address()) as receiver:
            export_to(namespace, receiver.url)
            receiver.answering.clear()
            flood(namespace, 3000)
            with_full_queues = memory(pod)
            flood(namespace, 3000)
        flood(namespace, 3000)
    assert memory(pod) < with_full_queues + 10
