"""Throttling, refusals and proxies, against collectors and a proxy on loopback."""

import base64
import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import grpc
import pytest

from tests.server.telemetry.test_exporter import PROTOCOLS, dropped_spans, work
from tests.support.otlp import Receiver
from tests.support.waiting import eventually


def test_a_throttled_batch_is_kept_and_sent_after_the_pause(export_to, receiver, caplog):
    receiver.status, receiver.headers = 429, {"Retry-After": "2"}
    export_to(receiver.url, signals=["traces"])
    work()
    eventually(lambda: "Cannot export" in caplog.text, interval=0.01)
    receiver.status = 200
    eventually(lambda: receiver.spans)
    assert receiver.arrivals[-1] - receiver.arrivals[-2] >= 2


def test_a_redirect_is_not_followed_and_counts_as_a_loss(export_to, receiver, caplog):
    before = dropped_spans()
    receiver.status, receiver.headers = 307, {"Location": f"{receiver.url}/elsewhere/v1/traces"}
    export_to(receiver.url, signals=["traces"])
    work()
    eventually(lambda: dropped_spans() == before + 1)
    assert len(receiver.arrivals) == 1
    assert "HTTP status 307" in caplog.text


def test_the_reason_for_a_refusal_is_logged_without_the_header_that_it_quotes(export_to, receiver, caplog):
    receiver.grpc_failure = grpc.StatusCode.UNAUTHENTICATED, "no tenant has the key hunter2"
    export_to(receiver.grpc_url, protocol="grpc", headers={"authorization": "Bearer hunter2"})
    work()
    eventually(lambda: "no tenant has the key [redacted]" in caplog.text)
    assert "hunter2" not in caplog.text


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
        ("grpc", True, "https_proxy", "CONNECT"),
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
    monkeypatch.setenv("no_proxy", no_proxy)
    export_to(getattr(receiver, address), protocol=protocol)
    work()
    eventually(lambda: receiver.spans)
    assert proxy.heads == []
