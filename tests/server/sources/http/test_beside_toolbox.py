"""The same tools send the same requests, and make the same of the replies, here and in Toolbox."""

import pytest

from tests.support.definitions import parameter
from tests.support.http_api import api_source, api_tool, http_api, reply_tool
from tests.support.reference import Reference

V = [parameter("v")]
QUERY = [parameter("z"), parameter("key", required=False), parameter("n", "integer", default=5)]
BODY = [parameter("s"), parameter("xs", "array"), parameter("m", "map"), parameter("f", "float", default=1e6)]
TOOLS = [
    api_tool("relative", "users/{{.v}}", pathParams=V),
    api_tool("absolute", "/base/./a b/é/{{pathEscape .v}}?q={{queryEscape .v}}&a=1", "delete", pathParams=V),
    api_tool("query", "find?z=first", queryParams=[*QUERY, parameter("on", "boolean", required=False)]),
    api_tool(
        "headers",
        "h",
        headers={"X-Both": "tool", "X-Tool": "1"},
        headerParams=[parameter("X-Source", required=False), parameter("X-Own", required=False)],
    ),
    api_tool(
        "body",
        "b",
        "POST",
        requestBody='{"s": {{json .s}}, "xs": {{json .xs}}, "m": {{json .m}}, "f": {{json .f}}}',
        bodyParams=BODY,
    ),
    api_tool(
        "quoted", "b", "PUT", requestBody='{"v": "{{.v}}"}', bodyParams=V, headers={"Content-Type": "a/json"}
    ),
    reply_tool(),
]


@pytest.fixture(scope="module")
def servers(serve_module, tmp_path_factory):
    with http_api() as api:
        headers = {"X-Source": "source", "X-Both": "source"}
        config = [api_source(f"{api.url}/base/", headers=headers, queryParams={"key": "k&1"}), *TOOLS]
        with Reference(tmp_path_factory.mktemp("toolbox"), config) as toolbox:
            yield serve_module(config), toolbox


def request_of(server, tool, arguments):
    [seen] = server.rows(tool, **arguments)
    headers = {name: value for name, value in seen["headers"].items() if name.startswith(("x-", "content-t"))}
    return seen | {"headers": headers}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("relative", {"v": "ann@example.com"}),
        ("relative", {"v": "a b é"}),
        ("query", {"z": "a b&c=d/é~*"}),
        ("query", {"z": "", "key": "mine", "n": -1, "on": False}),
        ("headers", {"X-Source": "argument", "X-Own": "a, b"}),
        ("body", {"s": 'a "b"\n<é>&', "xs": ["x", "y"], "m": {"b": 1, "a": {"c": [True, 2.5]}}, "f": 1}),
        ("body", {"s": "", "xs": ["x"], "m": {"k": "v"}, "f": 0.25}),
        ("quoted", {"v": "plain é"}),
        ("absolute", {"v": "a?b#c&d"}),
    ],
)
def test_the_api_gets_the_same_request(servers, tool, arguments):
    ours, theirs = (request_of(server, tool, arguments) for server in servers)
    assert ours == theirs


@pytest.mark.parametrize(
    "text", ['[{"a": 1}, [2], "c", null]', '{"a": [1.5]}', "[]", "7", "plain <b>", "", "{x"]
)
def test_a_reply_gives_the_same_rows(servers, text):
    ours, theirs = (server.rows("reply", text=text) for server in servers)
    assert ours == theirs


@pytest.mark.parametrize(("status", "ending"), [("404", "404 (Not Found)"), ("599", "599")])
def test_a_failure_names_the_status_and_hides_the_body(servers, status, ending):
    for server in servers:
        assert server.error("reply", status=status, text="hush").endswith(f"unexpected status code: {ending}")


def test_the_tools_take_the_same_arguments(servers):
    ours, theirs = ({name: t["inputSchema"] for name, t in server.tools().items()} for server in servers)
    # We leave out what JSON Schema assumes anyway, since google-genai fails on it.
    assert theirs["body"]["properties"]["m"].pop("additionalProperties") is True
    assert ours == theirs
