"""Sessions of the handshake versions.

A session's id spells out what was negotiated, so that any replica can serve it. It needs no signature: it
holds only what the client declared about itself, and grants nothing.
"""

import secrets
from collections.abc import Mapping
from typing import Any

import msgspec

from toolbox_mcp.catalog.validate.content import APP_MIME_TYPE
from toolbox_mcp.protocol.params import JsonObject, LogLevel
from toolbox_mcp.protocol.versions import APPS_EXTENSION, LATEST_HANDSHAKE, VERSIONS, Version

_CAPABILITY_LETTERS = {
    "e": ("elicitation",),
    "f": ("elicitation", "form"),
    "u": ("elicitation", "url"),
    "r": ("roots",),
    "s": ("sampling",),
    "c": ("sampling", "context"),
    "t": ("sampling", "tools"),
    "a": ("extensions", APPS_EXTENSION),
}


class McpSession(msgspec.Struct, eq=False):
    version: Version = LATEST_HANDSHAKE
    capabilities: JsonObject = msgspec.field(default_factory=dict)
    log_level: LogLevel | None = None
    subscriptions: set[str] = msgspec.field(default_factory=set)
    initialized: bool = False
    ended: bool = False


def new_session_id(session: McpSession) -> str:
    letters = [
        letter for letter, path in _CAPABILITY_LETTERS.items() if declares(session.capabilities, *path)
    ]
    return f"{secrets.token_hex(16)}.{session.version.name}.{''.join(letters)}"


def read_session_id(session_id: str) -> McpSession:
    _, version_name, letters = [*session_id.split("."), "", ""][:3]
    version = VERSIONS.get(version_name)
    if version is None or version.stateless:
        return McpSession()
    capabilities: JsonObject = {}
    for letter in _CAPABILITY_LETTERS.keys() & set(letters):
        parent = capabilities
        for key in _CAPABILITY_LETTERS[letter]:
            parent = parent.setdefault(key, {})
    if "a" in letters:
        capabilities["extensions"][APPS_EXTENSION]["mimeTypes"] = [APP_MIME_TYPE]
    return McpSession(version, capabilities, initialized=True)


def declares(capabilities: Any, *path: str) -> bool:
    for key in path:
        if not isinstance(capabilities, Mapping):
            return False
        capabilities = capabilities.get(key)
    return isinstance(capabilities, Mapping)
