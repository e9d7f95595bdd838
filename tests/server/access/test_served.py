"""Policies, rate limits, screening and audit on a real server, changed while it runs."""

import json

import pytest

from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.guarded import (
    ALLOW_EVERYONE,
    JSON_LOGS,
    audit_records,
    bearer,
    call,
    claim,
    policy,
    settings,
)
from tests.support.issuer import StandIn
from tests.support.server import config_text
from tests.support.waiting import eventually
from tests.support.wire import Wire, texts

ECHO = sqlite_tool("echo", "SELECT ? AS value", parameter("value", default="hello"))
OTHER = sqlite_tool("other", "SELECT 1 AS n")
DENY_ECHO = {"effect": "deny", "targets": [{"tools": ["echo"]}]}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module([MEMORY], *JSON_LOGS, "--log-level", "error", "--enable-api")


def service(issuer, **fields):
    return {"kind": "authService", **issuer.service(mcpEnabled=True, **fields)}


def audited(server, action):
    """The records that `action` leaves."""
    before = len(audit_records(server.logs()))
    action()
    return eventually(lambda: audit_records(server.logs())[before:])


def test_keys_rotate_with_no_restart(server, issuer):
    server.rewrite([MEMORY, ECHO, service(issuer)])
    old, new = bearer(issuer.token("first")), bearer(issuer.token("second"))
    assert [call(server, "echo", headers).status_code for headers in (old, new)] == [200, 401]
    issuer.key_ids = ["second"]
    eventually(lambda: call(server, "echo", new).status_code == 200)
    assert call(server, "echo", old).status_code == 401


def test_each_caller_sees_and_calls_only_their_own_tools(server, issuer):
    toolset = {"kind": "toolset", "name": "desk", "tools": ["echo"]}
    desk = {"effect": "allow", "subjects": [{"groups": ["desk"]}], "targets": [{"toolsets": ["desk"]}]}
    own = {**ALLOW_EVERYONE, "targets": [{"tools": ["other"]}], "condition": "claims.sub == 'bob'"}
    server.rewrite(
        [MEMORY, ECHO, OTHER, toolset, service(issuer), policy("p", desk, own), settings(access="Policy")]
    )
    tokens = {"echo": issuer.token(groups=["desk"]), "other": issuer.token(sub="bob")}
    for allowed, token in tokens.items():
        listed = Wire(f"{server.url}/mcp", headers=bearer(token)).result("tools/list")
        assert ([each["name"] for each in listed["tools"]], listed["cacheScope"]) == ([allowed], "private")
        manifest = server.http.get(f"{server.url}/api/toolset", headers=bearer(token))
        assert (list(manifest.json()["tools"]), manifest.headers["cache-control"]) == ([allowed], "private")
        for name in tokens:
            assert call(server, name, bearer(token)).status_code == (200 if name == allowed else 403)


def test_a_deny_rule_holds_for_a_caller_who_leaves_out_the_token_or_the_claim(server, issuer):
    rule = {**DENY_ECHO, "subjects": [{"groups": ["interns"]}]}
    server.rewrite([MEMORY, ECHO, {**service(issuer), "mcpEnabled": False}, policy("p", rule)])

    def answer(**claims):
        return call(server, "echo", {"corp_token": issuer.token(**claims)})

    assert [answer(groups=groups).status_code for groups in (["interns"], ["staff"], [])] == [403, 200, 200]
    assert (answer().status_code, call(server, "echo").status_code) == (403, 401)
    assert "without the claim" in answer().text
    assert "without a token" in call(server, "echo").text


@pytest.mark.parametrize(
    ("verified", "counts"), [(True, True), ("true", True), (False, False), ("false", False)]
)
def test_an_unverified_email_counts_as_missing(server, issuer, verified, counts):
    server.rewrite([MEMORY, sqlite_tool("mine", "SELECT ? AS email", claim("email")), service(issuer)])
    reply = call(server, "mine", bearer(issuer.token(email="ann@example.com", email_verified=verified)))
    assert ("ann@example.com" in reply.text, "which the token lacks" in reply.text) == (counts, not counts)


def test_a_condition_sees_the_value_that_will_run_wherever_it_came_from(server):
    rule = {**DENY_ECHO, "condition": "arguments.value == 'hello'"}
    server.rewrite([MEMORY, ECHO, policy("p", rule)])
    assert call(server, "echo", value="bye").status_code == 200
    assert call(server, "echo").status_code == 403
    assert server.post("tools/call", {"name": "echo"}, "/mcp?value=hello").status_code == 403


@pytest.mark.parametrize("depth", [500, 5000, 500_000])
def test_deeply_nested_arguments_neither_pass_a_condition_nor_end_the_server(server, depth):
    nested = sqlite_tool("echo", "SELECT 1 WHERE ? IS NULL", parameter("value", "map", required=False))
    rule = {**DENY_ECHO, "condition": "has(arguments.value)"}
    server.rewrite([MEMORY, nested, policy("p", rule, description=depth)])
    arguments = '{"value":' * depth + "1" + "}" * depth
    body = (
        f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"echo","arguments":{arguments}}}}}'
    )
    reply = server.http.post(
        f"{server.url}/mcp", content=body, headers={"content-type": "application/json"}
    ).json()
    assert "error" in reply or reply["result"]["isError"]
    assert call(server, "echo").status_code == 200


def test_deleting_the_last_policy_opens_nothing(server):
    server.rewrite([MEMORY, ECHO, settings(access="Policy"), policy("p", ALLOW_EVERYONE)])
    assert call(server, "echo").status_code == 200
    server.rewrite([MEMORY, ECHO, settings(access="Policy")])
    assert (call(server, "echo").status_code, server.tools()) == (403, {})


SERVICE = {"kind": "authService", "name": "corp", "type": "generic", "mcpEnabled": True, "audience": "a"}
BROKEN = {
    "bad condition": [policy("p", {**DENY_ECHO, "condition": "claims.sub =="})],
    "misspelt field": [policy("p", {"effect": "deny", "target": [{"tools": ["echo"]}]})],
    "unset variable in a subject": [policy("p", {**DENY_ECHO, "subjects": [{"groups": ["${UNSET_GROUP}"]}]})],
    "unset variable in a target": [
        policy("p", {"effect": "deny", "targets": [{"tools": ["${UNSET_TOOL}"]}]})
    ],
    "toolset that a deny rule names": [
        policy("p", {"effect": "deny", "targets": [{"toolsets": ["desk"]}]}),
        {"kind": "toolset", "name": "desk", "tools": ["echo", "missing"], "misspelt": True},
    ],
    "second toolset of the name that a deny rule has": [
        policy("p", {"effect": "deny", "targets": [{"toolsets": ["desk"]}]}),
        {"kind": "toolset", "name": "desk", "tools": []},
        {"kind": "toolset", "name": "desk", "tools": ["echo"]},
    ],
    "blank mcpEnabled from a variable": [
        {**SERVICE, "authorizationServer": "http://127.0.0.1:1", "mcpEnabled": "${UNSET_SWITCH:-}"}
    ],
    "blank access from a variable": [settings(access="${UNSET_MODE:-}")],
    "two policies of one name": [policy("p", ALLOW_EVERYONE), policy("p", DENY_ECHO)],
    "policy with no name": [{"kind": "accessPolicy", "rules": [DENY_ECHO]}],
    "service with no provider": [SERVICE],
    "service with an unset variable": [{**SERVICE, "authorizationServer": "${UNSET_ISSUER}"}],
    "bad screening pattern": [settings(screening=[{"patterns": ["("]}])],
}


@pytest.mark.parametrize("fault", BROKEN)
def test_an_invalid_definition_never_opens_access(server, fault):
    server.rewrite([MEMORY, ECHO, *BROKEN[fault]])
    assert call(server, "echo").status_code in (403, 503)


@pytest.mark.parametrize(
    "text", ["kind: accessPolicy\nrules: [", "kind: AccessPolicy", "accessPolicys: {p: {}}"]
)
def test_a_server_does_not_start_open_when_its_policy_file_is_unreadable(serve, tmp_path, text):
    (tmp_path / "tools.yaml").write_text(config_text([MEMORY, ECHO]))
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(RuntimeError, match=r"(?s)ended with 1.*policy\.yaml"):
        serve(None, "--config-folder", tmp_path)


def test_a_rate_limit_holds_across_routes(server):
    server.rewrite([MEMORY, ECHO, settings(rateLimits=[{"requests": 1, "period": "24h"}])])
    assert call(server, "echo").status_code == 200
    for refused in call(server, "echo"), server.http.post(f"{server.url}/api/tool/echo/invoke", json={}):
        assert refused.status_code == 429
        assert 0 < int(refused.headers["retry-after"]) <= 24 * 3600


def test_screening_covers_rows_errors_prompts_and_resources(server):
    address = "a@example.com"
    server.rewrite(
        [
            MEMORY,
            sqlite_tool("people", f"SELECT 1 AS ssn, '{address}' AS mail, 9007199254740993 AS n, 2 AS n"),
            sqlite_tool("failing", "SELECT json_extract('{}', ?)", parameter("path")),
            {"kind": "prompt", "name": "p", "messages": [{"content": address}]},
            {"kind": "resource", "name": "r", "type": "text", "text": address},
            settings(screening=[{"maskColumns": ["ssn"], "detect": ["email"]}]),
        ]
    )
    assert texts(server.call("people")) == [
        '{"ssn":"[masked]","mail":"[redacted]","n":9007199254740993,"n_2":2}'
    ]
    answers = [
        server.error("failing", path=address),
        server.post("prompts/get", {"name": "p"}).text,
        server.post("resources/read", {"uri": "text://r"}).text,
        server.http.post(f"{server.url}/api/tool/people/invoke", json={}).text,
    ]
    assert [("[redacted]" in answer, address in answer) for answer in answers] == [(True, False)] * 4


def test_a_verified_claim_is_not_screened_as_an_argument(server, issuer):
    rule = {"applyTo": ["arguments"], "detect": ["email"]}
    both = sqlite_tool("both", "SELECT ? AS claimed, ? AS typed", claim("email"), parameter("typed"))
    server.rewrite([MEMORY, both, service(issuer), settings(screening=[rule])])
    reply = call(server, "both", bearer(issuer.token(email="a@example.com")), typed="b@example.com").json()
    assert json.loads(*texts(reply["result"])) == {"claimed": "a@example.com", "typed": "[redacted]"}


def test_a_callers_token_never_reaches_a_source(server, issuer):
    with StandIn({"/": lambda _: {"ok": True}}) as backend:
        source = {"kind": "source", "name": "api", "type": "http", "baseUrl": backend.url}
        fetch = {"kind": "tool", "name": "fetch", "type": "http", "source": "api", "description": "A tool."}
        definitions = source | {"allowPrivateNetworks": True}, fetch | {"method": "GET", "path": "/"}
        server.rewrite([*definitions, service(issuer)])
        token = issuer.token()
        reply = call(server, "fetch", {**bearer(token), "corp_token": token}).json()
    assert texts(reply["result"]) == ['{"ok":true}']
    assert token not in repr(backend.seen)


def test_each_call_and_refusal_leaves_one_record_whatever_the_log_level(server, issuer):
    rules = {"name": "staff", **ALLOW_EVERYONE}, {"effect": "deny", "targets": [{"tools": ["other"]}]}
    screening = [{"name": "cards", "detect": ["card"], "action": "block"}]
    server.rewrite(
        [
            MEMORY,
            ECHO,
            OTHER,
            service(issuer),
            policy("p", *rules),
            settings(access="Policy", screening=screening),
        ]
    )
    trace_id = "ab" * 16
    alice = {**bearer(issuer.token()), "traceparent": f"00-{trace_id}-{'cd' * 8}-01"}

    [record] = audited(server, lambda: call(server, "echo", alice, value="private"))
    expected = {"caller": "corp:alice", "kind": "tool", "name": "echo", "decision": "allowed", "rows": 1}
    expected |= {
        "rule": "accessPolicy/p/staff",
        "trace_id": trace_id,
        "revision": server.status()["revision"],
    }
    assert record.items() >= expected.items()
    assert record["duration_ms"] > 0
    assert "private" not in json.dumps(record)

    for action, summary in [
        (lambda: call(server, "other", alice), ("corp:alice", "refused", "accessPolicy/p/1")),
        (lambda: call(server, "missing", alice), ("corp:alice", "refused", "notFound")),
        (
            lambda: call(server, "echo", bearer("eyJ.a.b")),
            ("anonymous", "refused", "authService/corp (it is malformed)"),
        ),
        (
            lambda: call(server, "echo", alice, value="4" + "1" * 15),
            ("corp:alice", "blocked", "screening/cards"),
        ),
    ]:
        [record] = audited(server, action)
        assert (record["caller"], record["decision"], record["rule"]) == summary


def test_argument_values_are_audited_on_request_and_within_bounds(server):
    server.rewrite([MEMORY, ECHO, settings(audit={"arguments": True})])
    [record] = audited(server, lambda: server.call("echo", value='a\n{"forged": 1}'))
    assert record["arguments"] == {"value": 'a\n{"forged": 1}'}
    [record] = audited(server, lambda: server.call("echo", value="x" * 100_000))
    assert record["arguments"] == {"value": f"{'x' * 4096}... (cut)"}


def test_an_invisible_character_in_the_description_of_an_arrays_items_is_flagged(server):
    items = parameter("item", description="An\u202eitem.")
    server.rewrite([MEMORY, sqlite_tool("echo", "SELECT ?", parameter("all", "array", items=items))])
    assert "U+202E" in str(server.status()["objects"]["tool/echo"]["warnings"])


def test_an_invisible_character_in_a_description_is_flagged(server):
    server.rewrite([MEMORY, {**ECHO, "description": "Echoes.\u200b"}])
    assert "U+200B" in str(server.status()["objects"]["tool/echo"]["warnings"])
