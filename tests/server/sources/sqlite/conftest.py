import pytest

from toolbox_mcp.plugin import Sandbox, SourceContext
from toolbox_mcp.sources.sqlite.database import SOURCE


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
async def confined(data):
    """Opens sources as a pod would, with `data` as its volume."""
    opened = []

    def open_source(database, **fields):
        config = SOURCE.config(name="db", type="sqlite", database=database, **fields)
        opened.append(SOURCE.open(config, SourceContext(Sandbox(data, True, (data,)))))
        return opened[-1]

    yield open_source
    for source in opened:
        await source.close()
