"""Which version a request speaks, and whether its HTTP headers agree with its body.

Gateways route on the headers that repeat parts of a request, so a request that differs from them is refused.
"""

import base64
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from toolbox_mcp.protocol.context import RequestContext
from toolbox_mcp.protocol.jsonrpc import HEADER_MISMATCH, INVALID_PARAMS, RpcError
from toolbox_mcp.protocol.params import Meta
from toolbox_mcp.protocol.versions import LATEST_HANDSHAKE, Version, find_version

_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")

MirroredParameter = tuple[str, tuple[str, ...]]
"""A header's name, and the path to its value in the arguments."""


def version_of(context: RequestContext) -> Version:
    """The version that is known without reading the message."""
    if context.routed and (header := context.headers.get("mcp-protocol-version")) is not None:
        return find_version(header)
    return context.session.version if context.session else LATEST_HANDSHAKE


def negotiate(context: RequestContext, method: str, meta: Meta) -> Version:
    if meta.version is None:
        if method == "initialize":
            # The handshake settles the version. The header is for the requests after it.
            return LATEST_HANDSHAKE
        version = version_of(context)
    elif context.routed and context.headers.get("mcp-protocol-version", meta.version) != meta.version:
        raise _mismatch("the mcp-protocol-version header differs from the version in params._meta")
    else:
        version = find_version(meta.version)

    if version.stateless:
        if meta.version is None or meta.capabilities is None:
            needed = "io.modelcontextprotocol/protocolVersion and io.modelcontextprotocol/clientCapabilities"
            raise RpcError(INVALID_PARAMS, f"on MCP {version.name}, params._meta needs {needed}", status=400)
        if context.routed:
            check_header(context.headers, "mcp-protocol-version", version.name)
            check_header(context.headers, "mcp-method", method)
    return version


def check_header(headers: Mapping[str, str], name: str, expected: Any) -> None:
    """`name` is in lower case. An expected None means that the header must be absent."""
    sent = headers.get(name)
    if sent is None:
        if expected is not None:
            raise _mismatch(f"the {name} header is required")
    elif not _spells(_decode(name, sent), expected):
        raise _mismatch(f"the {name} header differs from the request's body")


def mirrored_parameters(schema: Any, path: tuple[str, ...] = ()) -> Iterator[MirroredParameter]:
    """The properties of an input schema that have `x-mcp-header`."""
    if not isinstance(schema, Mapping):
        return
    if header := schema.get("x-mcp-header"):
        yield f"mcp-param-{header}".lower(), path
    for name, child in schema.get("properties", {}).items():
        yield from mirrored_parameters(child, (*path, name))


def check_parameter(headers: Mapping[str, str], parameter: MirroredParameter, arguments: Any) -> None:
    name, path = parameter
    for key in path:
        arguments = arguments.get(key) if isinstance(arguments, dict) else None
    check_header(headers, name, arguments)


def _mismatch(reason: str) -> RpcError:
    return RpcError(HEADER_MISMATCH, f"header mismatch: {reason}", status=400)


def _decode(name: str, sent: str) -> str:
    if not sent.isascii():
        raise _mismatch(f"the {name} header is not ASCII; send it as =?base64?...?=")
    if not (sent.startswith("=?base64?") and sent.endswith("?=")):
        return sent
    try:
        return base64.b64decode(sent[9:-2], validate=True).decode()
    except ValueError:
        raise _mismatch(f"the {name} header is not valid Base64") from None


def _spells(text: str, value: Any) -> bool:
    if isinstance(value, str):
        return text == value
    if isinstance(value, bool):
        return text == str(value).lower()
    if isinstance(value, int | float | Decimal):
        return bool(_NUMBER.fullmatch(text)) and Decimal(text) == Decimal(str(value))
    return False
