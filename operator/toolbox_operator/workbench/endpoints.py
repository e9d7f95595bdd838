"""Each Toolset as a client would find it, and how registries and well-known clients are told of it."""

import json
import shlex
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from toolbox_mcp.facade.catalog import suggestion
from toolbox_mcp.facade.client import NoAnswer, request
from toolbox_operator.api.kinds import TOOLBOX, TOOLSET
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import PENDING
from toolbox_operator.api.status import ready_condition
from toolbox_operator.workbench.kubectl import Kubectl, WorkbenchError

REGISTRY_SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
_LONGEST_REGISTRY_TEXT = 100


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One Toolset in one Toolbox. A Toolset that no Toolbox serves has one, with no `url`."""

    namespace: str
    toolset: str
    served_name: str
    description: str
    generation: int
    ready: bool
    reason: str
    message: str
    tools: int
    tokens: int | None
    toolbox: str | None
    url: str | None
    external_url: str | None


def find_endpoints(kubectl: Kubectl, all_namespaces: bool = False) -> list[Endpoint]:
    return endpoints_of(kubectl.get(TOOLSET, TOOLBOX, all_namespaces=all_namespaces))


def endpoints_of(objects: Sequence[Object]) -> list[Endpoint]:
    outside = {
        (e.metadata.namespace, e.name): e.status.get("externalUrl") for e in objects if e.kind == TOOLBOX.name
    }
    return [
        _endpoint(toolset, served, outside.get((toolset.metadata.namespace, served.get("toolbox"))))
        for toolset in objects
        if toolset.kind == TOOLSET.name
        for served in toolset.status.get("servedBy") or [{}]
    ]


def _endpoint(toolset: Object, served: dict[str, Any], toolbox_url: str | None) -> Endpoint:
    ready = ready_condition(toolset.status)
    name = toolset.spec.get("name", toolset.name)
    return Endpoint(
        namespace=toolset.metadata.namespace,
        toolset=toolset.name,
        served_name=name,
        description=toolset.spec.get("description", ""),
        generation=toolset.metadata.generation,
        ready=ready.get("status") == "True",
        reason=ready.get("reason", PENDING),
        message=ready.get("message", "the operator has not seen it yet"),
        tools=toolset.status.get("tools", 0),
        tokens=toolset.status.get("tokens"),
        toolbox=served.get("toolbox"),
        url=served.get("url"),
        external_url=toolbox_url and f"{toolbox_url}/{name}",
    )


def choose(kubectl: Kubectl, toolset: str, toolbox: str | None) -> Endpoint:
    endpoints = find_endpoints(kubectl)
    named = [each for each in endpoints if each.toolset == toolset] or [
        each for each in endpoints if each.served_name == toolset
    ]
    if not named:
        hint = suggestion(toolset, [each.toolset for each in endpoints]) or "; see `toolbox-operator list -A`"
        raise WorkbenchError(f'namespace {kubectl.current_namespace()} has no Toolset "{toolset}"{hint}')
    if named[0].url is None:
        raise WorkbenchError(f"Toolset {toolset} is not served: {named[0].message}")
    for each in named:
        if toolbox in (None, each.toolbox):
            return each
    raise WorkbenchError(
        f"Toolset {toolset} is served only by {', '.join(str(each.toolbox) for each in named)}"
    )


def forwarded(url: str, port: int) -> tuple[str, str | None]:
    """The URL through a port-forward, and the name that the server's certificate is for."""
    parts = urlsplit(url)
    host = parts.hostname if parts.scheme == "https" else None
    return parts._replace(netloc=f"127.0.0.1:{port}").geturl(), host


async def call_tool(
    endpoint: Endpoint, port: int, params: Mapping[str, Any], headers: Mapping[str, str], ca: Path | None
) -> dict[str, Any]:
    """The MCP result, through a port-forward. Raises WorkbenchError when there is none."""
    url, host = forwarded(endpoint.url or "", port)
    try:
        tls = ssl.create_default_context(cafile=ca)
        reply = await request(url, "tools/call", params, headers=headers, tls=tls, server_hostname=host)
    except (NoAnswer, OSError) as error:
        advice = "; name its CA with --cacert" if "CERTIFICATE_VERIFY_FAILED" in str(error) and not ca else ""
        raise WorkbenchError(f"the call did not get through: {error}{advice}") from None
    if not reply.body:
        raise WorkbenchError(f"the server answered with HTTP {reply.status} and no MCP reply")
    if "result" not in reply.body:
        advice = ""
        if reply.status == 401 and "authorization" not in headers:
            advice = "; put a token in TOOLBOX_TOKEN, or pass --header"
        elif not endpoint.ready:
            # To the server, a Tool that the operator held back does not exist.
            advice = f"; Toolset {endpoint.toolset} is not Ready: {endpoint.message}"
        raise WorkbenchError(f"{reply.error}{advice}")
    return dict(reply.body["result"])


def registry_entries(endpoints: Sequence[Endpoint]) -> list[dict[str, Any]]:
    """An MCP Registry `server.json` for each served Toolset, with a remote for each Toolbox."""
    entries: dict[str, dict[str, Any]] = {}
    for each in filter(lambda endpoint: endpoint.url, endpoints):
        name = f"local.cluster.{each.namespace}/{each.toolset}"
        description = " ".join(each.description.split()) or f"The Toolset {each.toolset} in {each.namespace}"
        entry = {
            "$schema": REGISTRY_SCHEMA,
            "name": name,
            "description": description[:_LONGEST_REGISTRY_TEXT],
            "version": f"{each.generation}.0.0",
            "remotes": [],
        }
        entries.setdefault(name, entry)["remotes"].append(
            {"type": "streamable-http", "url": each.external_url or each.url}
        )
    return list(entries.values())


class ClientSetup(NamedTuple):
    place: str
    config: Callable[[str, str], str]
    """Takes the server's name and URL."""


def _json_config(section: str, url_key: str, **fields: str) -> Callable[[str, str], str]:
    return lambda name, url: json.dumps({section: {name: {**fields, url_key: url}}}, indent=2)


CLIENTS: Mapping[str, ClientSetup] = {
    "claude-code": ClientSetup(
        "Claude Code: run",
        lambda name, url: shlex.join(["claude", "mcp", "add", "--transport", "http", name, url]),
    ),
    "cursor": ClientSetup("Cursor: add to .cursor/mcp.json", _json_config("mcpServers", "url")),
    "vscode": ClientSetup("VS Code: add to .vscode/mcp.json", _json_config("servers", "url", type="http")),
    "gemini-cli": ClientSetup(
        "Gemini CLI: add to .gemini/settings.json", _json_config("mcpServers", "httpUrl")
    ),
    "codex": ClientSetup(
        "Codex: add to ~/.codex/config.toml",
        lambda name, url: f"[mcp_servers.{json.dumps(name)}]\nurl = {json.dumps(url)}",
    ),
}
