import re
from pathlib import Path

from tests.support.plugins import install_plugin
from toolbox_mcp import plugin

PAGE = (Path(__file__).parents[3] / "docs/guides/plugins.md").read_text()


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.S)[1]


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


def test_a_type_can_name_its_model_in_brackets():
    for kind in plugin.SourceType, plugin.ToolType, plugin.PromptType, plugin.ResourceType:
        assert kind[plugin.Model](plugin.Model, print).config is plugin.Model
