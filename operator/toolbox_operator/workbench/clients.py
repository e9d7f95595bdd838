"""How each well-known client is told about an endpoint."""

import json
import shlex
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Client(NamedTuple):
    place: str
    config: Callable[[str, str], str]
    """Takes the server's name and URL."""


def _json_config(section: str, url_key: str, **fields: str) -> Callable[[str, str], str]:
    return lambda name, url: json.dumps({section: {name: {**fields, url_key: url}}}, indent=2)


CLIENTS: Mapping[str, Client] = {
    "claude-code": Client(
        "Claude Code: run",
        lambda name, url: shlex.join(["claude", "mcp", "add", "--transport", "http", name, url]),
    ),
    "cursor": Client("Cursor: add to .cursor/mcp.json", _json_config("mcpServers", "url")),
    "vscode": Client("VS Code: add to .vscode/mcp.json", _json_config("servers", "url", type="http")),
    "gemini-cli": Client("Gemini CLI: add to .gemini/settings.json", _json_config("mcpServers", "httpUrl")),
    "codex": Client(
        "Codex: add to ~/.codex/config.toml",
        lambda name, url: f"[mcp_servers.{json.dumps(name)}]\nurl = {json.dumps(url)}",
    ),
}
