"""The work that is traced and timed, named as MCP Toolbox and the OpenTelemetry conventions name it.

A span of ours only notes plain values, and `sdk.Recorder` makes an OpenTelemetry span of them. The API is
imported where it is used, so that a process that sees no trace never loads it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, Token
from time import perf_counter
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import msgspec

from toolbox_mcp.telemetry import instruments

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import TraceFlags, TraceState

    from toolbox_mcp.telemetry.sdk import Recorder

Attributes = Mapping[str, str | int | None]
"""None and the empty string mean that the attribute is absent."""

TransportName = Literal["http", "sse", "stdio"]

CURRENT: "ContextVar[Span | None]" = ContextVar("span", default=None)
"""Our innermost span, if it is part of a trace."""

_NETWORK = {"http": "tcp", "sse": "tcp", "stdio": "pipe"}
_CLIENT_ATTRIBUTES = ("client.name", "client.version", "client.model", "client.user.id", "client.agent.id")
_MAX_CALLER_TEXT = 128
_MAX_QUERY_TEXT = 4096

_recorder: "Recorder | None" = None


class SpanContext(msgspec.Struct, frozen=True, gc=False):
    """A span's place in a trace. It reads as the API's class of this name, which is slower to make."""

    trace_id: int
    span_id: int
    trace_flags: "TraceFlags"
    trace_state: "TraceState | None"
    is_remote: bool = False
    is_valid = True


def record_with(recorder: "Recorder | None") -> None:
    global _recorder
    _recorder = recorder


def exports_traces() -> bool:
    return _recorder is not None


def parse_context(traceparent: object, tracestate: object) -> SpanContext | None:
    """The caller's place in its trace. What is malformed is ignored, as the W3C specification asks."""
    if not isinstance(traceparent, str):
        return None
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier = {"traceparent": traceparent, "tracestate": tracestate if isinstance(tracestate, str) else ""}
    caller = trace.get_current_span(TraceContextTextMapPropagator().extract(carrier)).get_span_context()
    if not caller.is_valid:
        return None
    return SpanContext(
        caller.trace_id, caller.span_id, caller.trace_flags, caller.trace_state, is_remote=True
    )


def trace_carrier() -> Mapping[str, str]:
    """`traceparent` and `tracestate` for a backend; empty outside a trace."""
    span = CURRENT.get()
    if span is None:
        return {}
    context = span.context
    carrier = {"traceparent": f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"}
    if context.trace_state:
        carrier["tracestate"] = context.trace_state.to_header()
    return carrier


def span_context() -> SpanContext | None:
    span = CURRENT.get()
    return span.context if span else None


def encodable(text: str) -> str:
    """Half of a surrogate pair is valid in a caller's JSON, but protobuf refuses it."""
    return text.encode(errors="replace").decode()


class Span:
    """A timed piece of work, as a context manager. It becomes the parent of spans begun inside it.

    A failure is recorded by its type alone, because messages may quote arguments.
    """

    __slots__ = (
        "_api_token",
        "_attributes",
        "_began",
        "_caller",
        "_name",
        "_recorder",
        "_token",
        "context",
        "error",
        "parent",
        "seconds",
    )
    kind = "INTERNAL"
    runs_plugins = True
    """Whether spans made through the OpenTelemetry API may begin right inside this one."""
    _token: "Token[Span | None] | None"
    _api_token: "Token[Context] | None"
    _caller: SpanContext | None
    """The place in a trace that a request names."""

    def __init__(self, name: str, attributes: Attributes | None = None) -> None:
        self._name = name
        self._attributes = attributes or {}
        self._caller = None

    def __enter__(self) -> Self:
        self.error = ""
        self._token = None
        recorder = _recorder  # Another thread may change it.
        if recorder or self._caller:
            self._recorder = recorder
            self.place_under(self._find_parent())
            self._token = CURRENT.set(self)
            self._api_token = recorder.attach(self.context) if recorder and self.runs_plugins else None
        self._began = perf_counter()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _error: BaseException | None, _trace: TracebackType | None
    ) -> None:
        self.seconds = perf_counter() - self._began
        if kind is not None and not self.error:
            self.error = kind.__name__
        self._measure()
        if self._token is not None:
            CURRENT.reset(self._token)
            self._token = None
            if self._recorder:
                self._recorder.finish(self, self._api_token)

    def fail(self, error_type: str | int) -> None:
        """Mark the work as failed, with one of a few fixed words or codes."""
        self.error = str(error_type)

    def place_under(self, parent: SpanContext | None) -> None:
        self.parent = parent
        if self._recorder:
            self.context = self._recorder.new_context(parent)
        elif parent:
            # A span that is never exported must not be anyone's parent: pass the caller's context on.
            self.context = parent

    def describe(self) -> tuple[str, Attributes]:
        """The name and the attributes. They are asked for at the end, and only of a sampled span."""
        return self._name, self._attributes

    def _find_parent(self) -> SpanContext | None:
        return span_context()

    def _measure(self) -> None:
        """Record the metrics of the finished work."""


class TransportSpan(Span):
    """One HTTP request to an MCP route, from its headers to its reply."""

    __slots__ = ("_transport", "status")
    kind = "SERVER"
    runs_plugins = False

    def __init__(self, transport: TransportName, traceparent: str | None, tracestate: str | None) -> None:
        self._transport = transport
        self._caller = parse_context(traceparent, tracestate) if traceparent else None
        self.status = 200
        """Set this to the reply's HTTP status."""

    def describe(self) -> tuple[str, Attributes]:
        return f"toolbox/server/mcp/{self._transport}", {"http.response.status_code": self.status}

    def _find_parent(self) -> SpanContext | None:
        return self._caller

    def _measure(self) -> None:
        if self.status >= 500 and not self.error:
            self.fail(self.status)


class RequestSpan(Span):
    """One MCP request.

    `method`, `version`, `toolset` and `target` (a tool's or prompt's name) become metric labels, so each
    is left empty unless the server knows it. `meta` is the request's `_meta`, as it came.
    """

    __slots__ = ("_code", "_id", "_meta", "_transport", "method", "target", "toolset", "version")
    kind = "SERVER"

    def __init__(
        self,
        method: str,
        version: str,
        transport: TransportName,
        toolset: str = "",
        target: str = "",
        request_id: object = None,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        self.method = method or "_OTHER"
        self.version = version
        self.toolset = toolset
        self.target = target
        self._transport = transport
        self._code: int | None = None
        self._caller = parse_context(meta.get("traceparent"), meta.get("tracestate")) if meta else None
        self._id = request_id
        self._meta = meta

    def fail(self, error_type: str | int) -> None:
        """Give a JSON-RPC error's code, or "tool_error" for a result with `isError`."""
        super().fail(error_type)
        self._code = error_type if isinstance(error_type, int) else None

    def describe(self) -> tuple[str, Attributes]:
        attributes: dict[str, str | int | None] = dict(
            zip(instruments.OPERATION_DURATION.label_names, self._labels(), strict=True)
        )
        attributes["gen_ai.operation.name"] = "execute_tool" if self.method == "tools/call" else None
        attributes["network.protocol.name"] = "stdio" if self._transport == "stdio" else "http"
        if self._code is not None:
            attributes["jsonrpc.error.code"] = self._code
            attributes["rpc.response.status_code"] = str(self._code)
        if self._id is not None:
            attributes["jsonrpc.request.id"] = encodable(str(self._id)[:_MAX_CALLER_TEXT])
        if self._meta:
            attributes |= _client_attributes(self._meta.get("dev.mcp-toolbox/telemetry"))
        return f"{self.method} {self.target}".rstrip(), attributes

    def _find_parent(self) -> SpanContext | None:
        enclosing = CURRENT.get()
        if not isinstance(enclosing, TransportSpan):
            return self._caller
        if self._caller is not None:
            # `_meta` outranks the header, but it is read only after the request's span has begun.
            enclosing.place_under(self._caller)
        return enclosing.context

    def _labels(self) -> tuple[str, ...]:
        tool, prompt = ("", self.target) if self.method == "prompts/get" else (self.target, "")
        return self.method, self.version, _NETWORK[self._transport], self.toolset, tool, prompt, self.error

    def _measure(self) -> None:
        instruments.OPERATION_DURATION.observe(self.seconds, self._labels())


def _client_attributes(declared: object) -> dict[str, str]:
    if not isinstance(declared, dict):
        return {}
    return {
        key: encodable(value[:_MAX_CALLER_TEXT])
        for key in _CLIENT_ATTRIBUTES
        if isinstance(value := declared.get(key), str)
    }


class DatabaseLabels(NamedTuple):
    """What a query's span and metric say of its database. `system` is the conventions' `db.system.name`."""

    system: str
    source: str
    database: str = ""
    host: str = ""
    port: str = ""


class QuerySpan(Span):
    """One database query.

    `text` is only for a statement that its author wrote in full: one that was rendered from arguments or
    written by the caller holds the caller's data.
    """

    __slots__ = ("_text", "code", "labels", "rows")
    kind = "CLIENT"
    runs_plugins = False

    def __init__(self, labels: DatabaseLabels, text: str = "") -> None:
        self.labels = labels
        self._text = text
        self._caller = None
        self.rows: int | None = None
        """Set this to the number of rows returned."""
        self.code = ""
        """Set this to the database's own error code, such as a SQLSTATE."""

    def describe(self) -> tuple[str, Attributes]:
        system, source, database, host, port = self.labels
        return database or system, {
            "db.system.name": system,
            "db.namespace": database,
            "db.query.text": self._text[:_MAX_QUERY_TEXT],
            "db.response.returned_rows": self.rows,
            "db.response.status_code": self.code,
            "server.address": host,
            "server.port": int(port) if port else None,
            "toolbox.source.name": source,
        }


@contextmanager
def timed_session(transport: TransportName, toolset: str = "") -> Iterator[None]:
    """An SSE or stdio session. It is no span, so that each of its requests has a trace of its own."""
    labels, began = (_NETWORK[transport], toolset), perf_counter()
    instruments.ACTIVE_SESSIONS.add(*labels)
    try:
        yield
    finally:
        instruments.ACTIVE_SESSIONS.add(*labels, amount=-1)
        instruments.SESSION_DURATION.observe(perf_counter() - began, labels)


class OperatorPass(Span):
    """One pass of the operator over a namespace."""

    __slots__ = ()

    def __init__(self, namespace: str) -> None:
        super().__init__("toolbox/operator/pass", {"k8s.namespace.name": namespace})

    def _find_parent(self) -> None:
        return None

    def _measure(self) -> None:
        instruments.PASS_DURATION.observe(self.seconds, (self.error,))
