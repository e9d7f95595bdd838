"""The MCP versions, and every way in which they differ."""

import msgspec
from msgspec.structs import replace

from toolbox_mcp.protocol.jsonrpc import (
    INVALID_PARAMS,
    RESOURCE_NOT_FOUND,
    UNSUPPORTED_VERSION,
    RpcError,
    shorten,
)

TOOLBOX_EXTENSION = "com.google.cloud/toolbox.v1"
APPS_EXTENSION = "io.modelcontextprotocol/ui"
WEB_UI_EXTENSION = "toolbox-operator.dev/ui"
"""Declared by our own page, and never advertised."""


class Version(msgspec.Struct, frozen=True, eq=False):
    name: str
    stateless: bool = False
    """No handshake: each request names its version and capabilities, and questions travel in results."""
    batches: bool = False
    structured_content: bool = False
    content_types: frozenset[str] = frozenset({"text", "image", "resource"})
    client_features: frozenset[str] = frozenset({"sampling", "roots"})
    auth_key_prefix: str = "toolbox/"
    resource_not_found: int = RESOURCE_NOT_FOUND


_NOV_2024 = Version("2024-11-05")
_MAR_2025 = replace(
    _NOV_2024, name="2025-03-26", batches=True, content_types=_NOV_2024.content_types | {"audio"}
)
_JUN_2025 = replace(
    _MAR_2025,
    name="2025-06-18",
    batches=False,
    structured_content=True,
    content_types=_MAR_2025.content_types | {"resource_link"},
    client_features=_MAR_2025.client_features | {"elicitation"},
)
_NOV_2025 = replace(_JUN_2025, name="2025-11-25")
_JUL_2026 = replace(
    _NOV_2025,
    name="2026-07-28",
    stateless=True,
    auth_key_prefix="com.google.cloud/",
    resource_not_found=INVALID_PARAMS,
)

VERSIONS = {version.name: version for version in (_NOV_2024, _MAR_2025, _JUN_2025, _NOV_2025, _JUL_2026)}
LATEST_HANDSHAKE = _NOV_2025
"""For a client that names no version, or offers an unknown one in `initialize`."""


def find_version(name: str) -> Version:
    if version := VERSIONS.get(name):
        return version
    data = {"supported": list(VERSIONS), "requested": shorten(name)}
    raise RpcError(UNSUPPORTED_VERSION, f"unsupported protocol version {shorten(name)!r}", data, 400)


def handshake_version(offered: str) -> Version:
    version = VERSIONS.get(offered)
    return version if version and not version.stateless else LATEST_HANDSHAKE
