"""No bad token gets through, on any route or transport of a real server."""

import json
from functools import partial

import pytest

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import bearer, claim, policy, settings
from tests.support.issuer import BAD_TOKENS, Issuer
from tests.support.server import config_text, run_command
from tests.support.wire import STATELESS, VERSIONS

PRIZE = "the-prize"
CALL = "tools/call", {"name": "guarded", "arguments": {}}
USES = [
    CALL,
    ("prompts/get", {"name": "guarded"}),
    ("resources/read", {"uri": "text://guarded"}),
    ("resources/read", {"uri": "text://by-id/7"}),
]
LISTS = [(f"{section}/list", {}) for section in ("tools", "prompts", "resources", "resources/templates")]
COMPLETION = (
    "completion/complete",
    {"ref": {"type": "ref/prompt", "name": "guarded"}, "argument": {"name": "a", "value": ""}},
)
FLAWS = {
    **BAD_TOKENS,
    "missing scope": lambda issuer: issuer.token(scope="other", team="travel"),
    "missing claim": lambda issuer: issuer.token(team=None),
    "no token": lambda _: None,
}


class TeamIssuer(Issuer):
    """Its tokens satisfy the policy, so that only their one flaw stands in the way."""

    def claims(self, **changes):
        return super().claims(**{"team": "travel", **changes})


@pytest.fixture(scope="module")
def issuer():
    with TeamIssuer() as running:
        yield running


def catalog(issuer, mcp_enabled):
    named = {"name": "guarded", "description": PRIZE}
    argument = {"name": "a", "description": "A choice.", "required": False, "allowedValues": [PRIZE]}
    members = {kind: ["guarded"] for kind in ("tools", "prompts", "resources")}
    return [
        MEMORY,
        {"kind": "authService", **issuer.service(mcpEnabled=mcp_enabled, scopesRequired=["read"])},
        sqlite_tool("guarded", f"SELECT '{PRIZE}', ?", claim("team"), description=PRIZE),
        {"kind": "prompt", **named, "messages": [{"content": PRIZE}], "arguments": [argument]},
        {"kind": "resource", **named, "type": "text", "text": PRIZE},
        {"kind": "resourceTemplate", **named, "name": "by-id", "type": "text", "text": PRIZE}
        | {"uriTemplate": "text://by-id/{id}"},
        {"kind": "group", "name": "all", **members, "resourceTemplates": ["by-id"]},
        policy("team", {"effect": "allow", "subjects": [{"claims": {"team": "travel"}}]}),
        settings(access="Policy"),
    ]


@pytest.fixture(scope="module", params=["bearer", "header"])
def door(request, serve_module, issuer):
    """A server, and the way in which it takes a token."""
    is_bearer = request.param == "bearer"
    server = serve_module(catalog(issuer, is_bearer), "--enable-api")
    present = bearer if is_bearer else lambda token: {"corp_token": token}
    return server, lambda token: present(token) if token else {}


def message(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def streamable(path, version, method, params, server, headers, _good):
    headers = {**headers, "mcp-protocol-version": version} if version else headers
    if version == STATELESS:
        about = {"protocolVersion": version, "clientCapabilities": {}}
        params = {**params, "_meta": {f"io.modelcontextprotocol/{key}": about[key] for key in about}}
        headers |= {"mcp-method": method, "mcp-name": params.get("name", params.get("uri", ""))}
    return server.post(method, params, path, headers).text


def batch(server, headers, _good):
    headers = {**headers, "mcp-protocol-version": "2025-03-26"}
    return server.http.post(f"{server.url}/mcp", json=[message(*use) for use in USES], headers=headers).text


def borrowed_session(server, headers, good):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "0"}}
    session = server.post("initialize", hello, headers=good).headers["mcp-session-id"]
    return server.post(*CALL, headers={**headers, "mcp-session-id": session}).text


def sse(path, borrowed, method, params, server, headers, good):
    with server.http.stream("GET", server.url + path, headers=good if borrowed else headers) as stream:
        if stream.status_code != 200:
            return stream.read().decode()
        data = (line[5:].strip() for line in stream.iter_lines() if line.startswith("data:"))
        posted = server.http.post(next(data), json=message(method, params), headers=headers)
        return next(data) if posted.status_code in (200, 202) else posted.text


def rest(method, path, server, headers, _good):
    body = {} if method == "POST" else None
    return server.http.request(method, server.url + path, json=body, headers=headers).text


ROUTES = [
    *(partial(streamable, "/mcp", version, *use) for version in (None, *VERSIONS) for use in USES),
    *(partial(streamable, path, None, *use) for path in ("/mcp/", "/mcp/all") for use in USES),
    *(partial(streamable, "/mcp", STATELESS, *look) for look in (*LISTS, COMPLETION)),
    *(partial(sse, "/mcp/sse", borrowed, *use) for borrowed in (False, True) for use in USES),
    partial(sse, "/mcp/all/sse", False, *CALL),
    partial(rest, "POST", "/api/tool/guarded/invoke"),
    *(partial(rest, "GET", f"/api/{path}") for path in ("tool/guarded", "toolset", "toolset/all")),
    batch,
    borrowed_session,
]


def test_a_good_token_reaches_the_prize_by_every_route(door, issuer):
    server, headers_for = door
    for token in issuer.token(), issuer.opaque_token():
        for route in ROUTES:
            assert PRIZE in route(server, headers_for(token), headers_for(token)), route


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_bad_token_reaches_it_by_none(door, issuer, flaw):
    server, headers_for = door
    bad, good = headers_for(FLAWS[flaw](issuer)), headers_for(issuer.token())
    for route in ROUTES:
        answer = route(server, bad, good)
        assert PRIZE not in answer, route
        assert "internal error" not in answer, route


@pytest.mark.parametrize("mcp_enabled", [True, False])
def test_stdio_and_invoke_carry_no_token_and_so_reach_nothing(issuer, tmp_path, mcp_enabled):
    config = tmp_path / "tools.yaml"
    config.write_text(config_text(catalog(issuer, mcp_enabled)))
    lines = "".join(f"{json.dumps({**message(*use), 'id': index})}\n" for index, use in enumerate(USES))
    served = run_command("toolbox-mcp", "--stdio", "--config", config, input=lines)
    errors = [json.loads(line)["error"]["message"] for line in served.stdout.splitlines()]
    assert ["token" in error for error in errors] == [True] * len(USES)
    invoked = run_command("toolbox-mcp", "invoke", "guarded", '{"team": "travel"}', "--config", config)
    assert (invoked.returncode, "token" in invoked.stderr, PRIZE in invoked.stdout) == (1, True, False)
