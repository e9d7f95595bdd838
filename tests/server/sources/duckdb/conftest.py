import duckdb
import pytest
import pytest_asyncio

from toolbox_mcp.plugin import Sandbox, SourceContext
from toolbox_mcp.sources.duckdb.database import SOURCE


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A data volume with shop.duckdb, items.csv and items.parquet. outside.csv lies beside it."""
    data = tmp_path_factory.mktemp("duckdb") / "data"
    data.mkdir()
    (data.parent / "outside.csv").write_text("secret\nhidden\n")
    with duckdb.connect(data / "shop.duckdb") as owner:
        owner.execute(f"""
            CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT); CREATE SEQUENCE numbers;
            INSERT INTO items VALUES (1, 'ant'), (2, 'bee');
            COPY items TO '{data}/items.csv'; COPY items TO '{data}/items.parquet'
        """)
    return data


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def open_source(data):
    """Each source is a process, so a module's tests share theirs."""
    opened = []

    def open_source(database=":memory:", confined=True, **fields):
        fields.setdefault("allowedDirectories", [str(data)])
        config = SOURCE.config(name="db", type="duckdb", database=str(database), **fields)
        opened.append(SOURCE.open(config, SourceContext(Sandbox(data, confined, (data,)))))
        return opened[-1]

    yield open_source
    for source in opened:
        await source.close()
