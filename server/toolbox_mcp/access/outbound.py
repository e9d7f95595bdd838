"""HTTP requests to identity providers, scanners and embedding models: bounded, and never redirected."""

import asyncio
import ssl
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import msgspec

from toolbox_mcp.access.errors import Unavailable, UnexpectedStatus

if TYPE_CHECKING:
    import aiohttp

MAX_REPLY_BYTES = 16 * 1024 * 1024

_sessions: dict[
    tuple[asyncio.AbstractEventLoop, bool], tuple["aiohttp.ClientSession", asyncio.Task[None]]
] = {}


async def fetch_json(
    method: str,
    url: str,
    *,
    ca: str | None = None,
    timeout: float = 5.0,
    confined: bool = False,
    **request: Any,
) -> dict[str, Any]:
    """The JSON object in the reply. Raises Unavailable, naming only the host: a URL may hold a token.

    `confined` is for an address that a Source's author chose.
    """
    import aiohttp

    host = url
    try:
        host = urlsplit(url).netloc
        trust = _trusting(ca) if ca else True
        async with (
            asyncio.timeout(timeout),
            _session(confined).request(method, url, allow_redirects=False, ssl=trust, **request) as reply,
        ):
            body = bytearray()
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise Unavailable(f"{host} sent more than {MAX_REPLY_BYTES} bytes")
        if reply.status != 200:
            retry_after = reply.headers.get("Retry-After", "")
            raise UnexpectedStatus(host, reply.status, body.decode(errors="replace"), retry_after)
        return msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise Unavailable(f"{host} did not answer with a JSON object") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        if isinstance(refusal := getattr(error, "os_error", None), PermissionError):
            raise Unavailable(f"{host} is out of reach: {refusal.strerror}") from None
        raise Unavailable(f"the request to {host} failed ({type(error).__name__})") from None


@lru_cache(maxsize=32)
def _trusting(ca: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=ca)


def _session(confined: bool) -> "aiohttp.ClientSession":
    """One pool of connections for the life of the event loop, so that a reload keeps them."""
    import aiohttp

    loop = asyncio.get_running_loop()
    if (loop, confined) not in _sessions:
        session = aiohttp.ClientSession(
            connector=_guarded_connector() if confined else None,
            cookie_jar=aiohttp.DummyCookieJar(),
            # Behind a proxy, the guard would see only the proxy's address.
            trust_env=not confined,
        )
        _sessions[loop, confined] = session, loop.create_task(_close_at_exit(session, confined))
    return _sessions[loop, confined][0]


def _guarded_connector() -> "aiohttp.TCPConnector":
    import aiohttp

    from toolbox_mcp.sources.http.addresses import AddressRules

    return aiohttp.TCPConnector(socket_factory=AddressRules(confined=True).guarded_socket)


async def _close_at_exit(session: "aiohttp.ClientSession", confined: bool) -> None:
    loop = asyncio.get_running_loop()
    try:
        await loop.create_future()
    finally:
        del _sessions[loop, confined]
        await session.close()
