"""Definitions for tests of a server that checks who is calling, and a reader for its audit log."""

import json

from tests.support.definitions import parameter

JSON_LOGS = ("--logging-format", "json")
ALLOW_EVERYONE = {"effect": "allow", "subjects": [{"authenticated": True}, {"authenticated": False}]}


def claim(name, service="corp"):
    return parameter(name, authServices=[{"name": service, "field": name}])


def policy(name, *rules, **fields):
    return {"kind": "accessPolicy", "name": name, "rules": list(rules), **fields}


def settings(**fields):
    return {"kind": "settings", **fields}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def call(server, name, headers=None, /, **arguments):
    """The HTTP response to a call."""
    return server.post("tools/call", {"name": name, "arguments": arguments}, headers=headers)


def audit_records(log):
    lines = (json.loads(line) for line in log.splitlines() if line.startswith("{"))
    return [line for line in lines if line.get("logger") == "toolbox_mcp.audit"]
