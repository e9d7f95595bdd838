"""HTTP tools on a running server, calling loopback APIs."""

import json
import ssl
import subprocess
from pathlib import Path

import pytest

from tests.support.definitions import parameter
from tests.support.http_api import api_source, api_tool, http_api, reply_tool
from tests.support.ports import free_port
from tests.support.waiting import eventually
from toolbox_mcp.plugin import Sandbox, SourceContext, SourceError
from toolbox_mcp.sources.http import SOURCE, addresses

KEY = "key-8f1c"
CREDENTIALS = {"headers": {"Authorization": "Bearer token-77d0"}, "queryParams": {"sig": "a+b/c d="}}
OPTIONAL = [parameter("title"), parameter("tags", "array", required=False), parameter("note", required=False)]


@pytest.fixture(scope="module")
def api():
    with http_api() as server:
        yield server


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "self-signed.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=api -keyout /dev/stdout"
    path.write_bytes(subprocess.run(command.split(), check=True, capture_output=True).stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@pytest.fixture(scope="module")
def server(serve_module, api, certificate):
    with http_api(tls=certificate) as secure:
        sources = {
            "unlisted": api_source(f"http://localhost:{api.server_port}", allowedIpRanges=[]),
            "closed": api_source(f"http://127.0.0.1:{free_port()}", queryParams={"key": KEY}),
            "login": api_source(api.url.replace("//", "//ann:p%40ss@")),
            "untrusted": api_source(secure.url),
            "unverified": api_source(secure.url, disableSslVerification=True),
        }
        yield serve_module(
            [
                api_source(f"{api.url}/v1/", headers={"X-Key": KEY}),
                api_source(api.url, "frank", returnFullError=True, timeout="2s", **CREDENTIALS),
                *(source | {"name": name} for name, source in sources.items()),
                *(api_tool(name, "echo", source=name) for name in sources),
                api_tool("user", "users/{{.id}}", pathParams=[parameter("id", required=False)]),
                api_tool("find", "find", queryParams=[parameter("t", "array"), parameter("f", "float")]),
                api_tool("tagged", "echo", headers={"x-KEY": "own"}, headerParams=[parameter("X-Tag")]),
                api_tool("note", "n", "POST", requestBody='{"title": "{{.title}}"}', bodyParams=OPTIONAL[:1]),
                api_tool("as_json", "n", "POST", bodyFormat="json", bodyParams=OPTIONAL),
                api_tool("as_form", "n", "POST", bodyFormat="form", bodyParams=OPTIONAL),
                api_tool("hang", "hang", source="frank"),
                reply_tool(),
                reply_tool("post_reply", method="POST", requestBody="sent"),
                reply_tool("small", limits={"maxRows": 3, "maxBytes": 100}),
                reply_tool("frank", source="frank"),
            ]
        )


def seen(server, tool, **arguments):
    [request] = server.rows(tool, **arguments)
    return request


def test_quotes_and_line_breaks_in_a_json_body_stay_text(server):
    assert json.loads(seen(server, "note", title='a "b"\nc')["body"]) == {"title": 'a "b"\nc'}


def test_a_body_built_from_parameters_leaves_out_absent_ones(server):
    as_json, as_form = (seen(server, tool, title="a&b", tags=["x", "y"]) for tool in ("as_json", "as_form"))
    assert json.loads(as_json["body"]) == {"title": "a&b", "tags": ["x", "y"]}
    assert as_json["headers"]["content-type"] == "application/json"
    assert as_form["body"] == "title=a%26b&tags=x&tags=y"


def test_an_array_repeats_its_query_key_and_a_float_has_no_exponent(server):
    assert seen(server, "find", t=["a", "b"], f=1e6)["target"] == "/v1/find?f=1000000&t=a&t=b"


def test_a_path_value_stays_in_its_segment(server):
    assert seen(server, "user", id="a/b?admin=1#")["target"] == "/v1/users/a%2Fb%3Fadmin%3D1%23"


@pytest.mark.parametrize("value", ["..", "../admin", "..\\admin", "..;x", ".", "", " ", None])
def test_a_path_value_cannot_lead_to_another_resource(server, api, value):
    sent = len(api.requests)
    assert "path" in server.error("user", id=value)
    assert len(api.requests) == sent


def test_a_tools_header_replaces_the_sources_in_any_case(server):
    assert seen(server, "tagged", **{"X-Tag": "a"})["headers"]["x-key"] == "own"


def test_a_header_value_cannot_add_a_header(server):
    assert "control character" in server.error("tagged", **{"X-Tag": "a\r\nX-Admin: 1"})


def test_the_trace_is_passed_on_but_no_token_or_cookie(server):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    server.rows("reply", text="sets a cookie")
    call = {
        "name": "user",
        "arguments": {"id": "1"},
        "_meta": {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"},
    }
    reply = server.rpc("tools/call", call, headers={"Authorization": "Bearer mine", "Cookie": "a=b"})
    headers = json.loads(reply["result"]["content"][0]["text"])["headers"]
    assert trace in headers["traceparent"]
    assert not {"authorization", "cookie"} & headers.keys()


def test_a_login_in_the_base_url_becomes_basic_authentication(server, api):
    server.rows("login")
    assert api.requests[-1]["headers"]["authorization"] == "Basic YW5uOnBAc3M="


@pytest.mark.parametrize(("status", "method", "body"), [("303", "GET", ""), ("307", "POST", "sent")])
def test_a_redirect_within_the_origin_keeps_the_sources_headers(server, api, status, method, body):
    request = seen(server, "post_reply", status=status, location="moved")
    assert (request["method"], request["target"], request["body"]) == (method, "/v1/moved", body)
    assert api.requests[-1]["headers"]["x-key"] == KEY


def test_a_redirect_to_another_origin_drops_them(server):
    with http_api() as other:
        assert "x-key" not in seen(server, "reply", status="302", location=other.url)["headers"]


def test_a_redirect_to_a_refused_address_is_not_followed(server):
    with http_api("127.0.0.2") as other:
        assert "may not connect" in server.error("reply", status="302", location=other.url)
        assert other.requests == []


def test_a_redirect_loop_or_another_scheme_fails(server):
    assert "more than 10 times" in server.error("reply", status="302", location="")
    assert "not http or https" in server.error("reply", status="302", location="gopher://127.0.0.1/")


def test_a_name_that_resolves_to_a_refused_address_is_not_reached(server):
    assert "may not connect" in server.error("unlisted")
    assert "allowedIpRanges" in server.status()["objects"]["source/unlisted"]["message"]


async def refusal_when_confined(api):
    fields = api_source(f"http://localhost:{api.server_port}", allowPrivateNetworks=True)
    del fields["kind"]
    source = SOURCE.open(SOURCE.config(**fields), SourceContext(Sandbox(Path(), confined=True)))
    with pytest.raises(SourceError) as failure:
        await source.check()
    assert failure.value.reason == "AddressRefused"
    return failure.value.detail


async def test_a_confined_source_cannot_reach_loopback_even_when_it_lists_it(api):
    assert "cannot reach loopback" in await refusal_when_confined(api)


async def test_a_confined_source_cannot_reach_an_address_of_its_own_pod(api, monkeypatch):
    # With no range forbidden, loopback stands for the pod's address: private, and its own.
    monkeypatch.setattr(addresses, "_NEVER_FROM_A_POD", ())
    assert "the pod that serves it" in await refusal_when_confined(api)


def test_an_unreachable_api_shows_in_status_and_its_key_nowhere(server):
    message = server.error("closed")
    assert "cannot be reached" in message
    assert "127.0.0.1" not in message
    eventually(lambda: server.status()["objects"]["source/closed"]["reason"] == "Unreachable")
    assert KEY not in message + json.dumps(server.status()) + server.logs()


def test_a_certificate_is_checked_unless_the_source_says_not_to(server):
    assert "certificate" in server.error("untrusted")
    assert seen(server, "unverified")["target"] == "/echo"


def test_the_body_of_a_failure_is_shown_on_request(server):
    assert server.error("frank", status="422", text="no such room").endswith("response body: no such room")


@pytest.mark.parametrize("quoted", ["Bearer token-77d0", "token-77d0", "a+b/c d=", "a%2Bb%2Fc+d%3D"])
def test_a_credential_that_a_failure_quotes_is_hidden(server, quoted):
    assert server.error("frank", status="401", text=f"bad: {quoted}").endswith("body: bad: [redacted]")


def test_a_timeout_closes_the_connection(server, api):
    assert "did not answer" in server.error("hang")
    assert api.hung_up.wait(30)


def test_rows_past_the_limit_are_cut_and_the_result_says_so(server):
    *rows, notice = (block["text"] for block in server.call("small", text="[1,2,3,4,5]")["content"])
    assert rows == ["1", "2", "3"]
    assert "limit of 3 rows" in notice


def test_bytes_are_counted_after_decompression(server):
    text, notice = (block["text"] for block in server.call("small", text="a", times="20000000")["content"])
    assert json.loads(text) == "a" * 98
    assert "limit of 100 bytes" in notice


@pytest.mark.parametrize(
    "reply",
    [
        {"header": 'Link: <https://api.test/?a=1,2>; rel="prev", </?page=3>; rel="next"'},
        {"header": "Link: </?page=2>; REL=Next"},
        {"header": 'Link: </?page=2>; title="a"; rel="next last"'},
        {"status": "206"},
    ],
)
def test_one_page_of_several_says_that_there_is_more(server, reply):
    row, notice = (block["text"] for block in server.call("reply", text="[1]", **reply)["content"])
    assert row == "1"
    assert "sent one page and has more" in notice


@pytest.mark.parametrize("link", ['</?a=;rel=next>; rel="prev"', '</>; rel="next"; results="false"'])
def test_the_last_page_has_no_notice(server, link):
    assert server.rows("reply", text="[1]", header=f"Link: {link}") == [1]


def test_a_reply_is_read_in_the_charset_that_it_names(server):
    header = "Content-Type: text/plain; charset=ISO-8859-1"
    assert server.rows("reply", text="José", encoding="latin-1", header=header) == ["José"]


@pytest.mark.parametrize(
    ("charset", "cause"),
    [
        ("", "names no charset"),
        ("; charset=utf-8", "not text in the charset"),
        ("; charset=hex", "not known"),
    ],
)
def test_a_reply_that_cannot_be_decoded_is_an_error_that_names_the_cause(server, charset, cause):
    assert cause in server.error(
        "reply", text="José", encoding="latin-1", header=f"Content-Type: a/b{charset}"
    )


def test_a_limit_that_falls_inside_a_character_only_cuts_the_text(server):
    text, _ = (block["text"] for block in server.call("small", text="€", times="50")["content"])
    assert set(json.loads(text)) == {"€"}
