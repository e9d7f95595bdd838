"""The streamable HTTP transport. A reply is plain JSON unless the call has something to send before it."""

from collections.abc import Awaitable
from urllib.parse import parse_qsl

from toolbox_mcp import telemetry
from toolbox_mcp.protocol import asgi
from toolbox_mcp.protocol.asgi import EventStream, Receive, Scope, Send
from toolbox_mcp.protocol.dispatch import Dispatcher
from toolbox_mcp.protocol.jsonrpc import INVALID_REQUEST, Reply, RpcError
from toolbox_mcp.protocol.link import Link
from toolbox_mcp.protocol.sessions import Session, Sessions, new_session_id

ACCEPTED = Reply(b"", 202)

_JSON_TYPES = {"application/json", "application/json-rpc", "application/jsonrequest"}
_MAX_URL_ARGUMENTS = 100


class HttpLink(Link):
    """One HTTP request."""

    routed = True

    def __init__(self, scope: Scope, receive: Receive, send: Send, headers: dict[str, str]) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers = headers
        self.stream: EventStream | None = None
        self.issued_id: str | None = None
        self.sse_id: str | None = None
        if scope["query_string"]:
            self.url_arguments = arguments = _read_query(scope["query_string"])
            self.sse_id = arguments.pop("sessionId", None)

    @property
    def sender(self) -> object:
        return self.session or (self.scope.get("client") or ("",))[0]

    @property
    def can_push(self) -> bool:
        # Not */*: Google's SDKs send that, and read only JSON.
        return "text/event-stream" in self.headers.get("accept", "")

    def begin_session(self, negotiated: Session) -> None:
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

    def read_json(self, limit: int) -> Awaitable[bytes]:
        # A page can post other types to any origin without asking the browser's leave.
        declared = self.headers.get("content-type", "")
        if declared not in _JSON_TYPES and declared.partition(";")[0].strip().lower() not in _JSON_TYPES:
            raise RpcError(INVALID_REQUEST, "Content-Type must be application/json", status=415)
        return asgi.read_body(self.receive, self.headers, limit)


def _read_query(query: bytes) -> dict[str, str]:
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
        self._sessions = Sessions()

    async def post(self, link: HttpLink) -> Reply | None:
        try:
            text = await link.read_json(self._dispatcher.options.max_request_bytes)
            self._join_session(link)
        except RpcError as error:
            return await self._dispatcher.refuse(error, link)
        reply = await self._dispatcher.receive(text, link) or ACCEPTED
        if link.stream:
            if reply.body:
                await link.stream.event(reply.body)
            await link.stream.end()
            return None
        if link.issued_id:
            reply.headers = {"mcp-session-id": link.issued_id}
        return reply

    async def get(self, link: HttpLink) -> None:
        """The stream on which a session hears of changes to the catalog."""
        caller = await self._dispatcher.admit(link)
        self._join_session(link)
        if link.session is None or not link.can_push:
            reason = "GET needs an Mcp-Session-Id and Accept: text/event-stream; send requests with POST"
            raise RpcError(INVALID_REQUEST, reason, status=405, headers={"allow": "POST, DELETE"})
        # A session has one such stream, so that it hears each notice once.
        self._dispatcher.running.cancel(link, caller.id, None)
        await link.keep_alive()
        with telemetry.Session("http", link.group):
            await self._dispatcher.relay_notices(link, caller)
        await link.open_stream().end()

    async def delete(self, link: HttpLink) -> Reply:
        await self._dispatcher.admit(link)
        self._join_session(link)
        if link.session:
            link.session.ended = True
            self._dispatcher.running.cancel_all(link)
        return Reply(b"")

    def _join_session(self, link: HttpLink) -> None:
        if session_id := link.headers.get("mcp-session-id"):
            link.session = self._sessions.find(session_id)
            if link.session.ended:
                raise RpcError(INVALID_REQUEST, "the session has ended; initialize a new one", status=404)
