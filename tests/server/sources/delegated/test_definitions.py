"""What is said at load about delegated definitions. No child is started."""

import re

import pytest

from tests.support.catalogs import catalog_of, problems_in
from tests.support.definitions import parameter
from tests.support.programs import ROOT
from tests.support.stores import valkey_source, valkey_tool
from toolbox_mcp.sources.delegated import binary
from toolbox_mcp.sources.delegated.names import PREBUILT_NAMES, SOURCE_TYPES, TOOL_TYPES
from toolbox_mcp.sources.delegated.source import ChildMessages

CACHE = valkey_source("127.0.0.1:1")
LOGIN = {
    "kind": "source",
    "name": "db",
    "host": "127.0.0.1",
    "port": 1,
    "user": "u",
    "password": "p",
    "database": "d",
}
MODEL = {"kind": "embeddingModel", "name": "vectors", "type": "gemini", "model": "m"}


def sql_tool(name, type, statement, **fields):
    return {
        "kind": "tool",
        "name": name,
        "type": type,
        "source": "db",
        "description": "SQL.",
        "statement": statement,
        **fields,
    }


SEARCH = sql_tool("search", "postgres-sql", "SELECT $1", parameters=[parameter("q", embeddedBy="vectors")])


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([CACHE | {"type": "valkye"}], "valkey"),
        ([CACHE, valkey_tool("t", "PING", type="mongodb-fnd")], "mongodb-find"),
        ([CACHE | {"readOnly": True}], "cannot enforce readOnly on a valkey source"),
        ([CACHE | {"password": "hush\thush"}], "would alter this value"),
        ([CACHE | {"password": "hush\r\n"}], "would alter this value"),
        ([CACHE, valkey_tool("t", "SET", "k", "a\tb")], "would alter this value"),
        ([CACHE | {"<<": {"type": "sqlite"}}], "would read as YAML syntax"),
        ([CACHE, valkey_tool("t", "PING", options={"a\n---": 1})], "would read as YAML syntax"),
        ([LOGIN | {"type": "bigquery", "useClientOAuth": True}], "token is never passed on"),
        (
            [
                LOGIN | {"type": "mssql"},
                sql_tool("t", "mssql-sql", "SELECT {{.x}}", parameters=[parameter("x")]),
            ],
            "move it to templateParameters",
        ),
    ],
)
def test_a_faulty_definition_is_an_error_that_shows_no_secret(documents, message):
    [problem] = problems_in(*documents)
    assert problem.severity == "error"
    assert message in problem.message
    assert "hush" not in problem.message


def test_the_source_decides_that_a_tool_is_delegated():
    catalog = catalog_of(
        LOGIN | {"type": "cloud-sql-postgres", "readOnly": True}, sql_tool("t", "postgres-sql", "no SQL")
    )
    assert not catalog.problems
    assert catalog.tools["t"].target.read_only


def test_only_the_tools_that_need_an_embedding_leave_a_native_source():
    catalog = catalog_of(
        LOGIN | {"type": "postgres"}, MODEL, SEARCH, sql_tool("t", "postgres-sql", "SELECT 1")
    )
    assert not catalog.problems
    held = catalog.sources[catalog.tools["search"].source]
    assert ([tool.name for tool in held.tools], len(held.embedding_models)) == (["search"], 1)


@pytest.mark.parametrize("fields", [{"readOnly": True}, {"pool": {"maxConnections": 2}}])
def test_a_native_setting_that_the_child_would_ignore_is_refused(fields):
    catalog = catalog_of(LOGIN | {"type": "postgres"} | fields, MODEL, SEARCH)
    assert "db" in catalog.sources
    assert "search" not in catalog.tools


def test_every_prebuilt_configuration_is_found_and_uses_only_known_types():
    known = SOURCE_TYPES | TOOL_TYPES | {"postgres"}
    for name in PREBUILT_NAMES:
        types = set(re.findall(r"^type: (\S+)", binary.prebuilt_text(name), re.MULTILINE))
        assert types
        assert types <= known, name


def test_a_prebuilt_name_is_checked_before_the_binary_is_needed(monkeypatch):
    monkeypatch.setattr(binary, "find_binary", lambda: None)
    with pytest.raises(LookupError, match="is unknown"):
        binary.prebuilt_text("neo4k")
    with pytest.raises(LookupError, match=r"toolbox-operator\[delegated\]"):
        binary.prebuilt_text("neo4j")


def test_status_loses_credentials_and_agents_also_lose_the_address():
    messages = ChildMessages({"uri": "mongodb://ann:p%40ss@db.internal:27017/app", "auth": {"apiKey": 'k"9'}})
    said = r'ann with p@ss and "k\"9" failed at db.internal (10.0.0.7:27017) in app' + "\n> 3 | uri: ..."
    assert messages.for_status(said) == (
        'ann with [redacted] and "[redacted]" failed at db.internal (10.0.0.7:27017) in app'
    )
    assert not re.search(r"ann|p@ss|db\.internal|10\.0", messages.for_agent(said))


def test_a_very_short_password_does_not_ruin_a_message():
    assert ChildMessages({"password": "a"}).for_status('bad password "a"') == 'bad password "[redacted]"'


def test_the_table_of_source_types_names_each_one():
    table = (ROOT / "docs/reference/sources/README.md").read_text()
    assert set(re.findall(r"`([a-z0-9-]+)`", table)) >= SOURCE_TYPES
