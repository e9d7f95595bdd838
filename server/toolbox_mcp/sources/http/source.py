"""An open HTTP source: a pool of guarded connections, and the redirects that it follows."""

import asyncio
import math
import socket
import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from http.client import responses

import aiohttp
from yarl import URL

from toolbox_mcp import reasons
from toolbox_mcp.plugin import Call, Rows, SourceContext, SourceError, ToolError, Write
from toolbox_mcp.sources.http.addresses import AddressRules
from toolbox_mcp.sources.http.config import SAFE_METHODS, HttpSourceConfig, base_url
from toolbox_mcp.sources.http.replies import read_body, read_rows
from toolbox_mcp.sources.http.requests import Request

_MOST_REDIRECTS = 10
_MOST_ERROR_BYTES = 16 * 1024
_PROBE_TIMEOUT = 5.0
_SECONDS_BETWEEN_PROBES = 15.0
_REDIRECTS = (301, 302, 303, 307, 308)


class HttpSource:
    def __init__(self, config: HttpSourceConfig, context: SourceContext) -> None:
        self._config = config
        self._rules = AddressRules.of(config, context.sandbox)
        self._user_agent = context.user_agent
        self._session: aiohttp.ClientSession | None = None
        self._answered_at = -math.inf

    async def check(self) -> Sequence[str]:
        """Only opens a connection, since any request might be billed or have an effect."""
        if time.monotonic() - self._answered_at > _SECONDS_BETWEEN_PROBES:
            try:
                async with asyncio.timeout(_PROBE_TIMEOUT):
                    await self._connect_once()
            except OSError as error:
                raise _unreachable(error) from None
            self._answered_at = time.monotonic()
        return ()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def send(self, request: Request, call: Call) -> Rows:
        request.headers |= call.trace
        try:
            async with asyncio.timeout(seconds) if (seconds := self._config.timeout) else nullcontext():
                return await self._exchange(request, call)
        except aiohttp.ClientConnectorCertificateError as error:
            raise SourceError("the API's certificate is not trusted", str(error.certificate_error)) from None
        except aiohttp.ClientConnectorError as error:
            self._answered_at = -math.inf
            raise _unreachable(error.os_error) from None
        except TimeoutError:
            raise ToolError("the API did not answer within the source's timeout") from None
        except (aiohttp.ClientError, ValueError) as error:
            # These errors quote the URL, which may hold a key.
            raise ToolError(f"the API gave no valid reply ({type(error).__name__})") from None

    async def _exchange(self, request: Request, call: Call) -> Rows:
        for _ in range(_MOST_REDIRECTS + 1):
            async with self._client().request(
                request.method,
                request.url,
                headers=request.headers,
                data=request.body or None,
                allow_redirects=False,
                middlewares=() if request.method in SAFE_METHODS else (partial(_write_once, call.write),),
            ) as response:
                self._answered_at = time.monotonic()
                if response.status in _REDIRECTS and "Location" in response.headers:
                    request = _redirected(request, response.status, response.headers["Location"])
                elif 200 <= response.status < 300:
                    return await read_rows(response, call.limits)
                else:
                    raise await self._status_error(response)
        raise ToolError(f"the API redirected more than {_MOST_REDIRECTS} times")

    async def _status_error(self, response: aiohttp.ClientResponse) -> ToolError:
        message = f"unexpected status code: {response.status}"
        if self._config.return_full_error:
            body, _ = await read_body(response, _MOST_ERROR_BYTES)
            return ToolError(f"{message}, response body: {body.decode(errors='backslashreplace')}")
        phrase = responses.get(response.status)
        return ToolError(f"{message} ({phrase})" if phrase else message)

    def _client(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    socket_factory=self._rules.guarded_socket, ssl=not self._config.disable_ssl_verification
                ),
                # A cookie set for one caller must not be sent for the next.
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": self._user_agent},
                skip_auto_headers=("Content-Type",),
                timeout=aiohttp.ClientTimeout(),
            )
        return self._session

    async def _connect_once(self) -> None:
        loop, base = asyncio.get_running_loop(), base_url(self._config)
        port = base.port or (443 if base.scheme == "https" else 80)
        candidates = await loop.getaddrinfo(base.hostname, port, type=socket.SOCK_STREAM)
        for candidate in candidates:
            try:
                with self._rules.guarded_socket(candidate) as connection:
                    connection.setblocking(False)
                    async with asyncio.timeout(max(1, _PROBE_TIMEOUT / len(candidates))):
                        await loop.sock_connect(connection, candidate[4])
                return
            except OSError:
                if candidate is candidates[-1]:
                    raise


async def _write_once(
    write: Write, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Marks a request that may write by its status. A 5xx can come from a gateway, so it settles nothing."""
    write.sent()
    try:
        response = await send(request)
    except aiohttp.ClientConnectorError:
        write.rolled_back()
        raise
    except aiohttp.ClientConnectionError:
        # aiohttp would repeat a PUT or DELETE, and report only what became of the second.
        raise ToolError("the API closed the connection without a reply") from None
    status = response.status
    if 200 <= status < 300 or status == 303:
        write.committed()
    elif 400 <= status < 500 or status in (307, 308):
        write.rolled_back()
    elif status in (301, 302):
        response.close()
        # Followed, it would become a GET, whose success says nothing of the write.
        raise ToolError(f"the API answered a {request.method} with the redirect {status}")
    return response


def _unreachable(error: BaseException) -> SourceError:
    if isinstance(error, PermissionError):
        return SourceError("the source may not connect to this address", str(error), reasons.ADDRESS_REFUSED)
    return SourceError("the API cannot be reached", str(error) or "connecting timed out")


def _redirected(request: Request, status: int, location: str) -> Request:
    here = request.url
    there = here.join(URL(location)).with_user(None).with_fragment(None)
    if there.scheme not in ("http", "https"):
        raise ToolError("the API redirected to an address that is not http or https")
    headers = dict(request.headers)
    if (there.scheme, there.host, there.port) != (here.scheme, here.host, here.port):
        # Any header may be a credential, and none is meant for another origin.
        headers = {name: headers[name] for name in ("Accept", "Content-Type") if name in headers}
    if status in (307, 308) or request.method == "HEAD":
        return Request(request.method, there, headers, request.body)
    headers.pop("Content-Type", None)
    return Request("GET", there, headers, b"")
