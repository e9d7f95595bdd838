"""The official OTLP exporters, with what they lack: a count of losses, and a log that holds no secret."""

import logging
import os
import ssl
import tempfile
import threading
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

import requests
from opentelemetry.util.re import parse_env_headers

from toolbox_mcp.secrets import redacted
from toolbox_mcp.telemetry.exporter import Destination, otlp_option
from toolbox_mcp.telemetry.instruments import DROPPED

logger = logging.getLogger(__name__)

# Each signal's module and class, which are named alike for HTTP and gRPC. Only those in use are imported.
_EXPORTERS = {
    "traces": ("trace_exporter", "OTLPSpanExporter"),
    "metrics": ("metric_exporter", "OTLPMetricExporter"),
    "logs": ("log_exporter", "OTLPLogExporter"),
}
_QUEUE_SIZES = {"traces": ("OTEL_BSP_MAX_QUEUE_SIZE", 8192), "logs": ("OTEL_BLRP_MAX_QUEUE_SIZE", 2048)}
_LONGEST_REASON = 500

_SENDING: ContextVar["Delivery | None"] = ContextVar("sending", default=None)


class Delivery:
    """One signal's way to its collector.

    The SDK drops from a full queue without telling anyone, so records are counted into its queue here.
    """

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        signal = destination.signal
        logging.getLogger(parse_env_headers.__module__).addFilter(_hide_header)
        self._headers = dict(parse_env_headers(otlp_option(signal, "HEADERS"), liberal=True))
        for name, value in destination.headers.items():
            self._headers[name.lower()] = value.get_secret_value().strip()
        self._capacity = self._waiting = 0
        self._counting = threading.RLock()
        self._failing = False

    def open(self) -> None:
        """Raises OSError for a certificate that cannot be read, and others for a bad OTEL_* variable."""
        to = self.destination
        if to.signal in _QUEUE_SIZES:
            variable, default = _QUEUE_SIZES[to.signal]
            self._capacity = int(os.environ.get(variable) or default)
        # The specification gives this in milliseconds, and the SDK would read it as seconds.
        timeout = int(otlp_option(to.signal, "TIMEOUT") or 10_000) / 1000
        options = _grpc_options(to) if to.grpc else {"session": _Session(to.ca)}
        module, name = _EXPORTERS[to.signal]
        package = "opentelemetry.exporter.otlp.proto." + ("grpc" if to.grpc else "http")
        logging.getLogger(f"{package}.{'exporter' if to.grpc else module}").addFilter(_divert)
        exporter_type = getattr(import_module(f"{package}.{module}"), name)
        self._exporter = exporter_type(endpoint=to.url, headers=self._headers, timeout=timeout, **options)

    def admit(self) -> bool:
        """Whether the queue has room for one more record."""
        with self._counting:
            if self._waiting >= self._capacity:
                DROPPED.add(self.destination.signal)
                return False
            self._waiting += 1
            return True

    def send(self, batch: object, records: int) -> bool:
        """Export a batch, which takes as long as the exporter's retries do."""
        with self._counting:
            self._waiting = max(0, self._waiting - records)
        token = _SENDING.set(self)
        try:
            sent: bool = self._exporter.export(batch).name == "SUCCESS"
        except Exception as error:
            self.report(str(error))
            sent = False
        finally:
            _SENDING.reset(token)
        if not sent:
            self.report("the exporter gave no reason")
            DROPPED.add(self.destination.signal, amount=records)
        elif self._failing:
            self._failing = False
            logger.info("Exporting %s to %s works again", self.destination.signal, self.destination.url)
        return sent

    def report(self, reason: str) -> None:
        """Log an outage once: each line is a record to export, and may fail too."""
        if self._failing:
            return
        self._failing = True
        # A collector that was sent "Bearer abc" may quote only "abc", and a library may quote its repr.
        words = " ".join(self._headers.values()).split()
        reason = redacted(reason, [*words, *(repr(word)[1:-1] for word in words)])
        to = self.destination
        logger.warning("Cannot export %s to %s: %s", to.signal, to.url, reason[:_LONGEST_REASON])

    def close(self) -> None:
        self._exporter.shutdown()
        with self._counting:
            if self._waiting:
                DROPPED.add(self.destination.signal, amount=self._waiting)
            self._capacity = self._waiting = 0


class _Session(requests.Session):
    """Trusts the configured authority or the system's, where requests would trust its own list."""

    def __init__(self, ca: str | None) -> None:
        super().__init__()
        self._ca_file = None
        if ca:
            self._ca_file = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115 (deleted with the session)
            self._ca_file.write(ca.encode())

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        system = ssl.get_default_verify_paths()
        if self._ca_file:
            options["verify"] = self._ca_file.name
        elif isinstance(self.verify, str):  # The exporter sets this from OTEL_EXPORTER_OTLP_CERTIFICATE.
            options["verify"] = self.verify
        else:
            options["verify"] = system.cafile or system.capath or True
        response = super().send(request, **options)
        if 300 <= response.status_code < 400:
            # The exporter does not follow it, and would call the batch delivered.
            raise requests.HTTPError(f"HTTP status {response.status_code}; name the collector's own address")
        return response


def _grpc_options(to: Destination) -> dict[str, Any]:
    import grpc

    def read(option: str) -> bytes | None:
        path = otlp_option(to.signal, option)
        return Path(path).read_bytes() if path else None

    options: dict[str, Any] = {"insecure": to.url.startswith("http://")}
    if not options["insecure"]:
        ca = to.ca.encode() if to.ca else read("CERTIFICATE")
        options["credentials"] = grpc.ssl_channel_credentials(
            ca, read("CLIENT_KEY"), read("CLIENT_CERTIFICATE")
        )
    if otlp_option(to.signal, "COMPRESSION").lower() == "none":  # The exporter refuses this standard value.
        options["compression"] = grpc.Compression.NoCompression
    return options


def _divert(record: logging.LogRecord) -> bool:
    """An exporter logs each failed attempt, with what the collector answered. That may quote a header."""
    delivery = _SENDING.get()
    if delivery and record.levelno >= logging.WARNING:
        delivery.report(record.getMessage())
    return delivery is None


def _hide_header(record: logging.LogRecord) -> bool:
    """The SDK's parser logs a malformed header in full."""
    record.msg, record.args = "OTEL_EXPORTER_OTLP_HEADERS must be a list such as name=value,other=value", ()
    return True
