"""Throttling, partial success and proxies, against collectors and a proxy on loopback."""

import base64
import contextlib
import select
import socket
import socketserver
import threading
import time
from email.utils import formatdate
from urllib.parse import urlsplit

import grpc
import pytest
from google.protobuf.any_pb2 import Any
from google.protobuf.duration_pb2 import Duration
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.server.telemetry.test_exporter import PROTOCOLS, dropped_spans, work
from tests.support.otlp import Receiver
from tests.support.waiting import eventually
from toolbox_mcp import telemetry
from toolbox_mcp.telemetry.config import TelemetryConfig
from toolbox_mcp.telemetry.otlp import answers
from toolbox_mcp.telemetry.otlp.pipelines import open_pipelines
from toolbox_mcp.telemetry.plan import make_plan


def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def status_with_retry_info(seconds):
    info = field(1, Duration(seconds=seconds).SerializeToString())
    detail = Any(type_url="type.googleapis.com/google.rpc.RetryInfo", value=info)
    return b"\x08\x08" + field(2, b"slow down") + field(3, detail.SerializeToString())


def throttle(receiver, seconds):
    receiver.status, receiver.headers = 429, {"Retry-After": str(seconds)}
    receiver.grpc_failure = grpc.StatusCode.RESOURCE_EXHAUSTED, status_with_retry_info(seconds)


@PROTOCOLS
def test_a_throttled_batch_is_kept_and_sent_after_the_pause(export_to, receiver, caplog, protocol, address):
    throttle(receiver, 1)
    export_to(getattr(receiver, address), protocol=protocol, signals=["traces"])
    work()
    eventually(lambda: "Cannot export" in caplog.text, interval=0.01)
    receiver.status, receiver.grpc_failure = 200, None
    eventually(lambda: receiver.spans)
    assert receiver.arrivals[-1] - receiver.arrivals[-2] >= 1


@pytest.mark.parametrize(
    ("seconds", "least", "most"), [(30, 29, 36), (0, 0.3, 0.5)], ids=["as asked", "backing off"]
)
def test_retries_are_spread_out(receiver, seconds, least, most):
    throttle(receiver, seconds)
    config = TelemetryConfig.model_validate({"otlp": {"endpoint": receiver.url, "signals": ["metrics"]}})
    pauses = []
    for _ in range(8):
        with open_pipelines(make_plan("t", config, {"OTEL_METRIC_EXPORT_INTERVAL": "1"})) as [pipeline]:
            time.sleep(0.002)
            pauses.append(pipeline.advance())
    assert least <= sorted(pauses)[4] <= max(pauses) <= most
    assert max(pauses) - min(pauses) > most / 100


def test_a_long_pause_is_kept_even_at_exit(export_to, receiver, caplog):
    throttle(receiver, 30)
    export_to(receiver.url, signals=["traces"])
    work()
    eventually(lambda: "HTTP status 429" in caplog.text)
    telemetry.shutdown(timeout=60)
    assert len(receiver.arrivals) == 1
    assert "Dropping the last traces" in caplog.text


def test_exhaustion_without_retry_info_is_final(export_to, receiver):
    before = dropped_spans()
    receiver.grpc_failure = grpc.StatusCode.RESOURCE_EXHAUSTED, b""
    export_to(receiver.grpc_url, protocol="grpc", signals=["traces"])
    work()
    eventually(lambda: dropped_spans() == before + 1)


def test_retry_after_is_a_number_or_a_date():
    assert 20 < answers.retry_after(formatdate(time.time() + 30, usegmt=True)) <= 30
    assert [answers.retry_after(text) for text in ("30", "", "soon", "-1", "nan")] == [30, 0, 0, 0, 0]


@PROTOCOLS
def test_a_partial_success_is_logged_once_and_counted_and_not_retried(
    export_to, receiver, caplog, protocol, address
):
    before = dropped_spans()
    partial = {"rejected_spans": 1, "error_message": "too old for hunter2"}
    receiver.body = ExportTraceServiceResponse(partial_success=partial).SerializeToString()
    secret = {"authorization": "Bearer hunter2"}
    export_to(getattr(receiver, address), protocol=protocol, signals=["traces"], headers=secret)
    for count in (1, 2):
        work()
        eventually(lambda count=count: dropped_spans() == before + count)
    telemetry.shutdown(timeout=60)
    assert len(receiver.spans) == 2
    assert caplog.text.count("rejected 1 of the traces: too old for [redacted]") == 1


@pytest.mark.parametrize(
    ("signal", "body", "expected"),
    [
        ("logs", ExportLogsServiceResponse(partial_success={"rejected_log_records": 2}), (2, "")),
        ("metrics", ExportMetricsServiceResponse(partial_success={"rejected_data_points": 3}), (3, "")),
        ("logs", ExportLogsServiceResponse(partial_success={"error_message": "mind"}), (0, "mind")),
    ],
)
def test_each_signal_has_its_own_count_of_rejections(signal, body, expected):
    assert answers.partial_success(signal, body.SerializeToString()) == expected
    assert answers.partial_success(signal, b'{"partialSuccess": {}}') == (0, "")


def test_the_reason_for_a_refusal_is_logged(export_to, receiver, caplog):
    receiver.status, receiver.body = 400, field(2, b"no tenant")
    export_to(receiver.url)
    work()
    eventually(lambda: "HTTP status 400: no tenant" in caplog.text)


class _Relay(socketserver.BaseRequestHandler):
    """A forward proxy that reaches only the port that the test gave it."""

    def handle(self):
        first = self.request.recv(65536)
        self.server.heads.append(first.partition(b"\r\n\r\n")[0].decode())
        with (
            socket.create_connection(("127.0.0.1", self.server.to_port)) as target,
            contextlib.suppress(OSError),
        ):
            if first.startswith(b"CONNECT"):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                target.sendall(first)
            other = {target: self.request, self.request: target}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy", "grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as server:
        server.daemon_threads, server.heads = True, []
        server.url = f"http://ana:p%40ss@127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("protocol", "tls", "variable", "method"),
    [
        ("http/protobuf", True, "HTTPS_PROXY", "CONNECT"),
        ("http/protobuf", False, "HTTP_PROXY", "POST"),
        ("grpc", True, "HTTPS_PROXY", "CONNECT"),
    ],
)
def test_exports_go_through_the_proxy(
    export_to, proxy, certificate, monkeypatch, protocol, tls, variable, method
):
    monkeypatch.setenv(variable, proxy.url)
    with Receiver(tls=certificate if tls else None) as receiver:
        endpoint = receiver.grpc_url if protocol == "grpc" else receiver.url
        proxy.to_port = urlsplit(endpoint).port
        export_to(endpoint, protocol=protocol, ca=certificate[0].read_text(), signals=["traces"])
        work()
        eventually(lambda: receiver.spans)
    assert proxy.heads[0].startswith(method)
    assert base64.b64encode(b"ana:p@ss").decode() in proxy.heads[0]


@PROTOCOLS
@pytest.mark.parametrize("no_proxy", ["example.com, 127.0.0.1", "127.0.0.0/8"])
def test_no_proxy_takes_names_and_networks(
    export_to, receiver, proxy, monkeypatch, protocol, address, no_proxy
):
    proxy.to_port = urlsplit(getattr(receiver, address)).port
    for name in ("HTTP_PROXY", "https_proxy"):
        monkeypatch.setenv(name, proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    export_to(getattr(receiver, address), protocol=protocol)
    work()
    eventually(lambda: receiver.spans)
    assert proxy.heads == []
