import json
import re
import subprocess
import tomllib

import pytest

from tests.support.cluster import kubectl, new_namespace
from tests.support.cluster_objects import custom, toolbox, toolset
from tests.support.cluster_traffic import rows
from tests.support.importing import AWKWARD, Imported, public_files, variables_of
from tests.support.server import BIN, run_command


@pytest.fixture(scope="module")
def served():
    number = [{"name": "n", "type": "integer", "description": "Any."}]
    twice_for_zero = (
        "WITH given AS (SELECT ? AS n) SELECT n FROM given UNION ALL SELECT n FROM given WHERE n = 0"
    )
    echo = {"type": "sqlite-sql", "source": "db", "description": "Echoes.", "statement": twice_for_zero}
    with new_namespace() as namespace:
        namespace.apply(
            toolbox(),
            custom("Source", "db", type="sqlite", database=":memory:"),
            custom("Tool", "echo", **echo, parameters=number, limits={"maxRows": 1}),
            toolset("travel", "echo", name="Travel_Desk", description="For trips."),
            toolset("broken", "echo", "absent"),
        )
        namespace.wait_ready("toolset/travel")
        namespace.wait_unready("toolset/broken", "absent")
        yield namespace


def operator(namespace, command, *arguments):
    return run_command("toolbox-operator", command, "-n", namespace.name, *arguments)


def test_list_shows_each_toolset_with_its_health_tool_count_and_url(served):
    url = served.get("toolset/travel")["status"]["url"]
    header, broken, travel = (line.split() for line in operator(served, "list").stdout.splitlines())
    assert header == ["NAME", "READY", "REASON", "TOOLS", "URL"]
    assert (broken[:2], travel) == (["broken", "False"], ["travel", "True", "Serving", "1", url])
    tokens = served.get("toolset/travel")["status"]["tokens"]
    assert f"~{tokens}" in operator(served, "list", "-o", "wide").stdout.splitlines()[-1].split()
    everywhere = json.loads(run_command("toolbox-operator", "list", "-A", "-o", "json").stdout)
    assert url in [each["url"] for each in everywhere]
    [_, entry] = json.loads(operator(served, "list", "--format", "registry").stdout)
    assert (entry["name"], entry["description"]) == (f"local.cluster.{served.name}/travel", "For trips.")
    assert entry["remotes"] == [{"type": "streamable-http", "url": url}]


def test_call_prints_exact_rows_or_fails_with_the_cause(served):
    done = operator(served, "call", "travel", "echo", '{"n": 9007199254740993}')
    assert (done.returncode, json.loads(done.stdout)) == (0, [{"n": 9007199254740993}])
    for arguments, words in (
        (["travel", "echo"], 'parameter "n" is required'),
        (["travle", "echo"], f'namespace {served.name} has no Toolset "travle"; did you mean "travel"'),
        (["broken", "absent"], "Toolset broken is not Ready"),
        (["travel", "echo", "--context", "nowhere"], "nowhere"),
    ):
        failed = operator(served, "call", *arguments)
        assert (failed.returncode, failed.stdout) == (1, "")
        assert words in failed.stderr


def test_call_has_a_status_of_its_own_for_a_cut_result(served):
    assert operator(served, "call", "travel", "echo", '{"n": 0}').returncode == 3


def test_connect_prints_a_config_whose_url_works(served):
    command = [BIN / "toolbox-operator", "connect", "travel", "-n", served.name, "--port=0", "--client=codex"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as connect:
        try:
            config = tomllib.loads(connect.stdout.readline() + connect.stdout.readline())
            assert rows(config["mcp_servers"]["Travel_Desk"]["url"], "echo", n=3) == [{"n": 3}]
        finally:
            connect.terminate()
    assert connect.returncode == 0


def accepted(served, imported):
    """How many objects the API server would take. A dry run, so that nothing reaches the hosts they name."""
    output = served.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=imported.text)
    return output.count("(server dry run)")


@pytest.mark.parametrize("path", [AWKWARD, *public_files()], ids=lambda path: path.name)
def test_the_api_server_accepts_an_imported_file(served, path):
    imported = Imported(path, "--secrets", "include", env=variables_of(path))
    assert accepted(served, imported) == len(imported.objects)


def test_the_api_servers_own_openapi_document_imports(served, tmp_path):
    document = tmp_path / "core.json"
    document.write_text(kubectl("get", "--raw", "/openapi/v3/api/v1"))
    imported = Imported("--openapi", document, "--base-url", "https://kubernetes.default.svc")
    assert len(imported.objects) > 200
    assert not re.search(r"^warning: (Tool|Source|Toolset)/", imported.warnings, re.M)
    assert accepted(served, imported) == len(imported.objects)
