"""What an API repeats of a request's credentials does not reach the agent."""

import json

import pytest

from tests.support.http_api import api_source, api_tool, http_api, reply_tool


@pytest.fixture(scope="module")
def api():
    with http_api() as server:
        yield server


@pytest.fixture(scope="module")
def server(serve_module, api):
    base_url = f"{api.url.replace('//', '//ann:canary-login@')}/?appid=canary-base"
    query = {"api_key": "canary/query", "format": "json"}
    source = api_source(base_url, queryParams=query, headers={"X-Tenant": "acme"}, returnFullError=True)
    own = {"headers": {"X-Api-Key": "canary-tool"}}
    return serve_module([source, api_tool("echo", "echo?token=canary-path-1", **own), reply_tool(**own)])


def test_a_success_that_repeats_the_request_shows_none_of_its_credentials(server, api):
    [shown] = server.rows("echo")
    assert json.dumps(api.requests[-1]).count("canary") == 4
    assert "canary" not in json.dumps(shown)
    assert shown["headers"]["authorization"] == "[redacted]"
    assert "api_key=[redacted]" in shown["target"]


def test_what_is_sent_and_is_no_credential_stays_in_results_and_errors(server):
    assert server.rows("reply", text='["format=json", "acme"]') == ["format=json", "acme"]
    assert server.error("reply", status="400", text="send json").endswith("send json")


@pytest.mark.parametrize("quoted", ["canary-tool", "canary-base", "canary-login"])
def test_a_failure_shows_no_credential_of_the_tool_or_the_address(server, quoted):
    assert server.error("reply", status="401", text=f"bad {quoted}!").endswith("bad [redacted]!")
