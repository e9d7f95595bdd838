"""From a message on any transport to its reply."""

import contextlib
from typing import Any

import msgspec

from toolbox_mcp import calls
from toolbox_mcp.access import ANONYMOUS, Caller, Refused
from toolbox_mcp.catalog.entries import Group
from toolbox_mcp.protocol import jsonrpc
from toolbox_mcp.protocol.crashes import internal_error
from toolbox_mcp.protocol.exchange import Exchange, InputRequired
from toolbox_mcp.protocol.jsonrpc import INVALID_REQUEST, Message, Reply, RequestId, RpcError
from toolbox_mcp.protocol.link import MAX_CONCURRENT_REQUESTS, Link
from toolbox_mcp.protocol.methods import METHODS, PLAIN_PARAMS
from toolbox_mcp.protocol.negotiation import negotiate, version_of
from toolbox_mcp.protocol.notices import Listener, Notices
from toolbox_mcp.protocol.options import Options
from toolbox_mcp.protocol.params import NO_META, Cancelled
from toolbox_mcp.protocol.questions import OpenQuestions
from toolbox_mcp.protocol.results import Result
from toolbox_mcp.protocol.running import Job, Running
from toolbox_mcp.runtime import Runtime, Snapshot
from toolbox_mcp.telemetry import Operation

MAX_BATCH = 16

_NULL = msgspec.Raw(b"null")
_CANCELLED = msgspec.json.Decoder(Cancelled)


class Dispatcher:
    def __init__(self, runtime: Runtime, options: Options) -> None:
        self._runtime = runtime
        self.options = options
        self.running = Running()
        self.questions = OpenQuestions()
        self.notices = Notices(runtime)

    async def receive(self, text: bytes, link: Link, busy: bool = False) -> Reply | None:
        """None when no reply is due. A `busy` link still delivers answers and cancellations."""
        try:
            message = jsonrpc.read_message(text)
            if isinstance(message, list):
                return await self._receive_batch(message, link, busy)
        except RpcError as error:
            return await self.refuse(error, link)
        try:
            if message.id is None or message.method is None:
                await self._take_note(message, link)
                return None
            if busy:
                reason = (
                    f"{MAX_CONCURRENT_REQUESTS} requests are in progress on this connection; wait for one"
                )
                raise RpcError(INVALID_REQUEST, reason, status=429)
            with Job(self.running, link, message.id) as job:
                return await self._answer(message.id, message.method, message.params, job)
            # HTTP must send something. Elsewhere a cancelled request gets no response.
            return RpcError(jsonrpc.REQUEST_CANCELLED, "cancelled").reply(message.id) if link.routed else None
        except RpcError as error:
            return error.reply(message.id)
        except Exception as crash:
            return internal_error(crash, has_secrets=True).reply(message.id)

    async def refuse(self, error: RpcError, link: Link) -> Reply:
        """The reply to a request that could not be read. A missing token is the first thing to mend."""
        try:
            with self._runtime.snapshot as snapshot:
                await identify(snapshot, link)
        except RpcError as challenge:
            return challenge.reply()
        return error.reply()

    async def admit(self, link: Link) -> Caller:
        """Check a request that carries no message."""
        with self._runtime.snapshot as snapshot:
            caller = await identify(snapshot, link)
            _find_group(snapshot, link, status=404)
            return caller

    async def relay_notices(self, link: Link, caller: Caller) -> bool:
        """Tell a session of changes to the catalog. False if it was the client that left."""
        with Job(self.running, link, None, caller.id) as job:
            await self.notices.relay(Listener.for_session(link, caller))
        return not job.stopped

    async def _receive_batch(self, members: list[msgspec.Raw], link: Link, busy: bool) -> Reply | None:
        if not (version_of(link).batches and 0 < len(members) <= MAX_BATCH):
            raise RpcError(INVALID_REQUEST, f"only MCP 2025-03-26 has batches, of 1 to {MAX_BATCH} messages")
        await self.admit(link)
        replies = []
        for member in map(bytes, members):
            if member.startswith(b"["):
                replies.append(RpcError(INVALID_REQUEST, "a batch cannot hold a batch").reply().body)
            elif reply := await self.receive(member, link, busy):
                replies.append(reply.body)
        return Reply(b"[%b]" % b",".join(replies)) if replies else None

    async def _take_note(self, message: Message, link: Link) -> None:
        """Handle a notification, or a client's response."""
        caller = await self.admit(link)
        if message.method is None:
            if message.result is msgspec.UNSET and message.error is msgspec.UNSET:
                raise RpcError(INVALID_REQUEST, "the message has no method")
            if not self.questions.deliver(caller.id, message) and link.routed:
                reason = "no request awaits this response; with several replicas, turn on session affinity"
                raise RpcError(INVALID_REQUEST, reason, status=400)
        elif message.method == "notifications/cancelled":
            with contextlib.suppress(RpcError):
                cancelled = jsonrpc.read_value(message.params, _CANCELLED, "params")
                self.running.cancel(link, caller.id, cancelled.request_id)

    async def _answer(self, request_id: RequestId, name: str, text: msgspec.Raw, job: Job) -> Reply:
        link = job.link
        method = METHODS.get(name)
        if method and method.lists_tools:
            await self._runtime.settle()
        with self._runtime.snapshot as snapshot:
            caller = await identify(snapshot, link) if snapshot.guard.reads_headers else ANONYMOUS
            job.caller_id = caller.id
            decoder = method.params if method else PLAIN_PARAMS
            params = _read_params(text, decoder, name, link)
            meta = params.meta or NO_META
            version = negotiate(link, name, meta)
            group = _find_group(snapshot, link)
            with Operation(
                name if method else "", version.name, link.transport, link.group, "", request_id,
                meta.for_telemetry(),
            ) as operation:  # fmt: skip
                exchange = Exchange(
                    request_id, name, params, meta, version, link, caller, snapshot, group, self.options,
                    self.questions, operation,
                )  # fmt: skip
                try:
                    if method is None or method.stateless not in (None, version.stateless):
                        raise _unknown_method(name, link, version.stateless)
                    result = await method.answer(exchange)
                except InputRequired as pause:
                    result = pause.result
                except Exception as error:
                    raise _failure(error, exchange) from None
        if isinstance(result, Listener):
            # A listener outlives any snapshot, and must not keep one in memory.
            del exchange, snapshot, group
            await self.notices.relay(result)
            result = Result(meta=result.tag)
        return Reply(result.response(request_id, version))


async def identify(snapshot: Snapshot, link: Link) -> Caller:
    try:
        return await calls.identify(snapshot, link.headers)
    except Refused as refusal:
        raise RpcError(-refusal.status, refusal.message, None, refusal.status, refusal.headers) from None


def _failure(error: Exception, exchange: Exchange) -> RpcError:
    if isinstance(error, Refused):
        error = RpcError(INVALID_REQUEST, error.message, None, error.status, error.headers)
    elif not isinstance(error, RpcError):
        error = internal_error(error, bool(getattr(exchange.params, "secure_arguments", None)))
    exchange.operation.fail(error.code)
    return error


def _read_params(text: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[Any], name: str, link: Link) -> Any:
    text = b"{}" if text == _NULL else text
    try:
        return jsonrpc.read_value(text, decoder, "params")
    except RpcError:
        # A wrong version, or a method that the version lacks, is the better explanation.
        version = negotiate(link, name, jsonrpc.read_value(text, PLAIN_PARAMS, "params").meta or NO_META)
        if METHODS[name].stateless not in (None, version.stateless):
            raise _unknown_method(name, link, version.stateless) from None
        raise


def _unknown_method(name: str, link: Link, stateless: bool) -> RpcError:
    # To a client with a session, 404 would mean that the session has expired.
    status = 200 if link.session and not (stateless and link.routed) else 404
    return RpcError(jsonrpc.METHOD_NOT_FOUND, f"invalid method {jsonrpc.shorten(name)}", status=status)


def _find_group(snapshot: Snapshot, link: Link, status: int = 200) -> Group:
    group = snapshot.catalog.groups.get(link.group)
    if group is None:
        raise RpcError(
            INVALID_REQUEST, f'toolset "{jsonrpc.shorten(link.group)}" does not exist', status=status
        )
    return group
