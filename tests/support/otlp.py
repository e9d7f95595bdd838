"""An OTLP receiver for tests. It listens on real HTTP and gRPC sockets, and decodes what it is sent."""

import gzip
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

GRPC_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}


@dataclass
class Span:
    name: str
    trace_id: str
    span_id: str
    parent_id: str
    failed: bool
    attributes: dict
    resource: dict
    message: object


@dataclass
class Point:
    """One series of a metric. A histogram's value is its count."""

    name: str
    value: float
    attributes: dict
    resource: dict
    message: object


@dataclass
class Log:
    body: str
    severity: str
    trace_id: str
    attributes: dict
    resource: dict


@dataclass
class Export:
    signal: str
    path: str
    headers: dict
    body: bytes


class Receiver:
    """Use as a context manager. `host` is where it listens; `tls` is a pair of certificate and key paths.

    Set `status` to make HTTP exports fail, and clear `answering` to make every export hang.
    `headers` go into each HTTP answer. `grpc_failure` is a status code and its message.
    """

    def __init__(self, host="127.0.0.1", port=0, tls=None):
        self.spans, self.points, self.logs, self.exports = [], [], [], []
        self.status, self.headers, self.grpc_failure = 200, {}, None
        self.arrivals = []
        self.answering = threading.Event()
        self.answering.set()
        self._http = ThreadingHTTPServer((host, port), partial(_HttpHandler, self))
        self._grpc = grpc.server(ThreadPoolExecutor(4), handlers=list(map(self._service, GRPC_SERVICES)))
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
            credentials = grpc.ssl_server_credentials([(tls[1].read_bytes(), tls[0].read_bytes())])
            grpc_port = self._grpc.add_secure_port(f"{host}:0", credentials)
        else:
            grpc_port = self._grpc.add_insecure_port(f"{host}:0")
        scheme = "https" if tls else "http"
        self.port = self._http.server_port
        self.url = f"{scheme}://{host}:{self.port}"
        self.grpc_url = f"{scheme}://{host}:{grpc_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(None).wait()

    def spans_named(self, name):
        return [span for span in self.spans if span.name == name]

    def trace(self, trace_id):
        """The spans of one trace, by name."""
        return {span.name: span for span in self.spans if span.trace_id == trace_id}

    def points_named(self, name):
        return [point for point in self.points if point.name == name]

    def take(self, export):
        {"traces": self._take_spans, "metrics": self._take_points, "logs": self._take_logs}[export.signal](
            export.body
        )
        self.exports.append(export)

    def _service(self, signal):
        def export(body, context):
            self.answering.wait()
            self.arrivals.append(time.monotonic())
            if failure := self.grpc_failure:
                context.abort(*failure)
            self.take(Export(signal, "grpc", dict(context.invocation_metadata()), body))
            return b""

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        return grpc.method_handlers_generic_handler(GRPC_SERVICES[signal], methods)

    def _take_spans(self, body):
        self.spans += [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.status.code == span.status.STATUS_CODE_ERROR,
                _attributes(span),
                _attributes(origin.resource),
                span,
            )
            for origin in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in origin.scope_spans
            for span in scope.spans
        ]

    def _take_points(self, body):
        self.points += [
            Point(metric.name, _point_value(point), _attributes(point), _attributes(origin.resource), point)
            for origin in ExportMetricsServiceRequest.FromString(body).resource_metrics
            for scope in origin.scope_metrics
            for metric in scope.metrics
            for point in getattr(metric, metric.WhichOneof("data")).data_points
        ]

    def _take_logs(self, body):
        self.logs += [
            Log(_value(log.body), log.severity_text, log.trace_id.hex(), _attributes(log), resource)
            for origin in ExportLogsServiceRequest.FromString(body).resource_logs
            for resource in [_attributes(origin.resource)]
            for scope in origin.scope_logs
            for log in scope.log_records
        ]


class _HttpHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, receiver, *arguments):
        self.receiver = receiver
        super().__init__(*arguments)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        self.receiver.answering.wait()
        self.receiver.arrivals.append(time.monotonic())
        signal = self.path.rpartition("/")[2]
        status = self.receiver.status if signal in GRPC_SERVICES else 404
        if status == 200:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.receiver.take(Export(signal, self.path, headers, body))
        self.send_response(status)
        self.send_header("content-type", "application/x-protobuf")
        for name, value in (self.receiver.headers | {"content-length": 0}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def _value(any_value):
    return getattr(any_value, any_value.WhichOneof("value"))


def _attributes(message):
    return {pair.key: _value(pair.value) for pair in message.attributes}


def _point_value(point):
    return point.count if hasattr(point, "bucket_counts") else _value(point)
