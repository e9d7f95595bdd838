import pytest

from tests.support.catalogs import load, messages
from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.http_api import api_source, api_tool
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.plugin import Limits


def with_parameter(type="string", **fields):
    return sqlite_tool("bad", "SELECT ?", parameters=[parameter("p", type, **fields)])


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (sqlite_tool("bad", source="bd"), 'source "bd" does not exist'),
        (sqlite_tool("bad", type="sqlite-sq"), 'did you mean "sqlite-sql"'),
        (sqlite_tool("bad", type="postgres-sql"), 'a sqlite source has no tool type "postgres-sql"'),
        (sqlite_tool("bad", source=None), "source is required"),
        (sqlite_tool("bad", description=None), "description is required"),
        (sqlite_tool("bad name"), "name must match pattern"),
        (sqlite_tool("bad", limits={"timeout": 30}), "limits.timeout must be a duration with a unit"),
        (sqlite_tool("bad", maxRows=1), 'unknown field "maxRows"; does it belong under limits?'),
        (sqlite_tool("bad", limits={"maxRow": 1}), 'unknown field "limits.maxRow"; did you mean "maxRows"?'),
        (sqlite_tool("bad", auth_required=["x"]), 'did you mean "authRequired"'),
        (sqlite_tool("bad", ui={"resource": "chart"}), "is no resource with ui: true"),
        (sqlite_tool("bad", confirm={"message": "{{.who}}?"}), 'shows "who"'),
        (sqlite_tool("bad", "SELECT ?, ?", parameters=[parameter("p")] * 2), "is declared twice"),
        (with_parameter("text"), "parameters[0].type must be 'string'"),
        (with_parameter(minValue=1), "applies only to the type integer or float"),
        (with_parameter("integer", default="many"), "has a default that must be an integer"),
        (with_parameter(secure=True, default="x"), "is secure, so"),
        (with_parameter(valueFromParam="p"), 'copies "p"'),
        (with_parameter(excludedValues=["*_secret"]), "write '.*_secret' if the star means any text"),
        (with_parameter("array", items={"type": "string", "excludedValues": ["("]}), r"write '\('"),
        (with_parameter(allowedValues=[]), "has an empty allowedValues"),
        (with_parameter(allowedValues=None), "has an empty allowedValues"),
        (with_parameter("array", items={"type": "string", "allowedValues": []}), "an empty allowedValues"),
        (with_parameter(embeddedBy="gemini"), "embedd"),
        (MEMORY | {"name": "bad", "type": "postgress"}, 'did you mean "postgres"'),
        (MEMORY | {"name": "bad", "type": "bigquerry"}, 'did you mean "bigquery"'),
        (
            {
                "kind": "source",
                "name": "bad",
                "type": "http",
                "baseUrl": "https://example.com",
                "readOnly": True,
            },
            "cannot enforce readOnly",
        ),
        ({"kind": "toolset", "name": "sse"}, "is the SSE endpoint"),
        (
            {"kind": "resource", "name": "bad", "type": "text", "text": "x", "uri": "guide"},
            "must start with a scheme",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_definition_says_why_and_the_rest_is_served(tmp_path, bad, words):
    catalog = load(tmp_path, [MEMORY, sqlite_tool("good"), bad])
    assert list(catalog.tools) == ["good"]
    [message] = messages(catalog)
    assert words in message


def test_every_problem_is_reported_at_once_even_without_a_source(tmp_path):
    tool = sqlite_tool("bad", statment="x", parameters=[{"name": "p"}])
    assert len(messages(load(tmp_path, [tool]))) == 4


@pytest.mark.parametrize(
    ("tool", "words"),
    [
        (with_parameter(allowedValues=["a"], default="b"), "is required, because its default is not"),
        (with_parameter(default=None), "default: null and stays required"),
        (with_parameter(allowedValues=["C++("]), "no valid RE2 pattern"),
        (sqlite_tool("bad", authRequired=["sso"]), 'auth service "sso" does not exist'),
        (sqlite_tool("bad", description="Finds.\u200b\U000e0041"), "a reviewer cannot see"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubtful_tool_is_served_with_a_warning(tmp_path, tool, words):
    catalog = load(tmp_path, [MEMORY, tool])
    assert list(catalog.tools) == ["bad"]
    [message] = messages(catalog, "warning")
    assert words in message


def test_a_toolset_serves_its_sound_members_in_order_and_an_empty_one_is_empty(tmp_path):
    toolsets = [
        {"kind": "toolset", "name": "some", "tools": ["b", "gone", "a"]},
        {"kind": "group", "name": "none"},
    ]
    catalog = load(tmp_path, [MEMORY, sqlite_tool("b"), sqlite_tool("a"), *toolsets])
    listed = {name: list(group.tools) for name, group in catalog.groups.items()}
    assert listed == {"": ["a", "b"], "some": ["b", "a"], "none": []}
    assert messages(catalog) == ['tool "gone" does not exist']


def test_policies_still_see_the_members_of_an_invalid_toolset(tmp_path):
    toolset = {"kind": "toolset", "name": "admin", "tools": ["a"], "ttlMs": "soon"}
    catalog = load(tmp_path, [MEMORY, sqlite_tool("a"), toolset])
    assert "admin" not in catalog.groups
    assert catalog.tools["a"].target.toolsets == {"admin"}


def test_a_tools_limits_beat_its_sources_and_the_settings_cap_both(tmp_path):
    catalog = load(
        tmp_path,
        [
            {"kind": "settings", "limits": {"maxRows": 50_000, "timeout": "10s"}},
            MEMORY | {"limits": {"maxRows": 5, "maxBytes": "1MiB"}},
            sqlite_tool("plain"),
            sqlite_tool("greedy", limits={"maxRows": 10**6, "timeout": "1h"}),
        ],
    )
    assert catalog.tools["plain"].limits == Limits(5, 2**20, 10)
    assert catalog.tools["greedy"].limits == Limits(50_000, 2**20, 10)


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [({"timeout": "2m"}, 120), ({"timeout": "1s"}, 30), ({"timeout": "2m", "limits": {"timeout": "1m"}}, 60)],
)
def test_a_long_timeout_in_toolboxs_words_raises_the_default_limit(tmp_path, fields, seconds):
    pause = {"kind": "tool", "name": "pause", "type": "wait"} | fields
    catalog = load(tmp_path, [api_source("http://127.0.0.1:1", **fields), api_tool("get", "/"), pause])
    assert [each.limits.timeout for each in catalog.tools.values()] == [seconds, seconds]


def test_a_read_only_source_makes_its_tools_say_so(tmp_path):
    catalog = load(
        tmp_path,
        [MEMORY, MEMORY | {"name": "ro", "readOnly": True}, sqlite_tool("w"), sqlite_tool("r", source="ro")],
    )
    assert catalog.tools["w"].annotations == {"readOnlyHint": False, "destructiveHint": True}
    assert catalog.tools["r"].annotations == {"readOnlyHint": True}


def test_a_rebuild_reuses_only_what_did_not_change(tmp_path):
    def loose(default):
        return sqlite_tool("edited", "SELECT ?", parameters=[parameter("p", default=default)])

    first = load(tmp_path, [MEMORY, sqlite_tool("same"), loose(1)])
    load(tmp_path, [MEMORY, sqlite_tool("same"), loose(True)])
    files = ConfigFiles((tmp_path / "tools.yaml",))
    second = build_catalog(files.read({}), files.sandbox, first)
    assert second.tools["same"].tool is first.tools["same"].tool
    assert second.tools["edited"].signature.bind({}) == {"p": "true"}
