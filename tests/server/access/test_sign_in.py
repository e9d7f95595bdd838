"""Real clients sign in at a real OpenID provider."""

import asyncio
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from toolbox_core import ToolboxClient

from tests.support import oidc
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import claim, policy, settings


@pytest.fixture(scope="module")
def provider():
    with oidc.running() as running:
        running.add_user("alice", email="alice@example.com", groups=["payroll"])
        running.add_user("bob", email="bob@example.com", groups=[])
        yield running


def catalog(provider, **service):
    return [
        MEMORY,
        {
            "kind": "authService",
            "name": "corp",
            "type": "generic",
            "authorizationServer": provider.url,
            **service,
        },
        sqlite_tool("whoami", "SELECT ? AS email", claim("email"), authRequired=["corp"]),
        sqlite_tool("salaries", "SELECT 1 AS n", authRequired=["corp"], scopesRequired=["profile"]),
    ]


@pytest.mark.filterwarnings("ignore:This connection is using HTTP")
async def test_toolbox_core_fills_a_parameter_from_each_users_id_token(provider, serve):
    server = serve(catalog(provider, audience=oidc.CLIENT_ID))
    async with ToolboxClient(server.url) as client:
        for user in "alice", "bob":
            whoami = await client.load_tool("whoami", {"corp": lambda user=user: provider.id_token(user)})
            assert await whoami() == f'{{"email":"{user}@example.com"}}'
        tampered = await client.load_tool(
            "whoami", {"corp": lambda: f"{provider.id_token('bob')[:-8]}AAAAAAAA"}
        )
        with pytest.raises(Exception, match="refuses the token"):
            await tampered()


class Browser:
    """Follows the client's link to the provider, signs in there, and follows the redirect back."""

    def __init__(self, provider, user):
        self.provider, self.user = provider, user
        self.scopes_asked, self.visits = [], []
        # This provider grants a client no scope that it did not register for.
        self.auth = BrowserAuth("test", open_url=self._open, registration_params={"scope": "email profile"})

    async def _open(self, url):
        self.visits.append(asyncio.create_task(asyncio.to_thread(self._visit, url)))

    def _visit(self, url):
        sign_in = httpx.get(url, timeout=30).headers["location"]
        query = parse_qs(urlsplit(sign_in).query)
        self.scopes_asked.append(set(query["scope"][0].split()))
        httpx.get(query["redirect_uri"][0], params=self.provider.sign_in(sign_in, self.user), timeout=30)


@pytest.mark.parametrize(("public_path", "path"), [("/mcp", "/mcp"), ("", "/mcp/desk")])
async def test_the_mcp_client_discovers_the_provider_signs_in_and_steps_up(
    provider, serve, public_path, path
):
    server = serve([MEMORY])
    url, public_url = server.url + path, server.url + public_path
    desk = {"kind": "toolset", "name": "desk", "tools": ["salaries", "whoami"]}
    payroll = {"effect": "allow", "subjects": [{"groups": ["payroll"]}]}
    everyone = {"effect": "allow", "subjects": [{"authenticated": True}], "targets": [{"tools": ["whoami"]}]}
    service = {"audience": public_url, "mcpEnabled": True, "scopesRequired": ["email"]}
    rules = policy("staff", payroll, everyone), settings(access="Policy", publicUrl=public_url)
    server.rewrite([*catalog(provider, **service), desk, *rules])

    alice, bob = Browser(provider, "alice"), Browser(provider, "bob")
    async with Client(url, auth=bob.auth) as client:
        assert [listed.name for listed in (await client.list_tools()).tools] == ["whoami"]
        assert (await client.call_tool("whoami", {})).content[0].text == '{"email":"bob@example.com"}'
    async with Client(url, auth=alice.auth) as client:
        assert [listed.name for listed in (await client.list_tools()).tools] == ["salaries", "whoami"]
        assert (await client.call_tool("salaries", {})).content[0].text == '{"n":1}'
    assert alice.scopes_asked == [{"email"}, {"email", "profile"}]
    await asyncio.gather(*alice.visits, *bob.visits)
