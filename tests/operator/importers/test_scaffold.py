"""`toolbox-operator scaffold` on every engine: what it prints is validated, tested and called."""

import asyncio
import gzip
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tests.support.drift import watching
from tests.support.engines import ENGINES, sources_with_items
from tests.support.importing import Imported
from tests.support.server import run_command
from toolbox_mcp.plugin import ToolError
from toolbox_operator.cli import main

ODD = [
    'it\'s "a" `b`',
    "{{.x}}",
    "'{{a}}'",
    "${HOME}",
    "why?",
    "$1 %s \\",
    "order",
    "from",
    "limit",
    "金額",
    "a b",
    "a_b",
]
ODD_TABLE = 'Sélect {{ "${x}" ?'
TYPES = {
    "postgres": {"mood": "mood", "bytes": "bytea", "doc": "json", "text": "text", "single": "real"},
    "mysql": {"mood": "{enum}", "bytes": "varbinary(8)", "doc": "json", "text": "text", "single": "float"},
    "sqlite": {"mood": "text", "bytes": "blob", "doc": "", "text": "text COLLATE NOCASE", "single": "float"},
    "duckdb": {
        "mood": "{enum}",
        "bytes": "blob",
        "doc": "json",
        "text": "text COLLATE NOCASE",
        "single": "real",
    },
}
ENUM = "enum('glad', 'it''s sad', 'C++', '${HOME}')"
BYTES = {"postgres": "'\\x0{}'", "duckdb": "'\\x0{}'"}
ROWS = 7
PAGILA = Path(__file__).parents[4] / "shared/data/pagila.sql.gz"


def script(engine):
    mark = "`" if engine == "mysql" else '"'
    table, *odd = (mark + name.replace(mark, mark * 2) + mark for name in [ODD_TABLE, *ODD])
    types = {key: value.replace("{enum}", ENUM) for key, value in TYPES[engine].items()}

    def rows(row):
        return ", ".join(f"({row(n)})" for n in (3, 1, 4, 0, 6, 2, 5))

    def account(n):
        mood = "C++" if n else "glad"
        return f"{n}, {n % 2 + 1}, '{mood}', '2020-01-0{n + 1}', {n}.1, {n}.1, 'hunter2', 'hunter2', 0"

    text = f"""
    CREATE TABLE {table} ({", ".join(f"{each} int NOT NULL" for each in odd)},
        PRIMARY KEY ({odd[0]}, {odd[1]}), {", ".join(f"UNIQUE ({each})" for each in odd[2:])});
    INSERT INTO {table} VALUES {rows(lambda n: f"{n // 3}, {n % 3}" + f", {n}" * len(odd[2:]))};
    CREATE TABLE account (id integer PRIMARY KEY, item int, mood {types["mood"]}, born date,
        price decimal(6, 2), ratio {types["single"]}, password_hash varchar(20), apiKey varchar(20),
        token_count int, FOREIGN KEY (item) REFERENCES items (id));
    INSERT INTO account VALUES {rows(account)};
    {"".join(f"CREATE INDEX by_{each} ON account ({each});" for each in ("mood", "born", "price", "ratio"))}
    CREATE TABLE 顧客 (word {types["text"]}, doc {types["doc"]}, n int);
    INSERT INTO 顧客 VALUES {rows(lambda n: f"'{'aA'[n % 2]}', '[{n // 4}]', NULL")};
    CREATE TABLE digest (id {types["bytes"]} PRIMARY KEY);
    INSERT INTO digest VALUES {rows(BYTES.get(engine, "x'0{}'").format)};
    CREATE TABLE visit (day date NOT NULL, who varchar(9) NOT NULL, PRIMARY KEY (who, day));
    INSERT INTO visit VALUES {rows(lambda n: f"'2020-01-0{n + 1}', '{['', 'b', 'C'][n % 3]}'")};
    CREATE TABLE login (token varchar(9) PRIMARY KEY, n int);
    INSERT INTO login VALUES {rows(lambda n: f"'hunter2{n}', {n // 2}")};
    CREATE VIEW moods AS SELECT mood FROM account;
    """
    if engine == "postgres":
        text = f"CREATE TYPE feeling AS {ENUM}; CREATE DOMAIN mood AS feeling; {text}"
    if engine == "mysql":
        return f"{text} ALTER TABLE account COMMENT 'Who pays ${{HOME}}', MODIFY born date COMMENT 'Birthday'"
    comments = "COMMENT ON TABLE account IS 'Who pays ${HOME}'; COMMENT ON COLUMN account.born IS 'Birthday';"
    return text.replace("CREATE INDEX", f"{comments * (engine != 'sqlite')} CREATE INDEX", 1)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("scaffold")


@pytest.fixture(scope="module")
def sources(postgres, mysql, folder):
    found = sources_with_items(postgres, mysql, folder, **{each: script(each) for each in ENGINES})
    found = [each | {"queryParams": {}} if each["name"] == "mysql" else each for each in found]
    (folder / "tools.yaml").write_text(yaml.safe_dump_all(found))
    return {each["name"]: each for each in found}


@pytest.fixture(scope="module")
def printed(sources, folder):
    tools = folder / "tools.yaml"
    return {
        each: run("scaffold", "-f", tools, "--source", each, "--format", "tools-yaml") for each in ENGINES
    }


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def tools(printed, engine):
    assert printed[engine].exit_code == 0, printed[engine].stderr
    return {
        each["name"]: each for each in yaml.safe_load_all(printed[engine].stdout) if each["kind"] == "tool"
    }


def calling(source, tools, act):
    async def act_in_runtime():
        async with watching(source, *tools.values()) as watched:

            async def call(name, /, **arguments):
                return [json.loads(each) for each in (await watched.call(name, **arguments)).items]

            await act(call)

    asyncio.run(act_in_runtime())


async def pages_of(call, tool, size):
    """Follows the tool's own descriptions, as an agent would."""
    described = {each["name"]: each["description"] for each in tool["parameters"]}
    limit = next(name for name, text in described.items() if text == "The most rows to return.")
    found = {name: re.fullmatch("The (.*) of the last row of .*", text) for name, text in described.items()}
    cursor = {name: match[1] for name, match in found.items() if match}
    rows, place = [], {}
    while page := await call(tool["name"], **{limit: size}, **place):
        assert len(page) <= size
        rows += page
        place = {name: page[-1][column] for name, column in cursor.items()} or {"offset": len(rows)}
    return rows


def test_the_manifests_pass_validate_and_test_unedited(sources, folder):
    files = folder / "manifests"
    files.mkdir()
    secrets = Imported(folder / "tools.yaml", "--secrets", "include", "-n", "shop").text
    (files / "sources.yaml").write_text(secrets)
    for name in ENGINES:
        done = run("scaffold", "-f", files / "sources.yaml", "--source", name, "--prefix", f"{name}_")
        assert done.exit_code == 0, done.stderr
        assert sources[name].get("password", "hunter2") not in done.output
        (files / f"{name}.yaml").write_text(done.stdout)
    found = json.loads(run("validate", "-f", files, "--format", "json").stdout)["problems"]
    assert [each for each in found if not each["file"].endswith("sources.yaml")] == []
    assert run_command("toolbox-operator", "test", "-f", files).stdout == "136 passed, 0 failed, 0 skipped\n"


def test_a_tools_yaml_passes_test_unedited_with_no_variable_filled_in(sources, printed, folder):
    (folder / "whole.yaml").write_text(f"{yaml.safe_dump(sources['duckdb'])}---\n{printed['duckdb'].stdout}")
    assert "${" not in printed["duckdb"].stdout
    done = run_command("toolbox-mcp", "test", "--config", folder / "whole.yaml")
    assert done.stdout == "34 passed, 0 failed, 0 skipped\n"


def test_paging_returns_every_row_once(sources, tools, engine):
    async def check(call):
        for name in (each for each in tools if each.startswith("list_")):
            whole = await call(name)
            assert len(whole) == {"list_items": 5, "list_log": 0}.get(name, ROWS), name
            for size in (1, 3):
                assert await pages_of(call, tools[name], size) == whole, name

    calling(sources[engine], tools, check)


def test_pages_hold_the_rows_of_tables_that_inherit_and_repeat_a_key(postgres, tmp_path):
    database = postgres.create_database()
    postgres.sql(
        "CREATE TABLE city (id int PRIMARY KEY, n int); CREATE TABLE capital () INHERITS (city);"
        "INSERT INTO city VALUES (1, 1), (2, 3); INSERT INTO capital VALUES (1, 2), (2, 4)",
        database,
    )
    source = {"kind": "source", **postgres.source(database, name="atlas")}
    (tmp_path / "tools.yaml").write_text(yaml.safe_dump(source))
    done = run("scaffold", "-f", tmp_path / "tools.yaml", "--format", "tools-yaml")
    [tool] = [each for each in yaml.safe_load_all(done.stdout) if each["name"] == "list_city"]

    async def check(call):
        assert [row["n"] for row in await pages_of(call, tool, 1)] == [1, 2, 3, 4]

    calling(source, {"list_city": tool}, check)


def test_sqlites_booleans_and_times_are_taken_as_a_list_shows_them(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shifts.db")) as database:
        database.executescript(
            "CREATE TABLE shift (start datetime, night boolean, has_password boolean,"
            "  PRIMARY KEY (start, night));"
            "INSERT INTO shift VALUES (1700000000, 0, 1), (2460000.123456789, 1, 1), ('2024-01-02', TRUE, 0)"
        )
    source = {"kind": "source", "name": "db", "type": "sqlite", "database": str(tmp_path / "shifts.db")}
    (tmp_path / "tools.yaml").write_text(yaml.safe_dump(source))
    done = run("scaffold", "-f", tmp_path / "tools.yaml", "--format", "tools-yaml")
    tools = {each["name"]: each for each in yaml.safe_load_all(done.stdout) if each["kind"] == "tool"}

    async def check(call):
        rows = await pages_of(call, tools["list_shift"], 1)
        assert [row["has_password"] for row in rows] == [1, 1, 0]
        for row in rows:
            key = {"start": row["start"], "night": row["night"]}
            assert await call("get_shift", **key) == await call("list_shift", **key) == [row]

    calling(source, tools, check)


def test_part_of_a_cursor_is_refused(sources, tools, engine):
    async def check(call):
        for part in ({"after_it_s_a_b": 1}, {"after_it_s_a_b": 99}, {"after_x": 1}):
            with pytest.raises(ToolError, match="set every after_ value or none"):
                await call("list_select_x", **part)

    calling(sources[engine], tools, check)


def test_an_offset_advances_by_the_rows_returned_since_limits_may_cut_a_page(tools):
    assert "add the number of rows returned to offset" in tools["list_login"]["description"]


def test_keys_and_filters_find_their_rows(sources, tools, engine):
    async def check(call):
        async def ids(**filters):
            return [each["id"] for each in await call("list_account", **filters)]

        assert await ids(item=2) == [1, 3, 5]
        assert await ids(item=1, mood="C++") == [2, 4, 6]
        assert await ids(born="2020-01-03") == await ids(price=2.1) == await ids(ratio=2.1) == [2]
        row = dict.fromkeys(ODD, 5) | {ODD[0]: 1, ODD[1]: 2}
        assert await call("get_select_x", it_s_a_b=1, x=2) == [row]
        for name in ("a", "home", "why", "n1_s", "order", "from_", "limit", "column_10", "a_b_2", "a_b"):
            assert await call("list_select_x", **{name: 5}) == [row], name
        digest = (await call("list_digest"))[3]
        assert await call("get_digest", **digest) == [digest]

    calling(sources[engine], tools, check)


def test_secrets_are_left_out_with_a_note_and_no_data_is_copied(printed, tools, engine):
    done = printed[engine]
    assert not re.search("(?i)password|apikey|hunter2|2020-01", done.stdout)
    assert 'of "account", as likely secrets: "password_hash", "apikey"' in done.stderr.lower()
    assert "token_count" in tools["get_account"]["statement"]
    assert "get_login" not in tools
    assert "token" not in tools["list_login"]["statement"]


@pytest.mark.parametrize("engine", ["postgres", "mysql", "duckdb"])
def test_parameters_have_the_columns_types_labels_and_comments(tools):
    listing = tools["list_account"]
    by_name = {each["name"]: each for each in listing["parameters"]}
    assert [by_name[each]["type"] for each in ("item", "price", "born")] == ["integer", "float", "string"]
    assert by_name["mood"]["allowedValues"] == ["glad", "it's sad", r"C\+\+", r"\$\{HOME\}"]
    assert by_name["born"]["description"].startswith("Birthday. As YYYY-MM-DD.")
    assert listing["description"].endswith("Who pays ${HOME}")


def test_a_view_has_a_tool_only_when_it_is_named(printed, folder):
    assert '--table names them: "moods"' in printed["sqlite"].stderr
    done = run("scaffold", "-f", folder / "tools.yaml", "--source", "sqlite", "--table", "moods")
    assert [each["metadata"]["name"] for each in yaml.safe_load_all(done.stdout)] == [
        "sqlite-list-moods",
        "sqlite-tables",
    ]


@pytest.mark.parametrize(
    ("changes", "arguments", "words"),
    [
        ({}, ["--table", "acount"], 'no table "acount"; did you mean "account"?'),
        ({}, ["--source", "postgre"], 'did you mean "postgres"?'),
        ({"password": "not-this-one"}, [], "password authentication failed"),
        ({"type": "http"}, [], "has the type http"),
        ({"prot": 1}, [], 'did you mean "port"?'),
        ({"database": "postgres"}, [], "has no table"),
    ],
)
def test_a_fault_is_named_and_nothing_is_printed(sources, tmp_path, changes, arguments, words):
    (tmp_path / "tools.yaml").write_text(yaml.safe_dump(source := sources["postgres"] | changes))
    done = run("scaffold", "-f", tmp_path / "tools.yaml", *arguments)
    assert (done.exit_code, done.stdout) == (1, "")
    assert words in done.stderr
    assert source["password"] not in done.stderr


def test_a_source_that_needs_claims_is_read_without_any(sources, tmp_path):
    claims = {"claimSettings": [{"setting": "app.org", "claim": "org"}]}
    (tmp_path / "tools.yaml").write_text(yaml.safe_dump(sources["postgres"] | claims))
    done = run("scaffold", "-f", tmp_path / "tools.yaml", "--table", "public.visit")
    assert "name: get_visit" in done.stdout
    assert "add claims to each test" in done.stderr


if PAGILA.exists():  # Public data, which is beside the checkout when it is anywhere.

    def test_pagila_passes_unedited_and_its_pages_hold_every_row_once(postgres, tmp_path):
        database = postgres.create_database()
        postgres.sql(gzip.decompress(PAGILA.read_bytes()).decode(), database)
        source = {"kind": "source", **postgres.source(database, name="pagila")}
        (tmp_path / "tools.yaml").write_text(yaml.safe_dump(source))
        (files := tmp_path / "manifests").mkdir()
        (files / "source.yaml").write_text(Imported(tmp_path / "tools.yaml", "--secrets", "include").text)
        (files / "tools.yaml").write_text(run("scaffold", "-f", files).stdout)
        assert run("validate", "-f", files).stdout.endswith("errors: 0, warnings: 0\n")
        assert (
            run_command("toolbox-operator", "test", "-f", files).stdout == "75 passed, 0 failed, 0 skipped\n"
        )
        specs = [each["spec"] for each in yaml.safe_load_all((files / "tools.yaml").read_text())]
        lists = {each["name"]: each | {"kind": "tool"} for each in specs[:-1] if "list_" in each["name"]}

        async def check(call):
            for name, tool in lists.items():
                rows = list(map(str, await pages_of(call, tool, 997)))
                count = postgres.sql(f"SELECT count(*) FROM {name.removeprefix('list_')}", database)
                assert len(rows) == len(set(rows)) == int(count), name

        calling(source, lists, check)


def test_a_source_whose_name_a_cluster_would_refuse_is_refused(tmp_path):
    source = "apiVersion: toolbox-operator.dev/v1alpha1\nkind: Source\nmetadata: {name: My DB}\n"
    (tmp_path / "source.yaml").write_text(source + "spec: {type: sqlite, database: ':memory:'}")
    assert "source.yaml:3: Source" in (done := run("scaffold", "-f", tmp_path)).stderr
    assert (done.exit_code, "metadata.name takes" in done.stderr) == (1, True)
