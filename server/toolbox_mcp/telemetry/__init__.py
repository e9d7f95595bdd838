"""Traces, metrics and logs for both programs.

The OpenTelemetry SDK exports them. It is imported only when a collector is configured.
"""

from toolbox_mcp.telemetry import instruments, logs
from toolbox_mcp.telemetry.exporter import configure, shutdown
from toolbox_mcp.telemetry.metrics import METRICS_CONTENT_TYPE, metrics_text
from toolbox_mcp.telemetry.spans import (
    DatabaseLabels,
    OperatorPass,
    QuerySpan,
    RequestSpan,
    Span,
    TransportSpan,
    exports_traces,
    timed_session,
    trace_carrier,
)
