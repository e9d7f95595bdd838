import json
import socket

import pytest

from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.server import run_command
from toolbox_mcp.calls.unknown_arguments import check_unknown, shortened
from toolbox_mcp.plugin import ArgumentError

OFFERED = ["id", "title", "mpaa_rating", "name", "description", "tool_input_size"]
EXTRAS = {"toolCallId": "c1", "sessionId": "s1", "chatInput": "hi", "action": "send", "tool": {"name": "x"}}


def check(arguments, offered=OFFERED, refuse=False):
    check_unknown([name for name in arguments if name not in offered], arguments, offered, refuse=refuse)


@pytest.mark.parametrize(
    ("name", "likely"),
    [
        *[
            (name, "title")
            for name in ("titel", "Title", "TITLE", "titles", " title", "film_title", "filmtitle")
        ],
        *[
            (name, "mpaa_rating")
            for name in ("rating", "mpaaRating", "mpaa-rating", "rating_mpaa", "mpa_ratng")
        ],
        *[(name, "id") for name in ("ID", "ids", "film_id", "filmId")],
        ("nmae", "name"),
        ("desc", "description"),
    ],
)
def test_a_near_miss_names_the_argument_and_the_likely_parameter(name, likely):
    with pytest.raises(ArgumentError, match=f'"{name}"; did you mean "{likely}"'):
        check({**EXTRAS, name: "x"})


@pytest.mark.parametrize(
    "arguments",
    [
        {"arguments": {"titel": "x"}},
        {"input": '{"title": "x"}'},
        {"filter": {"title": "x"}},
        {"filter": '{"title": "x"}'},
    ],
)
def test_arguments_inside_a_wrapper_are_refused(arguments):
    with pytest.raises(ArgumentError, match=f'"{next(iter(arguments))}"; pass "id", "title"'):
        check(arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"action": "preview"},
        {"sessionId": 5},
        {"request_id": 1, "verbose": True, "": 1, "_": 1},
        {"titel": None},
        {"id": 1, "user_id": 2},
    ],
)
def test_what_loses_no_filter_is_ignored_unless_all_are_refused(arguments):
    check(arguments)
    with pytest.raises(ArgumentError, match='the parameters are "id", "title"'):
        check(arguments, refuse=True)


@pytest.mark.parametrize("arguments", [EXTRAS, {"wait_for_previous": True}, {"random_string": "x"}])
def test_the_extras_of_known_clients_are_never_refused(arguments):
    check(arguments, [*OFFERED, "wait", "string"], refuse=True)


def test_a_clients_extra_that_spells_a_parameter_is_a_near_miss():
    with pytest.raises(ArgumentError, match='did you mean "session_id"'):
        check({"sessionId": "s"}, ["session_id"])


def test_thousands_of_names_are_neither_all_compared_nor_all_repeated():
    long = {f"{n}{'x' * 1000}": 1 for n in range(5000)}
    check(long)
    assert len(str(shortened(list(long)))) < 1200
    with pytest.raises(ArgumentError, match="did you mean"):
        check(long | {"titel": "x"})
    with pytest.raises(ArgumentError, match=r"more than 64 unknown arguments.{,200}4984 more"):
        check({f"k{n}": 1 for n in range(5000)})


def optional(name, *rest, **fields):
    return parameter(name, *rest, required=False, **fields)


FILTERS = (
    optional("id", "integer"),
    optional("title"),
    parameter("shadow", valueFromParam="title", required=False),
)
DOCUMENTS = [
    MEMORY,
    sqlite_tool("films", "SELECT ? AS id, ? AS title, ? AS copy", *FILTERS),
    sqlite_tool("other", "SELECT ? AS v", optional("titles")),
    sqlite_tool(
        "private",
        "SELECT json_extract('{}', ? ->> 0), ?",
        parameter("pins", "array", secure=True),
        FILTERS[1],
    ),
    {
        "kind": "prompt",
        "name": "pitch",
        "description": "A pitch.",
        "messages": [{"content": "{{.title}}{{.n}}"}],
    }
    | {"arguments": [optional("title"), optional("n", "integer", allowedValues=[10, 20])]},
    {"kind": "accessPolicy", "name": "no-13"}
    | {
        "rules": [
            {
                "effect": "deny",
                "targets": [{"tools": ["films"]}],
                "condition": "has(arguments.id) && arguments.id == 13",
            }
        ]
    },
]
HINT = 'unknown argument "titel"; did you mean "title"?'


@pytest.fixture(scope="module")
def server(serve_module):
    with socket.create_server(("127.0.0.1", 0)) as api:
        source = {"kind": "source", "name": "api", "type": "http", "allowPrivateNetworks": True}
        source["baseUrl"] = f"http://127.0.0.1:{api.getsockname()[1]}"
        tool = {"kind": "tool", "name": "web", "type": "http", "source": "api", "description": "Gets."}
        tool |= {"method": "GET", "path": "/films", "queryParams": [optional("title")]}
        yield serve_module([*DOCUMENTS, source, tool], "--enable-api")


def call_securely(server, secure):
    meta = {
        "protocolVersion": "2026-07-28",
        "clientCapabilities": {"extensions": {"com.google.cloud/toolbox.v1": {}}},
    }
    params = {"name": "private", "secureArguments": secure}
    params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "private"}
    return server.rpc("tools/call", params, headers=headers)


def test_a_near_miss_is_refused_on_every_route(server):
    assert server.error("films", titel="X") == server.error("web", titel="X") == HINT
    rest = server.http.post(f"{server.url}/api/tool/films/invoke", json={"titel": "X"})
    assert json.loads(rest.json()["result"]) == {"error": HINT}
    assert (
        HINT in server.rpc("prompts/get", {"name": "pitch", "arguments": {"titel": "X"}})["error"]["message"]
    )
    assert HINT in call_securely(server, {"pins": ["a"], "titel": "X"})["error"]["message"]
    command = run_command("toolbox-mcp", "invoke", "--config", server.config, "films", '{"titel": "X"}')
    assert command.returncode == 1
    assert HINT in command.stderr


def test_a_misspelt_name_in_the_url_is_refused_unless_it_is_another_tools(server):
    def call(query):
        return server.rpc("tools/call", {"name": "films"}, f"/mcp?{query}")["result"]

    assert 'in the URL; did you mean "title"' in call("Title=X")["content"][0]["text"]
    assert not call("titles=X&utm_id=1").get("isError")


def test_a_clients_extras_are_ignored_and_audited_by_name(server):
    assert server.rows("films", toolCallId="canary", chatInput="canary") == [
        dict.fromkeys(("id", "title", "copy"))
    ]
    assert 'ignored=["toolCallId","chatInput"]' in server.logs()
    assert "canary" not in server.logs()


def test_a_policy_sees_a_string_as_its_declared_type(server):
    assert server.rows("films", id="12")[0]["id"] == 12
    assert "error" in server.rpc("tools/call", {"name": "films", "arguments": {"id": "13"}})


def test_the_elements_of_a_secure_list_sent_as_text_stay_out_of_errors(server):
    [block] = call_securely(server, {"pins": '["hush-hush"]'})["result"]["content"]
    assert "[redacted]" in block["text"]
    assert "hush" not in block["text"]


def test_a_prompts_numbers_are_still_completed(server):
    params = {"ref": {"type": "ref/prompt", "name": "pitch"}, "argument": {"name": "n", "value": "2"}}
    assert server.rpc("completion/complete", params)["result"]["completion"]["values"] == ["20"]


def test_an_unknown_argument_is_refused_unless_the_setting_ignores_it(server):
    message = 'unknown argument "shadoww"; the parameters are "id", "title"'
    assert server.error("films", shadoww="x", toolCallId="c") == message
    assert (
        "dry_run"
        in server.rpc("prompts/get", {"name": "pitch", "arguments": {"dry_run": "1"}})["error"]["message"]
    )
    before = server.config.read_text()
    server.rewrite(f"{before}---\nkind: settings\nunknownArguments: ignore\n")
    try:
        assert server.rows("films", shadoww="x")
        assert server.error("films", titel="X") == HINT
    finally:
        server.rewrite(before)
