import json
import re

import pytest

from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.server import config_text, run_command
from toolbox_mcp.cli.root import root

ECHO = sqlite_tool("echo", "SELECT ? AS n", parameters=[parameter("n", "integer")])
NESTED = """\
# Our tools.
sources:
  db: &db {kind: sqlite, database: "${DB::memory:}"}
tools:
  echo:
    kind: sqlite-sql
    source: db
    description: Says café.
    statement: |
      SELECT 1
toolsets:
  all: [echo]
"""


@pytest.fixture
def toolbox(tmp_path):
    def run(config, *arguments):
        (tmp_path / "tools.yaml").write_text(config_text(config))
        return run_command("toolbox-mcp", *arguments, cwd=tmp_path)

    return run


def test_validate_reports_every_problem_as_json_with_its_line(toolbox):
    config = [
        MEMORY,
        ECHO,
        sqlite_tool("typo", descripton="x"),
        {"kind": "toolset", "name": "s", "tools": ["ecco"]},
    ]
    done = toolbox(config, "validate", "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["tools"], report["toolsets"]) == (1, ["echo"], ["s"])
    assert [
        (each["severity"], each["object"], each["line"], each["message"]) for each in report["problems"]
    ] == [
        ("error", "tool/typo", 23, 'unknown field "descripton"; did you mean "description"?'),
        ("error", "toolset/s", 28, 'tool "ecco" does not exist; did you mean "echo"?'),
    ]


def test_validate_passes_a_file_with_only_warnings(toolbox):
    done = toolbox([MEMORY, ECHO | {"kind": "tools"}], "validate")
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "warning: tools.yaml:6: tool/echo: tools is an old spelling; write tool",
        "1 tool, 0 toolsets, 0 errors, 1 warning",
    ]


def test_invoke_prints_exact_rows_and_takes_flags_before_its_name(toolbox):
    done = toolbox([MEMORY, ECHO], "--tools_file", "tools.yaml", "invoke", "echo", '{"n": 9007199254740993}')
    assert (done.returncode, json.loads(done.stdout)) == (0, [{"n": 9007199254740993}])
    assert "--tools-file is an old spelling of --config" in done.stderr


def test_invoke_prints_a_text_result_as_it_is(toolbox):
    search = {"kind": "tool", "name": "search", "type": "sqlite-search-schema", "source": MEMORY["name"]}
    done = toolbox([MEMORY, search], "invoke", "search")
    assert (done.returncode, done.stdout) == (0, "-- There is no table that you may read.\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ecco"], 'did you mean "echo"'),
        (["echo"], 'parameter "n" is required'),
        (["echo", "[1]"], "must be a JSON object"),
        (["asks"], "needs a person's confirmation"),
        (["echo", "--config", "a", "--configs", "b"], "give only one of"),
    ],
)
def test_invoke_fails_with_the_cause(toolbox, arguments, words):
    done = toolbox([MEMORY, ECHO, sqlite_tool("asks", confirm={"message": "Sure?"})], "invoke", *arguments)
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert words in done.stderr


def test_migrate_writes_a_flat_file_that_toolbox_runs_and_keeps_the_original(toolbox, tmp_path):
    preview = toolbox(NESTED, "migrate", "--dry-run").stdout
    assert (tmp_path / "tools.yaml").read_text() == NESTED
    assert toolbox(NESTED, "migrate").returncode == 0
    assert (tmp_path / "tools.yaml.bak").read_text() == NESTED
    assert (tmp_path / "tools.yaml").read_text() == preview
    assert preview.startswith(
        '# Our tools.\nkind: source\nname: db\ntype: sqlite\ndatabase: "${DB::memory:}"\n'
    )
    assert preview.endswith("---\nkind: group\nname: all\ntools: [echo]\n")
    oracle = run_command("toolbox-server", "--disable-version-check", "invoke", "echo", cwd=tmp_path)
    assert oracle.returncode == 0, oracle.stderr


def test_every_flag_of_toolbox_is_accepted():
    theirs = set(
        re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", run_command("toolbox-server", "--help").stdout, re.M)
    )
    assert len(theirs) > 30
    assert theirs - {name for option in root.params for name in option.opts} == {"--help"}


def test_go_style_switches_work_and_a_flag_that_cannot_apply_gets_a_note(serve):
    server = serve([MEMORY, ECHO], "--enable-api=true", "--ui=false", "--telemetry-gcp", "--log-level=WARN")
    assert server.http.get(f"{server.url}/api/toolset").status_code == 200
    assert server.http.get(f"{server.url}/ui").status_code == 404
    assert "--telemetry-gcp has no effect" in server.logs()


def test_an_empty_value_counts_as_none_as_it_does_in_go(serve):
    server = serve([MEMORY, ECHO], "--tls-cert=", "--tls-key", "", "--config-folder=", "--toolbox-url", "")
    assert server.rows("echo", n=1) == [{"n": 1}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"resource: yaml", "malformed"), (b"{}", "`resource`"), ("{}".encode("utf-16"), "not UTF-8")],
)
def test_a_faulty_metadata_file_stops_the_start(toolbox, tmp_path, content, cause):
    (tmp_path / "metadata.json").write_bytes(content)
    done = toolbox([MEMORY, ECHO], "--stdio", "--mcp-prm-file", "metadata.json")
    assert done.returncode == 1
    assert "metadata.json is not" in done.stderr
    assert cause in done.stderr


def test_help_is_also_a_command():
    assert "Usage: toolbox-mcp invoke" in run_command("toolbox-mcp", "help", "invoke").stdout


def test_validate_warns_of_a_file_that_defines_nothing(toolbox):
    assert "defines nothing" in toolbox("", "validate").stdout


@pytest.mark.parametrize("name", ["postgres", "mysql", "sqlite"])
def test_a_prebuilt_config_validates(name):
    env = {f"{name.upper()}_{key}": "x" for key in ("DATABASE", "USER", "PASSWORD")}
    done = run_command("toolbox-mcp", "validate", "--prebuilt", name, "--format=json", env=env)
    assert done.returncode == 0, done.stdout
    assert {"execute_sql", "list_tables"} <= set(json.loads(done.stdout)["tools"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stdio", "--allowed-hosts="], "--allowed-hosts is empty"),
        (["--catalog-dir", "elsewhere", "validate"], "--catalog-dir is only for serving"),
    ],
)
def test_a_flag_that_would_be_passed_over_is_refused(toolbox, arguments, message):
    done = toolbox([MEMORY, ECHO], *arguments)
    assert done.returncode == 2
    assert message in done.stderr
