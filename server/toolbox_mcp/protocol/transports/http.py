"""The streamable HTTP transport. A reply is plain JSON unless the call has something to send before it."""

from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import parse_qsl

from toolbox_mcp import telemetry
from toolbox_mcp.budget import BUDGET, SMALL_RESULT
from toolbox_mcp.protocol.context import RequestContext
from toolbox_mcp.protocol.dispatch import Dispatcher
from toolbox_mcp.protocol.jsonrpc import INVALID_REQUEST, Response, RpcError
from toolbox_mcp.protocol.sessions import McpSession, new_session_id, read_session_id
from toolbox_mcp.protocol.transports import asgi
from toolbox_mcp.protocol.transports.asgi import EventStream, Receive, Scope, Send

ACCEPTED = Response(b"", 202)
MAX_SESSIONS = 10_000

_JSON_TYPES = {"application/json", "application/json-rpc", "application/jsonrequest"}
_MAX_URL_ARGUMENTS = 100


@dataclass(frozen=True, slots=True)
class McpRoute:
    path: str
    group: str
    is_sse: bool
    """It is the path of the group's SSE stream."""


class HttpContext(RequestContext):
    """One HTTP request."""

    routed = True
    stream: EventStream | None = None
    issued_id: str | None = None
    sse_id: str | None = None

    def __init__(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        headers: dict[str, str],
        route: McpRoute | None = None,
    ) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers = headers
        if route:
            self.route, self.group = route.path, route.group
        if scope["query_string"]:
            self.url_arguments = arguments = _read_query(scope["query_string"]).copy()
            self.sse_id = arguments.pop("sessionId", None)

    @property
    def sender(self) -> object:
        return self.session or (self.scope.get("client") or ("",))[0]

    @property
    def can_push(self) -> bool:
        # Not */*: Google's SDKs send that, and read only JSON.
        return "text/event-stream" in self.headers.get("accept", "")

    @property
    def own_url(self) -> str | None:
        # Behind a Service, the address that a connection arrives at is the pod's.
        host, port = self.scope["server"]
        return f"{self.scope['scheme']}://{f'[{host}]' if ':' in host else host}:{port}"

    def begin_session(self, negotiated: McpSession) -> None:
        self.issued_id = new_session_id(negotiated)

    def open_stream(self) -> EventStream:
        self.stream = self.stream or EventStream(self.send)
        return self.stream

    async def push(self, message: bytes) -> None:
        await self.open_stream().event(message)

    async def keep_alive(self) -> None:
        await self.open_stream().keep_alive()

    async def has_left(self) -> bool:
        await asgi.wait_for_disconnect(self.receive)
        return True

    def arrived_json(self, limit: int) -> bytes | None:
        """The body, if there is no need to wait for it."""
        # A page can post other types to any origin without asking the browser's leave.
        declared = self.headers.get("content-type", "")
        if declared not in _JSON_TYPES and declared.partition(";")[0].strip().lower() not in _JSON_TYPES:
            raise RpcError(INVALID_REQUEST, "Content-Type must be application/json", status=415)
        body: bytes | None = self.scope.get(asgi.WHOLE_BODY)
        return body if body and len(body) <= limit else None

    async def read_json(self, limit: int) -> bytes:
        return self.arrived_json(limit) or await asgi.read_body(self.receive, self.headers, limit)


@lru_cache(maxsize=64)
def _read_query(query: bytes) -> dict[str, str]:
    """A client sends the same one with each of its requests."""
    try:
        pairs = parse_qsl(query.decode(), True, errors="strict", max_num_fields=_MAX_URL_ARGUMENTS)
    except ValueError:
        reason = f"the URL's query must be UTF-8, with at most {_MAX_URL_ARGUMENTS} arguments"
        raise RpcError(INVALID_REQUEST, reason, status=400) from None
    # The first of a name wins, so that text added to a URL cannot replace what it binds.
    return dict(reversed(pairs))


class StreamableHttp:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.find_session = lru_cache(MAX_SESSIONS)(read_session_id)
        """Keeps the sessions used most lately. A forgotten one loses only its log level and subscriptions."""

    async def post(self, context: HttpContext) -> Response | None:
        limit = self._dispatcher.options.max_request_bytes
        try:
            text = context.arrived_json(limit) or await context.read_json(limit)
            self._join_session(context)
        except RpcError as error:
            return await self._dispatcher.refuse(error, context)
        reply = await self._dispatcher.receive(text, context) or ACCEPTED
        if context.stream:
            if len(reply.body) > SMALL_RESULT:
                BUDGET.keep_only(len(text) + 2 * len(reply.body))
            if reply.body:
                await context.stream.event(reply.body)
            await context.stream.end()
            return None
        if context.issued_id:
            reply.headers = {"mcp-session-id": context.issued_id}
        return reply

    async def get(self, context: HttpContext) -> None:
        """The stream on which a session hears of changes to the catalog."""
        caller = await self._dispatcher.admit(context)
        self._join_session(context)
        if context.session is None or not context.can_push:
            reason = "GET needs an Mcp-Session-Id and Accept: text/event-stream; send requests with POST"
            raise RpcError(INVALID_REQUEST, reason, status=405, headers={"allow": "POST, DELETE"})
        # A session has one such stream, so that it hears each notification once.
        self._dispatcher.in_flight.cancel(context, caller.id, None)
        await context.keep_alive()
        with telemetry.timed_session("http", context.group):
            await self._dispatcher.relay_notifications(context, caller)
        await context.open_stream().end()

    async def delete(self, context: HttpContext) -> Response:
        await self._dispatcher.admit(context)
        self._join_session(context)
        if context.session:
            context.session.ended = True
            self._dispatcher.in_flight.cancel_all(context)
        return Response(b"")

    def _join_session(self, context: HttpContext) -> None:
        if session_id := context.headers.get("mcp-session-id"):
            context.session = self.find_session(session_id[:128])
            if context.session.ended:
                raise RpcError(INVALID_REQUEST, "the session has ended; initialize a new one", status=404)
