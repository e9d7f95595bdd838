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
CREATE TABLE notes AS TABLE orders;
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (org = current_setting('app.org', true));
CREATE TABLE bare AS TABLE orders;
CREATE TABLE lax AS TABLE orders;
ALTER TABLE lax ENABLE ROW LEVEL SECURITY;
CREATE POLICY all_rows ON lax USING (true);
CREATE TABLE owned AS TABLE orders;
ALTER TABLE owned ENABLE ROW LEVEL SECURITY, OWNER TO tenant_app;
CREATE TABLE language AS TABLE orders;
CREATE TABLE returns AS TABLE orders;
CREATE TABLE flowers AS SELECT 'rose' AS item;
CREATE VIEW as_superuser AS TABLE orders;
CREATE VIEW nested AS TABLE as_superuser;
CREATE VIEW as_login AS TABLE orders;
ALTER VIEW as_login OWNER TO tenant_app;
CREATE MATERIALIZED VIEW stored AS TABLE orders;
CREATE FUNCTION bare_items() RETURNS SETOF text LANGUAGE sql AS 'SELECT item FROM bare';
CREATE FUNCTION spoken() RETURNS SETOF text LANGUAGE sql AS 'SELECT item FROM language';
CREATE FUNCTION items_of(name text) RETURNS SETOF text LANGUAGE plpgsql
  AS 'BEGIN RETURN QUERY EXECUTE format(''SELECT item FROM %I'', name); END';
CREATE FUNCTION all_items() RETURNS SETOF text LANGUAGE sql SECURITY DEFINER AS 'SELECT item FROM orders';
CREATE FUNCTION own_items() RETURNS SETOF text LANGUAGE sql AS 'SELECT item FROM orders';
GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO tenant_app;
"""
UNBOUND = {
    "bare": ("SELECT item FROM orders JOIN bare USING (item)", "public.bare, which has row security off"),
    "written": ("INSERT INTO bare VALUES ('blue', 'weed')", "add public.bare to the source's sharedTables"),
    "lax": ("TABLE lax", "where a policy admits every row"),
    "owned": ("TABLE owned", "as its owner, without FORCE ROW LEVEL SECURITY"),
    "view": ("TABLE nested", "public.orders through the view as_superuser, as a role that bypasses"),
    "stored": ("TABLE stored", "public.stored, which can have no row policy"),
    "function": ("SELECT bare_items()", "public.bare through the function bare_items"),
    "keyword": ("SELECT spoken()", "public.language through the function spoken"),
    "built": ("SELECT items_of('bare')", "public.bare through the function items_of"),
    "definer": ("SELECT all_items()", "public.orders through the function all_items"),
    "by-name": ("SELECT table_to_xml('bare', true, true, '')", "cannot be checked"),
}
BOUND = {
    "shared": "SELECT item FROM flowers",
    "own-view": "SELECT item FROM as_login",
    "own-function": "SELECT own_items() AS item",
    "named-like-a-table": "WITH bare AS (TABLE orders) SELECT item FROM bare",
    "notes": "SELECT item FROM notes",
}
IDENTITY = {"claimSettings": [{"setting": "app.org", "claim": "org"}], "pool": {"maxConnections": 1}}
NESTED = {"setting": "app.org", "claim": "kubernetes.io.namespace"}
SOURCES = ["direct", "read-only", "pooled"]


def in_steps(table):
    steps = [{"statement": "SELECT 1"}, {"statement": f"SELECT item FROM {table}"}]
    about = {"kind": "tool", "type": "postgres-sql", "description": "Steps."}
    return about | {"name": f"{table}-steps", "source": "direct", "steps": steps}


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.create_database(SCHEMA)


@pytest.fixture(scope="module")
def server(postgres, database, issuer, serve_module):
    login = {"user": "tenant_app", "password": "tenant-secret"}
    name = parameter("name", escape="double-quotes")
    with postgres.pgbouncer() as pooler:
        through_pooler = {"port": pooler.port, "queryParams": {"role": "tenant_app"}}
        yield serve_module(
            [
                {"kind": "authService", **issuer.service()},
                source(postgres, database, "direct", **IDENTITY, **login, sharedTables=["flowers"]),
                source(postgres, database, "read-only", **IDENTITY, **login, readOnly=True),
                source(postgres, database, "pooled", **IDENTITY, **through_pooler),
                source(postgres, database, "plain", **through_pooler),
                source(postgres, database, "superuser", **IDENTITY),
                source(postgres, database, "nested", **login, claimSettings=[NESTED]),
                *(tool(name, sql, on="direct") for name, (sql, _) in UNBOUND.items()),
                *(tool(name, sql, on="direct") for name, sql in BOUND.items()),
                *(in_steps(table) for table in ("orders", "bare")),
                *(
                    tool(on, "SELECT item FROM orders", on=on)
                    for on in (*SOURCES, "plain", "nested", "superuser")
                ),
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


@pytest.mark.parametrize(("name", "complaint"), [(name, each[1]) for name, each in UNBOUND.items()])
def test_a_tool_that_reaches_a_table_with_no_binding_policy_is_refused(server, issuer, name, complaint):
    result = call(server, issuer.token(org="red"), name)
    assert result["isError"]
    assert complaint in result["content"][0]["text"]
    assert complaint in settled(server, f"tool/{name}")["message"]


@pytest.mark.parametrize("name", BOUND)
def test_a_shared_table_and_a_view_that_the_policies_bind_are_served(server, issuer, name):
    assert rows(call(server, issuer.token(org="red"), name)) == [{"item": "rose"}]
    assert settled(server, f"tool/{name}")["state"] == "ready"


def test_the_call_after_row_security_is_turned_off_is_refused(server, postgres, database, issuer):
    token = issuer.token(org="red")
    assert rows(call(server, token, "notes")) == [{"item": "rose"}]
    postgres.sql("ALTER TABLE notes DISABLE ROW LEVEL SECURITY", database)
    assert "public.notes, which has row security off" in call(server, token, "notes")["content"][0]["text"]


def test_a_login_that_bypasses_the_policies_is_refused(server, issuer):
    result = call(server, issuer.token(org="red"), "superuser")
    assert "as a role that bypasses row security" in result["content"][0]["text"]


def test_each_step_answers_for_the_tables_that_it_reaches(server, issuer):
    token = issuer.token(org="red")
    assert rows(call(server, token, "orders-steps")) == [{"item": "rose"}]
    assert (
        "public.bare, which has row security off" in call(server, token, "bare-steps")["content"][0]["text"]
    )
