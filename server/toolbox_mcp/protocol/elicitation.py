"""Asking the client for input: elicitation, sampling and roots.

On the handshake versions the server sends a request and waits. On the stateless ones the call ends with its
questions and a signed state, which the client brings back with the answers, so any replica can continue.
"""

import asyncio
import base64
import hmac
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import msgspec
from pydantic import SecretStr

from toolbox_mcp.access.confirmations import ANSWER_SECONDS
from toolbox_mcp.plugin import InputRequest, ToolError
from toolbox_mcp.protocol import jsonrpc
from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, RpcError, RpcMessage
from toolbox_mcp.protocol.params import JsonObject
from toolbox_mcp.protocol.sessions import declares
from toolbox_mcp.protocol.versions import Version

_PROCESS_KEY = secrets.token_bytes(32)
_STATE_FORMAT = 2
"""It is signed, so that during an upgrade no replica honours a state that it would misread."""


class _Elicited(msgspec.Struct):
    action: str
    content: JsonObject | None = None


class _Sampled(msgspec.Struct):
    role: str
    model: str
    content: JsonObject | list[JsonObject]


class _Roots(msgspec.Struct):
    roots: list[JsonObject]


_ANSWER_SHAPES = {"elicitation/create": _Elicited, "sampling/createMessage": _Sampled, "roots/list": _Roots}
_ANSWER = msgspec.json.Decoder(JsonObject)


def missing_capabilities(
    requests: Mapping[str, InputRequest], capabilities: Mapping[str, Any], version: Version
) -> JsonObject:
    """What the client would have to declare, in the shape of its capabilities."""
    missing: JsonObject = {}
    for request in requests.values():
        feature = request.method.partition("/")[0]
        if feature not in version.client_features or not declares(capabilities, feature):
            missing.setdefault(feature, {})
        elif feature == "elicitation":
            modes = capabilities[feature].keys() & {"form", "url"} or {"form"}
            if (mode := request.params.get("mode", "form")) not in modes:
                missing.setdefault(feature, {})[mode] = {}
    return missing


def checked_answer(key: str, request: InputRequest, answer: JsonObject) -> JsonObject:
    try:
        msgspec.convert(answer, _ANSWER_SHAPES[request.method])
    except msgspec.ValidationError as error:
        raise RpcError(
            INVALID_PARAMS, f"the answer to {key} is no {request.method} result: {error}"
        ) from None
    return answer


# The handshake versions


class ServerRequests:
    """Requests sent to clients. Only the caller who was asked can answer, under an id that it alone knows."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, jsonrpc.RequestId | None], asyncio.Future[RpcMessage]] = {}
        self._abandoned: str | None = None

    async def ask(
        self, push: Callable[[bytes], Awaitable[None]], caller_id: str, request: InputRequest, request_id: str
    ) -> JsonObject:
        if self._abandoned:
            raise ToolError(f"{self._abandoned} before {request.method} was answered")
        answered = self._waiting[caller_id, request_id] = asyncio.get_running_loop().create_future()
        try:
            await push(jsonrpc.request(request_id, request.method, request.params))
            async with asyncio.timeout(ANSWER_SECONDS):
                response = await answered
        except TimeoutError:
            raise ToolError(f"the client did not answer {request.method} in {ANSWER_SECONDS} s") from None
        finally:
            del self._waiting[caller_id, request_id]
        if response.result is msgspec.UNSET:
            if self._abandoned:
                raise ToolError(f"{self._abandoned} before {request.method} was answered")
            raise ToolError(f"the client did not answer {request.method}")
        return jsonrpc.read_value(response.result, _ANSWER, "answer")

    def deliver(self, caller_id: str, response: RpcMessage) -> bool:
        answered = self._waiting.get((caller_id, response.id))
        if answered is None or answered.done():
            return False
        answered.set_result(response)
        return True

    def abandon(self, reason: str = "the client left") -> None:
        """No answer can arrive any more."""
        self._abandoned = reason
        for answered in self._waiting.values():
            if not answered.done():
                answered.set_result(RpcMessage("2.0"))


# The stateless versions


class Ticket(msgspec.Struct, frozen=True):
    """What makes a confirmation good once, and for one `definition` of its tool."""

    id: str
    definition: str
    effect: str = ""
    """A keyed digest of what the question showed beside its text."""


class RequestState(msgspec.Struct, frozen=True):
    """The questions that are open, and the answers to earlier ones."""

    asked: list[str]
    answers: dict[str, JsonObject]
    expires: float = msgspec.field(default_factory=lambda: time.time() + ANSWER_SECONDS)
    ticket: Ticket | None = None
    """Set when a confirmation is among them."""


def signing_key(state_key: SecretStr | None) -> bytes:
    return state_key.get_secret_value().encode() if state_key else _PROCESS_KEY


class StateSigner:
    """`subject` is what the state is good for. It is signed but not sent, since it may hold secrets."""

    def __init__(self, key: bytes, subject: Sequence[Any]) -> None:
        self._key = hmac.digest(key, msgspec.json.encode((_STATE_FORMAT, subject), order="sorted"), "sha256")

    def seal(self, carried: RequestState) -> str:
        payload = base64.urlsafe_b64encode(msgspec.json.encode(carried))
        return (payload + b"." + self._signature(payload)).decode()

    def open(self, state: str) -> RequestState:
        payload, _, signature = state.encode().partition(b".")
        if not hmac.compare_digest(signature, self._signature(payload)):
            raise RpcError(
                INVALID_PARAMS,
                "requestState was not issued for this caller and these arguments; retry without it",
            )
        carried = msgspec.json.decode(base64.urlsafe_b64decode(payload), type=RequestState)
        if carried.expires < time.time():
            raise RpcError(INVALID_PARAMS, "requestState has expired; retry without it")
        return carried

    def _signature(self, payload: bytes) -> bytes:
        return hmac.digest(self._key, payload, "sha256").hex().encode()
