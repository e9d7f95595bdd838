"""Secrets, tokens and secure arguments appear in nothing that the server writes, at its most talkative."""

import json

from tests.support.definitions import parameter, sqlite_tool
from tests.support.guarded import JSON_LOGS, audit_records, bearer, settings
from tests.support.issuer import StandIn
from tests.support.otlp import Receiver
from tests.support.waiting import eventually
from tests.support.wire import TOOLBOX, Wire

CANARY = "canary"
SECURE = parameter("pin", secure=True)
VISIBLE = parameter("note")


def sources(postgres, backend):
    database = postgres.create_database(f"CREATE ROLE watched LOGIN PASSWORD '{CANARY}-password'")
    login = {"kind": "source", **postgres.source(database, user="watched", password=f"{CANARY}-password")}
    api = {"type": "http", "baseUrl": backend.url, "allowPrivateNetworks": True, "returnFullError": True}
    return [
        login,
        {**login, "name": "locked", "password": f"{CANARY}-wrong"},
        {**login, "name": "invalid", "password": [f"{CANARY}-list"]},
        {"kind": "source", "name": "api", **api, "headers": {"X-Key": f"{CANARY}-header"}},
    ]


def tools():
    postgres = {"type": "postgres-sql"}
    copy = parameter("copy", valueFromParam="pin")
    request = {"type": "http", "source": "api", "description": "A tool.", "method": "GET", "path": "/echo"}
    return [
        sqlite_tool("works", "SELECT length($1 || $2 || $3)", VISIBLE, SECURE, copy, **postgres),
        sqlite_tool("quotes", "SELECT $1::text, $2::text::int", VISIBLE, SECURE, **postgres),
        sqlite_tool(
            "checks", "SELECT $1::text, $2::text", VISIBLE, {**SECURE, "allowedValues": ["a"]}, **postgres
        ),
        sqlite_tool("locked", "SELECT $1::text, $2::text", VISIBLE, SECURE, source="locked", **postgres),
        {"kind": "tool", "name": "echoes", **request, "queryParams": [VISIBLE, SECURE]},
    ]


def test_a_canary_appears_in_no_log_span_metric_audit_record_status_or_error(serve, postgres, issuer):
    routes = {
        "/echo": lambda request: (500, [request.query, request.headers]),
        "/scan": lambda _: {"allow": True},
    }
    with StandIn(routes) as backend, Receiver() as collector:
        client = {"introspectionClientId": "toolbox", "introspectionClientSecret": f"{CANARY}-client"}
        webhook = {"url": f"{backend.url}/scan", "headers": {"X-Key": f"{CANARY}-scanner"}}
        talkative = settings(
            audit={"arguments": True},
            screening=[{"applyTo": ["arguments", "results"], "webhook": webhook}],
            telemetry={"otlp": {"endpoint": collector.url, "headers": {"X-Key": f"{CANARY}-collector"}}},
        )
        service = {"kind": "authService", **issuer.service(mcpEnabled=True, **client)}
        definitions = [*sources(postgres, backend), *tools(), service, talkative]
        server = serve(definitions, *JSON_LOGS, "--log-level", "debug", "--sql-commenter")
        issuer.opaque[f"{CANARY}-token"] = issuer.claims(active=True)
        wire = Wire(f"{server.url}/mcp", capabilities=TOOLBOX, headers=bearer(f"{CANARY}-token"))

        pin, note = {"pin": f"{CANARY}-'pin\""}, {"note": "visible"}
        replies = {
            each["name"]: wire.result("tools/call", name=each["name"], arguments=note, secureArguments=pin)
            for each in tools()
        }
        assert [name for name, reply in replies.items() if not reply.get("isError")] == ["works"]
        assert "[redacted]" in str(replies["quotes"])
        assert "[redacted]" in str(replies["echoes"])
        mistakes = [
            wire.send("tools/call", name="works", arguments=note | pin),
            wire.send("tools/call", name="works", arguments=note, secureArguments={"pin": [CANARY]}),
            wire.send("tools/call", name="works", secureArguments=CANARY),
            server.post("tools/list", headers=bearer(f"{CANARY}-revoked")).text,
        ]
        eventually(lambda: server.status()["objects"]["source/locked"]["state"] == "failed")
        status, metrics = server.status(), server.http.get(f"{server.admin_url}/metrics").text
        server.stop()

    assert audit_records(server.logs())[0]["arguments"] == note
    assert collector.spans_named("tools/call quotes")
    assert {export.signal for export in collector.exports} == {"traces", "metrics", "logs"}
    scanned = [request.body for request in backend.requests_to("/scan")]
    assert "visible" in scanned[0]
    written = {
        "replies": json.dumps([replies, mistakes]),
        "logs": server.logs(),
        "status": json.dumps(status),
        "metrics": metrics,
        "exports": repr([export.body for export in collector.exports]),
        "scanned": repr(scanned),
    }
    assert {place: text for place, text in written.items() if CANARY in text} == {}
