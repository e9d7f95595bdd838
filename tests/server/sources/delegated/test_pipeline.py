"""Valkey and MongoDB beside PostgreSQL in one toolset, behind the same checks."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.definitions import parameter
from tests.support.guarded import ALLOW_EVERYONE
from tests.support.stores import ADD_GUESTS, FIND_GUESTS, mongodb_server, valkey_source, valkey_tool
from tests.support.waiting import eventually
from tests.support.wire import TOOLBOX, Wire, texts

MIXED = ["rooms", "get", "put", "find_guests", "add_guests"]
POLICY = {
    "kind": "accessPolicy",
    "name": "cache",
    "rules": [
        ALLOW_EVERYONE,
        {
            "name": "no-admin-keys",
            "effect": "deny",
            "targets": [{"tools": ["put"]}],
            "condition": "arguments.key.startsWith('admin:')",
        },
    ],
}
SLOW = {
    "type": "yugabytedb-sql",
    "source": "yugabyte",
    "description": "Sleeps.",
    "statement": "SELECT pg_sleep(987)",
    "limits": {"timeout": "2s"},
}


def mongodb_tool(name, type, fields, **more):
    identity = {"kind": "tool", "name": name, "type": type, "source": "documents", "description": "Guests."}
    return identity | fields | more


@pytest.fixture(scope="module")
def server(serve_module, postgres, valkey, issuer):
    from_claim = [parameter("user", authServices=[{"name": "corp", "field": "sub"}])]
    rooms = {
        "type": "postgres-sql",
        "source": "db",
        "description": "Rooms.",
        "statement": "SELECT 12 AS free",
    }
    quoted = [parameter("text", escape="single-quotes", default="it's", allowedValues=["it's", "b"])]
    with mongodb_server() as mongodb:
        server = serve_module(
            [
                {"kind": "settings", "access": "Policy", "screening": [{"maskColumns": ["passport"]}]},
                POLICY,
                {"kind": "authService", **issuer.service()},
                valkey_source(valkey, "redis", type="redis"),
                valkey_tool("whoami", "ECHO", "$user", type="redis", source="redis", parameters=from_claim),
                {"kind": "source", **postgres.source()},
                valkey_source(valkey),
                {"kind": "source", "name": "documents", "type": "mongodb", "uri": f"mongodb://{mongodb}"},
                {"kind": "tool", "name": "rooms", **rooms},
                valkey_tool("get", "GET", "$key"),
                valkey_tool("put", "SET", "$key", "$value"),
                valkey_tool("quoted", "ECHO", "$text", parameters=quoted),
                valkey_tool("secure", "ECHO", "$tenant", parameters=[parameter("tenant", secure=True)]),
                valkey_tool("exists", "EXISTS", "$key"),
                mongodb_tool(
                    "number", "mongodb-find", FIND_GUESTS, filterParams=[parameter("city", "integer")]
                ),
                # This type's driver speaks PostgreSQL, whose running queries a test can see.
                {"kind": "source", **postgres.source(name="yugabyte", type="yugabytedb")},
                {"kind": "tool", "name": "slow", **SLOW},
                mongodb_tool("find_guests", "mongodb-find", FIND_GUESTS),
                mongodb_tool("few", "mongodb-find", FIND_GUESTS, limits={"maxRows": 2}),
                mongodb_tool("small", "mongodb-find", FIND_GUESTS, limits={"maxRows": 50, "maxBytes": 2500}),
                mongodb_tool("add_guests", "mongodb-insert-many", ADD_GUESTS),
                {"kind": "toolset", "name": "front-desk", "tools": MIXED},
            ],
            "--logging-format",
            "json",
        )
        eventually(lambda: all(each["state"] == "ready" for each in server.status()["objects"].values()))
        crowd = [{"city": "Rome", "note": "a" * 1000}] * 40
        server.rows(
            "add_guests", data=json.dumps([{"name": "Ann", "city": "Oslo", "passport": "X1"}, *crowd])
        )
        yield server


def audit_records(server, name):
    lines = [json.loads(line) for line in server.logs().splitlines() if line.startswith("{")]
    return [line for line in lines if line["message"] == "audit" and line.get("name") == name]


def test_one_toolset_serves_native_and_delegated_tools(server):
    client = Wire(f"{server.url}/mcp/front-desk")
    assert list(client.tools()) == MIXED
    assert texts(client.call("rooms")) == ['{"free":12}']
    client.call("put", key="greeting", value="héllo")
    assert json.loads(texts(client.call("get", key="greeting"))[0]) == "héllo"
    assert json.loads(texts(client.call("find_guests", city="Oslo"))[0])["name"] == "Ann"


def test_a_policy_stops_a_call_before_it_reaches_the_child(server, issuer):
    call = {"name": "put", "arguments": {"key": "admin:1", "value": "x"}}
    refusal = server.post("tools/call", call, headers={"corp_token": issuer.token()})
    assert refusal.status_code == 403
    assert server.rows("exists", key="admin:1") == [0]
    [record] = eventually(lambda: [r for r in audit_records(server, "put") if r["decision"] == "refused"])
    assert "no-admin-keys" in record["rule"]


def test_a_field_is_masked_and_the_call_is_audited(server):
    [guest] = server.rows("find_guests", city="Oslo")
    assert guest["name"] == "Ann"
    assert guest["passport"] != "X1"
    eventually(
        lambda: ("allowed", 1) in {(r["decision"], r["rows"]) for r in audit_records(server, "find_guests")}
    )


def test_parameters_that_a_type_fixes_come_from_the_child(server):
    tools = server.tools()
    assert tools["add_guests"]["inputSchema"]["required"] == ["data"]
    assert tools["add_guests"]["description"] == "Guests."
    assert tools["find_guests"]["annotations"]["readOnlyHint"] is True
    assert '"data" is required' in server.error("add_guests")


def test_a_misspelt_argument_is_refused_and_a_quoted_number_is_read(server):
    assert 'did you mean "text"' in server.error("quoted", txet="b")
    assert 'did you mean "data"' in server.error("add_guests", Data="[]")
    assert server.rows("number", city="7") == server.rows("number", city=7)


def test_parameter_rules_are_ours_and_apply_once(server):
    assert server.rows("quoted") == ["'it''s'"]
    assert "not an allowed value" in server.error("quoted", text="abc")


def test_a_secure_parameter_comes_only_from_the_application(server):
    client = Wire(f"{server.url}/mcp", capabilities=TOOLBOX)
    assert texts(client.result("tools/call", name="secure", secureArguments={"tenant": "acme"})) == ['"acme"']
    assert client.result(
        "tools/call", name="secure", arguments={"tenant": "x"}, secureArguments={"tenant": "a"}
    )["isError"]


def test_a_claim_fills_a_parameter_and_no_argument_can_replace_it(server, issuer):
    client = Wire(f"{server.url}/mcp", headers={"corp_token": issuer.token(sub="alice")})
    assert texts(client.call("whoami", user="bob")) == ['"alice"']
    assert "needs a valid token" in server.error("whoami", user="bob")


def test_an_integer_that_the_child_would_round_is_refused(server):
    assert server.rows("number", city=2**53) == []
    assert "would round it" in server.error("number", city=2**53 + 1)


@pytest.mark.parametrize(("tool", "limit"), [("few", "2 rows"), ("small", "2500 bytes")])
def test_limits_cut_a_result_between_rows(server, tool, limit):
    *rows, notice = texts(server.call(tool, city="Rome"))
    assert [json.loads(row)["city"] for row in rows] == ["Rome", "Rome"]
    assert limit in notice


def test_a_timeout_ends_the_work_in_the_backend(server, postgres):
    running = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%sleep(987)' AND state = 'active'"
    with ThreadPoolExecutor() as pool:
        failure = pool.submit(server.error, "slow")
        eventually(lambda: postgres.sql(running) == "1")
        assert "timed out" in failure.result()
    eventually(lambda: postgres.sql(running) == "0")
