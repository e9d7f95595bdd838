"""JSON-RPC messages: reading them, writing them, and their errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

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


@dataclass(slots=True)
class Reply:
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
_TOO_DEEP = f"the request is nested more than {MAX_NESTING} levels deep"


def too_large(limit: int) -> RpcError:
    return RpcError(PARSE_ERROR, f"the request exceeds {limit} bytes, the limit of --http-max-request-bytes")


def read_message(text: bytes | Raw) -> Message | list[Raw]:
    """One message, or the still encoded members of a batch."""
    try:
        message: Message | list[Raw] = _MESSAGE.decode(text)
    except msgspec.ValidationError as error:
        reason = f"not a JSON-RPC 2.0 message: {shorten(str(error))}"
        raise RpcError(INVALID_REQUEST, reason, request_id=_find_id(text)) from None
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"the request is not valid JSON: {error}") from None
    except RecursionError:
        raise RpcError(PARSE_ERROR, _TOO_DEEP) from None
    return message


def _find_id(text: bytes | Raw) -> RequestId | None:
    try:
        return msgspec.json.decode(text, type=_Identified).id
    except (ValueError, RecursionError):
        return None


def read_value(text: bytes, decoder: msgspec.json.Decoder[T], what: str) -> T:
    """Decode part of a request. Its nesting is bounded, so that no later step can overflow the stack."""
    try:
        if text.count(b"{") + text.count(b"[") > MAX_NESTING and _is_too_deep(msgspec.json.decode(text)):
            raise RpcError(INVALID_PARAMS, _TOO_DEEP)
        return decoder.decode(text)
    except ValueError as error:
        raise RpcError(INVALID_PARAMS, f"invalid {what}: {shorten(str(error))}") from None
    except RecursionError:
        raise RpcError(INVALID_PARAMS, _TOO_DEEP) from None


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
    return bool(level)


def shorten(text: str) -> str:
    """Bound a caller's text before an error repeats it."""
    return text if len(text) <= 200 else f"{text[:200]}…"


def notification(method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def request(request_id: RequestId, method: str, params: Mapping[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "id": request_id, "method": method, "params": dict(params)})
