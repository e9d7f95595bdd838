"""JSON-RPC messages: reading them, writing them, and their errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from toolbox_mcp.protocol.shape import excess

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

RequestId = int | str
T = TypeVar("T")

encode = msgspec.json.Encoder().encode


class Message(msgspec.Struct, gc=False):
    """A request, a notification or a response. `params` stays encoded until the method is known."""

    jsonrpc: Literal["2.0"]
    id: RequestId | None = None
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw | UnsetType = UNSET
    error: Raw | UnsetType = UNSET


class Reply(msgspec.Struct):
    """An encoded response, with the status and headers that it has on HTTP."""

    body: bytes
    status: int = 200
    headers: Mapping[str, str] | None = None


@dataclass(eq=False)
class RpcError(Exception):
    code: int
    message: str
    data: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    request_id: RequestId | None = None
    """For a message that could not be read beyond its id."""

    def __str__(self) -> str:
        return self.message

    def reply(self, request_id: RequestId | None = None) -> Reply:
        error = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        request_id = self.request_id if request_id is None else request_id
        known_id = {} if request_id is None else {"id": request_id}
        return Reply(encode({"jsonrpc": "2.0", **known_id, "error": error}), self.status, self.headers)


class _Identified(msgspec.Struct):
    id: RequestId | None = None


_MESSAGE = msgspec.json.Decoder(Message | list[Raw])


def too_large(limit: int) -> RpcError:
    return RpcError(PARSE_ERROR, f"the request exceeds {limit} bytes, the limit of --http-max-request-bytes")


def read_message(text: bytes) -> Message | list[Raw]:
    """One message, or the still encoded members of a batch."""
    if reason := excess(text):
        raise RpcError(INVALID_REQUEST, reason, request_id=_find_id(text))
    try:
        message: Message | list[Raw] = _MESSAGE.decode(text)
    except msgspec.ValidationError as error:
        reason = f"not a JSON-RPC 2.0 message: {shorten(str(error))}"
        raise RpcError(INVALID_REQUEST, reason, request_id=_find_id(text)) from None
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"the request is not valid JSON: {error}") from None
    return message


def _find_id(text: bytes) -> RequestId | None:
    try:
        return msgspec.json.decode(text, type=_Identified).id
    except (ValueError, RecursionError):
        return None


def read_value(text: bytes | Raw, decoder: msgspec.json.Decoder[T], what: str) -> T:
    """Decode part of a message."""
    try:
        return decoder.decode(text)
    except ValueError as error:
        raise RpcError(INVALID_PARAMS, f"invalid {what}: {shorten(str(error))}") from None


def shorten(text: str) -> str:
    """Bound a caller's text before an error repeats it."""
    return text if len(text) <= 200 else f"{text[:200]}…"


def notification(method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def request(request_id: RequestId, method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": dict(params)})
