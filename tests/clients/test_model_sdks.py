"""google-genai and the OpenAI Agents SDK turn our tools into what their models take. No service is called."""

import json

import httpx
import pytest
from agents.mcp import MCPServerStreamableHttp, MCPUtil
from google import genai
from mcp.types import Tool

from tests.support.catalogs import catalog_of, messages
from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.reference import Reference
from tests.support.stores import VALKEY_PASSWORD, valkey_server, valkey_source, valkey_tool
from tests.support.waiting import eventually
from toolbox_mcp import plugin
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.catalog.parameters import Signature
from toolbox_mcp.sources.delegated.definitions import _finished
from toolbox_mcp.sources.registry import NATIVE_SOURCES, PREBUILT_NAMES

SCALARS = ("string", "integer", "float", "boolean")
PARAMETERS = [
    *(parameter(type, type) for type in (*SCALARS, "map")),
    *(parameter(f"{type}_map", "map", valueType=type) for type in SCALARS),
    *(parameter(f"{type}_array", "array", of=type) for type in (*SCALARS, "map", "array")),
    parameter("optional", required=False),
    parameter("mirrored", header="Region"),
    parameter("choice", allowedValues=["a", "b"], default="a"),
    parameter("choice_or_empty", allowedValues=["", "a"]),
    parameter("number_choice", "integer", allowedValues=[1, 2]),
    parameter("bounded", "float", minValue=0, maxValue=1.5, default=1),
    parameter("large", "integer", maxValue=2**63 - 1),
    parameter("list_default", "array", default=["a"]),
    parameter("map_default", "map", default={"a": 1}),
]
HTTP_PARAMETERS = [
    parameter("anything", "any"),
    parameter("anything_array", "array", of="any"),
    parameter("clearable", nullable=True, required=False),
]
HTTP = {
    "kind": "tool",
    "type": "http",
    "source": "api",
    "description": "A tool.",
    "method": "POST",
    "path": "/",
}
LOGINS = {"USER": "u", "PASSWORD": "p", "DATABASE": "d"}


@pytest.fixture(scope="module")
def listed(serve_module):
    """A tool for each kind of parameter, and the two of a searched toolset, as a server lists them."""
    server = serve_module(
        [
            MEMORY,
            {"kind": "source", "name": "api", "type": "http", "baseUrl": "https://api.test"},
            *(sqlite_tool(each["name"], "SELECT ?", each) for each in PARAMETERS),
            *(
                HTTP | {"name": each["name"], "bodyFormat": "json", "bodyParams": [each]}
                for each in HTTP_PARAMETERS
            ),
            sqlite_tool("bare"),
            {"kind": "tool", "name": "pause", "type": "wait", "description": "Waits.", "timeout": "1s"},
            {"kind": "group", "name": "found", "discovery": "search", "tools": ["bare"]},
        ]
    )
    tools = server.tools() | server.tools("/mcp/found")
    named = {each["name"] for each in (*PARAMETERS, *HTTP_PARAMETERS)}
    assert tools.keys() == named | {"bare", "pause", "find_tools", "call_tool"}
    return list(map(Tool.model_validate, tools.values()))


def tools_of(catalog):
    assert messages(catalog) == []
    return [
        Tool(name=each.name, description=each.description, inputSchema=each.signature.input_schema())
        for each in catalog.tools.values()
    ]


@pytest.fixture(scope="module")
def built_in():
    """Each prebuilt toolset, and a tool of each native type."""
    tools = []
    for engine in PREBUILT_NAMES:
        variables = {f"{engine.upper()}_{name}": value for name, value in LOGINS.items()}
        for choice in (engine, f"{engine}/explore"):
            files = ConfigFiles(prebuilt=(choice,))
            tools += tools_of(build_catalog(files.read(variables), files.sandbox))
        source = {"kind": "source", "name": "db", "type": engine, "database": "d"}
        if NATIVE_SOURCES[engine].file_field is None:
            source |= {"host": "localhost", "port": 1, "user": "u", "password": "p"}
        typed = [
            {"kind": "tool", "name": type, "type": type, "source": "db", "description": "A tool."}
            | ({"statement": "SELECT 1"} if type == f"{engine}-sql" else {})
            for type in NATIVE_SOURCES[engine].load().tools
        ]
        if "list-proposals" in NATIVE_SOURCES[engine].load().tools:
            # No caller's own SQL runs beside a journal, so these get a source of their own.
            deciding = [each for each in typed if "proposal" in each["type"]]
            typed = [each for each in typed if each not in deciding]
            tools += tools_of(catalog_of(source | {"journal": {"table": "journal"}}, *deciding))
        tools += tools_of(catalog_of(source, *typed))
    assert len(tools) > 80
    return tools


@pytest.fixture(scope="module")
def delegated(serve_module):
    """Tools that declare their parameters, and FalkorDB's, whose parameters only Toolbox's binary knows."""
    with valkey_server() as address:
        host, port = address.split(":")
        graph = {"type": "falkordb", "host": host, "port": port, "graph": "g", "password": VALKEY_PASSWORD}
        types = ("falkordb-execute-cypher", "falkordb-schema")
        server = serve_module(
            [
                valkey_source(address),
                {"kind": "source", "name": "graph", **graph},
                *(valkey_tool(it["name"], "ECHO", f"${it['name']}", parameters=[it]) for it in PARAMETERS),
                *(
                    {"kind": "tool", "name": type, "type": type, "source": "graph", "description": "A tool."}
                    for type in types
                ),
            ]
        )
        eventually(lambda: "cypher" in server.tools()[types[0]]["inputSchema"]["properties"], timeout=60)
        tools = server.tools()
        server.stop()
    assert len(tools) == len(PARAMETERS) + len(types)
    return list(map(Tool.model_validate, tools.values()))


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """A cloud type's parameters are learned from Toolbox's list. Here it lists every kind, over SQLite."""
    its_own = [each for each in PARAMETERS if "header" not in each]
    config = [MEMORY, *(sqlite_tool(each["name"], "SELECT ?", each) for each in its_own)]
    with Reference(tmp_path_factory.mktemp("toolbox"), config) as toolbox:
        listings = toolbox.tools()
    tools = []
    for name, listing in listings.items():
        parameters = _finished(plugin.Tool(run=None), listing).parameters
        assert [each.name for each in parameters] == [name]
        tools.append(Tool(name=name, description="A tool.", inputSchema=Signature(parameters).input_schema()))
    assert len(tools) == len(its_own)
    return tools


@pytest.fixture(params=["listed", "built_in", "delegated", "learned"])
def tools(request):
    return request.getfixturevalue(request.param)


def test_google_genai_puts_every_tool_and_parameter_in_its_request(tools):
    sent = []

    def keep(request):
        sent.extend(
            each for tool in json.loads(request.content)["tools"] for each in tool["functionDeclarations"]
        )
        return httpx.Response(200, json={})

    offline = {"httpx_client": httpx.Client(transport=httpx.MockTransport(keep))}
    with genai.Client(api_key="unused", vertexai=False, http_options=offline) as client:
        client.models.generate_content(model="any", contents="Hello.", config={"tools": tools})
    assert [(each["name"], list(each["parameters"].get("properties", {}))) for each in sent] == [
        (tool.name, list(tool.input_schema["properties"])) for tool in tools
    ]


@pytest.mark.parametrize("strict", [False, True])
def test_the_agents_sdk_keeps_every_parameter_and_leaves_a_map_open(tools, strict):
    never_connected = MCPServerStreamableHttp({"url": "http://tools.test/mcp"})
    for tool in tools:
        ours = tool.input_schema["properties"]
        converted = MCPUtil.to_function_tool(tool, never_connected, strict)
        assert converted.params_json_schema["properties"].keys() == ours.keys()
        # In strict mode a map could hold nothing, so the SDK must fall back.
        if not strict or '"type": "object"' in json.dumps(ours):
            assert converted.params_json_schema["properties"] == ours
        elif ours and all("type" in each.get("items", each) for each in ours.values()):
            assert converted.strict_json_schema, tool.name
