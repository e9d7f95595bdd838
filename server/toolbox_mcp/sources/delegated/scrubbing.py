"""Removes a source's credentials, and for agents also its address, from what a child says."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from toolbox_mcp.sources.delegated.documents import leaves

_SECRET_KEY = re.compile(r"pass|pwd|secret|token|key$|credential|authorization|cert", re.IGNORECASE)
_PLACE_KEY = re.compile(r"host|address|uri|url|user|connectionstring", re.IGNORECASE)
_IN_A_URI = re.compile(r"://[^:/]*:(.+)@|(?:password|pwd|secret|token|key)=([^&;\s]+)", re.IGNORECASE)
_AUTHORITY = re.compile(r"://(?:([^:/]*)(?::.*)?@)?([^/?]*)")
_SOCKET_ADDRESS = re.compile(r"(\b\d{1,3}(\.\d{1,3}){3}|\[[0-9a-f:]+\]):\d+")
_MARK = "[redacted]"


class Scrubber:
    def __init__(self, *definitions: Mapping[str, Any]) -> None:
        secrets: set[str] = set()
        places: set[str] = set()
        for path, value in leaves(list(definitions)):
            text, keys = str(value), [key for key in path if isinstance(key, str)]
            if isinstance(value, bool) or not value:
                continue
            if any(map(_SECRET_KEY.search, keys)):
                secrets.add(text)
            secrets.update(*_IN_A_URI.findall(text))
            if any(map(_PLACE_KEY.search, keys)):
                user, hosts = found.groups("") if (found := _AUTHORITY.search(text)) else ("", text)
                places.update((text, user), (re.sub(r":\d+$", "", host) for host in hosts.split(",")))
        self._secrets = re.compile(_any_of(form for secret in secrets for form in _spellings(secret)))
        self._places = re.compile(rf"(?<!\w)(?:{_any_of(places)})(?!\w)")

    def for_status(self, message: str) -> str:
        """Only the first line, since a parse error goes on to quote the lines around the fault."""
        return self._secrets.sub(_MARK, message).partition("\n")[0][:1000]

    def for_agent(self, message: str) -> str:
        return self._places.sub(_MARK, _SOCKET_ADDRESS.sub(_MARK, self._secrets.sub(_MARK, message)))


def _spellings(secret: str) -> set[str]:
    quoted = json.dumps(secret, ensure_ascii=False)[1:-1]
    return {secret, quoted, unquote(secret), quote(secret, safe=""), quote_plus(secret), *secret.splitlines()}


def _any_of(texts: Iterable[str]) -> str:
    """A very short text counts only as a whole word, or it would ruin every message."""
    patterns = [
        re.escape(text) if len(text) > 3 else rf"(?<!\w){re.escape(text)}(?!\w)"
        for text in sorted(filter(None, texts), key=len, reverse=True)
    ]
    return "|".join(patterns) or "(?!)"
