"""Log lines for people and for machines, and their copies for the collector.

Code logs with the standard library. `extra={"fields": {...}}` adds JSON values to a record.
"""

import logging
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TextIO

import msgspec

from toolbox_mcp.telemetry.backlog import Backlog
from toolbox_mcp.telemetry.spans import CURRENT, Context

_SEVERITIES = {logging.WARNING: "WARN", logging.CRITICAL: "FATAL"}
# Whatever could start a new line, move a terminal's cursor or reorder the text around it.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_EXPORTED_TEXT = 8192


@dataclass(frozen=True, slots=True)
class Entry:
    """A record as it waits for export. It keeps no argument or stack frame alive."""

    time_ns: int
    level: int
    severity: str
    message: str
    attributes: Mapping[str, Any]
    context: Context | None


WRITTEN: Backlog[Entry] = Backlog("logs")


def setup(level: str = "info", format: str = "standard", stream: TextIO | None = None) -> None:
    """Send every logger's records to `stream` (default stderr), and to the collector when there is one."""
    printer = logging.StreamHandler(stream or sys.stderr)
    printer.setFormatter(JsonFormatter() if format.lower() == "json" else StandardFormatter())
    logging.basicConfig(level=level.upper(), handlers=[printer, _ExportHandler()], force=True)
    logging.captureWarnings(True)
    # At debug level these print request bodies, which hold Secrets; and each export would log another.
    for library in ("kubernetes", "urllib3", "grpc"):
        logging.getLogger(library).setLevel(logging.ERROR)


def json_text(value: object) -> str:
    """Compact JSON for any value."""
    try:
        return msgspec.json.encode(value, enc_hook=str).decode()
    except UnicodeEncodeError:
        import json  # Slower, but able to escape half of a surrogate pair.

        return json.dumps(value, default=str, separators=(",", ":"))


class JsonFormatter(logging.Formatter):
    """One object a line, with MCP Toolbox's `timestamp`, `severity` and `message`."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "timestamp": _timestamp(record),
            "severity": _severity(record),
            "message": record.getMessage(),
            "logger": record.name,
        }
        if span := CURRENT.get():
            line["trace_id"] = span.context.trace_id.hex()
            line["span_id"] = span.context.span_id.hex()
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        for key, value in _fields(record).items():
            line.setdefault(key, value)
        return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text(line))


class StandardFormatter(logging.Formatter):
    """One line a record, whatever its message holds. Only a traceback follows it, indented."""

    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {key}={json_text(value)}" for key, value in _fields(record).items())
        lines = [f"{_timestamp(record)} {_severity(record)} {record.getMessage()}{fields}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return "\n    ".join(_UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], line) for line in lines)


class _ExportHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not WRITTEN.capacity:
            return
        try:
            WRITTEN.add(_entry(record))
        except Exception:
            self.handleError(record)


def _entry(record: logging.LogRecord) -> Entry:
    attributes = {"logger": record.name, **_fields(record)}
    if record.exc_info:
        attributes["exception.stacktrace"] = logging.Formatter().formatException(record.exc_info)
    span = CURRENT.get()
    return Entry(
        time_ns=int(record.created * 1e9),
        level=record.levelno,
        severity=_severity(record),
        message=_exportable(record.getMessage()),
        attributes={key: _exportable(value) for key, value in attributes.items()},
        context=span.context if span else None,
    )


def _exportable(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    return (value if isinstance(value, str) else json_text(value))[:_MAX_EXPORTED_TEXT]


def _fields(record: logging.LogRecord) -> Mapping[str, Any]:
    return getattr(record, "fields", {})


def _severity(record: logging.LogRecord) -> str:
    return _SEVERITIES.get(record.levelno, record.levelname)


def _timestamp(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
