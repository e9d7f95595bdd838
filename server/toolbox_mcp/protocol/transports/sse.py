"""The HTTP+SSE transport of MCP 2024-11-05. A client's stream and its requests must reach one process."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode, urlsplit

from toolbox_mcp import telemetry
from toolbox_mcp.access import ANONYMOUS
from toolbox_mcp.access.resource import path_prefix
from toolbox_mcp.budget import BUDGET, SMALL_REQUEST, SMALL_RESULT
from toolbox_mcp.protocol.cancellation import CancelScope
from toolbox_mcp.protocol.context import MAX_CONCURRENT_REQUESTS, RequestContext
from toolbox_mcp.protocol.dispatch import Dispatcher
from toolbox_mcp.protocol.jsonrpc import INVALID_REQUEST, Response, RpcError
from toolbox_mcp.protocol.sessions import McpSession
from toolbox_mcp.protocol.transports.http import ACCEPTED, HttpContext
from toolbox_mcp.runtime.deadlines import Deadlines

# Toolbox repeats each reply in the POST's body. Clients post one message at a time, so a longer wait
# would hold up their answers and cancellations.
_REPLY_WAIT_SECONDS = 0.5


@dataclass(slots=True)
class _Stream:
    context: HttpContext
    caller_id: str
    tasks: set[asyncio.Task[Response | None]] = field(default_factory=set)


class _PostContext(RequestContext):
    """A posted message, whose answers go to the stream."""

    transport = "sse"
    can_push = True

    def __init__(self, post: HttpContext, stream: HttpContext) -> None:
        self._stream = stream
        self.headers = post.headers
        self.group, self.route = stream.group, stream.route
        self.session = stream.session
        self.url_arguments = {**post.url_arguments, **stream.url_arguments}

    async def push(self, message: bytes) -> None:
        await self._stream.push(message)


class Sse:
    def __init__(self, dispatcher: Dispatcher, public_url: Callable[[], str | None]) -> None:
        self._public_url = public_url
        self._dispatcher = dispatcher
        self._streams: dict[str, _Stream] = {}
        self._loop = asyncio.get_running_loop()
        self._waits = Deadlines()

    async def open(self, context: HttpContext) -> None:
        caller = await self._dispatcher.admit(context)
        context.session = McpSession()
        stream_id = secrets.token_hex(16)
        stream = self._streams[stream_id] = _Stream(context, caller.id)
        try:
            with telemetry.timed_session("sse", context.group):
                endpoint = _endpoint(context, stream_id, self._public_url())
                await context.open_stream().event(endpoint, b"endpoint")
                if await self._dispatcher.relay_notifications(context, caller):
                    with CancelScope(self._dispatcher.in_flight, context):
                        while stream.tasks:
                            await asyncio.wait(stream.tasks)
        finally:
            del self._streams[stream_id]
            for task in stream.tasks:
                task.cancel()
        await context.open_stream().end()

    async def post(self, post: HttpContext) -> Response:
        text = await post.read_json(self._dispatcher.options.max_request_bytes)
        caller = await self._dispatcher.admit(post)
        stream = self._streams.get(post.sse_id or "")
        if stream is None or stream.caller_id not in (caller.id, ANONYMOUS.id):
            reason = (
                "no such SSE session; it has closed, or it is on another replica and needs session affinity"
            )
            raise RpcError(INVALID_REQUEST, reason, status=404)
        context = _PostContext(post, stream.context)
        if len(stream.tasks) >= MAX_CONCURRENT_REQUESTS:
            return await self._dispatcher.receive(text, context, busy=True) or ACCEPTED
        if len(text) > SMALL_REQUEST:
            BUDGET.keep_only(0)  # The task that answers asks for its own room.
        ended = self._loop.create_future()

        def end(task: asyncio.Task[Response | None]) -> None:
            stream.tasks.discard(task)
            if not ended.cancelled():
                ended.set_result(None)

        task = self._loop.create_task(self._answer(text, context, stream.context))
        stream.tasks.add(task)
        task.add_done_callback(end)
        try:
            await self._waits.within(_REPLY_WAIT_SECONDS, ended)
        except TimeoutError:
            return ACCEPTED
        reply = None if task.cancelled() else task.result()
        if reply is None:
            return ACCEPTED
        # Clients give up the whole connection at an error status, which only a call for a token is worth.
        challenges = reply.status == 401 or "www-authenticate" in map(str.lower, reply.headers or ())
        return reply if challenges else Response(reply.body)

    async def _answer(self, text: bytes, context: _PostContext, stream: HttpContext) -> Response | None:
        reply = await self._dispatcher.receive(text, context)
        if reply is None:
            return None
        size, events = len(text) + len(reply.body), stream.open_stream()
        if size > SMALL_RESULT:
            BUDGET.keep_only(size + len(reply.body))
        elif events.is_backed_up and not await BUDGET.admit_reply(size):
            self._dispatcher.in_flight.cancel_all(stream)  # Its client does not read, and memory is short.
            return None
        await events.event(reply.body)
        return reply


def _endpoint(context: HttpContext, stream_id: str, public_url: str | None) -> bytes:
    # Absolute, as Toolbox's is. Clients refuse one whose origin is not that of the stream.
    host = context.headers.get("host")
    secure = context.scope["scheme"] == "https" or context.headers.get("x-forwarded-proto") == "https"
    base = f"{'https' if secure else 'http'}://{host}" if host else ""
    if public_url and (prefix := path_prefix(public_url)):
        public = urlsplit(public_url)
        # Another Host may be a proxy's name for this server, so only the client knows its origin.
        base = (f"{public.scheme}://{host}" if host == public.netloc else "") + prefix
    path = f"/mcp/{quote(context.group)}" if context.group else "/mcp"
    return f"{base}{path}?{urlencode({**context.url_arguments, 'sessionId': stream_id})}".encode()
