"""Takes a client's answer to the replica that asked, since a Service may hand it to any of them.

The id of a question holds its replica's address. That and the forwarded answer are encrypted with the
replicas' `stateKey`, so a client can neither read an address nor choose one.
"""

import base64
import hmac
import logging
import secrets
from typing import TYPE_CHECKING

import msgspec
from pydantic import SecretStr

from toolbox_mcp.access.confirmations import ANSWER_SECONDS

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

log = logging.getLogger(__name__)

ANSWER_PATH = "/replica/answer"
TICKET_PATH = "/replica/ticket"
_PATIENCE = 5.0
_LIFETIME = 2 * ANSWER_SECONDS
"""With room for clocks that differ. Later, an address may be that of somebody else's pod."""


class Replicas:
    def __init__(self, state_key: SecretStr) -> None:
        self._ids = _cipher(state_key, b"question")
        self._answers = _cipher(state_key, b"answer")
        self._tickets = _cipher(state_key, b"ticket")

    def question_id(self, own_url: str) -> str:
        """Never the same twice."""
        return self._ids.encrypt(own_url.encode()).decode()

    def asker(self, question_id: str) -> str | None:
        url = _decrypt(self._ids, question_id)
        return url.decode() if url else None

    async def forward(self, url: str, caller_id: str, response: bytes) -> bool:
        """Whether a call there was waiting for the response."""
        sealed = self._answers.encrypt(msgspec.msgpack.encode((caller_id, response)))
        return await _post(url + ANSWER_PATH, sealed) is not None

    def open(self, sealed: bytes) -> tuple[str, bytes] | None:
        """The caller and the response that another replica has forwarded."""
        opened = _decrypt(self._answers, sealed)
        return msgspec.msgpack.decode(opened, type=tuple[str, bytes]) if opened else None

    async def take_ticket(self, url: str, ticket: str) -> bool:
        """Whether the replica that asked still held the ticket, which it then forgets."""
        # Another pod may have the address by now. Only a replica can read the receipt, and so return it.
        receipt = secrets.token_bytes(16)
        sealed = self._tickets.encrypt(msgspec.msgpack.encode((ticket, receipt)))
        return await _post(url + TICKET_PATH, sealed) == receipt

    def open_ticket(self, sealed: bytes) -> tuple[str, bytes] | None:
        """The ticket that another replica asks for, and the receipt to send back."""
        opened = _decrypt(self._tickets, sealed)
        return msgspec.msgpack.decode(opened, type=tuple[str, bytes]) if opened else None


async def _post(url: str, sealed: bytes) -> bytes | None:
    """The start of the reply, if the request was accepted."""
    import aiohttp

    try:
        # A pod's certificate does not name its address. Only a replica can read what is sent.
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_PATIENCE)) as session,
            session.post(url, data=sealed.decode(), ssl=False, allow_redirects=False) as reply,
        ):
            return await reply.content.read(64) if reply.status == 202 else None
    except (aiohttp.ClientError, OSError) as error:
        log.warning("An answer cannot be passed to the replica at %s (%s)", url, type(error).__name__)
        return None


def _cipher(state_key: SecretStr, purpose: bytes) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(
        base64.urlsafe_b64encode(hmac.digest(state_key.get_secret_value().encode(), purpose, "sha256"))
    )


def _decrypt(cipher: "Fernet", token: str | bytes) -> bytes | None:
    from cryptography.fernet import InvalidToken

    try:
        return cipher.decrypt(token, _LIFETIME)
    except (InvalidToken, ValueError):
        return None
