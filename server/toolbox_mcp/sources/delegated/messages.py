"""What a child says, without the source's credentials, and for agents also without its address."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from toolbox_mcp.plugin import Rows
from toolbox_mcp.secrets import credentials_in, leaves, redacted, redacted_json, unmistakable_credentials

_PLACE_KEY = re.compile(r"host|address|uri|url|user|connectionstring", re.IGNORECASE)
_AUTHORITY = re.compile(r"://(?:([^:/]*)(?::.*)?@)?([^/?]*)")
_SOCKET_ADDRESS = re.compile(r"(?:\b\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f:]+\]):\d+")


class ChildMessages:
    def __init__(self, *definitions: Mapping[str, Any]) -> None:
        self._secrets = set(credentials_in(definitions))
        self._in_results = unmistakable_credentials(definitions)
        self._places = set(_places_in(definitions))

    def for_status(self, message: str) -> str:
        """Only the first line, since a parse error goes on to quote the lines around the fault."""
        return redacted(message, self._secrets).partition("\n")[0][:1000]

    def redact(self, rows: Rows) -> None:
        rows.items = redacted_json(rows.items, self._in_results, is_cut=False)

    def for_agent(self, message: str) -> str:
        # A user called app is no reason to blank a part of "application".
        places = [each for each in self._places if re.search(rf"(?<!\w){re.escape(each)}(?!\w)", message)]
        return redacted(message, [*self._secrets, *places, *_SOCKET_ADDRESS.findall(message)])


def _places_in(definitions: Any) -> Iterator[str]:
    for path, value in leaves(definitions):
        if value and isinstance(value, str) and any(_PLACE_KEY.search(str(key)) for key in path):
            user, hosts = found.groups("") if (found := _AUTHORITY.search(value)) else ("", value)
            yield from (value, user, *(re.sub(r":\d+$", "", host) for host in hosts.split(",")))
