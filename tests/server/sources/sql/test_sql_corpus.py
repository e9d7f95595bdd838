"""One corpus runs through every dialect, and each real database judges what the analysis says of it."""

import asyncio
import importlib
import itertools
import random
import re
import sys
from contextlib import closing
from typing import NamedTuple

import apsw
import asyncpg
import duckdb
import pytest
from asyncmy.errors import MySQLError

from toolbox_mcp.sources.sql.analysis import Kind

ENGINES = ("postgres", "mysql", "sqlite", "duckdb")
DIALECTS = {name: importlib.import_module(f"toolbox_mcp.sources.{name}.dialect").DIALECT for name in ENGINES}
TABLES = ("a", "b", "c", "from; me")

# A ? is a placeholder and "..." a name, which `spelt` puts in each engine's way.
EVERYWHERE = [
    "SELECT 1",
    "SELECT x FROM a WHERE x = ? OR x = ?",
    "SELECT 'FROM b; DELETE FROM c', 'it''s ? or $1', '/*', '--' FROM a WHERE x > ?",
    'SELECT x FROM "from; me"',
    "SELECT a.x FROM a, b AS c LEFT JOIN b ON b.x = c.x",
    "SELECT ( SELECT max(x) FROM a ) AS n FROM b JOIN ( SELECT x FROM c ) AS d USING (x) ORDER BY x, y",
    "SELECT x FROM a UNION SELECT x FROM b WHERE EXISTS ( SELECT 1 FROM c WHERE x = ? )",
    "SELECT replace(y, 'o', 'n') AS changed, 1.5 AS n FROM a",
    "WITH b AS ( SELECT x FROM a ) SELECT x FROM b",
    "WITH p (n) AS ( SELECT x FROM a ), q AS ( SELECT n FROM p ) SELECT n FROM q, c",
    "WITH RECURSIVE b (n) AS ( SELECT x FROM a UNION SELECT n FROM b ) SELECT n FROM b",
    "EXPLAIN SELECT x FROM a",
    "INSERT INTO a (x, y) VALUES ( ? , 'new' ), ( ? , 'SELECT 1 FROM b' )",
    "INSERT INTO a SELECT x, y FROM b WHERE x = ?",
    "UPDATE a SET x = 7, y = 'new' WHERE x IN ( SELECT x FROM b WHERE x = ? )",
    "UPDATE \"from; me\" SET y = 'new'",
    "DELETE FROM a WHERE x = ?",
    "DELETE FROM a WHERE EXISTS ( SELECT 1 FROM b, c )",
    "CREATE TABLE made AS SELECT x FROM a",
    "DROP TABLE c",
]
PARTICULAR = {
    "postgres": [
        "SELECT $$ FROM b; $1 $$, $t$ $$ $t$, E'\\' FROM b', '\\' FROM a /* /* */ FROM c */",
        "SELECT '{}'::jsonb ? 'key' FROM a WHERE x = $2 OR x = $1 OR x = $2",
        "TABLE a",
        "SHOW search_path",
        "WITH q AS (SELECT x FROM b) DELETE FROM a USING q, c",
        "UPDATE ONLY public.a SET y = 'new' FROM b -- \r, c",
        "TRUNCATE a, b",
    ],
    "mysql": [
        "SELECT 'it\\'s ? FROM b', \"? FROM c\" FROM a # ? FROM b\r, c",
        "SELECT 1--? FROM a",
        "SELECT 1 --\x7f ' ?\nFROM a -- '",
        "SELECT 1e1FROM a /* /* */ , b",
        "SELECT .5FROM a",
        "SELECT /*+ NO_ICP(a) */ x FROM a STRAIGHT_JOIN `b` USING (x)",
        "SHOW TABLES",
        "DESCRIBE a",
        "REPLACE INTO a SELECT x, y FROM b WHERE x = ?",
        "INSERT a SET x = ?, y = 'new'",
    ],
    "sqlite": [
        "SELECT '\\' FROM [a], `b`, 'c' /* FROM ?",
        "SELECT ?2, ?, ?1 FROM main.a",
        "REPLACE INTO a SELECT x, y FROM b WHERE x = ?",
        "INSERT OR IGNORE INTO a VALUES ($1, 'new')",
        "WITH q AS (SELECT x FROM b) DELETE FROM a WHERE x IN (SELECT x FROM q)",
        "UPDATE a SET y = 'new' FROM b",
    ],
    "duckdb": [
        "SELECT $$ FROM b; ? $$, $t$ $$ $t$, E'\\' FROM b', '\\' FROM a /* /* */ ' FROM c */",
        "SELECT\xa0x FROM\u3000a WHERE x = $2 OR x = $1",
        "FROM other: a SELECT [x, ?]",
        "WITH q AS (SELECT x FROM b) DELETE FROM a USING q, c",
        "TRUNCATE a",
    ],
}
COMMENTS = {
    "postgres": ["/* /* ' */ $9 */", "-- ' $9\r"],
    "mysql": ["# ' ?\n", "/* /* ` */"],
    "sqlite": ["/* /* [ */", "--' ?\n"],
    "duckdb": ["/* /* ' */ ? */", "--$$\n"],
}
PLAIN_GAPS = [" ", "\n\t", "/**/", "/* FROM c; ' \" ? */", "-- ; DELETE FROM b ' ?\n"]
REJECTIONS = (asyncpg.PostgresError, asyncpg.InterfaceError, MySQLError, apsw.Error, duckdb.Error)


class Verdict(NamedTuple):
    kind: Kind
    placeholders: int
    tables: set[str]
    changed: set[str]


def spelt(sql, engine):
    numbers = itertools.count(1)

    def respelt(match):
        if match[0] == "?" and engine == "postgres":
            return f"${next(numbers)}"
        return DIALECTS[engine].quote(match[1]) if match[1] else match[0]

    return re.sub(r"""'[^']*'|"([^"]*)"|\?""", respelt, sql)


def corpus(engine):
    return [*(spelt(sql, engine) for sql in EVERYWHERE), *PARTICULAR[engine]]


def analyzed(sql, engine):
    analysis = DIALECTS[engine].analyze(sql)
    reads, writes, partial = analysis.tables
    assert not (analysis.error or partial), sql
    assert bool(analysis.writes) == bool(writes), sql
    changed = {table.name for table in writes}
    placeholders = analysis.placeholders or 0  # PostgreSQL leaves those of a command to the server.
    return Verdict(analysis.kind, placeholders, changed | {table.name for table in reads}, changed)


class Judge:
    """Learns what a statement does only by running it. `run(sql, values)` gives its rows."""

    def __init__(self, engine, run):
        self.engine, self._run, self._quote = engine, run, DIALECTS[engine].quote
        self._restore(TABLES)
        self._original = self._contents()

    def verdict(self, sql):
        count = self.placeholders(sql)
        before, after = self._original, self._contents()
        changed = {name for name in after if after[name] != before[name]}
        self._restore(changed)
        needed = {name for name in TABLES if not self._runs_without(name, sql, count, changed)}
        if changed:
            redefines = sql.startswith(("CREATE", "DROP", "TRUNCATE"))
            kind = Kind.OTHER if redefines else Kind.ROW_WRITE
        else:
            kind = Kind.QUERY if self._runs(f"SELECT 1 FROM ({sql}\n/**/) AS q", count) else Kind.REPORT
        return Verdict(kind, count, needed | changed, changed)

    def placeholders(self, sql):
        """Runs it, with as many values as the database takes."""
        counts = [count for count in range(5) if self._runs(sql, count)]
        assert len(counts) == 1, sql
        return counts[0]

    def reset(self):
        self._restore([*TABLES, "made"])

    def _runs_without(self, table, sql, count, changed):
        self._run(f"DROP TABLE {self._quote(table)}", [])
        runs = self._runs(sql, count)
        self._restore({table, *changed})
        return runs

    def _runs(self, sql, count):
        return self.rows(sql, [1] * count) is not None

    def rows(self, sql, values):
        try:
            return list(map(tuple, self._run(sql, values)))
        except REJECTIONS:
            return None

    def _contents(self):
        return {name: self.rows(f"SELECT * FROM {self._quote(name)}", []) for name in (*TABLES, "made")}

    def _restore(self, names):
        for name in names:
            self._run(f"DROP TABLE IF EXISTS {self._quote(name)}", [])
            if name in TABLES:
                self._run(f"CREATE TABLE {self._quote(name)} AS SELECT 1 AS x, 'an old, long value' AS y", [])


@pytest.fixture(scope="module", params=ENGINES)
def judge(request):
    engine = request.param
    if engine == "postgres":
        server = request.getfixturevalue("postgres")
        address = {"host": str(server.folder), "port": server.port, "user": server.user}
        with closing(asyncio.new_event_loop()) as loop:
            wait = loop.run_until_complete
            handle = wait(
                asyncpg.connect(database=server.create_database(), statement_cache_size=0, **address)
            )
            yield Judge(engine, lambda sql, values: wait(handle.fetch(sql, *values)))
            wait(handle.close())
    elif engine == "mysql":
        server = request.getfixturevalue("mysql")
        database = server.create_database()

        def run(sql, values):
            using = f" USING {', '.join('@one' for _ in values)}" if values else ""
            text = DIALECTS[engine].literal(sql)
            return server.sql(
                f"SET @one = 1, @sql = {text}; PREPARE it FROM @sql; EXECUTE it{using}", database
            )

        yield Judge(engine, run)
    else:
        with closing(
            apsw.Connection("", statementcachesize=0) if engine == "sqlite" else duckdb.connect()
        ) as handle:
            yield Judge(engine, lambda sql, values: handle.execute(sql, values).fetchall())


def test_the_database_agrees_on_each_statements_kind_placeholders_and_tables(judge):
    statements = corpus(judge.engine)
    assert {sql: analyzed(sql, judge.engine) for sql in statements} == {
        sql: judge.verdict(sql) for sql in statements
    }


VIEWS = [
    "SELECT a.x FROM a STRAIGHT_JOIN b ON CASE WHEN a.x THEN 1 END STRAIGHT_JOIN c",
    "SELECT a.x FROM a LEFT JOIN (b, c) ON a.x = b.x",
    "SELECT trim(BOTH 'o' FROM (SELECT y FROM c)) AS t, substring(y FROM (SELECT x FROM b)) AS s FROM a",
    "SELECT convert(y USING latin1) AS t FROM a ORDER BY (SELECT x FROM b), (SELECT x FROM c)",
    "WITH q AS (SELECT x FROM a) SELECT y FROM q, c WHERE 1 IN (WITH q AS (SELECT x FROM b) SELECT x FROM q)",
    "SELECT v FROM json_table('[]', '$[*]' COLUMNS (v int PATH '$')) AS j STRAIGHT_JOIN a, b, c",
    "SELECT 'it''s \\\\' AS s FROM a AS `from` WHERE y = '`' AND x IN (SELECT b.x FROM b, c) AND y <> '\"'",
    "(SELECT x FROM a LIMIT 1) UNION SELECT x FROM b UNION SELECT 1 FROM DUAL WHERE EXISTS (SELECT 1 FROM c)",
]


def test_every_table_of_a_view_is_found_in_what_mysql_prints_for_it(mysql):
    """A managed login is kept from a view by the tables that it reads."""
    tables = [f"CREATE TABLE {name} (x int, y text)" for name in "abc"]
    views = [f"CREATE VIEW v{number} AS {sql}" for number, sql in enumerate(VIEWS)]
    database = mysql.create_database("; ".join([*tables, *views]))
    printed = mysql.sql(
        f"SELECT view_definition FROM information_schema.views WHERE table_schema = '{database}'"
    )
    expected = ({(database, name) for name in "abc"}, set(), False)
    assert [DIALECTS["mysql"].analyze(sql).tables for (sql,) in printed] == [expected] * len(VIEWS)


def disguised(sql, engine, chance):
    """The same statement, with other gaps between its words, names in quotes, and keywords in any case."""
    pieces = []
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|`[^`]*`|\S)+""", sql):
        if word in TABLES and chance.random() < 0.5:
            word = DIALECTS[engine].quote(word)
        elif word.isalpha() and word.isupper():
            word = "".join(chance.choice((letter, letter.lower())) for letter in word)
        pieces += [*chance.choices([*PLAIN_GAPS, *COMMENTS[engine]], k=chance.randint(1, 2)), word]
    return "".join(pieces)


def test_comments_quotes_and_case_change_nothing(judge):
    chance, engine = random.Random(23), judge.engine
    for sql in (spelt(each, engine) for each in EVERYWHERE):
        expected = analyzed(sql, engine)
        for _ in range(20):
            other = disguised(sql, engine, chance)
            assert analyzed(other, engine) == expected, other
        assert judge.placeholders(other) == expected.placeholders
        if expected.changed:
            judge.reset()


def lines_run(work):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


# What comes first, what is repeated before a value, and what is repeated after it.
SHAPES = [
    ("SELECT 1 WHERE y IN ", "(", ")"),
    ("SELECT 1 WHERE y = ", "coalesce(?, ", ")"),
    ("SELECT 1 WHERE y = concat(", "?, ", ""),
    ("SELECT ", "CASE WHEN x THEN ? ELSE ", " END"),
    ("SELECT ", "(WITH q AS (SELECT 1 FROM a) SELECT ", " FROM q)"),
    ("SELECT ", "/* /* ", " */ */"),
    ("SELECT ", "$t$ $u$ $t$, ", ""),
    ("", "INSERT INTO a VALUES (?); ", ""),
    ("CREATE TRIGGER t AFTER INSERT ON a BEGIN ", "SELECT 1; ", ""),
]


@pytest.mark.parametrize("engine", ENGINES)
def test_four_times_the_sql_takes_four_times_the_work(engine):
    chance = random.Random(23)
    bits = [*" ".join(corpus(engine)).split(), *COMMENTS[engine], *"()'\"`;.,"]
    noise = [("SELECT ", " ".join(chance.choices(bits, k=6)) + " ", "") for _ in range(40)]

    def work(start, before, after, times):
        sql = f"{start}{before * times}?{after * times}".replace("?", "$1" if engine == "postgres" else "?")
        return lines_run(lambda: DIALECTS[engine].analyze(sql, lists=range(1, 999)))

    for shape in (*SHAPES, *noise):
        work(*shape, 96)  # The first use compiles patterns.
        assert work(*shape, 96) <= 4.2 * work(*shape, 24), shape


@pytest.mark.parametrize("text", ["it's", "back\\", "\\'; --", 'é "ü" `😀`', ""])
def test_the_database_reads_a_literal_and_a_quoted_name_as_they_were_given(judge, text):
    dialect = DIALECTS[judge.engine]
    name = dialect.quote(f"{text.replace('😀', '')}.")
    assert judge.rows(f"SELECT {name} FROM (SELECT {dialect.literal(text)} AS {name}) AS q", []) == [(text,)]
