"""Values, arguments, limits and TPC-H, through a running server."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from importlib.metadata import files
from pathlib import Path

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import parameter
from tests.support.drift import watching
from tests.support.sql_tools import (
    cut_rows,
    described_tables,
    schema_resource,
    settled,
    text_of,
    value,
    with_execute_sql,
)
from toolbox_mcp.sources.duckdb import database

BIN = Path(sys.executable).parent


def source(name="db", **fields):
    return {"kind": "source", "name": name, "type": "duckdb", "database": ":memory:", **fields}


def tool(name, statement, *parameters):
    fields = {"source": "db", "description": name, "statement": statement, "parameters": list(parameters)}
    return {"kind": "tool", "name": name, "type": "duckdb-sql", **fields}


def client(database, sql, *flags):
    """The rows that DuckDB's own command-line client gives."""
    command = [
        BIN / "duckdb",
        "-no-init",
        "-json",
        *flags,
        database,
        "-c",
        "SET autoinstall_known_extensions = false",
    ]
    output = subprocess.run([*command, "-c", sql], capture_output=True, check=True, text=True).stdout
    return json.loads(output or "[]", parse_float=Decimal)


@pytest.fixture(scope="module")
def tpch(tmp_path_factory):
    """A database whose views read TPC-H's tables from Parquet files."""
    folder = tmp_path_factory.mktemp("tpch")
    subprocess.run([BIN / "tpchgen-cli", "parquet", "-q", "-s", "0.02", "-o", folder], check=True)
    views = (f"CREATE VIEW {path.stem} AS FROM '{path}'" for path in folder.glob("*.parquet"))
    client(folder / "tpch.duckdb", ";".join(views))
    return folder / "tpch.duckdb"


@pytest.fixture(scope="module")
def server(serve_module, data, tpch):
    return serve_module(
        [
            *with_execute_sql(source(database=str(data / "shop.duckdb"))),
            *with_execute_sql(
                source("tpch", database=str(tpch), readOnly=True, allowedDirectories=[str(tpch.parent)])
            ),
            tool(
                "swapped", "SELECT $2 AS b, $1 AS a, $$?;$3$$ AS c", parameter("a"), parameter("b", "integer")
            ),
            tool(
                "others", "SELECT id FROM items WHERE name NOT IN (SELECT unnest(?))", parameter("v", "array")
            ),
            tool("field", "SELECT ?::JSON -> 'key' AS v", parameter("v", "map")),
            tool("misspelt", "SELECT nmae FROM items"),
            tool("unrun", "DELETE FROM items WHERE id <> ?", parameter("id", "integer")),
            schema_resource(),
        ]
    )


@pytest.mark.parametrize(
    ("sql", "encoded"),
    [
        ("170141183460469231731687303715884105727::HUGEINT", "170141183460469231731687303715884105727"),
        (f"'{10**50}'::BIGNUM", str(10**50)),
        ("12345678901234567890.123456789012345670", "12345678901234567890.123456789012345670"),
        ("-0.5::DECIMAL(2, 2)", "-0.50"),
        ("[0.1::FLOAT, 'nan', '-inf', NULL]", '[0.1,"NaN","-Infinity",null]'),
        ("1e300", "1e300"),
        ("[0.1::DOUBLE, 'nan', '-inf', NULL]", '[0.1,"NaN","-Infinity",null]'),
        ("INTERVAL '14 months -3 days 1 microsecond'", '"1 year 2 months -3 days 00:00:00.000001"'),
        ("TIMESTAMP_NS '2024-01-02 03:04:05.000000001'", '"2024-01-02T03:04:05.000000001"'),
        ("TIMESTAMPTZ '2024-01-02 03:04:05+02'", '"2024-01-02T01:04:05Z"'),
        (
            "['infinity'::DATE, '0044-03-15 (BC)', '2024-02-29']",
            '["infinity","0044-03-15 (BC)","2024-02-29"]',
        ),
        ("TIME '24:00:00'", '"24:00:00"'),
        (r"'\x00\xff'::BLOB", '"AP8="'),
        ("'[1]'", '"[1]"'),
        ("""'{"n": 1.10}'::JSON""", '{"n":1.10}'),
        ("""{'a"b': [1.10], t: (true, 2.50), none: NULL}""", r'{"a\"b":[1.10],"t":[true,2.50],"none":null}'),
        ("MAP {1.10: [INTERVAL 1 MONTH]}", '{"1.10":["1 month"]}'),
        ("[1, 2]::INTEGER[2]", "[1,2]"),
        ("union_value(n := 12345678901234567890.12)", '{"n":12345678901234567890.12}'),
        ("{a: 'nan'::DOUBLE, b: 1.10}::VARIANT", '{"a":"NaN","b":1.10}'),
    ],
)
def test_values_are_exact(server, sql, encoded):
    assert text_of(server, "db", sql=f"SELECT {sql} AS v") == f'{{"v":{encoded}}}'


def test_the_extremes_of_every_type_are_json(server):
    least, most, nulls = server.rows("db", sql="FROM test_all_types()")
    assert (least["hugeint"], most["uhugeint"]) == (-(2**127), 2**128 - 1)
    assert set(nulls.values()) == {None}


def test_repeated_column_names_are_numbered(server):
    assert text_of(server, "db", sql="SELECT 1 AS a, 2 AS a, 3 AS A") == '{"a":1,"a_2":2,"A":3}'


def test_arguments_bind_as_values(server):
    assert server.rows("swapped", a="'; --", b=2**62) == [{"b": 2**62, "a": "'; --", "c": "?;$3"}]
    assert server.rows("others", v=["ant", "cat"]) == [{"id": 2}]
    assert len(server.rows("others", v=[])) == 2
    assert value(server, "field", v={"key": [1], "value": [2]}) == [1]


def test_statements_are_checked_without_being_run(server):
    assert "nmae" in settled(server, "tool/misspelt")["message"]
    assert settled(server, "tool/unrun")["state"] == "ready"
    assert value(server, "db", sql="SELECT count(*) FROM items") == 2


def test_endless_rows_and_huge_values_are_cut(server):
    rows, notice = cut_rows(server, "db", sql="FROM range(1000000000000)")
    assert (rows[-1], "10000 rows" in notice) == ({"range": 9999}, True)
    assert cut_rows(server, "db", sql="SELECT repeat('x', 9000000)")[0] == []


def test_the_schema_resource_describes_tables(server):
    items = described_tables(server)["items"]
    assert items["columns"][0] == {"name": "id", "type": "INTEGER", "nullable": False}
    assert items["keys"] == ["PRIMARY KEY (id)"]


@pytest.mark.parametrize(
    ("definitions", "words"),
    [
        ([source(database="md:shop")], "local file"),
        ([source(database="../x.duckdb")], "not under a data volume"),
        ([source(allowedDirectories=["/etc"])], "not under a data volume"),
        ([source(), tool("t", "FROM read_csv('exports/a.csv')")], "under the source's allowedDirectories"),
        ([source(readOnly=True), tool("t", "SELECT 1; COPY t TO 'x'")], "read-only"),
        ([source(), tool("t", "SELECT ?, ?", parameter("a"))], "only 1 parameter"),
        ([source(), tool("t", "SELECT $a", parameter("a"))], "named placeholder"),
    ],
)
def test_what_cannot_work_is_refused_at_load(data, definitions, words):
    [problem] = problems_in(*definitions, folder=data, confined=True, data_roots=(data,))
    assert words in problem.message


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    [problem] = problems_in(source())
    assert "toolbox-operator[duckdb]" in problem.message


def test_the_first_rows_in_order_are_found_after_a_delete(serve, tmp_path):
    path = tmp_path / "thinned.duckdb"
    client(path, "CREATE TABLE t AS FROM (VALUES (0), (100)) v(id)")
    server = serve(with_execute_sql(source(database=str(path))))
    for sql in ("DELETE FROM t WHERE id = 0", "INSERT INTO t VALUES (5), (6)"):
        assert not server.call("db", sql=sql).get("isError")
    assert server.rows("db", sql="SELECT id FROM t ORDER BY id LIMIT 1") == [{"id": 5}]


def test_all_tpch_queries_give_the_rows_of_duckdbs_own_client(server, tpch):
    # The extension is built for another version of DuckDB, so it is never loaded. Its texts are read from it.
    [extension] = (each for each in files("duckdb-extension-tpch") if each.suffix == ".duckdb_extension")
    texts = re.findall(rb"\0((?:SELECT|WITH)\s[^\0]+)", extension.read_binary())
    queries = [text.decode() for text in texts if re.search(rb"\b(lineitem|partsupp|customer)\b", text)]
    assert len(queries) == 22
    for sql in queries:
        blocks = server.call("tpch", sql=sql)["content"]
        rows = [json.loads(block["text"], parse_float=Decimal) for block in blocks]
        assert rows, sql
        assert list(map(as_texts, rows)) == list(map(as_texts, client(tpch, sql, "-readonly"))), sql


def as_texts(row):
    """The client quotes decimals and huge integers."""
    return [(name, str(each)) for name, each in row.items()]


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        ("{}", "the configuration"),
        ("/", "the configuration"),
        ("/proc/self", "environment"),
        ("{}/data", ".env"),
    ],
)
def test_a_folder_with_a_configuration_or_credentials_cannot_be_listed(tmp_path, folder, words):
    (tmp_path / "data/old").mkdir(parents=True)
    (tmp_path / "data/old/.env").write_text("PASSWORD=hunter2")
    [problem] = problems_in(source(allowedDirectories=[folder.format(tmp_path)]), folder=tmp_path)
    assert words in problem.message


async def test_a_server_that_lacks_duckdb_says_so_in_its_status_and_to_callers(monkeypatch):
    # A rendered catalog is not checked for it, since the operator's image may differ from the pod's.
    monkeypatch.setattr(database, "SOURCE", replace(database.SOURCE, validate=None))
    monkeypatch.setattr(database, "find_spec", lambda _: None)
    tool = {"kind": "tool", "name": "run", "type": "duckdb-query", "source": "db"}
    async with watching(source(), tool) as watched:
        live = watched.runtime.snapshot.sources["db"]
        await live.refresh()
        assert "DuckDB is not installed" in live.failure.detail
        assert "DuckDB is not installed" in str(await watched.failure("run", [{"sql": "SELECT 1"}]))
