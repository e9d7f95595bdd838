"""A read-only source changes no file, and no source lets one caller affect the next."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import parameter, sqlite_tool
from tests.support.sql_tools import sqlite_source, value, with_execute_sql

SCHEMA = """
CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT);
INSERT INTO items (name) VALUES ('delete me'), ('b');
CREATE INDEX by_name ON items (name);
CREATE VIEW names AS SELECT name FROM items;
CREATE TRIGGER through INSTEAD OF INSERT ON names BEGIN INSERT INTO items (name) VALUES (new.name); END;
CREATE TABLE tree_node (id); INSERT INTO tree_node VALUES (1);
CREATE VIRTUAL TABLE words USING fts5(body); INSERT INTO words VALUES ('quick fox'), ('slow dog');
CREATE VIRTUAL TABLE boxes USING rtree(id, low, high); INSERT INTO boxes VALUES (1, 0, 5);
"""

WRITES = [
    "INSERT INTO items (name) VALUES ('x')",
    "INSERT INTO names VALUES ('x')",
    "REPLACE INTO items VALUES (1, 'x')",
    "UPDATE sqlite_sequence SET seq = 99",
    "DELETE FROM items RETURNING *",
    "WITH one AS (SELECT 1) DELETE FROM items",
    "WITH one AS (SELECT 1) UPDATE items SET name = 'x'",
    "WITH one AS (SELECT 1) INSERT INTO words (words) VALUES ('optimize')",
    "WITH one AS (SELECT 1) DELETE FROM tree_node",
    "WITH one AS (SELECT 1) DELETE FROM boxes_node",
    "WITH one AS (SELECT 1) UPDATE sqlite_master SET sql = ''",
    "SELECT 1; DROP TABLE items",
    "/* SELECT */ CREATE TABLE extra (id)",
    "CREATE TEMP TABLE items (id)",
    "ALTER TABLE items ADD COLUMN extra",
    "ANALYZE",
    "REINDEX",
    "VACUUM",
    "VACUUM INTO 'copy.db'",
    "ATTACH 'new.db' AS other",
    "\ufeffATTACH 'new.db' AS other; \ufeffCREATE TABLE other.t (id)",
    "\ufeffVACUUM INTO 'copy.db'",
    "PRAGMA query_only = 0; WITH one AS (SELECT 1) DELETE FROM tree_node",
    "PRAGMA writable_schema = 1",
    "PRAGMA user_version = 7",
    "PRAGMA main.USER_VERSION(7)",
    "PRAGMA journal_mode = WAL",
    "PRAGMA optimize",
    "PRAGMA incremental_vacuum",
    "PRAGMA hard_heap_limit = 1",
    "EXPLAIN PRAGMA case_sensitive_like = 1",
    "SELECT * FROM pragma_optimize",
    "BEGIN EXCLUSIVE",
    "SAVEPOINT held",
    "SELECT LOAD_EXTENSION('absent')",
    "SELECT fts3_tokenizer('simple')",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sqlite")
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        connection.executescript(SCHEMA)
    shutil.copy(folder / "shop.db", folder / "scratch.db")
    return folder


@pytest.fixture(scope="module")
def server(folder, serve_module):
    one = {"pool": {"maxConnections": 1}}
    return serve_module(
        [
            *with_execute_sql(sqlite_source("shop.db", readOnly=True, **one)),
            *with_execute_sql(sqlite_source("scratch.db", "writable", **one)),
            sqlite_tool("find", "SELECT name FROM items WHERE name = ?", parameter("name")),
        ],
        folder=folder,
    )


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.db*")}


@pytest.mark.parametrize("sql", WRITES)
def test_no_statement_changes_a_file_or_the_next_call(server, folder, sql):
    before = files_in(folder)
    server.error("db", sql=sql)
    assert files_in(folder) == before
    assert value(server, "db", sql="SELECT count(*) FROM items WHERE name LIKE 'B'") == 1


@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("-- delete\nSELECT name FROM items WHERE name = 'delete me'; /* drop */", "delete me"),
        ("WITH RECURSIVE n(i) AS (SELECT 7 UNION SELECT i FROM n) SELECT * FROM n;", 7),
        ("VALUES (';')", ";"),
        ("EXPLAIN SELECT * FROM items", 0),
        ("PRAGMA user_version", 0),
        ("PRAGMA integrity_check", "ok"),
        ("SELECT name FROM pragma_table_info('items')", "id"),
        ("SELECT value FROM json_each('[4]')", 4),
        ("SELECT body FROM words WHERE words MATCH 'fox'", "quick fox"),
        ("SELECT id FROM boxes WHERE low < 3", 1),
    ],
)
def test_ordinary_reads_work(server, sql, first):
    assert next(iter(server.rows("db", sql=sql)[0].values())) == first


@pytest.mark.parametrize("source", ["db", "writable"])
def test_a_caller_cannot_read_the_sql_of_earlier_ones(server, source):
    server.rows(source, sql="SELECT 'private'")
    assert "private" not in server.error(source, sql="SELECT sql FROM SQLITE_STMT")


def test_an_argument_stays_a_value(server):
    assert server.rows("find", name="b' OR 1=1; DROP TABLE items; --") == []
    assert server.rows("find", name="b") == [{"name": "b"}]


def test_a_writing_tool_on_a_read_only_source_is_refused_at_load():
    [problem] = problems_in(sqlite_source(":memory:", readOnly=True), sqlite_tool("t", "DELETE FROM items"))
    assert "read-only" in problem.message


@pytest.mark.parametrize(
    ("sql", "probe", "untouched"),
    [
        ("CREATE TEMP TABLE items (id)", "SELECT count(*) FROM temp.sqlite_master", 0),
        ("PRAGMA case_sensitive_like = 1", "SELECT 'a' LIKE 'A'", 1),
        ("ATTACH ':memory:' AS other", "SELECT count(*) FROM pragma_database_list WHERE name = 'other'", 0),
        ("BEGIN; DELETE FROM tree_node", "SELECT count(*) FROM tree_node", 1),
        ("BEGIN; DELETE FROM tree_node; SELECT nothing", "SELECT count(*) FROM tree_node", 1),
        ("INSERT INTO items (name) VALUES ('c')", "SELECT 1; SELECT last_insert_rowid()", 0),
        ("PRAGMA hard_heap_limit = 1", "SELECT length(randomblob(100000))", 100000),
    ],
)
def test_a_writable_source_keeps_nothing_on_its_connection(server, sql, probe, untouched):
    server.call("writable", sql=sql)
    assert value(server, "writable", sql=probe) == untouched


def test_a_transaction_left_open_is_reported(server):
    assert "rolled back" in server.error("writable", sql="BEGIN; DELETE FROM tree_node")
