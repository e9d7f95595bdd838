"""The state of a multi-round-trip request. The client carries it, so any replica can continue."""

import base64
import hmac
import secrets
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, RpcError
from toolbox_mcp.protocol.params import JsonObject

ANSWER_SECONDS = 600
PROCESS_KEY = secrets.token_bytes(32)


class Progress(msgspec.Struct, frozen=True):
    """The questions that are open, and the answers to earlier ones."""

    asked: list[str]
    answers: dict[str, JsonObject]
    expires: float = msgspec.field(default_factory=lambda: time.time() + ANSWER_SECONDS)


class StateSigner:
    """`subject` is what the state is good for. It is signed but not sent, since it may hold secrets."""

    def __init__(self, key: bytes, subject: Sequence[Any]) -> None:
        self._key = hmac.digest(key, msgspec.json.encode(subject, order="sorted"), "sha256")

    def seal(self, progress: Progress) -> str:
        payload = base64.urlsafe_b64encode(msgspec.json.encode(progress))
        return (payload + b"." + self._signature(payload)).decode()

    def open(self, state: str) -> Progress:
        payload, _, signature = state.encode().partition(b".")
        if not hmac.compare_digest(signature, self._signature(payload)):
            raise RpcError(
                INVALID_PARAMS,
                "requestState was not issued for this caller and these arguments; retry without it",
            )
        progress = msgspec.json.decode(base64.urlsafe_b64decode(payload), type=Progress)
        if progress.expires < time.time():
            raise RpcError(INVALID_PARAMS, "requestState has expired; retry without it")
        return progress

    def _signature(self, payload: bytes) -> bytes:
        return hmac.digest(self._key, payload, "sha256").hex().encode()
