import pytest

from tests.support.catalogs import load, messages
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.server import config_text
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.catalog.problems import UnreadableCatalog

CLEAN = """\
kind: source
name: db
type: postgres
host: db.example.com
port: 5432
database: hotels
user: reader
password: "0123"
---
kind: tool
name: find
type: postgres-sql
source: db
description: Finds a café or 호텔.
statement: |
  SELECT name
  FROM hotels WHERE id = $1
parameters:
  - {name: id, type: integer, description: Its id., default: 7}
---
kind: toolset
name: all
tools: [find]
"""

NESTED = """\
x-login: &login {user: reader, password: 0123}
sources:
  db:
    <<: *login
    kind: postgres
    host: db.example.com
    port: "5432"
    database: hotels
    queryParams:
authServices:
tools:
  find:
    type: postgres-sql
    source: db
    description: Finds a café or 호텔.
    statement: "SELECT name\\nFROM hotels WHERE id = $1\\n"
    parameters: [{name: id, type: integer, description: Its id., default: "7"}]
toolsets:
  all: [find]
"""


def essence(catalog):
    tools = {
        name: (entry.description, entry.config.statement, entry.signature.input_schema())
        for name, entry in catalog.tools.items()
    }
    sources = {name: entry.config for name, entry in catalog.sources.items()}
    return sources, tools, {name: list(group.tools) for name, group in catalog.groups.items()}


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(b"\xef\xbb\xbf" + CLEAN.encode(), id="byte order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(
            "---\n" + CLEAN.replace("---\n", "---\n# nothing\n---\n---\n") + "---\n", id="empty documents"
        ),
        pytest.param(CLEAN.replace("5432", "'5432'"), id="quoted port"),
        pytest.param(CLEAN.rstrip(), id="no last newline"),
        pytest.param(CLEAN.replace("kind: tool\n", "kind: tools\n"), id="plural kind"),
        pytest.param(NESTED, id="nested, with anchors and null sections"),
    ],
)
def test_a_file_as_people_save_it_gives_the_catalog_of_a_clean_one(tmp_path, saved):
    clean = load(tmp_path, CLEAN)
    assert list(clean.tools) == ["find"]
    catalog = load(tmp_path, saved)
    assert messages(catalog) == []
    assert essence(catalog) == essence(clean)


@pytest.mark.parametrize(
    "password", ["!abc", "ab #cd", "0123", "a: b", "1.50", "True", "true", "null", "", "${X}"]
)
def test_a_variable_is_never_read_as_yaml(tmp_path, password):
    catalog = load(tmp_path, CLEAN.replace('"0123"', "${PW}"), PW=password)
    assert catalog.sources["db"].config.password.get_secret_value() == password


@pytest.mark.parametrize(
    ("typed", "environment", "user"),
    [
        ("${U:postgres}", {}, "postgres"),
        ("${U:-postgres}", {}, "postgres"),
        ("${U:a:b}", {}, "a:b"),
        ("x${U:postgres}", {"U": ""}, "x"),
        ("${A}_${B}", {"A": "a", "B": "b"}, "a_b"),
        ("$U", {"U": "x"}, "$U"),
        ("reader  # was ${NOT_SET}", {}, "reader"),
    ],
)
def test_variables_follow_toolboxs_rules(tmp_path, typed, environment, user):
    catalog = load(tmp_path, CLEAN.replace("reader", typed), **environment)
    assert catalog.sources["db"].config.user == user


def test_a_variable_may_stand_in_a_flow_map_and_may_hold_query_parameters(tmp_path):
    text = "sources: {db: {kind: postgres, host: ${H}, port: ${P}, database: d, user: u, password: p, queryParams: ${Q:}}}"  # noqa: E501
    config = load(tmp_path, text, H="h", P="1", Q="{sslmode: disable}").sources["db"].config
    assert (config.host, int(config.port), list(config.query_params)) == ("h", 1, ["sslmode"])
    assert not load(tmp_path, text, H="h", P="1").sources["db"].config.query_params


def test_an_unset_variable_costs_only_its_own_definition(tmp_path):
    catalog = load(
        tmp_path, CLEAN.replace("5432", "${PORT}") + "---\n" + config_text([MEMORY | {"name": "m"}])
    )
    problem = catalog.problems[0]
    assert (problem.line, problem.message.split(";")[0]) == (5, "port: the variable PORT is not set")
    assert list(catalog.sources) == ["m"]


def test_a_misspelt_key_is_named_without_the_password_beside_it(tmp_path):
    catalog = load(tmp_path, CLEAN.replace('password: "0123"', "pasword: ${PW}"), PW="hunter2")
    assert 'unknown field "pasword"; did you mean "password"?' in messages(catalog)
    assert "hunter2" not in repr(catalog.problems)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kind: accessPolicie\nname: x", 'did you mean "accessPolicy"'),
        ("accesPolicies: {}", 'did you mean "accessPolicies"'),
        ("- a list", "expected a map"),
        ("name: x\ntype: sqlite", "kind is required"),
        ("apiVersion: v1\nkind: Tool", "Kubernetes manifest"),
        ("openapi: 3.1.0\npaths: {}", "toolbox-operator import --openapi"),
    ],
)
def test_a_file_with_an_entry_of_no_known_kind_is_unreadable(tmp_path, text, words):
    with pytest.raises(UnreadableCatalog, match=words):
        load(tmp_path, text)


def test_a_folder_merges_its_yaml_files_and_references_cross_them(tmp_path):
    (tmp_path / "a.yaml").write_text(config_text([MEMORY, sqlite_tool("a")]))
    (tmp_path / "b.yml").write_text(config_text([MEMORY, sqlite_tool("b"), sqlite_tool("a")]))
    (tmp_path / "notes.txt").write_text("not: [yaml")
    files = ConfigFiles(folder=tmp_path)
    catalog = build_catalog(files.read({}), files.sandbox)
    assert list(catalog.tools) == ["a", "b"]
    assert messages(catalog) == [f'the name "a" is taken by the tool at {tmp_path}/a.yaml:6']


def test_a_prebuilt_toolset_brings_only_its_own_tools():
    environment = {f"POSTGRES_{name}": "x" for name in ("DATABASE", "USER", "PASSWORD")}
    files = ConfigFiles(prebuilt=("postgres/view-config",))
    catalog = build_catalog(files.read(environment), files.sandbox)
    assert set(catalog.tools) == set(catalog.groups["view-config"].tools)
    assert "list_pg_settings" in catalog.tools
    assert "execute_sql" not in catalog.tools
    with pytest.raises(UnreadableCatalog, match='did you mean "data"'):
        ConfigFiles(prebuilt=("postgres/dat",)).read(environment)


def test_a_file_may_start_empty_but_not_become_so(tmp_path):
    path = tmp_path / "placeholder.yaml"
    files = ConfigFiles(folder=tmp_path)
    path.write_text("")
    assert files.read({}) == []
    path.write_text(CLEAN)
    assert files.read({})
    path.write_text("\n")
    with pytest.raises(UnreadableCatalog, match="is empty"):
        files.read({})


@pytest.mark.parametrize(("value", "required"), [("[a, b]", ("a", "b")), ("[]", ()), ("", None), ("a", None)])
def test_a_variable_gives_a_list_only_when_it_is_written_as_one(tmp_path, value, required):
    catalog = load(tmp_path, [MEMORY, sqlite_tool("t", authRequired="${AUTH}")], AUTH=value)
    assert (catalog.tools["t"].config.auth_required if catalog.tools else None) == required
