"""Takes a client's answer to the replica that asked, since a Service may hand it to any of them.

The id of a question holds its replica's address. That and the forwarded answer are encrypted with the
replicas' `stateKey`, so a client can neither read an address nor choose one.
"""

import base64
import hmac
import logging
import secrets
from typing import TYPE_CHECKING, Literal

import msgspec
from pydantic import SecretStr

from toolbox_mcp.access.confirmations import ANSWER_SECONDS

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

log = logging.getLogger(__name__)

Subject = Literal["answer", "ticket"]
ANSWER_PATH = "/replica/answer"
TICKET_PATH = "/replica/ticket"
_PATIENCE = 5.0
_LIFETIME = 2 * ANSWER_SECONDS
"""With room for clocks that differ. Later, an address may be that of somebody else's pod."""


class Replicas:
    """Without a `state_key` there are no others. `own_url` is where they reach this one."""

    def __init__(self, state_key: SecretStr | None, own_url: str | None = None) -> None:
        self._key = state_key
        self._own_url = own_url

    def question_id(self) -> str:
        """Never the same twice."""
        if self._key and self._own_url:
            return _cipher(self._key, "question").encrypt(self._own_url.encode()).decode()
        return secrets.token_hex(16)

    def asker(self, question_id: str) -> str | None:
        """The address of the replica that asked, if it was another one."""
        url = self._decrypt("question", question_id).decode()
        return url if url and url != self._own_url else None

    async def forward(self, question_id: str, caller_id: str, response: bytes) -> bool:
        """Whether a call at the replica that asked was waiting for the response."""
        return await self._tell_asker(question_id, "answer", (caller_id, response)) is not None

    async def take_ticket(self, ticket: str) -> bool:
        """Whether the replica that asked still held the ticket, which it then forgets."""
        # Another pod may have the address by now. Only a replica can read the receipt, and so return it.
        receipt = secrets.token_bytes(16)
        return await self._tell_asker(ticket, "ticket", (ticket, receipt)) == receipt

    def open(self, subject: Subject, sealed: bytes) -> tuple[str, bytes] | None:
        """What another replica has sent: a caller and a response, or a ticket and its receipt."""
        opened = self._decrypt(subject, sealed)
        return msgspec.msgpack.decode(opened, type=tuple[str, bytes]) if opened else None

    async def _tell_asker(
        self, question_id: str, subject: Subject, message: tuple[str, bytes]
    ) -> bytes | None:
        if not (self._key and (url := self.asker(question_id))):
            return None
        sealed = _cipher(self._key, subject).encrypt(msgspec.msgpack.encode(message))
        return await _post(f"{url}/replica/{subject}", sealed)

    def _decrypt(self, purpose: str, token: str | bytes) -> bytes:
        """Empty unless a replica wrote it."""
        from cryptography.fernet import InvalidToken

        try:
            return _cipher(self._key, purpose).decrypt(token, _LIFETIME) if self._key else b""
        except (InvalidToken, ValueError):
            return b""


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


def _cipher(state_key: SecretStr, purpose: str) -> "Fernet":
    from cryptography.fernet import Fernet

    key = hmac.digest(state_key.get_secret_value().encode(), purpose.encode(), "sha256")
    return Fernet(base64.urlsafe_b64encode(key))
