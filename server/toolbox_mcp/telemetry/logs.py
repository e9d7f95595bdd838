"""Log lines for people and for machines, and their copies for the collector.

Code logs with the standard library. `extra={"fields": {...}}` adds JSON values to a record.
"""

import asyncio
import atexit
import contextlib
import json
import logging
import re
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any, TextIO

import msgspec

from toolbox_mcp.telemetry.log_stream import LogStream
from toolbox_mcp.telemetry.spans import SpanContext, span_context

_SEVERITIES = {logging.WARNING: "WARN", logging.CRITICAL: "FATAL"}
# Whatever could start a new line, move a terminal's cursor or reorder the text around it.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PATIENCE = 1.0
"""How long a call, or the exit, waits for a log that has fallen behind."""
_ENCODER = msgspec.json.Encoder(enc_hook=str)


class LogEntry(msgspec.Struct):
    time_ns: int
    severity: str
    logger: str
    message: str
    fields: Mapping[str, Any]
    context: SpanContext | None
    exception: str = ""


_export: Callable[[LogEntry], None] | None = None


def export_with(export: Callable[[LogEntry], None] | None) -> None:
    global _export
    _export = export


def _is_standard_error(stream: TextIO) -> bool:
    """By its descriptor, since the command wraps `sys.stderr`."""
    try:
        return stream.fileno() == 2
    except (AttributeError, OSError):
        return False


class _Output(logging.Handler):
    def __init__(self, stream: TextIO, layout: Callable[[LogEntry], str]) -> None:
        super().__init__()
        self._stream = stream
        self.layout = layout
        self._writing = threading.RLock()
        self.gathers = False
        self.gathered: list[str] = []
        self.stderr = LogStream(stream.fileno(), self._loss_notice) if _is_standard_error(stream) else None
        if self.stderr:
            atexit.register(self.stderr.drain, _PATIENCE)
            atexit.register(write_gathered)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.write(_entry(record))
        except Exception:
            self.handleError(record)

    def write(self, entry: LogEntry, keep: bool = False, gather: bool = False) -> None:
        line = self.layout(entry) + "\n"
        if export := _export:
            export(entry)
        if not gather:
            self.put(line, keep)
            return
        if not self.gathered:
            asyncio.get_running_loop().call_soon(write_gathered)
        self.gathered.append(line)

    def put(self, lines: str, keep: bool = False, records: int = 1) -> None:
        if self.stderr:
            self.stderr.write(lines.encode(), keep, records)
            return
        with self._writing, contextlib.suppress(OSError, ValueError):  # A closed log must not fail a call.
            self._stream.write(lines)
            self._stream.flush()

    def _loss_notice(self, count: int) -> bytes:
        message = "log records were lost, because standard error did not take them"
        entry = LogEntry(time.time_ns(), "WARN", __name__, message, {"lost": count}, None)
        return f"{self.layout(entry)}\n".encode()


_output: _Output | None = None


def setup(level: str = "info", format: str = "standard", stream: TextIO | None = None) -> None:
    """Send every logger's records to `stream` (default stderr), and to the collector when there is one."""
    global _output
    _output = _Output(stream or sys.stderr, _json_line if format.lower() == "json" else _standard_line)
    logging.basicConfig(level=level.upper(), handlers=[_output], force=True)
    logging.captureWarnings(True)
    # At debug level these print request bodies, which hold Secrets; and each export would log another.
    for library in ("kubernetes", "urllib3", "grpc"):
        logging.getLogger(library).setLevel(logging.ERROR)
    # It warns of each malformed `tracestate`, with which a caller could fill the log.
    logging.getLogger("opentelemetry.trace").setLevel(logging.ERROR)


def emit(logger: str, message: str, fields: Mapping[str, Any], keep: bool = False) -> None:
    """An INFO record whatever the level, without the standard library's cost. Call `setup` first.

    It is written before any reply, unless the log is blocked. Then it is queued, and one to `keep` is never
    dropped.
    """
    if _output is not None:
        entry = LogEntry(time.time_ns(), "INFO", logger, message, fields, span_context())
        _output.write(entry, keep, _output.gathers and not keep)


def gather() -> None:
    """From now on, what one turn of the event loop emits takes one write: waking a pipe's reader is dear.

    Only for a process whose every reply follows `write_gathered`, as those through the outbox do.
    """
    if _output is not None:
        _output.gathers = True


def write_gathered() -> None:
    if _output is not None and (lines := _output.gathered):
        _output.gathered = []
        _output.put("".join(lines), records=len(lines))


async def catches_up() -> bool:
    """Whether every record so far is written, or soon will be."""
    if _output and (stream := _output.stderr) and stream.is_behind:
        deadline = stream.moved_at + _PATIENCE  # Nobody waits for a log that has long been stuck.
        while stream.is_behind:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.01)
    return True


def json_text(value: object) -> str:
    """Compact JSON for any value."""
    try:
        return _ENCODER.encode(value).decode()
    except UnicodeEncodeError:
        # Slower, but able to escape half of a surrogate pair.
        return json.dumps(value, default=str, separators=(",", ":"))


def _json_line(entry: LogEntry) -> str:
    """One object, with MCP Toolbox's `timestamp`, `severity` and `message`."""
    own = {
        "timestamp": _timestamp(entry.time_ns // 1_000_000),
        "severity": entry.severity,
        "message": entry.message,
        "logger": entry.logger,
    }
    if entry.context:
        own["trace_id"] = f"{entry.context.trace_id:032x}"
        own["span_id"] = f"{entry.context.span_id:016x}"
    if entry.exception:
        own["exception"] = entry.exception
    line = json_text({**own, **entry.fields, **own})
    return line if line.isprintable() else _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def _standard_line(entry: LogEntry) -> str:
    """One line, whatever the message holds. Only a traceback follows it, indented."""
    fields = _slots(*entry.fields) % _json_texts(entry.fields.values())
    line = _printable(f"{_timestamp(entry.time_ns // 1_000_000)} {entry.severity} {entry.message}{fields}")
    return "\n    ".join([line, *map(_printable, entry.exception.split("\n"))]) if entry.exception else line


@lru_cache(maxsize=64)
def _slots(*keys: str) -> str:
    return "".join(f" {key.replace('%', '%%')}=%s" for key in keys)


def _json_texts(values: Collection[Any]) -> tuple[str, ...]:
    try:
        return tuple(_ENCODER.encode_lines(values).decode().split("\n")[:-1])
    except UnicodeEncodeError:
        return tuple(map(json_text, values))


def _printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _entry(record: logging.LogRecord) -> LogEntry:
    return LogEntry(
        time_ns=int(record.created * 1e9),
        severity=_SEVERITIES.get(record.levelno, record.levelname),
        logger=record.name,
        message=record.getMessage(),
        fields=dict(getattr(record, "fields", ())),
        context=span_context(),
        exception=logging.Formatter().formatException(record.exc_info) if record.exc_info else "",
    )


@lru_cache(maxsize=1)
def _timestamp(time_ms: int) -> str:
    seconds, milliseconds = divmod(time_ms, 1000)
    return f"{_second(seconds)}.{milliseconds:03}Z"


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
