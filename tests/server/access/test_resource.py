"""What each route tells an OAuth client, and which audiences it accepts."""

import re

import pytest

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import bearer, settings
from tests.support.issuer import BAD_TOKENS
from toolbox_mcp.access import METADATA_PATH, AccessDenied, Guard, Target
from toolbox_mcp.access.config import GenericConfig

HOST = "https://tools.example"
ROOT = f"{HOST}/team"
TOOLSETS = [{"kind": "toolset", "name": name, "tools": ["one"]} for name in ("travel", "payroll")]


def catalog(issuer, public_url, audience):
    service = {"kind": "authService", **issuer.service(mcpEnabled=True, audience=audience)}
    return [MEMORY, sqlite_tool("one"), *TOOLSETS, service, settings(publicUrl=public_url)]


@pytest.fixture(scope="module")
def running(serve_module):
    return serve_module([MEMORY])


@pytest.fixture
def server(running, issuer):
    running.rewrite(catalog(issuer, ROOT, ROOT))
    return running


def guard_of(issuer, public_url=ROOT, **fields):
    service = GenericConfig.model_validate(issuer.service(mcpEnabled=True, **fields))
    return Guard([service], public_url=public_url)


async def passes(guard, token, route):
    try:
        return bool(await guard.identify(bearer(token), route))
    except AccessDenied:
        return False


def test_a_challenge_leads_under_the_prefix_to_metadata_for_the_url_that_was_used(server, issuer):
    for route in "/mcp", "/mcp/", "/mcp/travel", "/mcp/travel/", "/mcp/travel/sse", "/mcp/a%22b":
        challenge = server.http.get(server.url + route).headers["www-authenticate"]
        assert re.findall('resource_metadata="(.*?)"', challenge) == [ROOT + METADATA_PATH + route]
        for path in METADATA_PATH, f"/team{METADATA_PATH}", f"{METADATA_PATH}/team":
            assert server.http.get(server.url + path + route).json() == {
                "resource": ROOT + route,
                "authorization_servers": [issuer.url],
                "bearer_methods_supported": ["header"],
            }
    assert server.http.get(server.url + METADATA_PATH).json()["resource"] == ROOT


def test_a_token_for_one_toolset_cannot_post_to_the_stream_of_another(server, issuer):
    travel, payroll = (bearer(issuer.token(aud=f"{ROOT}/mcp/{name}/sse")) for name in ("travel", "payroll"))
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    with server.http.stream("GET", f"{server.url}/mcp/payroll/sse", headers=payroll) as stream:
        lines = stream.iter_lines()
        query = next(line for line in lines if line.startswith("data:")).partition("?")[2]
        for name, headers, status in (
            ("payroll", payroll, 200),
            ("payroll", travel, 401),
            ("travel", travel, 401),
        ):
            assert (
                server.http.post(f"{server.url}/mcp/{name}?{query}", json=ping, headers=headers).status_code
                == status
            )


@pytest.mark.parametrize(
    ("public_url", "audience"),
    [(ROOT, ROOT), (f"{ROOT}/", ROOT), (ROOT, f"{ROOT}/mcp"), (f"{ROOT}/mcp",) * 2],
)
async def test_a_token_for_a_toolsets_url_is_good_there_alone(issuer, public_url, audience):
    guard = guard_of(issuer, public_url, audience=audience)
    for url in f"{ROOT}/mcp/travel", f"{ROOT}/mcp/travel/":
        for token in issuer.token(aud=url), issuer.opaque_token(aud=[url]):
            routes = "/mcp/travel", "/mcp/travel/", "/mcp/payroll", "/mcp/trav", "/mcp/travel2", "/mcp", ""
            assert [await passes(guard, token, route) for route in routes] == [True] * 2 + [False] * 5
    assert not await passes(guard, issuer.token(aud=f"{HOST}/mcp/travel"), "/mcp/travel")


async def test_with_another_audience_only_those_that_are_listed_count(issuer):
    guard = guard_of(issuer, audience="first", audiences=["second"])
    audiences = "first", "second", ROOT, f"{ROOT}/mcp"
    assert [await passes(guard, issuer.token(aud=each), "/mcp") for each in audiences] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("public_url", "audience"),
    [(ROOT, ROOT), (f"{HOST}/mcp",) * 2, (f"{HOST}/mcp/travel",) * 2, (f"{HOST}/",) * 2, (HOST, "toolbox")],
)
def test_a_token_passes_on_every_route_if_it_is_sound_and_for_the_configured_audience(
    running, issuer, public_url, audience
):
    def passing(tokens):
        routes = "/mcp", "/mcp/payroll"
        answers = (running.post("ping", None, route, bearer(token)) for token in tokens for route in routes)
        return {answer.status_code == 200 for answer in answers}

    def tokens_for(*audiences):
        claims = {}, {"scope": None}, {"nonce": "n", "at_hash": "h"}, {"sub": None, "client_id": "app"}
        shapes = [{"aud": each, **more} for each in audiences for more in claims]
        return [make(**shape) for make in (issuer.token, issuer.opaque_token) for shape in shapes]

    running.rewrite(catalog(issuer, public_url, audience))
    assert passing(tokens_for(audience, [audience], ["other", audience])) == {True}
    assert passing(tokens_for("other", f"{audience}x")) == {False}
    assert passing(flawed(issuer) for flawed in BAD_TOKENS.values()) == {False}


async def test_clients_are_told_the_providers_own_issuer_or_else_the_configured_one(issuer):
    async def advertised():
        return (await guard_of(issuer).resource_metadata())["authorization_servers"]

    for own, told in (
        ("https://id.example/", "https://id.example/"),
        ("https://id.example/{tenantid}", issuer.url),
    ):
        metadata = {"issuer": own, "jwks_uri": f"{issuer.url}/keys"}
        issuer.routes["/.well-known/openid-configuration"] = lambda _, metadata=metadata: metadata
        assert await advertised() == [told]
    issuer.routes.clear()
    assert await advertised() == [issuer.url]


async def test_every_challenge_spells_scopes_as_the_provider_wants_them_asked_for(issuer):
    guard = guard_of(issuer, scopesRequired=["tools"], scopesAdvertised=["api://app/tools", "offline_access"])
    assert (await guard.resource_metadata())["scopes_supported"] == ["api://app/tools", "offline_access"]
    with pytest.raises(AccessDenied) as lacking:
        await guard.identify(bearer(issuer.token()))
    assert lacking.value.headers["WWW-Authenticate"].endswith('scope="api://app/tools offline_access"')
    caller = await guard.identify(bearer(issuer.token(scope=None, scp="tools")))
    with pytest.raises(AccessDenied) as stepping:
        guard.admit(caller, Target("tool", "t", scopes_required=["write"]))
    assert stepping.value.headers["WWW-Authenticate"].endswith(' offline_access api://app/write"')


@pytest.mark.parametrize(
    ("claims", "is_access"),
    [
        ({"scope": "read"}, True),
        ({"scp": ["read"]}, True),
        ({"azpacr": "1", "roles": ["reader"]}, True),
        ({}, False),
        ({"nonce": "n", "roles": ["reader"]}, False),
        ({"scope": "read", "at_hash": "h"}, False),
        ({"scope": "read", "token_use": "id"}, False),
        ({"scope": "read", "typ": "ID"}, False),
    ],
)
async def test_id_tokens_pass_unless_they_are_refused(issuer, claims, is_access):
    token = issuer.token(**{"scope": None} | claims)
    assert await passes(guard_of(issuer), token, "/mcp")
    assert await passes(guard_of(issuer, refuseIdTokens=True), token, "/mcp") == is_access
