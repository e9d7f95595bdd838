from pathlib import Path

import pytest

from tests.support.server import Server


@pytest.fixture(scope="session")
def catalog():
    return Path(__file__).with_name("tools.yaml").read_text()


@pytest.fixture(scope="session")
def server(catalog, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), catalog) as shared:
        yield shared
    assert "Traceback" not in shared.logs()
