"""`maxAffectedRows`, on every engine."""

import pytest

from tests.support.catalogs import catalog_of, messages
from tests.support.definitions import parameter
from tests.support.engines import ENGINES, sources_with_items, sql_tool
from tests.support.sql_tools import settled, sqlite_source

TWO = {"limits": {"maxAffectedRows": 2, "maxRows": 1}}
PG, MY, LITE, DUCK = ([engine] for engine in ENGINES)
SCHEMAS = {
    "postgres": """
        CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'UPDATE items SET stock = 9; SELECT 1';
        CREATE FUNCTION wiped(items) RETURNS int LANGUAGE sql AS 'SELECT wipe()';
        CREATE FUNCTION wiped(int, int) RETURNS int LANGUAGE sql AS 'SELECT wipe()';
        CREATE OPERATOR ### (FUNCTION = wiped, LEFTARG = int, RIGHTARG = int);
        CREATE VIEW wiping AS SELECT wipe() AS n;
        CREATE VIEW ruled AS SELECT * FROM log;
        CREATE RULE wipes AS ON INSERT TO ruled DO INSTEAD UPDATE items SET stock = 9;
        CREATE VIEW over_ruled AS SELECT * FROM ruled;
        CREATE TABLE noted (id serial);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO log SELECT id FROM items; RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT ON noted FOR EACH ROW EXECUTE FUNCTION note();
    """,
    "mysql": """
        CREATE FUNCTION wipe() RETURNS int DETERMINISTIC BEGIN UPDATE items SET stock = 9; RETURN 1; END;
        CREATE VIEW wiping AS SELECT wipe() AS n;
        CREATE TABLE plain (id int) ENGINE = MyISAM;
        CREATE VIEW over_plain AS SELECT * FROM plain;
        CREATE TABLE leaky (id int);
        CREATE TRIGGER leak AFTER INSERT ON leaky FOR EACH ROW INSERT INTO plain VALUES (1);
        CREATE TABLE twin SELECT id, stock FROM items;
        CREATE TABLE noted (id int);
        CREATE TRIGGER note AFTER INSERT ON noted FOR EACH ROW INSERT INTO log SELECT id FROM items
    """,
    "sqlite": """
        CREATE VIEW shelf AS SELECT * FROM items;
        CREATE TRIGGER shelve INSTEAD OF UPDATE ON shelf
            BEGIN UPDATE items SET stock = NEW.stock WHERE id = OLD.id; END;
        CREATE VIRTUAL TABLE texts USING fts5(body);
        INSERT INTO texts VALUES ('a b c');
        CREATE TABLE noted (id int);
        CREATE TRIGGER note AFTER INSERT ON noted BEGIN INSERT INTO log SELECT id FROM items; END;
    """,
}
ON_CONFLICT = "ON CONFLICT (id) DO UPDATE SET stock = items.stock + 1"
ON_DUPLICATE = "ON DUPLICATE KEY UPDATE stock = stock + 1"
ADD = "UPDATE items SET stock = stock + 1"


@pytest.fixture(scope="module")
def server(serve_module, postgres, mysql, tmp_path_factory):
    tools = [sql_tool(engine, engine, **TWO) for engine in ENGINES]
    tools += [sql_tool(engine, f"{engine}-free") for engine in ENGINES]
    tools += [
        sql_tool("postgres", "function", "SELECT wipe()", **TWO),
        sql_tool("mysql", "stored", "SELECT wipe()", **TWO),
        sql_tool("mysql", "myisam", "INSERT INTO plain VALUES (1)", **TWO),
        sql_tool("duckdb", "nested", "WITH gone AS (DELETE FROM items RETURNING id) FROM gone", **TWO),
    ]
    table = {"templateParameters": [parameter("table", allowedValues=["log", "plain"])]}
    number = {"templateParameters": [parameter("n", "integer")]}
    tools += [
        sql_tool("mysql", "chosen", "INSERT INTO {{.table}} VALUES (1)", **table, **TWO),
        sql_tool("postgres", "numbered", "SELECT wipe() LIMIT {{.n}}", **number, **TWO),
        sql_tool("sqlite", "dropping", "DROP TABLE IF EXISTS {{.table}}", **table, **TWO),
        sql_tool("postgres", "counted", "DELETE FROM log WHERE id = {{.n}}", **number, **TWO),
    ]
    return serve_module(sources_with_items(postgres, mysql, tmp_path_factory.mktemp("db"), **SCHEMAS) + tools)


def stored(server, engine):
    tables = ["items ORDER BY id", "log", *(["plain", "twin"] if engine == "mysql" else [])]
    return [server.call(f"{engine}-free", sql=f"SELECT * FROM {table}") for table in tables]


def cases(*rows):
    return [(engine, *rest) for engines, *rest in rows for engine in engines]


@pytest.mark.parametrize(
    ("engine", "sql", "count"),
    cases(
        (ENGINES, ADD, 5),
        (ENGINES, "DELETE FROM items", 5),
        (ENGINES, "INSERT INTO log SELECT id FROM items WHERE id < 4", 3),
        (PG + LITE + DUCK, "DELETE FROM items RETURNING id", 5),
        (PG + LITE + DUCK, f"WITH few AS (SELECT 4 AS n) {ADD} WHERE id < (SELECT n FROM few)", 3),
        (PG + LITE + DUCK, f"INSERT INTO items VALUES (1, 1, 0), (2, 2, 0), (9, 9, 0) {ON_CONFLICT}", 3),
        (MY, f"INSERT INTO items VALUES (1, 1, 0), (2, 2, 0), (9, 9, 0) {ON_DUPLICATE}", 3),
        (MY, f"INSERT IGNORE INTO items VALUES (1, 1, 0), (2, 2, 0), (9, 9, 0) {ON_DUPLICATE}", 3),
        (MY + LITE, "REPLACE INTO items VALUES (1, 2, 7), (3, 4, 7)", 4),
        (MY, "UPDATE items JOIN twin USING (id) SET items.stock = 77, twin.stock = 77 WHERE id < 3", 4),
        (MY, "DELETE items, twin FROM items JOIN twin USING (id) WHERE id < 3", 4),
        (MY + LITE + DUCK, f"{ADD} WHERE id < 3; DELETE FROM items WHERE id = 5; SELECT 1; -- end", 3),
        (LITE + DUCK, f"BEGIN; {ADD} WHERE id < 3 RETURNING id; {ADD} WHERE id = 5; COMMIT", 3),
        (LITE, "UPDATE shelf SET stock = 77", 5),
        (DUCK, "INSERT INTO log SELECT id AS returning FROM items", 5),
        (DUCK, "MERGE INTO items USING range(4) r(n) ON id = n WHEN MATCHED THEN DELETE", 3),
    ),
)
def test_a_call_that_changes_too_much_is_rolled_back_and_says_how_much(server, engine, sql, count):
    before = stored(server, engine)
    assert server.error(engine, sql=sql).endswith(
        f"it would have changed {count} rows, but maxAffectedRows is 2, so it was rolled back"
    )
    assert stored(server, engine) == before


def test_mariadb_counts_the_rows_that_a_write_returns(server):
    if "MariaDB" in server.rows("mysql", sql="SELECT version() AS v")[0]["v"]:
        assert "changed 5 rows" in server.error("mysql", sql="DELETE FROM items RETURNING id")
    assert "does not say" in server.error("mysql", sql="REPLACE INTO items VALUES (1, 2, 0) RETURNING id")


@pytest.mark.parametrize(
    ("engine", "sql"),
    cases(
        (ENGINES, f"{ADD} WHERE id < 3"),
        (PG + LITE + DUCK, f"{ADD} WHERE id < 3 RETURNING id"),
        (PG + LITE + DUCK, f"INSERT INTO items VALUES (1, 1, 0), (2, 2, 0) {ON_CONFLICT}"),
        (MY, f"INSERT INTO items VALUES (1, 1, 0), (2, 2, 0) {ON_DUPLICATE}"),
        (MY, f"INSERT INTO items VALUES (1, 1, 0) {ON_DUPLICATE}; {ADD} WHERE id = 2; SELECT * FROM items"),
        (MY, f"{ADD} WHERE id < 3 AND id NOT IN (SELECT id FROM plain)"),
        (MY + LITE, "REPLACE INTO items VALUES (1, 1, 50), (2, 2, 50)"),
        (LITE, f"UPDATE texts SET body = 'd e f'; {ADD} WHERE id = 1"),
        (LITE + DUCK, f"BEGIN; {ADD} WHERE id = 1; {ADD} WHERE id = 2; COMMIT"),
        (PG + MY + LITE, "INSERT INTO noted VALUES (1)"),  # Its trigger writes five rows.
    ),
)
def test_a_call_within_the_limit_is_committed(server, engine, sql):
    before = stored(server, engine)
    result = server.call(engine, sql=sql)
    assert not result.get("isError"), result
    assert stored(server, engine) != before


@pytest.mark.parametrize(
    ("engine", "sql"),
    cases(
        (ENGINES, "SELECT id FROM items"),
        (ENGINES, "WITH few AS (SELECT id FROM items) SELECT * FROM few"),
        (PG + LITE + DUCK, f"EXPLAIN {ADD}"),
        (MY, "SHOW TABLES"),
        (LITE + DUCK, "PRAGMA table_info('items')"),
    ),
)
def test_reads_are_not_counted(server, engine, sql):
    assert server.rows(engine, sql=sql)


@pytest.mark.parametrize(
    ("engine", "sql", "reason"),
    cases(
        (ENGINES, "DROP TABLE log", "it contains DROP"),
        (ENGINES, "CREATE TABLE copied AS SELECT * FROM items", "it contains CREATE"),
        (PG + MY + DUCK, "TRUNCATE items", "it contains TRUNCATE"),
        (PG + MY + DUCK, "CALL anything()", "it contains CALL"),
        (PG, "DO 'BEGIN DELETE FROM items; END'", "it contains DO"),
        (MY, "DO wipe()", "it contains DO"),
        (PG + DUCK, "WITH gone AS (DELETE FROM items RETURNING id) SELECT 1", "inside a WITH"),
        (PG + DUCK, f"WITH gone AS (DELETE FROM log RETURNING id) {ADD} WHERE id = 1", "inside a WITH"),
        (PG + DUCK, f"EXPLAIN ANALYZE {ADD}", "EXPLAIN ANALYZE"),
        (PG, "SELECT * INTO copied FROM items", "SELECT INTO"),
        (PG + MY, "INSERT INTO log VALUES (wipe())", "wipe()"),
        (PG, "SELECT wipe()", "wipe()"),
        (PG, "INSERT INTO log SELECT i.wiped FROM items i LIMIT 1", "wiped()"),
        (PG, "INSERT INTO log VALUES (1 ### 1)", "wiped()"),
        (PG + MY, "INSERT INTO log SELECT n FROM wiping", "wipe()"),
        (PG, "INSERT INTO ruled VALUES (1)", "a rule"),
        (PG, "INSERT INTO over_ruled VALUES (1)", "a rule"),
        (PG, "SELECT * FROM wiping", "read-only transaction"),
        (MY, "SELECT * FROM wiping", "from within a query"),
        (MY, "INSERT INTO plain VALUES (1)", "plain has no transactions"),
        (MY, "UPDATE items JOIN `plain` USING (id) SET plain.id = 1", "plain has no transactions"),
        (MY, "INSERT INTO over_plain VALUES (1)", "plain has no transactions"),
        (MY, "INSERT INTO leaky VALUES (1)", "plain has no transactions"),
        (MY, f"{ADD} /*! WHERE true */", "comment"),
        (MY + LITE, f"{ADD}; COMMIT; SELECT 1", "it contains COMMIT"),
        (DUCK, f"BEGIN; {ADD}; COMMIT; SELECT 1", "transaction"),
        (LITE, f"PRAGMA journal_mode = OFF; {ADD}", "it contains PRAGMA"),
    ),
)
def test_what_cannot_be_counted_or_rolled_back_is_refused(server, engine, sql, reason):
    before = stored(server, engine)
    assert reason in server.error(engine, sql=sql)
    assert stored(server, engine) == before


@pytest.mark.parametrize("tool", ["function", "stored", "myisam", "nested", "chosen", "numbered", "dropping"])
def test_a_tool_that_would_be_refused_when_called_is_not_ready(server, tool):
    status = settled(server, f"tool/{tool}")
    assert status["state"] == "failed"
    assert "maxAffectedRows" in status["message"]


def test_a_templated_write_that_can_be_counted_is_ready(server):
    assert settled(server, "tool/counted")["state"] == "ready"


def test_sqlite_without_a_journal_is_refused(serve, tmp_path):
    (tmp_path / "new.db").touch()
    source = sqlite_source(f"{tmp_path}/new.db?mode=rwc&_pragma=journal_mode(off)", "sqlite")
    server = serve([source, sql_tool("sqlite", "run", **TWO)])
    assert "journal_mode is OFF" in server.error("run", sql="DELETE FROM anything")


def source_of(engine, **fields):
    address = {"host": "db", "user": "u", "password": "p"} if engine in ("postgres", "mysql") else {}
    return {"kind": "source", "name": engine, "type": engine, "database": "db", **address, **fields}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_fixed_statement_that_cannot_be_counted_is_refused_at_load_wherever_the_limit_is_set(engine):
    source, tool = source_of(engine), sql_tool(engine, "drop", "DROP TABLE items")
    assert catalog_of(source, tool).tools
    for documents in (
        (source, tool | TWO),
        (source | TWO, tool),
        (source, tool, {"kind": "settings", **TWO}),
    ):
        [message] = messages(catalog_of(*documents))
        assert message.startswith("maxAffectedRows allows only writes that can be counted")


@pytest.mark.parametrize(
    ("on_tool", "on_source", "cap", "in_force"),
    [(None, None, None, None), (5, 2, None, 5), (None, 2, 9, 2), (5, None, 3, 3), (None, None, 3, 3)],
)
def test_a_tool_replaces_the_limit_of_its_source_and_the_settings_cap_both(on_tool, on_source, cap, in_force):
    def limits(most):
        return {} if most is None else {"limits": {"maxAffectedRows": most}}

    catalog = catalog_of(
        sql_tool("sqlite", "add", ADD, **limits(on_tool)),
        source_of("sqlite", **limits(on_source)),
        {"kind": "settings", **limits(cap)},
    )
    assert catalog.tools["add"].limits.max_affected_rows == in_force


def test_a_type_that_cannot_enforce_the_limit_is_not_served_unless_it_only_reads():
    http = {"type": "http", "source": "api", "method": "POST", "path": "/"}
    catalog = catalog_of(
        {"kind": "settings", **TWO},
        {"kind": "source", "name": "api", "type": "http", "baseUrl": "https://api.example"},
        {"kind": "tool", "name": "post", "description": "Posts.", **http},
        {"kind": "tool", "name": "get", "description": "Gets.", **http, "method": "get"},
        source_of("postgres"),
        {"kind": "tool", "name": "views", "type": "postgres-list-views", "source": "postgres"},
    )
    assert list(catalog.tools) == ["get", "views"]
    assert "a tool of type http cannot enforce maxAffectedRows" in messages(catalog)[0]
