import logging
import os
import subprocess

import pytest

from tests.support.otlp import Receiver
from toolbox_mcp import telemetry
from toolbox_mcp.telemetry.config import TelemetryConfig


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def export_to(monkeypatch, receiver):
    """Makes this process export to an endpoint, and undoes that before the receiver stops."""
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    # The SDK reads this once in a process, so every test has the same.
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    monkeypatch.setenv("OTEL_BLRP_SCHEDULE_DELAY", "20")

    def export_to(endpoint, sampling=None, **otlp):
        fields = {"otlp": {"endpoint": endpoint, **otlp}, "sampling": sampling}
        telemetry.configure("under-test", TelemetryConfig.model_validate(fields))

    yield export_to
    telemetry.shutdown(timeout=60)


@pytest.fixture
def own_logging(monkeypatch):
    """Lets a test call `logs.setup`, which replaces the root logger's handlers."""
    monkeypatch.setattr(telemetry.logs, "_output", None)
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    root.handlers.clear()
    yield
    root.handlers[:] = handlers
    root.setLevel(level)
    logging.captureWarnings(False)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=collector"
    names = "-addext subjectAltName=IP:127.0.0.1 -out tls.crt -keyout tls.key"
    subprocess.run(f"{request} {names}".split(), cwd=folder, check=True, capture_output=True)
    return folder / "tls.crt", folder / "tls.key"
