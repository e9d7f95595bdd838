"""Sessions of the handshake versions.

A session's id spells out what was negotiated, so that any replica can serve it. It needs no signature: it
holds only what the client declared about itself, and grants nothing.
"""

import secrets
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import msgspec

from toolbox_mcp.catalog.validate.content import APP_MIME_TYPE
from toolbox_mcp.protocol.params import JsonObject, LogLevel
from toolbox_mcp.protocol.versions import (
    APPS_EXTENSION,
    LATEST_HANDSHAKE,
    VERSIONS,
    Version,
)

MAX_SESSIONS = 10_000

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


class SessionStore:
    """The sessions used most lately. A forgotten one loses only its log level and subscriptions."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, McpSession] = OrderedDict()

    def find(self, session_id: str) -> McpSession:
        session_id = session_id[:128]
        if session := self._recent.get(session_id):
            self._recent.move_to_end(session_id)
            return session
        session = self._recent[session_id] = _read_id(session_id)
        if len(self._recent) > MAX_SESSIONS:
            self._recent.popitem(last=False)
        return session


def new_session_id(session: McpSession) -> str:
    letters = [
        letter for letter, path in _CAPABILITY_LETTERS.items() if declares(session.capabilities, *path)
    ]
    return f"{secrets.token_hex(16)}.{session.version.name}.{''.join(letters)}"


def _read_id(session_id: str) -> McpSession:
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
