"""The tables that each dialect finds in a statement."""

import random

import pytest

from toolbox_mcp.sources.duckdb.dialect import DIALECT as DUCKDB
from toolbox_mcp.sources.mysql.dialect import DIALECT as MYSQL
from toolbox_mcp.sources.postgres.dialect import DIALECT as POSTGRES
from toolbox_mcp.sources.sqlite.dialect import DIALECT as SQLITE

DIALECTS = {"postgres": POSTGRES, "mysql": MYSQL, "sqlite": SQLITE, "duckdb": DUCKDB}
EVERYWHERE = [
    ("SELECT 1 /* FROM x */ FROM/**/a", "a", ""),
    ("SELECT 'FROM x' FROM a, s.b AS c LEFT JOIN d ON d.x = c.x, e -- FROM y", "a d e s.b", ""),
    (
        "SELECT (SELECT max(x) FROM a), y FROM (b JOIN (SELECT 1 FROM c) d USING (x)) ORDER BY x, y",
        "a b c",
        "",
    ),
    ("SELECT extract(year FROM x), x IS DISTINCT FROM y, t.from FROM t GROUP BY x, y", "t", ""),
    ("SELECT substring(x FROM (SELECT 1 FROM a)) FROM b UNION SELECT 1. FROM c", "a b c", ""),
    ("WITH a AS (SELECT * FROM a), b (x) AS (SELECT * FROM a) SELECT * FROM b, c", "a c", ""),
    ("WITH a AS (SELECT * FROM b), b AS (SELECT * FROM a) SELECT * FROM b", "b", ""),
    ("WITH w AS (SELECT * FROM a) SELECT * FROM b UNION SELECT * FROM w", "a b", ""),
    ("WITH RECURSIVE r AS (SELECT 1 FROM a UNION SELECT 1 FROM r) SELECT * FROM r", "a", ""),
    ("SELECT * FROM (WITH a AS (SELECT 1) SELECT * FROM a) x, a", "a", ""),
    ("SELECT * FROM a AS x, generate_series(1, 2) FOR UPDATE OF x", "a", ""),
    ("INSERT INTO a (x, y) SELECT replace(x, 'a', 'b'), y FROM b", "b", "a"),
    ("INSERT INTO a VALUES (1), (2) ON CONFLICT (x) DO UPDATE SET x = 1, y = 2 RETURNING x, y", "", "a"),
    ("WITH w AS (SELECT 1 FROM b) UPDATE a SET x = 1, y = 2 FROM w, c", "b c", "a"),
    ("DELETE FROM a WHERE x IN (SELECT x FROM b)", "b", "a"),
    ("DELETE FROM a USING b, c WHERE true", "b c", "a"),
    ("MERGE INTO a USING b ON true WHEN MATCHED THEN UPDATE SET x = 1, y = 2", "b", "a"),
    ("CREATE TABLE IF NOT EXISTS a AS SELECT * FROM b", "b", "a"),
    ("DROP TABLE IF EXISTS a, s.b", "", "a s.b"),
    ("TRUNCATE TABLE a", "", "a"),
    ('TABLE "a ""b"', 'a_"b', ""),
]
PARTICULAR = [
    ("mysql", "DELETE a FROM orders a JOIN customers c ON c.id = a.id", "customers", "orders"),
    ("mysql", "DELETE QUICK a.*, s.c FROM orders AS a, s.c, d", "d", "orders s.c"),
    ("mysql", "DELETE FROM a USING orders a JOIN customers c USING (id)", "customers", "orders"),
    ("sqlite", "SELECT 'x' IN secrets, 1 NOT IN main.b, 2 IN (3), 4 IN json_each(?)", "main.b secrets", ""),
    ("postgres", "WITH gone AS (DELETE FROM A RETURNING *) SELECT * FROM gone", "", "a"),
    ("mysql", "WITH `s.a` AS (SELECT 1) SELECT * FROM `s`.`a`, s.2024_b", "s.2024_b s.a", ""),
    ("postgres", r'WITH "\" AS (TABLE "a\""") UPDATE "\".b SET x = 1 FROM "\"', 'a\\"', "\\.b"),
    ("postgres", """SELECT '"RangeVar":{"relname":"x"', '\\' FROM here.s.a""", "s.a", ""),
    ("postgres", "COPY a TO '/x'", "a", ""),
    ("mysql", r"SELECT 'it\'s FROM x' /*!50000 FROM `a` */ # FROM y", "a", ""),
    ("mysql", "SELECT 1 FROM a USE INDEX FOR ORDER BY (i), b STRAIGHT_JOIN c", "a b c", ""),
    (
        "mysql",
        "REPLACE LOW_PRIORITY a SET x = 1; UPDATE IGNORE b, c SET x = 1; SELECT 1 FROM DUAL",
        "",
        "a b c",
    ),
    ("mysql", "INSERT a SELECT 1 FROM b ON DUPLICATE KEY UPDATE x = 1, y = 2", "b", "a"),
    ("duckdb", "SELECT 1 /* /* */ ' */ FROM a", "a", ""),
    ("sqlite", "INSERT OR REPLACE INTO [a] SELECT * FROM 'b'", "b", "a"),
    (
        "duckdb",
        "FROM x: a, 'b.csv', read_parquet('c.parquet') SELECT $$ FROM y $$, [1, 2]",
        "a b.csv c.parquet",
        "",
    ),
]


@pytest.mark.parametrize(
    ("dialect", "sql", "reads", "writes"),
    [*((name, *case) for name in DIALECTS for case in EVERYWHERE), *PARTICULAR],
)
def test_it_finds_the_tables_that_are_read_and_written(dialect, sql, reads, writes):
    found = DIALECTS[dialect].analyze(sql).tables
    spelt = [
        " ".join(sorted(str(name).replace(" ", "_") for name in names))
        for names in (found.reads, found.writes)
    ]
    assert (*spelt, found.partial) == (reads, writes, False)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        *((name, "CALL report()") for name in DIALECTS),
        ("postgres", "DO 'BEGIN END'"),
        ("postgres", "SELEC * FROM a"),
        ("duckdb", "SELECT 1 /* /* */ FROM a"),
        ("duckdb", "FROM query_table(lower('A'))"),
    ],
)
def test_it_says_when_there_may_be_others(dialect, sql):
    assert DIALECTS[dialect].analyze(sql).tables.partial


@pytest.mark.parametrize("dialect", DIALECTS.values())
def test_any_text_gives_an_answer(dialect):
    chance = random.Random(16)
    words = [*" ".join(sql for sql, *_ in EVERYWHERE).split(), *"()[]'\"`;.:\0\ud800", "/*", "$$"]
    for _ in range(500):
        found = dialect.analyze(" ".join(chance.choices(words, k=chance.randrange(12)))).tables
        assert all(isinstance(table.name, str) for table in (*found.reads, *found.writes))
