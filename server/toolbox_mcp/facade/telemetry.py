"""The operator's logs, metrics and spans, which leave by the same pipeline as the server's."""

from toolbox_mcp import telemetry
from toolbox_mcp.telemetry import METRICS_CONTENT_TYPE, OperatorPass, metrics_text, shutdown
from toolbox_mcp.telemetry.config import OtlpConfig, TelemetryConfig, check_endpoint
from toolbox_mcp.telemetry.instruments import OPERATOR_LEADER, OPERATOR_OBJECTS, OPERATOR_WRITES


def start(service: str, log_level: str, log_format: str, collector: str | None) -> None:
    """Raises ValueError, before anything is set up, if `collector` is no OTLP endpoint."""
    otlp = OtlpConfig(endpoint=check_endpoint(collector)) if collector else None
    telemetry.logs.setup(log_level, log_format)
    telemetry.configure(service, TelemetryConfig(otlp=otlp))
