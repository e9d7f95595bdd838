"""Generated skills, checked by the reference validator and run by Node.js."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
import skills_ref

from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.issuer import Issuer
from tests.support.programs import program
from tests.support.server import BIN, config_text, run_command

BIG = 9007199254740993
ECHO = sqlite_tool(
    "echo", "SELECT ? AS n, ? AS text", parameters=[parameter("n", "integer"), parameter("text")]
)
SHELL_TEXT = "'; echo $(id) \"--help"


@pytest.fixture
def generate(tmp_path):
    def generate(config, *flags, env=None):
        if config is not None:
            (tmp_path / "tools.yaml").write_text(config_text(config))
        return run_command("toolbox-mcp", "skills-generate", *flags, cwd=tmp_path, env=env)

    return generate


@pytest.fixture
def skills(tmp_path):
    """The folders that a command wrote, by name. All are valid."""

    def skills(done):
        assert done.returncode == 0, done.stderr
        folders = {folder.name: folder for folder in (tmp_path / "skills").iterdir()}
        assert [skills_ref.validate(folder) for folder in folders.values()] == [[]] * len(folders)
        return folders

    return skills


def run_script(skill, tool, arguments="{}", **variables):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    env = os.environ | {"PATH": str(BIN)} | variables
    command = [program("node"), skill / f"scripts/{tool}.js", text]
    return subprocess.run(command, cwd="/", env=env, capture_output=True, text=True)


def all_text(skill):
    return "".join(path.read_text() for path in skill.rglob("*") if path.is_file())


def test_scripts_run_from_any_folder_and_keep_arguments_exact(generate, skills, tmp_path):
    with closing(sqlite3.connect(tmp_path / "hotels.db")) as database:
        database.execute("CREATE TABLE hotels AS SELECT 'Rhine Terrace' AS name")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    config = [MEMORY | {"database": "hotels.db"}, ECHO, sqlite_tool("hotels", "SELECT name FROM hotels")]
    flags = ("--name", "travel", "--license-header", "Copyright\n*/ us", "--additional-notes", "Be brief.")
    skill = skills(generate(config, *flags))["travel"]

    assert json.loads(run_script(skill, "hotels").stdout) == [{"name": "Rhine Terrace"}]
    assert json.loads(run_script(skill, "echo", {"n": BIG, "text": SHELL_TEXT}).stdout) == [
        {"n": BIG, "text": SHELL_TEXT}
    ]
    failed = run_script(skill, "echo")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert '"n" is required' in failed.stderr
    assert "cannot run toolbox-mcp" in run_script(skill, "hotels", PATH="").stderr
    manual = (skill / "SKILL.md").read_text()
    assert "Be brief.\n\n## Scripts" in manual
    assert "| n | integer | A value. | Yes |  |" in manual


def test_each_toolset_becomes_a_valid_skill_whatever_its_name_and_description(generate, skills):
    awkward = 'Rooms: "all" ----- of them\n# é ' + "x" * 2000
    config = [
        MEMORY,
        ECHO,
        sqlite_tool("one"),
        sqlite_tool("secure", "SELECT ?", parameters=[parameter("tenant", secure=True)]),
        {"kind": "group", "name": "My_Rooms", "description": awkward, "tools": ["echo"]},
        {"kind": "toolset", "name": "rest", "tools": ["one", "secure"]},
    ]
    done = generate(config, "--name", "Acme", "--description", "Fallback.")
    made = skills(done)
    assert {name: [path.name for path in skill.glob("scripts/*.js")] for name, skill in made.items()} == {
        "acme-my-rooms": ["echo.js"],
        "acme-rest": ["one.js"],
    }
    assert skills_ref.read_properties(made["acme-my-rooms"]).description == awkward.replace("\n", " ")[:1024]
    assert skills_ref.read_properties(made["acme-rest"]).description == "Fallback."
    assert "tool secure is left out" in done.stderr
    assert "echo" not in all_text(made["acme-rest"])


def test_a_password_is_replaced_by_a_variable_that_the_script_then_uses(generate, skills, postgres):
    source = {"kind": "source", **postgres.source(name="db")}
    named = parameter("word", default="${WORD}", description="Unlike ${WORD}.")
    config = [source, sqlite_tool("echo", "SELECT $1::text AS word", type="postgres-sql", parameters=[named])]
    done = generate(config, "--name", "reports", env={"WORD": "hunter2"})
    skill = skills(done)["reports"]
    assert source["password"] not in all_text(skill)
    assert "hunter2" not in all_text(skill)
    assert "need DB_PASSWORD, WORD set" in done.stdout
    assert "DB_PASSWORD is not set" in run_script(skill, "echo", WORD="x").stderr
    assert json.loads(run_script(skill, "echo", DB_PASSWORD=source["password"], WORD="x").stdout) == [
        {"word": "x"}
    ]


def test_a_prebuilt_skill_needs_no_variable_until_it_runs(generate, skills, postgres):
    skill = skills(generate(None, "--prebuilt", "postgres", "--group", "data"))["data"]
    variables = {f"POSTGRES_{key.upper()}": str(value) for key, value in postgres.source().items()}
    done = run_script(skill, "execute_sql", {"sql": "SELECT 1 AS one"}, **variables)
    assert json.loads(done.stdout) == [{"one": 1}]


def test_a_policy_about_a_toolset_still_holds_in_the_skill(generate, skills):
    rule = {"effect": "deny", "targets": [{"toolsets": ["staff"]}], "condition": "arguments.n > 1"}
    config = [
        MEMORY,
        ECHO,
        {"kind": "toolset", "name": "staff", "tools": ["echo"]},
        {"kind": "toolset", "name": "public", "tools": ["echo"]},
        {"kind": "accessPolicy", "name": "small", "rules": [rule]},
    ]
    skill = skills(generate(config, "--toolset", "public"))["public"]
    assert run_script(skill, "echo", {"n": 1, "text": ""}).returncode == 0
    assert "access policy" in run_script(skill, "echo", {"n": 2, "text": ""}).stderr


def test_a_rule_about_a_tool_that_the_skill_leaves_out_refuses_nothing_in_it(generate, skills):
    targets = [{"tools": ["wipe"]}]
    config = [
        MEMORY,
        ECHO,
        sqlite_tool("wipe"),
        {"kind": "toolset", "name": "public", "tools": ["echo"]},
        {"kind": "accessPolicy", "name": "safe", "rules": [{"effect": "deny", "targets": targets}]},
        {"kind": "settings", "screening": [{"maskColumns": ["n"], "targets": targets}]},
    ]
    skill = skills(generate(config, "--toolset", "public"))["public"]
    assert json.loads(run_script(skill, "echo", {"n": 1, "text": ""}).stdout) == [{"n": 1, "text": ""}]


def test_npx_mode_gives_googles_binary_a_command_and_a_file_that_it_accepts(generate, skills, tmp_path):
    """A stand-in for npx starts the same release from its Python package."""
    npx = tmp_path / "npx"
    check = '[ "$1 $2" = "--yes @toolbox-sdk/server@1.15.0" ] && shift 2'
    npx.write_text(f'#!/bin/sh\n{check} && exec {BIN}/toolbox-server --disable-version-check "$@"')
    npx.chmod(0o755)
    skill = skills(generate([MEMORY, ECHO], "--name", "echo", "--invocation-mode", "npx"))["echo"]
    done = run_script(skill, "echo", {"n": 1, "text": "a"}, PATH=str(tmp_path))
    assert json.loads(done.stdout) == [{"n": 1, "text": "a"}]


def test_generating_again_removes_only_its_own_stale_scripts(generate, skills):
    skill = skills(generate([MEMORY, sqlite_tool("old")], "--name", "tools"))["tools"]
    (skill / "scripts/mine.js").write_text("// Written by a person.")
    skills(generate([MEMORY, sqlite_tool("new")], "--name", "tools"))
    assert {path.name for path in skill.glob("scripts/*.js")} == {"mine.js", "new.js"}


@pytest.mark.parametrize("result_format", ["blocks", "array", "table"])
def test_with_a_url_scripts_call_the_served_toolset_with_the_callers_token(
    generate, skills, serve, result_format
):
    user = parameter("user", authServices=[{"name": "corp", "field": "sub"}])
    with Issuer() as issuer:
        config = [
            MEMORY,
            ECHO,
            sqlite_tool("me", "SELECT ? AS me", parameters=[user]),
            sqlite_tool("other"),
            {"kind": "authService", **issuer.service(mcpEnabled=True)},
            {"kind": "toolset", "name": "travel", "tools": ["echo", "me"]},
        ]
        server = serve(config, "--result-format", result_format)
        token = {"TOOLBOX_TOKEN": issuer.token()}
        assert "TOOLBOX_TOKEN" in generate(None, "--url", f"{server.url}/mcp/travel").stderr
        skill = skills(generate(None, "--url", server.url, "--toolset", "travel", env=token))["travel"]

        assert {path.name for path in skill.rglob("*.*")} == {"SKILL.md", "echo.js", "me.js", "served.mjs"}
        assert token["TOOLBOX_TOKEN"] not in all_text(skill)
        assert "| user |" not in all_text(skill)

        def printed(row):
            return {"columns": list(row), "rows": [list(row.values())]} if result_format == "table" else [row]

        assert json.loads(run_script(skill, "me", **token).stdout) == printed({"me": "alice"})
        arguments = {"n": BIG, "text": SHELL_TEXT}
        assert json.loads(run_script(skill, "echo", arguments, **token).stdout) == printed(arguments)
        assert run_script(skill, "me").returncode == 1
        assert "JSON object" in run_script(skill, "me", '{},"name":"other"', **token).stderr
        server.stop()
        assert "cannot reach" in run_script(skill, "me", **token).stderr


@pytest.mark.parametrize(
    ("config", "flags", "complaint"),
    [
        ([MEMORY, ECHO], [], "give a --name"),
        ([MEMORY, ECHO], ["--toolset", "nope"], 'no toolset "nope"'),
        ([MEMORY, ECHO | {"source": "gone"}], ["--name", "a"], "tools.yaml:"),
        ([MEMORY], ["--name", "a"], "no tool"),
        (None, ["--url", "http://user:hunter2@127.0.0.1/mcp"], "a token goes in TOOLBOX_TOKEN"),
    ],
)
def test_what_cannot_become_a_skill_is_explained_and_writes_nothing(
    generate, tmp_path, config, flags, complaint
):
    done = generate(config, *flags)
    assert done.returncode == 1
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "skills").exists()
