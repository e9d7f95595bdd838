from pathlib import Path

import pytest

from tests.conformance.fixtures import install_scripted_plugin
from tests.support.server import Server, config_text


@pytest.fixture(scope="session")
def catalog():
    return Path(__file__).with_name("tools.yaml").read_text()


@pytest.fixture(scope="session")
def plugin_env(tmp_path_factory):
    return install_scripted_plugin(tmp_path_factory.mktemp("plugin"))


@pytest.fixture(scope="session")
def server(catalog, plugin_env, tmp_path_factory):
    """Shared by the tests that change nothing."""
    with Server(tmp_path_factory.mktemp("server"), catalog, env=plugin_env) as shared:
        yield shared
    assert "Traceback" not in shared.logs()


@pytest.fixture(scope="session")
def url(server):
    return f"{server.url}/mcp"


@pytest.fixture(scope="module")
def start(serve_module, catalog, plugin_env):
    """`start(more_documents, *flags)` gives a server of one's own."""
    return lambda more="", *flags: serve_module(f"{catalog}---\n{config_text(more)}", *flags, env=plugin_env)
