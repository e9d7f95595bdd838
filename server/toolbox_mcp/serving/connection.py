"""uvicorn's HTTP connection, with less work for each request, and with limits on a slow or endless one.

Only this module relies on uvicorn's internals. Whatever is unusual is left to uvicorn's own code.
"""

import asyncio
from collections import deque
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import (
    HEADER_RE,
    HEADER_VALUE_RE,
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from toolbox_mcp.budget import BUDGET, SMALL_REQUEST
from toolbox_mcp.outbox import outbox_of
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.protocol.transports.asgi import WHOLE_BODY, WHOLE_RESPONSE

MAX_HEAD_BYTES = 1024 * 1024
"""Also for trailers, and whatever else comes between two parts of a body."""
MAX_HEADERS = 1000
MAX_URL_BYTES = 65_535
"""The most that httptools parses."""
MAX_PIPELINED = 16
ARRIVAL_SECONDS = 60.0
"""For a request's head and body together."""
STALL_SECONDS = 20.0
"""For a client to take the next slice of its reply."""
SLICE_BYTES = 256 * 1024
IDLE_SECONDS = 620.0
"""Longer than clients and load balancers keep an idle connection, so that they never reuse a closed one."""

BUDGET_PER_CONNECTION = 64 * 1024
"""About what one can hold that nothing else counts. It sets how many there may be."""

_LARGE_HEAD = (431, "the request's headers or trailers are too large")
_LONG_URL = (414, f"the request's path and query exceed {MAX_URL_BYTES} bytes")
_USUAL_READ = 4096
_FEWEST_CONNECTIONS = 1024
_HEADER_COST = 130
"""The objects around a name and a value."""
_FRAMING = (b"connection", b"content-length", b"transfer-encoding")
_UNWATCHED = asyncio.Event()
"""Stands in for a request's own event until the request has to wait, which few do."""
_TRAILERS: Any = deque(maxlen=0)
"""Keeps none: they would pass for headers, which a gateway has not checked."""


class _StopParsing(ToolboxError):
    """The only way for a callback to stop the parser."""


class _Cycle(RequestResponseCycle):
    """One request and its response. A response that comes whole takes one write."""

    access_log = False
    chunked_encoding = None
    expected_content_length = 0

    def __init__(self, connection: "HttpConnection", keep_alive: bool) -> None:
        self.scope = connection.scope
        self.transport = connection.transport
        self.flow = connection.flow
        self.logger = connection.logger
        self.default_headers = connection.server_state.default_headers
        self.on_response = connection.on_response_complete
        self.waiting_for_100_continue = connection.expect_100_continue
        self.keep_alive = keep_alive
        self.message_event = _UNWATCHED
        self.body = bytearray()
        self.more_body = True
        self.disconnected = self.response_started = self.response_complete = False
        self._outbox = connection.outbox

    async def receive(self) -> Any:
        if self.message_event is _UNWATCHED:
            self.message_event = asyncio.Event()
            if self.body or not self.more_body:
                self.message_event.set()
        return await super().receive()

    async def send(self, message: Any) -> None:
        body, is_whole = message.get("body", b""), message["type"] == WHOLE_RESPONSE
        if is_whole and self._write_whole(message["status"], message["headers"], body):
            return
        self._outbox.flush()
        if is_whole:
            headers = [(b"content-length", b"%d" % len(body)), *message["headers"]]
            await super().send(message | {"type": "http.response.start", "headers": headers})
            message = {"type": "http.response.body", "body": body}
        if len(body) <= SLICE_BYTES:
            await super().send(message)
            return
        # The request's task, and so its part of the budget, lasts until the client has taken the reply.
        try:
            for at in range(0, len(body), SLICE_BYTES):
                more = message.get("more_body") or at + SLICE_BYTES < len(body)
                await super().send(message | {"body": body[at : at + SLICE_BYTES], "more_body": more})
        except asyncio.CancelledError:
            self.disconnected = True
            self.transport.abort()  # Nothing can follow half of a message.
            raise

    def _write_whole(self, status: int, headers: Any, body: bytes) -> bool:
        if (
            self.disconnected
            or len(body) > SLICE_BYTES
            or self.flow.write_paused
            or not self.keep_alive
            or self.scope["method"] == "HEAD"
        ):
            return False
        head = _head(status, *self.default_headers, *headers)
        if head is None:
            return False
        self._outbox.add(self.transport, head + b"%d\r\n\r\n" % len(body), body)
        self.response_started = self.response_complete = True
        if self.message_event is not _UNWATCHED:
            self.message_event.set()
        self.on_response()
        return True


@lru_cache(maxsize=16)
def _head(status: int, *headers: tuple[bytes, bytes]) -> bytes | None:
    """A response up to the value of its content-length. None if a header is invalid or affects framing."""
    for name, value in headers:
        if name.lower() in _FRAMING or HEADER_RE.search(name) or HEADER_VALUE_RE.search(value):
            return None
    return b"".join(
        [STATUS_LINE[status], *(b"%b: %b\r\n" % header for header in headers), b"content-length: "]
    )


def _request_line(method: bytes, url: bytes, version: str) -> dict[str, Any]:
    parsed = httptools.parse_url(url)
    return {
        "method": method.decode("ascii"),
        "http_version": version,
        "path": unquote(parsed.path.decode("ascii")),
        "raw_path": parsed.path,
        "query_string": parsed.query or b"",
    }


def _head_size(scope: Any) -> int:
    headers = sum(len(name) + len(value) + _HEADER_COST for name, value in scope["headers"])
    return headers + len(scope.get("raw_path", b"")) + len(scope.get("query_string", b""))


class _Buffers:
    """What connections hold for no request: heads, and the unsent ends of replies."""

    def __init__(self) -> None:
        self.sizes: dict[HttpConnection, int] = {}
        self._total = 0

    def note(self, connection: "HttpConnection", size: int) -> None:
        """Past a quarter of the budget, those that have gone longest without progress are dropped."""
        self._total -= self.sizes.pop(connection, 0)
        if size > SMALL_REQUEST:
            self.sizes[connection] = size
            self._total += size
            while self._total > BUDGET.limit // 4 and (oldest := next(iter(self.sizes))) is not connection:
                self.note(oldest, 0)
                oldest.transport.abort()


_BUFFERS = _Buffers()


class _Peers:
    """The open connections of each address, oldest first."""

    def __init__(self) -> None:
        self._by_address: dict[str | None, dict[HttpConnection, None]] = {}
        self._count = 0

    def add(self, connection: "HttpConnection") -> None:
        """Past the limit, the address with the most loses its oldest unused one, or else its newest."""
        self._by_address.setdefault(connection.address, {})[connection] = None
        self._count += 1
        if self._count > max(_FEWEST_CONNECTIONS, BUDGET.limit // BUDGET_PER_CONNECTION):
            connection.outbox.flush()
            most = max(self._by_address.values(), key=len)
            dropped = next((each for each in most if each.is_unused()), next(reversed(most)))
            self.remove(dropped)
            dropped.transport.abort()

    def remove(self, connection: "HttpConnection") -> None:
        if connection in (own := self._by_address.get(connection.address, {})):
            del own[connection]
            self._count -= 1
            if not own:
                del self._by_address[connection.address]


_PEERS = _Peers()


class HttpConnection(HttpToolsProtocol):
    """It sets no timers. Its listener calls `close_if_overdue` now and then."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.outbox = outbox_of(self.loop)
        self._head_bytes = 0
        self._running: RequestResponseCycle | None = None
        """The request being answered, once others have queued behind it."""
        self._line: tuple[bytes, bytes, str] | None = None
        self._common_scope: Any = {}
        """With the fields of the last request line, which the next mostly repeats."""
        self._ignores_input = False
        self._stalled_since: float | None = None
        self._watched: object = None
        self._watched_since = 0.0

    @property
    def address(self) -> str | None:
        return self.client[0] if self.client else None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._common_scope = {
            "type": "http",
            "asgi": {"version": self.asgi_version, "spec_version": "2.3"},
            "server": self.server,
            "client": self.client,
            "scheme": self.scheme,
            "root_path": self.root_path,
            "headers": None,
            WHOLE_BODY: None,
        }
        _PEERS.add(self)

    def is_unused(self) -> bool:
        """No request that has arrived whole is being answered."""
        cycle = self.cycle
        is_between = cycle is None or cycle.response_complete or cycle.more_body
        return is_between and not self.pipeline and not self.transport.get_write_buffer_size()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += (size := len(data))
        while data and not self._ignores_input:
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                data = self._decline_upgrade() + data[offer.args[0] :]
                continue
            except httptools.HttpParserError:
                if not self._ignores_input:
                    self._refuse(400, "the request is not valid HTTP")
            else:
                if self._head_bytes and (
                    self._head_bytes > MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS
                ):
                    self._refuse(*_LARGE_HEAD)
            break
        if size > _USUAL_READ or self._head_bytes or self in _BUFFERS.sizes:
            self._count_buffers()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._count_buffers()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stalled_since = None
        self._count_buffers()

    def _count_buffers(self) -> None:
        if self.parser is None:
            return
        size = self._head_bytes + self.flow.write_paused * SLICE_BYTES
        if self.scope:
            size += len(self.url) + _head_size(self.scope)
        size += sum(_head_size(cycle.scope) + len(cycle.body) for cycle, _ in self.pipeline)
        _BUFFERS.note(self, size)

    def _decline_upgrade(self) -> bytes:
        """The parser has skipped the request's body. Returns its head without the offer, for a new parser."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        if method == b"CONNECT":
            self._refuse(400, "this server is no proxy")
        headers = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, headers)

    def on_message_begin(self) -> None:
        self.url, self.expect_100_continue = b"", False
        self.scope = self._common_scope.copy()
        self.scope["headers"] = self.headers = []

    def on_headers_complete(self) -> None:
        parser, earlier = self.parser, self.cycle
        if parser.should_upgrade():
            return
        if len(self.headers) > MAX_HEADERS or len(self.url) > MAX_URL_BYTES:
            self._refuse(*(_LONG_URL if len(self.url) > MAX_URL_BYTES else _LARGE_HEAD))
            raise _StopParsing
        self._head_bytes, self.headers = 0, _TRAILERS
        version = parser.get_http_version()
        if (line := (parser.get_method(), self.url, version)) != self._line:
            fields: Any = _request_line(*line)
            self.scope.update(fields)
            self._common_scope.update(fields)
            self._line = line
        self.cycle = _Cycle(self, version != "1.0" and parser.should_keep_alive())
        if earlier is None or earlier.response_complete:
            self._start_asgi_task(self.cycle, self.app)
            return
        if not self.pipeline:
            self._running = earlier
        self.pipeline.appendleft((self.cycle, self.app))
        if len(self.pipeline) > MAX_PIPELINED:
            self._end_pipeline()

    def on_body(self, body: bytes) -> None:
        cycle, self._head_bytes = self.cycle, 0
        if cycle.message_event is _UNWATCHED and not cycle.body and len(body) <= HIGH_WATER_LIMIT:
            cycle.body += body
        elif self.pipeline and len(cycle.body) + len(body) > HIGH_WATER_LIMIT:
            self._end_pipeline()
        else:
            super().on_body(body)

    def _end_pipeline(self) -> None:
        """Leave out the newest request and all after it, and close after those before, as HTTP allows.

        To stop reading instead would hide that the client has hung up.
        """
        assert self._running is not None
        self.pipeline.popleft()
        self.cycle = self.pipeline[0][0] if self.pipeline else self._running
        self.cycle.keep_alive = False
        self._ignores_input = True
        raise _StopParsing

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if cycle := self.cycle:
            cycle.more_body = cycle.waiting_for_100_continue = False
            if cycle.message_event is not _UNWATCHED:
                cycle.message_event.set()
            elif len(cycle.body) <= _USUAL_READ:
                cycle.scope[WHOLE_BODY] = cycle.body = bytes(cycle.body)  # type: ignore[literal-required, assignment]

    def on_response_complete(self) -> None:
        if self.flow.read_paused:
            self.flow.resume_reading()
        if self.pipeline and not self.transport.is_closing():
            self._running, app = self.pipeline.pop()
            self._start_asgi_task(self._running, app)

    def connection_lost(self, exc: Exception | None) -> None:
        _BUFFERS.note(self, 0)
        _PEERS.remove(self)
        # uvicorn tells only the newest request.
        if self.pipeline and self._running:
            self.cycle = self._running
            self.pipeline.clear()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self.outbox.flush()
        super().shutdown()

    def close_if_overdue(self, now: float) -> None:
        """A wait is timed from the first call that sees it."""
        if self.flow.write_paused:
            if self._stalled_since is None:
                self._stalled_since = now
            elif now - self._stalled_since > STALL_SECONDS:
                self.transport.abort()
            return
        cycle = self.cycle
        unanswered = cycle is not None and not cycle.response_complete
        if self.pipeline or (unanswered and (self.flow.read_paused or not cycle.more_body)):
            self._watched = None  # It is the client that waits.
            return
        arriving = unanswered or self._head_is_arriving()
        # Each request has a new scope. Keeping it keeps its id from being used again.
        watched = (id(self.scope), arriving, self.scope)
        if watched != self._watched:
            self._watched, self._watched_since = watched, now
        elif arriving and now - self._watched_since > ARRIVAL_SECONDS:
            self._refuse(408, f"the request did not arrive within {ARRIVAL_SECONDS:g} s")
        elif now - self._watched_since > IDLE_SECONDS:
            self.transport.abort()

    def _head_is_arriving(self) -> bool:
        return isinstance(self.headers, list)

    def _refuse(self, status: int, reason: str) -> None:
        self.outbox.flush()
        self._ignores_input = True
        cycle = self.cycle
        # Behind a request that has arrived whole and may be running, a refusal would pass for its answer.
        if self.pipeline and cycle.more_body:
            with suppress(_StopParsing):
                self._end_pipeline()
            return
        if cycle and not (cycle.response_complete or cycle.more_body):
            cycle.keep_alive = False
            return
        if cycle is None or cycle.response_complete or not cycle.response_started:
            head = b"content-type: text/plain\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % len(
                reason
            )
            self.transport.write(STATUS_LINE[status] + head + reason.encode())
        if cycle:
            cycle.disconnected = True
        self.transport.close()
