"""The official clients sign in unaided at a real provider, directly and through nginx."""

import asyncio
import json
import subprocess
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth

from tests.support import guides
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import bearer, claim, settings
from tests.support.nginx import nginx
from tests.support.npm import MANIFESTS, node_environment, npm_folder, run_node
from tests.support.programs import program
from tests.support.server import Server

ROUTES = "/mcp", "/mcp/desk"
ANSWERS = ['{"sub":"alice"}', '{"n":1}']


def script(name):
    """Node's arguments. Given as text, a script finds its packages in the working folder."""
    return "--input-type=module", "--eval", (MANIFESTS / name).read_text(), name


@pytest.fixture(scope="module")
def provider():
    command = program("node"), *script("provider.mjs")
    with subprocess.Popen(
        command, cwd=npm_folder(), env=node_environment(), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(line.split()[1] for line in process.stdout if line.startswith("issuer "))
        finally:
            process.kill()


@dataclass
class Site:
    server: Server
    url: str
    certificate: str


@pytest.fixture(scope="module", params=["direct", "nginx"])
def site(request, provider, serve_module, tmp_path_factory):
    server = serve_module([MEMORY])
    with nginx(tmp_path_factory.mktemp("nginx"), "/team", server.url) as (outside, certificate):
        url = outside if request.param == "nginx" else server.url
        service = {
            "name": "corp",
            "type": "generic",
            # Not the issuer's own spelling, which is what clients must be told.
            "authorizationServer": f"{provider}/",
            "audience": url,
            "mcpEnabled": True,
            "scopesRequired": ["tools"],
            "refuseIdTokens": True,
        }
        server.rewrite(
            [
                MEMORY,
                {"kind": "authService", **service},
                sqlite_tool("whoami", "SELECT ? AS sub", claim("sub")),
                sqlite_tool("salaries", "SELECT 1 AS n", scopesRequired=["payroll"]),
                *(
                    {"kind": "toolset", "name": name, "tools": ["salaries", "whoami"]}
                    for name in ("desk", "other")
                ),
                settings(publicUrl=url),
            ]
        )
        yield Site(server, url, str(certificate))


def assert_signed_in_and_stepped_up(asked, url):
    scopes = [set(query["scope"].split()) - {"offline_access"} for query in asked]
    assert scopes == [{"tools"}, {"tools", "payroll"}]
    assert {(query["resource"], query["code_challenge_method"]) for query in asked} == {(url, "S256")}


@pytest.mark.parametrize("route", ROUTES)
async def test_the_python_client_signs_in_and_steps_up(site, route, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", site.certificate)
    asked, visits = [], []

    def browse(link):
        with httpx.Client(trust_env=False, timeout=30) as browser:
            sign_in = browser.get(link).headers["location"]
            asked.append(dict(parse_qsl(urlsplit(sign_in).query)))
            browser.get(sign_in, follow_redirects=True)

    async def open_url(link):
        visits.append(asyncio.create_task(asyncio.to_thread(browse, link)))

    auth = BrowserAuth("test", open_url=open_url)
    async with asyncio.timeout(60), Client(site.url + route, auth=auth) as client:
        assert [
            (await client.call_tool(name, {})).content[0].text for name in ("whoami", "salaries")
        ] == ANSWERS
    await asyncio.gather(*visits)
    assert_signed_in_and_stepped_up(asked, site.url + route)


def test_the_guide_signs_its_reader_in(provider, tmp_path, monkeypatch):
    # A browser is started and not waited for.
    browser = f"curl --silent --location --cookie-jar {tmp_path}/cookies --output {tmp_path}/page"
    monkeypatch.setenv("BROWSER", f"sh -c '{browser} \"$0\" &' %s")
    here, _, in_a_cluster = guides.page("sign-in").partition("## Move it to a cluster")
    *_, signed_in = guides.follow(guides.replaced(here, {"https://login.example.com": provider}), tmp_path)
    assert '{"signed_in_as":"alice"}' in signed_in
    guides.follow(in_a_cluster, tmp_path)


def test_the_typescript_client_does_too_and_its_token_is_good_for_one_toolset(site):
    urls = [site.url + route for route in ROUTES]
    done = run_node(*script("sign_in.mjs"), *urls, env={"NODE_EXTRA_CA_CERTS": site.certificate})
    assert done.returncode == 0, done.stderr
    flows = json.loads(done.stdout)
    for url, flow in zip(urls, flows, strict=True):
        assert flow["answers"] == ANSWERS
        assert_signed_in_and_stepped_up(flow["asked"], url)
    headers = bearer(flows[1]["token"])
    paths = "/mcp/desk", "/mcp/desk/", "/mcp/other", "/mcp"
    assert [site.server.post("ping", None, path, headers).status_code for path in paths] == [
        200,
        200,
        401,
        401,
    ]
