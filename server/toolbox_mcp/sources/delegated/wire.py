"""Speaks MCP to a child over loopback HTTP. Closing the connection is what cancels a call."""

from collections.abc import Mapping, Sequence
from typing import Any

import aiohttp
import msgspec

from toolbox_mcp.plugin import ArgumentError, Call, Rows, ToolError
from toolbox_mcp.secrets import leaves
from toolbox_mcp.sources.delegated.child import Child
from toolbox_mcp.sources.http.replies import as_item, collect, leading_elements, read_text

_LARGEST_EXACT_INTEGER = 2**53
_HEALTH_TIMEOUT = aiohttp.ClientTimeout(total=10)
_NIL = (b': valkey nil message"', b': redis: nil"')
_CONTENT = '"content":['


class _TextBlock(msgspec.Struct):
    text: str = ""


class _RpcResult(msgspec.Struct, rename="camel"):
    content: Sequence[_TextBlock] | None = None
    tools: Sequence[dict[str, Any]] | None = None
    is_error: bool = False


class _RpcError(msgspec.Struct):
    message: str


class _Reply(msgspec.Struct):
    result: _RpcResult = msgspec.field(default_factory=_RpcResult)
    error: _RpcError | None = None


_REPLY = msgspec.json.Decoder(_Reply)


async def is_answering(session: aiohttp.ClientSession, child: Child) -> bool:
    try:
        async with session.get(
            f"{child.url}/healthz", headers=child.headers, timeout=_HEALTH_TIMEOUT
        ) as reply:
            await reply.read()
            return reply.ok
    except (aiohttp.ClientError, TimeoutError):
        return False


async def list_tools(session: aiohttp.ClientSession, child: Child) -> Mapping[str, Mapping[str, Any]]:
    body = _message("tools/list", {})
    async with session.post(
        f"{child.url}/mcp", data=body, headers=child.headers, timeout=_HEALTH_TIMEOUT
    ) as response:
        return {tool["name"]: tool for tool in _REPLY.decode(await response.read()).result.tools or ()}


async def call_tool(
    session: aiohttp.ClientSession, child: Child, name: str, call: Call, may_write: bool
) -> Rows:
    """A ToolError holds the child's own words, not yet redacted."""
    arguments = {key: value for key, value in call.arguments.items() if value is not None}
    for path, value in leaves(arguments):
        if isinstance(value, int) and abs(value) > _LARGEST_EXACT_INTEGER:
            raise ArgumentError(f'parameter "{path[0]}" is beyond 2^53, and this source would round it')
    body = _message("tools/call", {"name": name, "arguments": arguments, "_meta": dict(call.trace)})
    # Each row comes as a JSON string in a block of its own, which can double its size.
    most_bytes = 2 * call.limits.max_bytes + 32 * call.limits.max_rows + 4096
    if may_write:
        # The child words a lost connection as it does a rejected statement, so only success settles this.
        call.write.sent()
    async with session.post(f"{child.url}/mcp", data=body, headers=child.headers) as response:
        text, is_whole = await read_text(response, most_bytes)
    blocks = _blocks(text) if is_whole else _leading_blocks(text)
    return collect((as_item(block.text) for block in blocks), is_whole, call.limits)


def check_commands(rows: Rows) -> None:
    """Raise the first failure among the results of a batch. A missing key is worded as one, and is none."""
    for index, item in enumerate(rows.items):
        if item.startswith(b'"error from executing command at index %d: ' % index) and not item.endswith(
            _NIL
        ):
            raise ToolError(msgspec.json.decode(item))


def _message(method: str, params: Mapping[str, Any]) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def _blocks(text: str) -> Sequence[_TextBlock]:
    reply = _REPLY.decode(text)
    blocks = reply.result.content or ()
    if reply.error:
        raise ToolError(reply.error.message)
    if reply.result.is_error:
        raise ToolError(" ".join(block.text for block in blocks).removeprefix("error processing request: "))
    return blocks


def _leading_blocks(text: str) -> Sequence[_TextBlock]:
    if (start := text.find(_CONTENT)) < 0:
        raise ToolError("the source failed, with a message too long to read")
    elements = leading_elements(text, start + len(_CONTENT) - 1)
    return [msgspec.json.decode(element, type=_TextBlock) for element in elements]
