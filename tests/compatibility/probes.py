"""A request to send to both servers, and short ways to write one."""

import json
from dataclasses import dataclass, field, replace

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS = "2026-07-28"
VERSIONS = (*HANDSHAKE_VERSIONS, STATELESS)
CLIENT = {"name": "differential", "version": "1"}
TOOLBOX_EXTENSION = {"com.google.cloud/toolbox.v1": {}}
APPS_EXTENSION = {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}


@dataclass(frozen=True)
class Probe:
    """`@name@` in the body or a header stands for a value that is known only once the servers run."""

    method: str
    path: str
    body: str = ""
    headers: dict = field(default_factory=dict)
    catalog: str = "open"

    def at(self, path):
        return replace(self, path=path)

    def sending(self, headers):
        return replace(self, headers=self.headers | headers)

    def token(self, **by_service):
        return self.sending({f"{service}_token": f"@{name}@" for service, name in by_service.items()})

    def bearer(self, name=None):
        return replace(self.sending({"Authorization": f"Bearer @{name}@"} if name else {}), catalog="bearer")

    def __str__(self):
        return f"{self.catalog}: {self.method} {self.path} {self.body[:600]} {self.headers}"


def get(path):
    return Probe("GET", path)


def post(body, path="/mcp"):
    text = body if isinstance(body, str) else json.dumps(body)
    return Probe("POST", path, text, {"Content-Type": "application/json"})


def message(method, params=None):
    return {"jsonrpc": "2.0", "id": 1, "method": method} | ({} if params is None else {"params": params})


def rpc(method, params=None, version="2025-06-18", extensions=None):
    headers = {"MCP-Protocol-Version": version} if version else {}
    if version == STATELESS:
        declared = {
            "protocolVersion": version,
            "clientInfo": CLIENT,
            "clientCapabilities": {"extensions": extensions or {}},
        }
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in declared.items()}
        params = (params or {}) | {"_meta": meta}
        name = params.get("name") or params.get("uri")
        headers |= {"Mcp-Method": method} | ({"Mcp-Name": name} if name else {})
    return post(message(method, params)).sending(headers)


def initialize(version):
    return rpc("initialize", {"protocolVersion": version, "capabilities": {}, "clientInfo": CLIENT}, None)


def call(tool, /, **arguments):
    return rpc("tools/call", {"name": tool, "arguments": arguments})


def secure_call(arguments, secure, extensions=TOOLBOX_EXTENSION):
    params = {"name": "secure", "arguments": arguments, "secureArguments": secure}
    return rpc("tools/call", params, STATELESS, extensions)


def invoke(tool, /, **arguments):
    return post(arguments, f"/api/tool/{tool}/invoke")


def prompt(name, /, **arguments):
    return rpc("prompts/get", {"name": name, "arguments": arguments})


def read(uri, version="2025-06-18"):
    return rpc("resources/read", {"uri": uri}, version)


def pg(expression):
    return call("pg_sql", sql=f"SELECT {expression} AS v")


def my(expression):
    return call("my_sql", sql=f"SELECT {expression} AS v")


def lite(expression):
    return call("lite_sql", sql=f"SELECT {expression} AS v")
