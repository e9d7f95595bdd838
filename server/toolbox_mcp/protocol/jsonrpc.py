"""JSON-RPC messages: their errors, reading them within limits, and writing them."""

import asyncio
import logging
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from toolbox_mcp.budget import BUDGET, BUSY, SMALL_REQUEST, SMALL_RESULT
from toolbox_mcp.calls.outcomes import with_notice
from toolbox_mcp.plugin.errors import ToolboxError

logger = logging.getLogger(__name__)

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

MAX_NESTING = 64
MAX_VALUES = 250_000

RequestId = int | str
T = TypeVar("T")

encode = msgspec.json.Encoder().encode


class RpcMessage(msgspec.Struct, gc=False):
    """A request, a notification or a response. `params` stays encoded until the method is known."""

    jsonrpc: Literal["2.0"]
    id: RequestId | None = None
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw | UnsetType = UNSET
    error: Raw | UnsetType = UNSET


class Response(msgspec.Struct):
    """An encoded response, with the status and headers that it has on HTTP."""

    body: bytes
    status: int = 200
    headers: Mapping[str, str] | None = None


# Errors


@dataclass(eq=False)
class RpcError(ToolboxError):
    code: int
    message: str
    data: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    request_id: RequestId | None = None
    """For a message that could not be read beyond its id."""

    def __str__(self) -> str:
        return self.message

    def reply(self, request_id: RequestId | None = None) -> Response:
        error = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        request_id = self.request_id if request_id is None else request_id
        known_id = {} if request_id is None else {"id": request_id}
        return Response(encode({"jsonrpc": "2.0", **known_id, "error": error}), self.status, self.headers)


def too_large(limit: int) -> RpcError:
    return RpcError(PARSE_ERROR, f"the request exceeds {limit} bytes, the limit of --http-max-request-bytes")


def no_room(request_id: RequestId | None = None) -> RpcError:
    return RpcError(INVALID_REQUEST, BUSY, None, 503, {"Retry-After": "1"}, request_id)


def internal_error(crash: Exception, has_secrets: bool) -> RpcError:
    """Log a bug, ours or a plugin's, and return what the client is told of it.

    With `has_secrets`, the exception's message is left out: it may quote a secure argument or a token.
    """
    if has_secrets:
        frames = "".join(traceback.format_tb(crash.__traceback__))
        logger.error(
            "a request failed\nTraceback (most recent call last):\n%s%s", frames, type(crash).__name__
        )
    else:
        logger.error("a request failed", exc_info=crash)
    return RpcError(INTERNAL_ERROR, with_notice("internal error; see the server's log", crash))


def shorten(text: str) -> str:
    """Bound a caller's text before an error repeats it."""
    return text if len(text) <= 200 else f"{text[:200]}…"


# Reading


class _Identified(msgspec.Struct):
    id: RequestId | None = None


_MESSAGE = msgspec.json.Decoder(RpcMessage | list[Raw])

_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_BRACKETS = bytes(set(range(256)) - _STEPS.keys())
_NOT_SEPARATORS = bytes(set(range(256)) - set(b",:"))
_TURN = asyncio.Lock()
_REQUEST_COPIES = 6
_VALUE_BYTES = 80
_TOO_MANY = f"the request holds more than {MAX_VALUES} keys and values"


async def make_room(text: bytes) -> None:
    """Have the budget cover a request, with what decoding and running it will take. Raises RpcError."""
    if len(text) > SMALL_REQUEST:
        cost = _REQUEST_COPIES * len(text)
        await _take_turn(text, cost)
        values = len(text.translate(None, _NOT_SEPARATORS))
        await _take_turn(text, cost + _VALUE_BYTES * min(MAX_VALUES, values))


async def _take_turn(text: bytes, cost: int) -> None:
    is_modest = len(text) <= SMALL_RESULT
    if not await BUDGET.admit_request(cost, len(text), is_modest):
        raise no_room(_find_id(text))
    if not is_modest:
        # Each pass over a large text takes milliseconds. Other calls get their turn between two.
        async with _TURN:
            await asyncio.sleep(0.002)


def read_message(text: bytes) -> RpcMessage | list[Raw]:
    """One message, or the still encoded members of a batch."""
    if reason := excess(text):
        raise RpcError(INVALID_REQUEST, reason, request_id=_find_id(text))
    try:
        message: RpcMessage | list[Raw] = _MESSAGE.decode(text)
    except msgspec.ValidationError as error:
        reason = f"not a JSON-RPC 2.0 message: {shorten(str(error))}"
        raise RpcError(INVALID_REQUEST, reason, request_id=_find_id(text)) from None
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"the request is not valid JSON: {error}") from None
    return message


def read_value(text: bytes | Raw, decoder: msgspec.json.Decoder[T], what: str) -> T:
    """Decode part of a message."""
    try:
        return decoder.decode(text)
    except ValueError as error:
        raise RpcError(INVALID_PARAMS, f"invalid {what}: {shorten(str(error))}") from None


def excess(text: bytes) -> str | None:
    """Which limit on its shape the text exceeds. Ask before decoding it.

    Nesting could overflow the stack of any later step, and tiny values take twenty times their size
    in memory.
    """
    if len(text) <= MAX_VALUES and text.count(b"{") + text.count(b"[") <= MAX_NESTING:
        return None
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 2 * MAX_VALUES:
        return _TOO_MANY
    outside_strings = b"".join(unescaped.split(b'"')[::2])
    brackets = outside_strings.translate(None, _NOT_BRACKETS)
    if outside_strings.count(b",") + outside_strings.count(b":") + len(brackets) // 2 > MAX_VALUES:
        return _TOO_MANY
    if max(accumulate(map(_STEPS.__getitem__, brackets)), default=0) > MAX_NESTING:
        return f"the request is nested more than {MAX_NESTING} levels deep"
    return None


def _find_id(text: bytes) -> RequestId | None:
    try:
        return msgspec.json.decode(text, type=_Identified).id
    except (ValueError, RecursionError):
        return None


# Writing


def notification(method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def request(request_id: RequestId, method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": dict(params)})
