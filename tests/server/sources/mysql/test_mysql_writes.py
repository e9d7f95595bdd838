"""Success means committed, and an error means that nothing was stored unless it says otherwise."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.definitions import parameter
from tests.support.guarded import audit_records
from tests.support.relay import Relay
from tests.support.sql_tools import cut_rows, value, with_execute_sql
from tests.support.waiting import eventually

SCHEMA = """
CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM;
CREATE TABLE gate (id INT PRIMARY KEY); INSERT INTO gate VALUES (1);
CREATE TABLE n (i INT PRIMARY KEY); INSERT INTO n VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE both_kinds (id INT);
CREATE TRIGGER copy AFTER INSERT ON both_kinds FOR EACH ROW INSERT INTO plain VALUES (NEW.id);
CREATE FUNCTION keep(i INT) RETURNS INT BEGIN INSERT INTO t VALUES (i); RETURN i; END;
CREATE PROCEDURE refuses() BEGIN SELECT 1; SIGNAL SQLSTATE '45000'; END;
CREATE PROCEDURE commits_then_fails() BEGIN INSERT INTO t VALUES (1); SIGNAL SQLSTATE '45000'; END;
CREATE PROCEDURE commits_then_is_refused() BEGIN
    INSERT INTO t SELECT count(*) + 1 FROM t; SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1290; END;
CREATE PROCEDURE commits_then_hangs() BEGIN INSERT INTO t VALUES (1); DO SLEEP(60); END;
CREATE PROCEDURE garbles() BEGIN
    SELECT CONVERT(_ucs2 x'd800' USING utf8mb4) FROM n a, n b, n c, n d; INSERT INTO t VALUES (1); END
"""
SENTENCES = {"committed": "The write was", "partial": "Part of the write", "unknown": "may have been"}
ALL_ROWS = "SELECT id FROM t UNION ALL SELECT id FROM plain ORDER BY id"
LONG = f"/* {'x' * 70_000} */"
STALL = "(SELECT id + 1 FROM gate FOR UPDATE)"


@pytest.fixture(scope="module")
def database(mysql):
    return mysql.create_database(SCHEMA)


@pytest.fixture(scope="module")
def relay(mysql):
    with Relay(mysql.port) as relay:
        yield relay


@pytest.fixture(scope="module")
def server(mysql, database, relay, serve_module):
    sources = {
        "db": {"limits": {"maxRows": 2}},
        "several": {"queryParams": {"multiStatements": True}},
        "chained": {"queryParams": {"completion_type": "CHAIN"}},
        "brief": {"limits": {"timeout": "1s"}},
        "toolbox-style": {"queryTimeout": "1s"},
        "racing": {"limits": {"timeout": "50ms"}},
        "relayed": {"port": relay.port, "tls": {"mode": "disable"}},
    }
    pairs = (with_execute_sql(mysql.source(database, name, **fields)) for name, fields in sources.items())
    return serve_module([each for pair in pairs for each in pair], "--logging-format=json")


@pytest.fixture
def stored(mysql, database):
    mysql.sql("DELETE FROM t; DELETE FROM plain", database)
    return lambda: [id for (id,) in mysql.sql(ALL_ROWS, database)]


@pytest.fixture
def locked(mysql, database):
    """`locked(sql)` runs SQL on another connection, which keeps its locks until the test ends."""
    holders = "SELECT id FROM information_schema.processlist WHERE info LIKE 'DO SLEEP(299)%'"
    with ThreadPoolExecutor() as threads:

        def lock(sql="BEGIN; SELECT * FROM gate FOR UPDATE"):
            threads.submit(mysql.sql, f"{sql}; DO SLEEP(299)", database)
            eventually(lambda: mysql.sql(holders))

        yield lock
        for (holder,) in mysql.sql(holders):
            mysql.sql(f"KILL {holder}")


def outcome(server, tool, sql):
    """What a call that must fail says was stored. Its audit record must say the same."""
    before = len(audit_records(server.logs()))
    error = server.error(tool, sql=sql)
    [said] = [state for state, sentence in SENTENCES.items() if sentence in error] or [None]
    [record] = eventually(lambda: audit_records(server.logs())[before:])
    assert record.get("write") == said
    return said


@pytest.mark.parametrize(
    ("tool", "sql"),
    [
        ("db", "INSERT INTO t VALUES (1)"),
        ("db", "INSERT INTO plain VALUES (1)"),
        ("db", "DO keep(1)"),
        ("db", "SELECT keep(1)"),
        ("db", f"INSERT INTO t {LONG} VALUES (1)"),
        ("chained", "INSERT INTO t VALUES (1)"),
        ("several", "BEGIN; INSERT INTO t VALUES (1); COMMIT"),
    ],
    ids=lambda text: text[:50],
)
def test_a_success_is_stored(server, stored, tool, sql):
    server.rows(tool, sql=sql)
    assert stored() == [1]


@pytest.mark.parametrize(
    ("tool", "sql", "said", "rows"),
    [
        ("db", "INSERT INTO nowhere VALUES (1)", None, []),
        ("db", "INSERT INTO t VALUES (1), (2), (1)", None, []),
        ("db", f"INSERT INTO t {LONG} VALUES (1), (1)", None, []),
        ("db", "SELECT keep(1), keep(1)", None, []),
        ("db", "INSERT INTO plain VALUES (1), (2), (1)", "partial", [1, 2]),
        ("db", "INSERT INTO plain VALUES (NULL)", None, []),
        ("db", "BEGIN", None, []),
        ("db", "CREATE TABLE t (id INT)", None, []),
        ("db", "DROP TABLE nowhere", None, []),
        ("db", "CALL refuses()", None, []),
        ("db", "CALL commits_then_fails()", "unknown", [1]),
        ("db", "CALL commits_then_is_refused()", "unknown", [1]),
        ("brief", "CALL commits_then_hangs()", "unknown", [1]),
        ("several", "SELECT 1; SELECT * FROM nowhere", None, []),
        ("several", "BEGIN; INSERT INTO t VALUES (1)", None, []),
        ("several", "BEGIN; INSERT INTO t VALUES (1); INSERT INTO t VALUES (1); COMMIT", None, []),
        ("several", "BEGIN; INSERT INTO plain VALUES (1)", "partial", [1]),
        ("several", "INSERT INTO t VALUES (1); BEGIN", "unknown", [1]),
        ("several", "BEGIN; INSERT INTO t VALUES (1); BEGIN", "unknown", [1]),
        ("several", "BEGIN; ROLLBACK; INSERT INTO t VALUES (1); INSERT INTO t VALUES (1)", "unknown", [1]),
    ],
    ids=lambda text: str(text)[:50],
)
def test_an_error_says_what_was_stored(server, stored, tool, sql, said, rows):
    assert (outcome(server, tool, sql), stored()) == (said, rows)


def test_a_write_whose_rows_are_cut_is_committed_whole(server, mysql, stored):
    cut_rows(server, "db", sql="SELECT keep(i) FROM n")
    if mysql.mariadb:
        cut_rows(server, "db", sql="INSERT INTO t SELECT i + 9 FROM n RETURNING id")
    assert stored() == list(range(1, 19 if mysql.mariadb else 10))


def test_text_that_is_not_unicode_does_not_hide_a_write(server, mysql, stored):
    if not mysql.mariadb:  # MySQL never sends such text.
        assert cut_rows(server, "db", sql="CALL garbles()") and stored() == [1]
        return
    returning = "VALUES (2) RETURNING CONVERT(_ucs2 x'd800' USING utf8mb4)"
    assert (outcome(server, "db", f"INSERT INTO t {returning}"), stored()) == (None, [])
    assert (outcome(server, "db", "CALL garbles()"), stored()) == ("committed", [1])


@pytest.mark.parametrize(
    ("tool", "sql", "said", "rows"),
    [
        ("brief", f"INSERT INTO t VALUES (1), ({STALL})", None, []),
        ("toolbox-style", f"INSERT INTO t VALUES (1), ({STALL})", None, []),
        ("brief", "INSERT INTO t VALUES (SLEEP(60))", None, []),
        ("brief", f"INSERT INTO plain VALUES (1), ({STALL})", "partial", [1]),
    ],
)
def test_a_write_that_times_out_is_stopped_and_says_what_it_left(
    server, stored, locked, tool, sql, said, rows
):
    locked()
    assert (outcome(server, tool, sql), stored()) == (said, rows)
    assert "never retrieved" not in server.logs()


def test_a_deadline_that_races_with_the_commit_never_misreports(server, stored):
    def write(id):
        result = server.call("racing", sql=f"INSERT INTO t VALUES ({id} + SLEEP({id / 2000}) * 0)")
        return str(result) if result.get("isError") else SENTENCES["committed"]

    with ThreadPoolExecutor(4) as threads:
        answers = dict(enumerate(threads.map(write, range(120))))
    committed, unknown = (
        {id for id, answer in answers.items() if SENTENCES[state] in answer}
        for state in ("committed", "unknown")
    )
    assert committed <= set(stored()) <= committed | unknown
    assert 119 not in committed


def test_a_write_is_stored_after_one_that_both_timed_out_and_was_refused(serve, mysql, database, stored):
    def kills():
        return mysql.sql("SHOW GLOBAL STATUS LIKE 'Com_kill'")

    class Late(Relay):
        def changed(self, data):
            if b"Records: 2" in data:
                eventually(lambda: kills() != before)
            return data

    before = kills()
    fields = {"limits": {"timeout": "1s", "maxAffectedRows": 1}, "pool": {"maxConnections": 1}}
    with Late(mysql.port) as relay:
        source = mysql.source(database, port=relay.port, tls={"mode": "disable"}, **fields)
        server = serve(with_execute_sql(source))
        assert "timed out" in server.error("db", sql="INSERT INTO t VALUES (1), (2)")
        server.rows("db", sql="INSERT INTO t VALUES (3)")
    assert stored() == [3]


def test_a_commit_whose_answer_is_lost_is_unknown_and_not_repeated(server, relay, stored):
    relay.cut_at = b"COMMIT AND"
    try:
        assert outcome(server, "relayed", "INSERT INTO t SELECT count(*) + 1 FROM t") == "unknown"
    finally:
        relay.cut_at = None
    assert stored() == [1]


@pytest.mark.parametrize(("table", "said", "rows"), [("t", None, []), ("both_kinds", "partial", [1])])
def test_a_commit_that_is_refused_says_what_is_left(serve, mysql, database, stored, table, said, rows):
    class Demoting(Relay):
        def changed(self, data):
            if b"Records: 1" in data:
                mysql.sql("SET GLOBAL read_only = 1")
            return data

    login = f"{database}_{table}"
    mysql.sql(f"CREATE USER {login}; GRANT ALL ON {database}.* TO {login}")
    with Demoting(mysql.port) as relay:
        source = mysql.source(database, user=login, password="", port=relay.port, tls={"mode": "disable"})
        server = serve(with_execute_sql(source), "--logging-format=json")
        try:
            assert (outcome(server, "db", f"INSERT INTO {table} SELECT 1"), stored()) == (said, rows)
        finally:
            mysql.sql("SET GLOBAL read_only = 0")


@pytest.mark.parametrize(
    ("rights", "statement"),
    [
        ("ALL", "INSERT INTO orders VALUES (?)"),
        ("SELECT, INSERT", "INSERT INTO orders VALUES (?)"),
        ("SELECT, INSERT, TRIGGER", "INSERT INTO notes SELECT ? FROM restocking"),
    ],
)
def test_a_fixed_write_counts_hidden_changes_whatever_its_login_can_see(serve, mysql, rights, statement):
    restock = "UPDATE items SET stock = stock + 1"
    database = mysql.create_database(f"""
        CREATE TABLE items (stock INT); INSERT INTO items VALUES (0), (0), (0);
        CREATE TABLE orders (id INT); CREATE TABLE notes (id INT);
        CREATE TRIGGER restock AFTER INSERT ON orders FOR EACH ROW {restock};
        CREATE FUNCTION restock() RETURNS INT BEGIN {restock}; RETURN 1; END;
        CREATE VIEW restocking AS SELECT restock()""")
    mysql.sql(f"CREATE USER {database}; GRANT {rights} ON {database}.* TO {database}")
    tool = {"kind": "tool", "name": "add", "type": "mysql-sql", "source": "db", "description": "Adds."}
    tool |= {"statement": statement, "parameters": [parameter("id", "integer")]}
    source = mysql.source(database, user=database, password="", limits={"maxAffectedRows": 2})
    assert "would have changed 4 rows" in serve([source, tool]).error("add", id=1)


def test_a_limit_sees_through_a_name_however_it_is_quoted(serve, mysql):
    database = mysql.create_database("""
        CREATE TABLE items (id INT); CREATE TABLE notes (id INT); CREATE TABLE orders (id INT);
        CREATE FUNCTION `re-fill`() RETURNS INT BEGIN INSERT INTO items VALUES (1), (2), (3); RETURN 1; END;
        CREATE VIEW `re filling` AS SELECT `re-fill`() AS id;
        CREATE TABLE `plain log` (id INT) ENGINE = MyISAM; SET sql_mode = ANSI_QUOTES;
        CREATE TRIGGER note AFTER INSERT ON orders FOR EACH ROW INSERT INTO "plain log" VALUES (1)""")
    mode = "'MSSQL'" if mysql.mariadb else "'ANSI_QUOTES'"
    source = mysql.source(database, limits={"maxAffectedRows": 2}, queryParams={"sql_mode": mode})
    server = serve(with_execute_sql(source))
    queries = ['1 FROM "re filling"', "1 /* it`s */ FROM `re filling`"]
    for query in queries + (["1 FROM [re filling]", "[re-fill]()"] if mysql.mariadb else []):
        assert "stored function re-fill()" in server.error("db", sql=f"INSERT INTO notes SELECT {query}")
    assert "plain log has no transactions" in server.error("db", sql="INSERT INTO orders VALUES (1)")
    server.rows("db", sql='INSERT INTO "notes" VALUES (1)')


def test_a_connection_that_is_lost_before_the_write_is_a_plain_error(server, relay, stored):
    relay.cut_at = b"/* prepared */"
    try:
        # A statement that reads a variable is prepared in a round trip of its own.
        assert outcome(server, "relayed", "INSERT INTO t /* prepared */ VALUES (@@port)") is None
    finally:
        relay.cut_at = None
    assert stored() == []


def test_a_connection_that_is_lost_during_the_write_leaves_it_unknown(server, relay, stored):
    relay.cut_at = b"/* sent */"
    try:
        assert outcome(server, "relayed", "INSERT INTO t /* sent */ VALUES (1)") == "unknown"
    finally:
        relay.cut_at = None
    assert stored() == []


def test_a_writable_source_does_not_claim_to_be_read_only(server, mysql):
    assert value(server, "db", sql=f"SELECT @@{'tx' if mysql.mariadb else 'transaction'}_read_only") == 0
