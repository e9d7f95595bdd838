"""A read-only source changes nothing, and no source reaches the network or a file that it should not."""

import socket

import duckdb
import pytest

from tests.support.embedded import run
from toolbox_mcp.plugin import Sandbox, SourceContext, SourceError, ToolError
from toolbox_mcp.sources.duckdb.database import SOURCE

pytestmark = pytest.mark.asyncio(loop_scope="module")

TABLE_WRITES = [
    "INSERT INTO items VALUES (3, 'cat')",
    "SELECT 1; DROP TABLE items",
    "WITH gone AS (DELETE FROM items RETURNING *) SELECT * FROM gone",
    "EXPLAIN ANALYZE DELETE FROM items",
    "SELECT nextval('numbers')",
    "CREATE TEMP TABLE items AS SELECT 1",
    "CREATE TABLE wide AS PIVOT items ON name",
    "SET VARIABLE v = 1",
    "BEGIN",
]
NEVER_IN_A_POD = [
    "COPY items TO 'items.csv'",
    "/* /* */ SELECT */ COPY (SELECT 1) TO 'new.csv'",
    "COPY (PIVOT items ON name) TO 'new.csv'",
    "EXPLAIN ANALYZE COPY items TO 'new.csv'",
    "EXPLAIN (ANALYZE, FORMAT json) COPY items TO 'new.csv'",
    "WITH c AS (COPY items TO 'new.csv') SELECT 1",
    "WITH c AS MATERIALIZED (COPY items TO 'new.csv') SELECT 1",
    "FROM query('WITH c AS (COPY items TO ''new.csv'') SELECT 1')",
    "FROM system.main.\"QUERY\" /* */ ('SELECT 1')",
    "PREPARE p AS COPY items TO 'new.csv'; EXECUTE p",
    "EXPORT DATABASE 'dump'",
    "IMPORT DATABASE '.'",
    "ATTACH 'new.duckdb'",
    "ATTACH ':memory:' AS shared",
    "WITH c AS (\u00a0COPY items TO 'new.csv') SELECT 'é'",
    "INSTALL './absent.duckdb_extension'",
    "LOAD json",
    "SET enable_external_access = true",
    "SET GLOBAL memory_limit = '9GB'",
    "RESET lock_configuration",
    "PRAGMA threads = 64",
    "PRAGMA enable_profiling",
    "CALL enable_logging()",
    "CREATE PERSISTENT SECRET (TYPE http)",
]


@pytest.fixture(scope="module")
def reader(open_source):
    return open_source("shop.duckdb", readOnly=True)


@pytest.fixture(scope="module")
def writer(open_source):
    return open_source()


@pytest.fixture(scope="module")
def local(open_source):
    """As from a tools.yaml."""
    return open_source(confined=False, readOnly=True)


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("sql", TABLE_WRITES + NEVER_IN_A_POD)
async def test_a_read_only_source_changes_nothing(reader, data, sql):
    before = files_in(data)
    with pytest.raises(ToolError, match=r"read-only|not allowed"):
        await run(reader, sql)
    assert files_in(data) == before


@pytest.mark.parametrize("sql", NEVER_IN_A_POD)
async def test_a_writable_source_in_a_pod_changes_only_its_own_tables(writer, data, sql):
    await run(writer, "CREATE OR REPLACE TABLE items AS FROM 'items.csv'")
    before = files_in(data)
    with pytest.raises(ToolError, match=r"not allowed|locked|disabled"):
        await run(writer, sql)
    assert files_in(data) == before


@pytest.mark.parametrize(
    "sql",
    [
        "-- delete\nSELECT replace(name, ';', ''), 'copy' AS query FROM items",
        "FROM 'items.parquet'",
        "FROM read_csv('*.csv')",
        "PIVOT items ON name",
        "DESCRIBE items",
        "SUMMARIZE items",
        "SHOW TABLES",
        "EXPLAIN ANALYZE FROM items",
        "EXPLAIN (FORMAT json) SELECT 1",
        "PRAGMA table_info('items')",
        "CALL pragma_version()",
    ],
)
async def test_ordinary_reads_work(reader, sql):
    assert await run(reader, sql)


@pytest.mark.parametrize("path", ["{}/outside.csv", "../outside.csv", "{}/*.csv", "link.txt"])
async def test_a_pod_reads_no_file_outside_its_data_volumes(reader, data, path):
    (data / "link.txt").symlink_to(data.parent / "outside.csv")
    try:
        with pytest.raises(ToolError, match="Permission Error"):
            await run(reader, "FROM read_csv(?)", path.format(data.parent))
    finally:
        (data / "link.txt").unlink()


async def test_a_database_that_links_out_of_the_data_volumes_is_not_opened(open_source, data):
    (data / "link.duckdb").symlink_to(data.parent / "new.duckdb")
    with pytest.raises(SourceError):
        await open_source("link.duckdb").check()
    (data / "link.duckdb").unlink()
    assert not (data.parent / "new.duckdb").exists()


async def test_outside_a_pod_only_the_listed_folders_are_read(local, data):
    assert await run(local, "FROM read_csv(?)", str(data / "items.csv"))
    for path in str(data.parent / "outside.csv"), "/proc/self/status":
        with pytest.raises(ToolError, match="Permission Error"):
            await run(local, "FROM read_text(?)", path)


@pytest.mark.parametrize("confined", [True, False])
async def test_a_source_that_lists_no_folder_reads_no_file(data, confined):
    config = SOURCE.config(name="db", type="duckdb", database=":memory:", readOnly=True)
    source = SOURCE.open(config, SourceContext(Sandbox(data, confined, (data,))))
    try:
        with pytest.raises(ToolError, match="lists under allowedDirectories"):
            await run(source, "FROM read_text(?)", str(data / "items.csv"))
    finally:
        await source.close()


async def test_no_source_reaches_the_network(reader, writer, local):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/items.csv"
        for source in reader, writer, local:
            for setting in "autoinstall_known_extensions", "autoload_known_extensions":
                assert await run(source, "SELECT current_setting(?) AS v", setting) == [b'{"v":false}']
            for sql in f"FROM '{url}'", f"FROM read_text('{url}')", f"ATTACH '{url}' AS far":
                with pytest.raises(ToolError, match=r"Permission Error|read-only|not allowed"):
                    await run(source, sql)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_a_read_only_source_waits_for_its_file_and_follows_a_replacement(open_source, data):
    source = open_source("late.duckdb", readOnly=True)
    with pytest.raises(SourceError):
        await source.check()
    for number in (1, 2):
        with duckdb.connect(data / "draft.duckdb") as owner:
            owner.execute(f"CREATE TABLE t AS SELECT {number} AS n")
        (data / "draft.duckdb").replace(data / "late.duckdb")
        assert await run(source, "FROM t") == [b'{"n":%d}' % number]
