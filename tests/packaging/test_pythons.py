"""The server on the oldest and the newest Python that the package admits, with the image's dependencies."""

import re
import tomllib

import pytest

from tests.support.engines import ENGINES, sources_with_items, sql_tool
from tests.support.programs import CACHE, ROOT
from tests.support.server import Server, config_text, run_command
from tests.support.stores import valkey_server, valkey_source, valkey_tool

RANGE = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
FIRST, BEYOND = map(int, re.fullmatch(r">=3\.(\d+),<3\.(\d+)", RANGE).groups())
OLDEST, NEWEST = f"3.{FIRST}", f"3.{BEYOND - 1}"
CODE = f"{ROOT / 'server'}:{ROOT / 'operator'}"


def command(version, program):
    python = CACHE / "pythons" / version / "bin/python"
    assert python.exists(), f"Python {version} is not installed; run `scripts/install pythons`"
    return python, "-c", f"from {program}.cli import main; main()"


@pytest.fixture(scope="module")
def config(postgres, mysql, tmp_path_factory):
    sources = sources_with_items(postgres, mysql, tmp_path_factory.mktemp("pythons"))
    return [*sources, *(sql_tool(each, each, "SELECT code FROM items WHERE id = 2") for each in ENGINES)]


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_a_call_is_served_on_every_engine(config, tmp_path, version):
    with Server(
        tmp_path, config, command=command(version, "toolbox_mcp"), env={"PYTHONPATH": CODE}
    ) as server:
        assert [server.rows(each) for each in ENGINES] == [[{"code": 2}]] * len(ENGINES)


def test_a_delegated_call_is_served_by_a_python_without_memfd_create(tmp_path):
    code = "import os; vars(os).pop('memfd_create', None); from toolbox_mcp.cli import main; main()"
    with valkey_server() as address:
        config = [valkey_source(address), valkey_tool("echo", "ECHO", "$word")]
        with Server(tmp_path, config, command=("python", "-c", code)) as server:
            assert server.rows("echo", word="hello") == ["hello"]


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_the_operator_loads_and_accepts_an_example(version):
    done = run_command(
        *command(version, "toolbox_operator"),
        "validate",
        "-f",
        ROOT / "examples/sqlite",
        env={"PYTHONPATH": CODE},
    )
    assert "errors: 0" in done.stdout, done.stderr


def test_the_image_and_the_manual_follow_the_range():
    assert f"BASE=python:{NEWEST}-" in (ROOT / "Dockerfile").read_text()
    assert f"Python {OLDEST} to {NEWEST}" in (ROOT / "docs/reference/chart.md").read_text()


def test_a_parser_that_does_not_load_is_named_as_the_cause(config, tmp_path):
    (package := tmp_path / "postgast").mkdir()
    (package / "__init__.py").touch()
    (package / "libpg_query.so").write_text("no library")
    (tmp_path / "tools.yaml").write_text(config_text([config[0], sql_tool("postgres", "one", "SELECT 1")]))
    done = run_command(
        "toolbox-mcp", "invoke", "one", "--config", tmp_path / "tools.yaml", env={"PYTHONPATH": str(tmp_path)}
    )
    assert done.returncode != 0
    assert re.search("parser cannot be loaded from the package postgast: .*libpg_query.so", done.stderr), (
        done.stderr
    )
