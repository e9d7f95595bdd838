"""Questions for the client: whether it can answer them, and waiting for it on the handshake versions."""

import asyncio
import secrets
from collections.abc import Mapping
from typing import Any

import msgspec

from toolbox_mcp.plugin import InputRequest, ToolError
from toolbox_mcp.protocol import jsonrpc
from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, Message, RpcError
from toolbox_mcp.protocol.link import Link
from toolbox_mcp.protocol.params import JsonObject
from toolbox_mcp.protocol.sessions import declares
from toolbox_mcp.protocol.state import ANSWER_SECONDS
from toolbox_mcp.protocol.versions import Version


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


class OpenQuestions:
    """Requests sent to clients. Only the caller who was asked can answer, under an id that it alone knows."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, jsonrpc.RequestId | None], asyncio.Future[Message]] = {}
        self._abandoned = False

    async def ask(self, link: Link, caller_id: str, request: InputRequest) -> JsonObject:
        if self._abandoned:
            raise ToolError(f"the client left before it could answer {request.method}")
        request_id = secrets.token_hex(16)
        answered = self._waiting[caller_id, request_id] = asyncio.get_running_loop().create_future()
        try:
            await link.push(jsonrpc.request(request_id, request.method, request.params))
            async with asyncio.timeout(ANSWER_SECONDS):
                response = await answered
        except TimeoutError:
            raise ToolError(f"the client did not answer {request.method} in {ANSWER_SECONDS} s") from None
        finally:
            del self._waiting[caller_id, request_id]
        if response.result is msgspec.UNSET:
            raise ToolError(f"the client did not answer {request.method}")
        return jsonrpc.read_value(response.result, _ANSWER, "answer")

    def deliver(self, caller_id: str, response: Message) -> bool:
        answered = self._waiting.get((caller_id, response.id))
        if answered is None or answered.done():
            return False
        answered.set_result(response)
        return True

    def abandon(self) -> None:
        """No answer can arrive any more."""
        self._abandoned = True
        for answered in self._waiting.values():
            if not answered.done():
                answered.set_result(Message("2.0"))
