import io
import logging

import pytest

from tests.support.otlp import Receiver
from tests.support.waiting import eventually
from toolbox_mcp import telemetry
from toolbox_mcp.telemetry.instruments import DROPPED

PROTOCOLS = pytest.mark.parametrize(("protocol", "address"), [("http/protobuf", "url"), ("grpc", "grpc_url")])


def work(name="work", times=1):
    for _ in range(times):
        with telemetry.Span(name):
            pass


def dropped_spans():
    return sum(value for labels, value in DROPPED.read() if labels == {"signal": "traces"})


@PROTOCOLS
def test_all_three_signals_arrive_with_headers_and_resource(
    export_to, receiver, own_logging, monkeypatch, protocol, address
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    telemetry.logs.setup(stream=io.StringIO())
    export_to(getattr(receiver, address), protocol=protocol, headers={"X-Key": "hunter2"})
    with telemetry.OperatorPass("travel"):
        logging.warning("in a pass", extra={"fields": {"objects": 3, "kinds": ["Tool"]}})
    telemetry.shutdown(timeout=60)

    [span] = receiver.spans_named("toolbox/operator/pass")
    assert span.attributes == {"k8s.namespace.name": "travel"}
    assert span.resource["service.name"] == "under-test"
    assert span.resource["deployment.environment.name"] == "staging"
    assert 0 < span.message.start_time_unix_nano < span.message.end_time_unix_nano
    [log] = receiver.logs
    assert (log.body, log.severity, log.trace_id) == ("in a pass", "WARN", span.trace_id)
    assert log.attributes == {"logger": "root", "objects": 3, "kinds": '["Tool"]'}
    point = receiver.points_named("toolbox.operator.pass.duration")[0].message
    assert sum(point.bucket_counts) == point.count >= 1
    assert len(point.bucket_counts) == len(point.explicit_bounds) + 1
    assert {export.headers["x-key"] for export in receiver.exports} == {"hunter2"}


@PROTOCOLS
def test_a_private_authority_is_trusted_only_when_given(
    export_to, certificate, caplog, monkeypatch, protocol, address
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "700")  # Too short for a retry.
    with Receiver(tls=certificate) as receiver:
        endpoint = getattr(receiver, address).removeprefix("https://")
        export_to(endpoint, protocol=protocol, signals=["traces"])
        work()
        eventually(lambda: "Cannot export traces" in caplog.text)
        assert receiver.spans == []

        monkeypatch.delenv("OTEL_EXPORTER_OTLP_TIMEOUT")
        export_to(endpoint, protocol=protocol, signals=["traces"], ca=certificate[0].read_text())
        work("trusted")
        eventually(lambda: receiver.spans_named("trusted"))


def test_a_changed_endpoint_takes_over_and_a_removed_one_ends_tracing(export_to, receiver):
    with Receiver() as second:
        export_to(receiver.url)
        work("before")
        eventually(lambda: receiver.spans)
        export_to(second.url, signals=["traces"])
        work("after")
        eventually(lambda: second.spans)
        telemetry.configure("under-test")
        with telemetry.Span("untraced"):
            assert telemetry.trace_carrier() == {}
    assert [span.name for span in receiver.spans + second.spans] == ["before", "after"]


def test_spans_wait_out_an_outage_that_is_logged_once(export_to, receiver, caplog):
    receiver.status = 503
    export_to(receiver.url)
    work(times=3)
    eventually(lambda: "Service Unavailable" in caplog.text)
    work(times=2)
    receiver.status = 200
    eventually(lambda: len(receiver.spans) == 5)
    assert caplog.text.count("Cannot export traces") == 1


def test_a_batch_that_the_collector_rejects_is_counted_and_not_sent_again(export_to, receiver):
    before = dropped_spans()
    receiver.status = 400
    export_to(receiver.url)
    work("rejected")
    eventually(lambda: dropped_spans() == before + 1)
    receiver.status = 200
    work("accepted")
    assert [span.name for span in eventually(lambda: receiver.spans)] == ["accepted"]


@PROTOCOLS
def test_a_hanging_collector_costs_spans_and_not_memory(export_to, receiver, monkeypatch, protocol, address):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "100")
    before = dropped_spans()
    receiver.answering.clear()
    export_to(getattr(receiver, address), protocol=protocol)
    work(times=5000)
    assert dropped_spans() - before >= 4800
    receiver.answering.set()


def test_more_than_a_batch_is_flushed_at_shutdown(export_to, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
    export_to(receiver.url)
    work(times=1300)
    telemetry.shutdown(timeout=60)
    assert len({span.span_id for span in receiver.spans}) == 1300


@PROTOCOLS
def test_configured_headers_join_those_of_the_environment(
    export_to, receiver, monkeypatch, protocol, address
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=old, Authorization=Basic%20YQ==")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "none")
    export_to(getattr(receiver, address), protocol=protocol, headers={"X-Key": "hunter2\n"})
    work()
    headers = eventually(lambda: receiver.exports)[0].headers
    assert (headers["x-key"], headers["authorization"]) == ("hunter2", "Basic YQ==")


@PROTOCOLS
@pytest.mark.parametrize(
    ("name", "value", "logged"),
    [
        ("EXPORTER_OTLP_HEADERS", "Bearer hunter2", "OTEL_EXPORTER_OTLP_HEADERS must be"),
        ("EXPORTER_OTLP_HEADERS", "x-key=hunter2%0Ahunter2", "Cannot export traces"),
        ("EXPORTER_OTLP_TIMEOUT", "soon", "Cannot export traces"),
        ("BSP_MAX_EXPORT_BATCH_SIZE", "-1", "Cannot export traces"),
    ],
)
def test_a_bad_variable_is_logged_without_a_secret_and_stops_no_work(
    export_to, receiver, monkeypatch, caplog, protocol, address, name, value, logged
):
    monkeypatch.setenv(f"OTEL_{name}", value)
    export_to(getattr(receiver, address), protocol=protocol, signals=["traces"])
    work()
    telemetry.shutdown(timeout=60)
    assert logged in caplog.text
    assert "hunter2" not in caplog.text


def test_any_text_or_number_in_a_log_record_arrives(export_to, receiver, own_logging):
    telemetry.logs.setup(stream=io.StringIO())
    export_to(receiver.url, signals=["logs"])
    logging.warning("a\ud800b", extra={"fields": {"name": "a\ud800b", "rows": 0, "large": 2**64}})
    [log] = eventually(lambda: receiver.logs)
    assert log.body == "a?b"
    assert log.attributes == {"logger": "root", "name": "a?b", "rows": 0, "large": str(2**64)}
