"""Requests to an MCP server, for the commands that list or call what is served."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from toolbox_mcp.plugin.errors import ToolboxError


class NoAnswer(ToolboxError):
    """The request did not get through."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: Mapping[str, Any]
    """Empty unless it is a JSON object."""
    challenge: str = ""

    @property
    def error(self) -> str:
        error = self.body.get("error", f"HTTP {self.status}")
        return str(error.get("message") if isinstance(error, dict) else error)


async def request(
    url: str,
    method: str | None = None,
    params: Mapping[str, Any] | None = None,
    *,
    headers: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
    server_hostname: str | None = None,
    timeout: float | None = None,
    max_bytes: int | None = None,
) -> Reply:
    """Call an MCP `method`, or with none, get a document. A redirect is never followed. Raises NoAnswer."""
    import aiohttp  # It is slow to import.

    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    content = bytearray()
    try:
        async with aiohttp.request(
            "POST" if method else "GET",
            url,
            data=msgspec.json.encode(message) if method else None,
            headers={"Content-Type": "application/json", "Accept": "application/json", **(headers or {})},
            ssl=tls or True,
            server_hostname=server_hostname,
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=10),
            allow_redirects=False,
        ) as response:
            async for chunk in response.content.iter_any():
                content += chunk
                if max_bytes and len(content) >= max_bytes:
                    break
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NoAnswer(str(error) or "it timed out") from None
    try:
        body = msgspec.json.decode(content, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        body = {}
    return Reply(response.status, body, response.headers.get("WWW-Authenticate", ""))
