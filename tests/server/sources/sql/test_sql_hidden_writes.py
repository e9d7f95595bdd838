"""Rows that a statement changes without naming them: by a foreign key, a trigger, or a view's function."""

import pytest

from tests.support.definitions import parameter
from tests.support.engines import sources_with_items, sql_tool

ENGINES = ("postgres", "mysql", "sqlite")
FAMILY = """
CREATE TABLE parents (id int PRIMARY KEY, age int);
CREATE TABLE children (parent int,
    FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE kept (item int, FOREIGN KEY (item) REFERENCES items (id));
CREATE TABLE orders (id int);
INSERT INTO parents VALUES (1, 0), (2, 0);
INSERT INTO children VALUES (1), (1), (1), (2);
"""
RESTOCK = "UPDATE items SET stock = stock + 1 WHERE id <= NEW.id; INSERT INTO log SELECT id FROM items;"
TRIGGER = f"CREATE TRIGGER restock AFTER INSERT ON orders FOR EACH ROW BEGIN {RESTOCK} END"
SCHEMAS = {
    "postgres": f"""{FAMILY}
        CREATE FUNCTION restock() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {RESTOCK} RETURN NULL; END';
        CREATE TRIGGER restock AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION restock();
        CREATE TABLE jobs AS SELECT id, false AS done FROM generate_series(1, 50000) id;
        CREATE FUNCTION take() RETURNS SETOF int LANGUAGE sql AS 'UPDATE jobs SET done = true RETURNING id';
        CREATE VIEW taking AS SELECT * FROM take() id;
        CREATE VIEW taken AS SELECT * FROM taking""",
    "mysql": FAMILY + TRIGGER,
    "sqlite": f"""{FAMILY}{TRIGGER};
        CREATE TRIGGER stamp AFTER UPDATE OF age ON parents
            BEGIN UPDATE parents SET age = 7 WHERE id = NEW.id; END""",
}
TWO = {"limits": {"maxAffectedRows": 2, "maxRows": 2}}


@pytest.fixture(scope="module")
def server(serve_module, postgres, mysql, tmp_path_factory):
    sources = sources_with_items(postgres, mysql, tmp_path_factory.mktemp("db"), **SCHEMAS)
    sources[2]["database"] += "?_pragma=foreign_keys(1)"
    tools = [sql_tool(engine, engine, **TWO) for engine in ENGINES]
    tools += [sql_tool(engine, f"{engine}-free") for engine in (*ENGINES, "duckdb")]
    number = {"parameters": [parameter("id", "integer")]}
    tools += [
        sql_tool("postgres", "order", "INSERT INTO orders VALUES ($1)", **number, **TWO),
        sql_tool("postgres", "cut", limits={"maxRows": 2}),
    ]
    return serve_module(sources + tools)


def count(server, engine, rows):
    return server.rows(f"{engine}-free", sql=f"SELECT count(*) AS n FROM {rows}")[0]["n"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "sql", ["DELETE FROM parents WHERE id = 1", "UPDATE parents SET id = 9 WHERE id = 1"]
)
def test_rows_that_a_foreign_key_changes_count_or_the_write_is_refused(server, engine, sql):
    reason = "a foreign key cascades to children" if engine == "mysql" else "would have changed 4 rows"
    assert reason in server.error(engine, sql=sql)
    assert count(server, engine, "children WHERE parent = 1") == 3


@pytest.mark.parametrize("engine", ENGINES)
def test_a_write_that_sets_off_no_cascade_is_committed(server, engine):
    server.rows(engine, sql="UPDATE parents SET age = 7 WHERE id IN (1, 2)")
    server.rows(engine, sql="DELETE FROM items WHERE id = 5")
    assert (count(server, engine, "parents WHERE age = 7"), count(server, engine, "items")) == (2, 4)


@pytest.mark.parametrize("engine", ENGINES)
def test_rows_that_a_trigger_updates_count_and_those_that_it_inserts_do_not(server, engine):
    assert "would have changed 3 rows" in server.error(engine, sql="INSERT INTO orders VALUES (2)")
    server.rows(engine, sql="INSERT INTO orders VALUES (1)")
    assert count(server, engine, "items WHERE stock > 0") == 1
    assert count(server, engine, "log") > 2


def test_a_fixed_statement_counts_each_call_by_itself(server):
    for _ in range(3):
        assert "would have changed 4 rows" in server.error("order", id=3)
        server.rows("order", id=1)


def test_duckdb_has_no_cascades_to_count(server):
    sql = "CREATE TABLE children (item int REFERENCES items (id) ON DELETE CASCADE)"
    assert "cannot use CASCADE" in server.error("duckdb-free", sql=sql)


def test_a_cut_read_of_a_view_that_writes_is_stored_or_fails(server):
    assert "division by zero" in server.error("cut", sql="SELECT 0 / (50000 - id) FROM taken")
    assert count(server, "postgres", "jobs WHERE done") == 0
    assert not server.call("cut", sql="SELECT * FROM taken").get("isError")
    assert count(server, "postgres", "jobs WHERE done") == 50000
