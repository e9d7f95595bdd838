import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

from tests.support.cluster_objects import constant_tool, custom, secret, tool, toolbox
from tests.support.importing import PREVIEW
from tests.support.server import config_text, run_command
from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[3] / "examples/sqlite"


def test_the_sqlite_example_is_served_with_its_ui_and_reloads(serve, tmp_path):
    manifest = shutil.copytree(EXAMPLE, tmp_path / "copy") / "toolset.yaml"
    server = serve(None, "-f", manifest.parent, command=PREVIEW)
    [rows] = server.rows("search_hotels", name="amber")
    assert rows == [{"name": "Amber Gate", "city": "Tallinn", "stars": 5, "price": 210}]
    assert list(server.tools("/mcp/explore")) == ["search_schema", "query"]
    assert "read-only" in server.error("query", sql="DELETE FROM hotels")
    assert server.http.get(f"{server.url}/ui", follow_redirects=True).status_code == 200
    manifest.write_text(manifest.read_text().replace("Find hotels by name.", "Look hotels up."))
    eventually(lambda: server.tools()["search_hotels"]["description"] == "Look hotels up.")


def test_the_example_database_holds_what_its_script_says():
    with (
        contextlib.closing(sqlite3.connect(":memory:")) as fresh,
        contextlib.closing(sqlite3.connect(EXAMPLE / "data/hotels.db")) as shipped,
    ):
        fresh.executescript((EXAMPLE / "data/hotels.sql").read_text())
        assert list(shipped.iterdump()) == list(fresh.iterdump())


def test_a_secret_comes_from_the_files_or_the_environment_and_a_missing_one_is_named(
    serve, postgres, tmp_path
):
    def source(name, **credentials):
        address = {"host": postgres.host, "port": postgres.port, "database": "postgres"}
        return custom("Source", name, type="postgres", **address, credentials=credentials)

    objects = [
        secret("filed", username=postgres.user, password=postgres.password),
        source("filed", secretRef={"name": "filed"}),
        source("managed", managed={"adminSecretRef": {"name": "admin"}}),
        source("absent", secretRef={"name": "absent-db"}),
        *(constant_tool(name, 1, source=name) for name in ("filed", "managed", "absent")),
        tool("miscounted", "SELECT $1", source="filed"),
    ]
    (tmp_path / "all.yaml").write_text(config_text(json.loads(json.dumps(objects))))
    env = {"MANAGED_USERNAME": postgres.user, "MANAGED_PASSWORD": postgres.password}
    server = serve(None, "-f", tmp_path / "all.yaml", command=PREVIEW, env=env)
    assert list(server.tools()) == ["filed", "managed"]
    assert server.rows("filed") == server.rows("managed") == [[{"value": 1}]]
    assert "set ABSENT_DB_PASSWORD" in server.logs()
    assert "$1" in server.status()["objects"]["Tool/miscounted"]["message"]
    assert postgres.password not in server.logs()


def test_of_several_toolboxes_one_must_be_chosen(tmp_path):
    (tmp_path / "all.yaml").write_text(config_text([toolbox("a"), toolbox("b")]))
    done = run_command(*PREVIEW, "-f", tmp_path)
    assert done.returncode == 1
    assert "choose one of its Toolboxes with --toolbox: a, b" in done.stderr
