"""A group with `discovery: search`, as a client meets it."""

import json

import pytest

from tests.support.catalogs import catalog_of, messages
from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.wire import HANDSHAKE, STATELESS, TOOLBOX, VERSIONS, Wire, texts

ECHO = "SELECT ? AS said"
TOOLS = [
    sqlite_tool("hello", description="Greets.", annotations={"readOnlyHint": True}),
    sqlite_tool("hotels_in", ECHO, parameter("city", required=False), description="Places to sleep."),
    sqlite_tool("salaries", description="Hotels hotels: what their staff earn."),
    sqlite_tool("count", ECHO, parameter("n", "integer"), structuredContent=True),
    sqlite_tool("two_rows", "VALUES (1), (2), (3)", limits={"maxRows": 2}),
    sqlite_tool("once"),
    sqlite_tool("confirmed", ECHO, parameter("text"), confirm={"message": "Say {{.text}}?"}),
    sqlite_tool("unlock", ECHO, parameter("pin", secure=True)),
    sqlite_tool("routed", ECHO, parameter("region", header="Region")),
    sqlite_tool("app_only", ui={"resource": "builtin:table", "visibility": ["app"]}),
    sqlite_tool("wipe", "DELETE FROM t"),
]


def searched(name, tools, **fields):
    return {"kind": "group", "name": name, "discovery": "search", "tools": tools} | fields


@pytest.fixture(scope="module")
def server(serve_module):
    rules = [
        {"name": "private", "effect": "deny", "targets": [{"tools": ["salaries"]}]},
        {
            "name": "small",
            "effect": "deny",
            "targets": [{"tools": ["count"]}],
            "condition": "arguments.n == 13",
        },
    ]
    hourly = {"requests": 1, "period": "1h"}
    settings = {
        "kind": "settings",
        "audit": {"arguments": True},
        "rateLimits": [
            {"name": "one", "targets": [{"tools": ["once"]}], **hourly},
            {"name": "slow", "targets": [{"toolsets": ["limited"]}], **hourly},
        ],
    }
    return serve_module(
        [
            MEMORY,
            *TOOLS,
            sqlite_tool("outsider", description="Hotels."),
            searched("all", [each["name"] for each in TOOLS], pinned=["hello", "salaries"]),
            searched("reads", ["hello", "salaries"]),
            searched("limited", ["outsider"]),
            {"kind": "accessPolicy", "name": "p", "rules": rules},
            settings,
        ]
    )


def connect(server, path="all", *arguments):
    return Wire(f"{server.url}/mcp/{path}", *arguments)


def found(wire, query, **more):
    [text] = texts(wire.result("tools/call", name="find_tools", arguments={"query": query, **more}))
    return {each["name"]: each for each in json.loads(text)}


def through(name, arguments=None, **beside):
    return {"name": "call_tool", "arguments": {"name": name, "arguments": arguments, **beside}}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_list_is_short_and_a_found_tool_is_described_as_a_list_would(server, version):
    wire = connect(server, "all", version)
    assert [each["name"] for each in wire.result("tools/list")["tools"]] == [
        "find_tools",
        "call_tool",
        "hello",
    ]
    listed = Wire(f"{server.url}/mcp", version).result("tools/list")["tools"]
    assert found(wire, "somewhere to sleep")["hotels_in"] in listed


def test_a_search_returns_only_members_that_the_caller_may_use_and_still_fills_its_limit(server):
    wire = connect(server)
    assert list(found(wire, "hotels", limit=1)) == list(found(wire, "hotels")) == ["hotels_in"]
    assert found(wire, "salaries") == found(wire, "unlock") == found(wire, "app_only") == {}
    assert "secureInputSchema" in found(connect(server, "all", STATELESS, TOOLBOX), "unlock")["unlock"]
    assert len(found(wire, "tool")) == 5


@pytest.mark.parametrize(
    "arguments", [{}, {"query": "a", "limit": 51}, {"query": "a" * 2001}, {"qeury": "a"}]
)
def test_a_faulty_search_is_the_models_to_mend(server, arguments):
    assert connect(server).result("tools/call", name="find_tools", arguments=arguments)["isError"]


def test_a_search_is_audited_and_counts_against_rate_limits(server):
    wire = connect(server, "limited")
    assert list(found(wire, "audited hotels")) == ["outsider"]
    assert wire.error("tools/call", name="find_tools", arguments={"query": "hotels"})[0] == 429
    assert any(
        'name="find_tools"' in line and "audited hotels" in line for line in server.logs().splitlines()
    )


@pytest.mark.parametrize(("path", "reads"), [("all", False), ("reads", True)])
def test_call_tool_is_marked_no_milder_than_its_members(server, path, reads):
    hints = server.tools(f"/mcp/{path}")["call_tool"]["annotations"]
    assert hints == {"readOnlyHint": reads, "destructiveHint": not reads}


@pytest.mark.parametrize("version", [HANDSHAKE, STATELESS])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("count", {"n": 2**62 + 1}),
        ("count", {"n": 13}),
        ("count", {"n": "many"}),
        ("hotels_in", {"citty": "Bern"}),
        ("salaries", {}),
        ("two_rows", {}),
        ("unlock", {"pin": "1"}),
        ("routed", {"region": "eu"}),
        ("confirmed", {"text": "a"}),
    ],
)
def test_call_tool_answers_as_a_direct_call_does(server, version, name, arguments):
    def answer(**params):
        wire = connect(server, "all", version)
        return wire.send("tools/call", **params), wire.response.status_code

    assert answer(**through(name, arguments)) == answer(name=name, arguments=arguments)


def test_rate_limits_and_the_audit_log_see_the_real_tool(server):
    wire = connect(server)
    assert texts(wire.result("tools/call", **through("once"))) == ['{"one":1}']
    assert wire.error("tools/call", name="once")[0] == 429
    assert 'name="once"' in server.logs()
    assert 'name="call_tool"' not in server.logs()


def test_a_confirmation_is_asked_and_holds_for_those_arguments_alone(server):
    wire, call = connect(server, "all", STATELESS, {"elicitation": {}}), through("confirmed", {"text": "a"})
    accept = {"inputResponses": {"confirm": {"action": "accept"}}}
    asked = wire.result("tools/call", **call, **accept)
    assert asked["inputRequests"]["confirm"]["params"]["message"] == 'Say "a"?'
    accept["requestState"] = asked["requestState"]
    assert wire.error("tools/call", **through("confirmed", {"text": "b"}), **accept) == (200, -32602)
    assert texts(wire.result("tools/call", **call, **accept)) == ['{"said":"a"}']


def test_secure_arguments_reach_the_real_tool_and_not_the_log(server):
    wire = connect(server, "all", STATELESS, TOOLBOX)
    result = wire.result("tools/call", **through("unlock"), secureArguments={"pin": "canary"})
    assert texts(result) == ['{"said":"canary"}']
    assert "canary" not in server.logs()


def test_an_argument_in_the_url_is_hidden_from_the_search_and_binds_the_call(server):
    wire = connect(server, "all?city=Bern")
    assert found(wire, "hotels_in")["hotels_in"]["inputSchema"]["properties"] == {}
    assert texts(wire.result("tools/call", **through("hotels_in"))) == ['{"said":"Bern"}']
    assert wire.result("tools/call", **through("hotels_in", {"city": "Rome"}))["isError"]


def test_arguments_sent_as_text_or_beside_the_name_are_not_lost(server):
    wire = connect(server)
    for call in (through("hotels_in", '{"city": "Bern"}'), through("hotels_in", city="Bern")):
        assert texts(wire.result("tools/call", **call)) == ['{"said":"Bern"}']
    for call in (through("hotels_in", {"city": "a"}, city="b"), through("hotels_in", args={"city": "a"})):
        assert wire.result("tools/call", **call)["isError"]


@pytest.mark.parametrize("name", ["outsider", "app_only", "call_tool", "find_tools"])
def test_call_tool_reaches_only_the_members_that_are_for_models(server, name):
    result = connect(server).result("tools/call", **through(name))
    assert texts(result) == [f'there is no tool named "{name}"; search with find_tools']


def test_a_listed_group_has_neither_tool(server):
    assert server.rpc("tools/call", through("hello"))["error"]["code"] == -32602


def test_a_wrong_pin_a_taken_name_and_a_tool_that_needs_listing_are_reported():
    group = searched("g", ["hello", "call_tool", "unlock"], pinned=["helo"])
    catalog = catalog_of(MEMORY, *TOOLS, sqlite_tool("call_tool"), group)
    pin, name = messages(catalog)
    assert 'pinned tool "helo" is not one of its tools; did you mean "hello"?' in pin
    assert 'tool "call_tool" is left out' in name
    assert any("add it to pinned" in each for each in messages(catalog, "warning"))
    assert list(catalog.groups["g"].tools) == ["hello", "unlock"]
