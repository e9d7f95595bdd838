"""Claims reach row-level security for one transaction, and no other caller's."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.definitions import parameter
from tests.support.postgres_tools import source, tool
from tests.support.sql_tools import settled

SCHEMA = """
CREATE ROLE tenant_app LOGIN PASSWORD 'tenant-secret';
CREATE TABLE orders (org text DEFAULT current_setting('app.org'), item text);
INSERT INTO orders VALUES ('red', 'rose'), ('blue', 'iris');
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON orders USING (org = current_setting('app.org', true));
GRANT SELECT, INSERT ON orders TO tenant_app;
"""
IDENTITY = {"claimSettings": [{"setting": "app.org", "claim": "org"}], "pool": {"maxConnections": 1}}
NESTED = {"setting": "app.org", "claim": "kubernetes.io.namespace"}
SOURCES = ["direct", "read-only", "pooled"]


@pytest.fixture(scope="module")
def server(postgres, issuer, serve_module):
    database = postgres.create_database(SCHEMA)
    login = {"user": "tenant_app", "password": "tenant-secret"}
    name = parameter("name", escape="double-quotes")
    with postgres.pgbouncer() as pooler:
        through_pooler = {"port": pooler.port, "queryParams": {"role": "tenant_app"}}
        yield serve_module(
            [
                {"kind": "authService", **issuer.service()},
                source(postgres, database, "direct", **IDENTITY, **login),
                source(postgres, database, "read-only", **IDENTITY, **login, readOnly=True),
                source(postgres, database, "pooled", **IDENTITY, **through_pooler),
                source(postgres, database, "plain", **through_pooler),
                source(postgres, database, "superuser", **IDENTITY),
                source(postgres, database, "nested", **login, claimSettings=[NESTED]),
                *(tool(on, "SELECT item FROM orders", on=on) for on in (*SOURCES, "plain", "nested")),
                tool(
                    "add",
                    "INSERT INTO orders (item) VALUES ($1) RETURNING org",
                    parameter("item"),
                    on="direct",
                ),
                tool(
                    "apply",
                    "SELECT {{.name}}('app.org', 'blue', true)",
                    on="direct",
                    templateParameters=[name],
                ),
            ]
        )


def call(server, token, tool, **arguments):
    headers = {"corp_token": token} if token else {}
    return server.rpc("tools/call", {"name": tool, "arguments": arguments}, headers=headers)["result"]


def rows(result):
    assert not result.get("isError"), result
    return [json.loads(block["text"]) for block in result["content"]]


@pytest.mark.parametrize("on", SOURCES)
def test_two_callers_interleaving_on_one_connection_see_only_their_own_rows(server, issuer, on):
    tokens = [issuer.token(org="red"), issuer.token(org="blue")] * 20
    with ThreadPoolExecutor(4) as threads:
        seen = list(threads.map(lambda token: rows(call(server, token, on)), tokens))
    assert seen == [[{"item": "rose"}], [{"item": "iris"}]] * 20


def test_a_claim_does_not_stay_on_a_backend_that_others_share(server, issuer):
    assert rows(call(server, issuer.token(org="red"), "pooled"))
    assert server.rows("plain") == []


@pytest.mark.parametrize("claims", [None, {}, {"org": ""}])
def test_a_caller_without_the_claim_is_refused(server, issuer, claims):
    result = call(server, claims is not None and issuer.token(**claims), "direct")
    assert result["isError"]
    assert "claim 'org'" in result["content"][0]["text"]


def test_dots_reach_inside_a_claim(server, issuer):
    token = issuer.token(**{"kubernetes.io": {"namespace": "blue"}})
    assert rows(call(server, token, "nested")) == [{"item": "iris"}]


def test_a_claim_is_a_value_and_applies_to_writes(server, issuer):
    token = issuer.token(org="x', true); --")
    assert rows(call(server, token, "add", item="daisy")) == [{"org": "x', true); --"}]
    assert rows(call(server, token, "direct")) == [{"item": "daisy"}]


def test_a_quoted_name_cannot_reach_set_config(server, issuer):
    result = call(server, issuer.token(org="red"), "apply", name="set_config")
    assert result["isError"]
    assert "identity" in result["content"][0]["text"]


def test_status_warns_when_the_login_bypasses_the_policies(server):
    assert "bypasses row-level security" in settled(server, "source/superuser")["warnings"][1]
    assert settled(server, "source/direct")["warnings"] == []
    assert settled(server, "tool/direct")["state"] == "ready"
