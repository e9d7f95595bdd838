import re
from pathlib import Path

from tests.support.plugins import install_plugin
from tests.support.waiting import eventually
from toolbox_mcp import plugin

PAGE = (Path(__file__).parents[3] / "docs/guides/plugins.md").read_text()


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.S)[1]


def test_the_documented_plugin_adds_a_source_with_health_and_a_tool(serve, tmp_path):
    env = install_plugin(tmp_path / "site", "toolbox_folders", example("python"))
    server = serve(example("yaml"), env=env, folder=tmp_path)
    eventually(lambda: server.status()["objects"]["source/reports"]["message"].endswith("is no folder"))
    (tmp_path / "reports").mkdir()
    for name in ("b.csv", "a.csv", "notes.txt"):
        (tmp_path / "reports" / name).touch()
    assert server.rows("list_reports", suffix=".csv") == [{"name": "a.csv"}, {"name": "b.csv"}]
    eventually(lambda: server.status()["objects"]["tool/list_reports"]["state"] == "ready")


def test_a_plugin_that_cannot_be_imported_is_named_and_native_sources_serve(serve, tmp_path):
    env = install_plugin(tmp_path / "site", "toolbox_folders", "import absent_library")
    wait = "---\nkind: tool\nname: pause\ntype: wait\ndescription: Waits.\ntimeout: 1s\n"
    server = serve(example("yaml") + wait, env=env)
    assert (
        "the plugin toolbox_folders cannot be loaded"
        in server.status()["objects"]["source/reports"]["message"]
    )
    assert list(server.tools()) == ["pause"]


def test_every_public_name_is_documented():
    reference = (Path(__file__).parents[3] / "docs/reference/plugin-interface.md").read_text()
    assert [name for name in plugin.__all__ if f"`{name}`" not in reference] == []
