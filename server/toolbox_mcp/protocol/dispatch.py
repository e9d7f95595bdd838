"""From a message on any transport to its reply."""

import contextlib
from typing import Any

import msgspec

from toolbox_mcp import calls
from toolbox_mcp.access import ANONYMOUS, AccessDenied, Caller
from toolbox_mcp.access.described import is_from_author
from toolbox_mcp.budget import BUDGET, SMALL_REQUEST, SMALL_RESULT
from toolbox_mcp.catalog.model import Group
from toolbox_mcp.plugin import ToolError
from toolbox_mcp.protocol import jsonrpc
from toolbox_mcp.protocol.cancellation import SHUTTING_DOWN, CancelScope, InFlight
from toolbox_mcp.protocol.context import (
    MAX_CONCURRENT_REQUESTS,
    InputRequired,
    McpRequest,
    ProtocolOptions,
    RequestContext,
)
from toolbox_mcp.protocol.elicitation import ServerRequests
from toolbox_mcp.protocol.handlers import METHODS, PLAIN_PARAMS
from toolbox_mcp.protocol.jsonrpc import (
    INVALID_REQUEST,
    RequestId,
    Response,
    RpcError,
    RpcMessage,
    internal_error,
)
from toolbox_mcp.protocol.negotiation import negotiate, version_of
from toolbox_mcp.protocol.params import NO_META, Cancelled, NamedCall
from toolbox_mcp.protocol.replicas import Replicas
from toolbox_mcp.protocol.results import RpcResult
from toolbox_mcp.protocol.subscriptions import Notifier, Subscriber
from toolbox_mcp.runtime import Runtime, Snapshot
from toolbox_mcp.telemetry import RequestSpan

MAX_BATCH = 16

_NULL = msgspec.Raw(b"null")
_CANCELLED = msgspec.json.Decoder(Cancelled)


class Dispatcher:
    def __init__(self, runtime: Runtime, options: ProtocolOptions) -> None:
        self._runtime = runtime
        self.options = options
        self.in_flight = InFlight()
        self.server_requests = ServerRequests()
        self.notifier = Notifier(runtime)

    async def receive(self, text: bytes, context: RequestContext, busy: bool = False) -> Response | None:
        """None when no reply is due. A `busy` connection still delivers answers and cancellations."""
        try:
            if len(text) > SMALL_REQUEST:
                await jsonrpc.make_room(text)
            message = jsonrpc.read_message(text)
            if isinstance(message, list):
                return await self._receive_batch(message, context, busy)
        except RpcError as error:
            return await self.refuse(error, context)
        try:
            if message.id is None or message.method is None:
                await self._receive_one_way(message, context)
                return None
            if busy:
                reason = (
                    f"{MAX_CONCURRENT_REQUESTS} requests are in progress on this connection; wait for one"
                )
                raise RpcError(INVALID_REQUEST, reason, status=429)
            if self.in_flight.is_shut:
                raise RpcError(jsonrpc.REQUEST_CANCELLED, SHUTTING_DOWN)
            with CancelScope(self.in_flight, context, message.id) as scope:
                return await self._answer(message.id, message.method, message.params, context, scope)
            # HTTP must send something. Elsewhere a request that its client cancelled gets no response.
            cancelled = RpcError(jsonrpc.REQUEST_CANCELLED, scope.message)
            return cancelled.reply(message.id) if context.routed or self.in_flight.is_shut else None
        except RpcError as error:
            return error.reply(message.id)
        except Exception as crash:
            return internal_error(crash, has_secrets=True).reply(message.id)

    async def refuse(self, error: RpcError, context: RequestContext) -> Response:
        """The reply to a request that could not be read. A missing token is the first thing to mend."""
        try:
            with self._runtime.snapshot as snapshot:
                await identify(snapshot, context)
        except RpcError as challenge:
            return challenge.reply()
        return error.reply()

    async def admit(self, context: RequestContext) -> Caller:
        """Check a request that carries no message."""
        with self._runtime.snapshot as snapshot:
            caller = await identify(snapshot, context)
            _find_group(snapshot, context, status=404)
            return caller

    async def relay_notifications(self, context: RequestContext, caller: Caller) -> bool:
        """Tell a session of changes to the catalog. False if it was the client that left."""
        with CancelScope(self.in_flight, context, None, caller.id) as scope:
            await self.notifier.relay(Subscriber.for_session(context, caller))
        return not scope.stopped

    async def _receive_batch(
        self, members: list[msgspec.Raw], context: RequestContext, busy: bool
    ) -> Response | None:
        if not (version_of(context).batches and 0 < len(members) <= MAX_BATCH):
            raise RpcError(INVALID_REQUEST, f"only MCP 2025-03-26 has batches, of 1 to {MAX_BATCH} messages")
        await self.admit(context)
        replies = []
        for member in map(bytes, members):
            if member.startswith(b"["):
                replies.append(RpcError(INVALID_REQUEST, "a batch cannot hold a batch").reply().body)
            elif reply := await self.receive(member, context, busy):
                replies.append(reply.body)
                BUDGET.keep_for_batch(len(reply.body))
        return Response(b"[%b]" % b",".join(replies)) if replies else None

    async def _receive_one_way(self, message: RpcMessage, context: RequestContext) -> None:
        """Handle a notification, or a client's response."""
        caller = await self.admit(context)
        if message.method is None:
            if message.result is msgspec.UNSET and message.error is msgspec.UNSET:
                raise RpcError(INVALID_REQUEST, "the message has no method")
            is_taken = self.server_requests.deliver(caller.id, message)
            if not is_taken and context.routed and not await self._forward(message, context, caller.id):
                reason = (
                    "no request awaits this response; replicas must share a stateKey and reach each other"
                )
                raise RpcError(INVALID_REQUEST, reason, status=400)
        elif message.method == "notifications/cancelled":
            with contextlib.suppress(RpcError):
                cancelled = jsonrpc.read_value(message.params, _CANCELLED, "params")
                self.in_flight.cancel(context, caller.id, cancelled.request_id)

    def _replicas(self, own_url: str | None = None) -> Replicas:
        return Replicas(self._runtime.snapshot.catalog.settings.state_key, own_url)

    async def _forward(self, response: RpcMessage, context: RequestContext, caller_id: str) -> bool:
        replicas = self._replicas(context.own_url)
        return await replicas.forward(str(response.id), caller_id, jsonrpc.encode(response))

    def receive_forwarded(self, sealed: bytes) -> bool:
        """Whether it is from a replica, and a call here was waiting for it."""
        opened = self._replicas().open("answer", sealed)
        if opened is None:
            return False
        caller_id, text = opened
        response = jsonrpc.read_message(text)
        return isinstance(response, RpcMessage) and self.server_requests.deliver(caller_id, response)

    async def give_up_ticket(self, sealed: bytes) -> bytes | None:
        """For a replica that has the answer to a confirmation. Its receipt, if the ticket was still good."""
        guard = self._runtime.snapshot.guard
        opened = self._replicas().open("ticket", sealed)
        if opened is None or guard.store:
            return None
        ticket, receipt = opened
        return receipt if await guard.confirmations.take(ticket) else None

    async def _answer(
        self, request_id: RequestId, name: str, text: msgspec.Raw, context: RequestContext, scope: CancelScope
    ) -> Response:
        method = METHODS.get(name)
        if method and method.lists_tools:
            await self._runtime.settle()
        with self._runtime.snapshot as snapshot:
            caller = await identify(snapshot, context) if snapshot.guard.reads_headers else ANONYMOUS
            scope.caller_id = caller.id
            decoder = method.params if method else PLAIN_PARAMS
            try:
                params = decoder.decode(text)
            except ValueError:
                params = _read_odd_params(text, decoder, name, context)
            meta = params.meta or NO_META
            version = negotiate(context, name, meta)
            group = _find_group(snapshot, context)
            known_name = name if method else ""
            with RequestSpan(
                known_name,
                version.name,
                context.transport,
                context.group,
                "",
                request_id,
                meta.for_telemetry(),
            ) as span:
                request = McpRequest(
                    id=request_id,
                    method=name,
                    params=params,
                    version=version,
                    context=context,
                    caller=caller,
                    runtime=self._runtime,
                    snapshot=snapshot,
                    group=group,
                    options=self.options,
                    server_requests=self.server_requests,
                    span=span,
                )
                try:
                    if method is None or method.stateless not in (None, version.stateless):
                        raise _unknown_method(name, context, version.stateless)
                    result = await method.answer(request)
                except InputRequired as pause:
                    result = pause.result
                except Exception as error:
                    raise _as_rpc_error(error, request) from None
        if isinstance(result, Subscriber):
            # A subscriber outlives any snapshot, and must not keep one in memory.
            del request, snapshot, group
            await self.notifier.relay(result)
            result = RpcResult(meta=result.tag)
        body = result.response(request_id, version)
        # A call has had its room from the pipeline, and may have written.
        if len(body) > SMALL_RESULT and name != "tools/call" and not await BUDGET.admit_reply(len(body)):
            raise jsonrpc.no_room()
        return Response(body)


async def identify(snapshot: Snapshot, context: RequestContext) -> Caller:
    try:
        return await calls.identify(snapshot, context.headers, context.route)
    except AccessDenied as refusal:
        raise RpcError(-refusal.status, refusal.message, None, refusal.status, refusal.headers) from None


def _as_rpc_error(error: Exception, request: McpRequest) -> RpcError:
    if isinstance(error, AccessDenied):
        message = error.message
        if request.runtime.is_preview and request.is_web_ui and is_from_author(request.context.headers):
            message += f"\nThe rule is {error.rule}, and you are calling as {request.caller.id}."
        error = RpcError(INVALID_REQUEST, message, None, error.status, error.headers)
    elif isinstance(error, calls.NotFound | calls.InvalidParams):
        error = RpcError(jsonrpc.INVALID_PARAMS, str(error))
    elif isinstance(error, ToolError):  # Of a prompt or a resource. A tool's is a result.
        error = RpcError(jsonrpc.INTERNAL_ERROR, str(error))
    elif not isinstance(error, RpcError):
        params = request.params
        error = internal_error(error, isinstance(params, NamedCall) and bool(params.secure_arguments))
    request.span.fail(error.code)
    return error


def _read_odd_params(
    text: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[Any], name: str, context: RequestContext
) -> Any:
    """Null stands for none. Anything else gets the error that explains it best."""
    text = b"{}" if text == _NULL else text
    try:
        return jsonrpc.read_value(text, decoder, "params")
    except RpcError:
        # A wrong version, or a method that the version lacks, is the better explanation.
        version = negotiate(context, name, jsonrpc.read_value(text, PLAIN_PARAMS, "params").meta or NO_META)
        if METHODS[name].stateless not in (None, version.stateless):
            raise _unknown_method(name, context, version.stateless) from None
        raise


def _unknown_method(name: str, context: RequestContext, stateless: bool) -> RpcError:
    # To a client with a session, 404 would mean that the session has expired.
    status = 200 if context.session and not (stateless and context.routed) else 404
    return RpcError(jsonrpc.METHOD_NOT_FOUND, f"invalid method {jsonrpc.shorten(name)}", status=status)


def _find_group(snapshot: Snapshot, context: RequestContext, status: int = 200) -> Group:
    group = snapshot.catalog.groups.get(context.group)
    if group is None:
        raise RpcError(
            INVALID_REQUEST, f'toolset "{jsonrpc.shorten(context.group)}" does not exist', status=status
        )
    return group
