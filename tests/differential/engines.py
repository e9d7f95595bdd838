"""Each engine's tables, and sessions on them through its usual driver. Nothing here uses the server's code.

An engine makes two databases alike: one that the server is given, and its twin. They have the tables
below, unless it is given another `schema`.
"""

import re
import sqlite3
from typing import ClassVar, NamedTuple

import asyncmy
import asyncpg
import duckdb

UNSELECTED_CANARY, MASKED_CANARY = "canary-unselected", "canary-masked"
DRIVER_ERRORS = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncmy.errors.Error,
    sqlite3.Error,
    duckdb.Error,
)

ORGS = ["acme", "bolt", "core"]
ITEMS = ["nut", "bolt", "gear", "o'ring", "50% off", "a?b", "$1", "größe"]
ORDER_COUNT = 12
CHILDREN = {1: 0, 2: 1, 3: 6}
"""How many children each parent has."""


def _order(id):
    item = ITEMS[id % len(ITEMS)].replace("'", "''")
    return f"({id}, '{ORGS[id % len(ORGS)]}', '{item}', {id * 20}, {id * 10 + 40})"


_PARENT_OF_EACH_CHILD = [parent for parent, count in CHILDREN.items() for _ in range(count)]
# In an order in which they can be filled.
ROWS = {
    "orders": ", ".join(_order(id) for id in range(1, ORDER_COUNT + 1)),
    "people": ", ".join(
        f"({id}, '{name}', {id * 20}, {id}, '{MASKED_CANARY}-{id}', '{UNSELECTED_CANARY}')"
        for id, name in enumerate(["Ann", "Bob", "Cy"], 1)
    ),
    "parents": ", ".join(f"({id})" for id in CHILDREN),
    "children": ", ".join(f"({id}, {parent})" for id, parent in enumerate(_PARENT_OF_EACH_CHILD, 1)),
    "staging.orders": _order(1),
    "samples": "",
}
ORDERS = "(id int PRIMARY KEY, org varchar(20), item varchar(60), price int, day int)"
COMMON = f"""
    CREATE TABLE orders {ORDERS};
    CREATE TABLE people (
        id int PRIMARY KEY, name varchar(40) NOT NULL, age int CHECK (age >= 0), desk int,
        ssn varchar(40), secret varchar(40), UNIQUE (secret, desk));
    CREATE VIEW staff AS SELECT id, name, ssn AS tax_id FROM people;
"""
FAMILY = """
    CREATE TABLE parents (id int PRIMARY KEY);
    CREATE TABLE children (id int PRIMARY KEY, parent int,
        FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE);
"""


class Table(NamedTuple):
    """What a statement gave."""

    columns: list
    rows: list


def numbered(sql):
    """With $1, $2 and so on for each question mark."""
    numbers = iter(range(1, len(sql)))
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


class Engine:
    """`types` has the columns of the table `samples`, each named for what it holds."""

    tables = tuple(ROWS)

    def schema(self):
        columns = ", ".join(f"{name} {type}" for name, type in self.types.items())
        return f"{COMMON} CREATE TABLE samples (id int, {columns}); {self.own_schema}"

    def refill(self, tables):
        """Statements that put these tables back as they began."""
        if "parents" in tables:
            tables = {*tables, "children"}
        tables = [table for table in self.tables if table in tables]
        emptying = [f"DELETE FROM {table}" for table in reversed(tables)]
        return emptying + [f"INSERT INTO {table} VALUES {ROWS[table]}" for table in tables if ROWS[table]]

    def dump(self):
        """A query for every row of every table, as the engine's own text."""
        return " UNION ALL ".join(
            f"SELECT '{table}' AS name, {self.row_text(table)} AS line FROM {table} t"
            for table in self.tables
        )

    def columns(self, table):
        return {
            "orders": ["id", "org", "item", "price", "day"],
            "people": ["id", "name", "age", "desk", "ssn", "secret"],
            "parents": ["id"],
            "children": ["id", "parent"],
            "samples": ["id", *self.types],
        }[table]


class Postgres(Engine):
    name = "postgres"
    types: ClassVar = {
        "whole": "bigint",
        "fraction": "float8",
        "exact": "numeric(38, 18)",
        "flag": "boolean",
        "words": "text",
        "bytes": "bytea",
        "on_day": "date",
        "clock": "time",
        "wall_time": "timestamp",
        "instant": "timestamptz",
        "token": "uuid",
        "document": "jsonb",
        "numbers": "bigint[]",
        "texts": "text[]",
    }
    own_schema = f"""{FAMILY}
        CREATE SCHEMA staging;
        CREATE TABLE staging.orders {ORDERS};
        CREATE FUNCTION take() RETURNS SETOF int LANGUAGE sql AS
            'WITH taken AS (UPDATE orders SET day = 0 RETURNING id) SELECT id FROM taken ORDER BY id';
        CREATE VIEW taken AS SELECT take() AS id;
        CREATE FUNCTION enter(org text) RETURNS text LANGUAGE sql AS
            $$SELECT set_config('app.org', org, false)$$;
        CREATE FUNCTION grumble() RETURNS int LANGUAGE plpgsql AS
            $$BEGIN RAISE WARNING 'the stock is stale'; RETURN 1; END$$;
    """

    def __init__(self, server, schema=None):
        self._server = server
        self.served, self.twin = (server.create_database(schema or self.schema()) for _ in range(2))

    def source(self):
        return self._server.source(self.served)

    def row_text(self, table):
        return "t::text"

    async def connect(self, database):
        # The socket asks for no password, whose hash is most of what a new session costs.
        server = self._server
        return PostgresSession(
            await asyncpg.connect(
                host=str(server.folder), port=server.port, user=server.user, database=database
            )
        )


class PostgresSession:
    def __init__(self, connection):
        self._connection = connection

    async def run(self, sql, values=()):
        sql = numbered(sql) if values else sql
        records = await self._connection.fetch(sql, *values)
        if records or not re.search("SELECT|RETURNING", sql):
            return Table(list(records[0].keys()) if records else [], [tuple(each) for each in records])
        statement = await self._connection.prepare(sql)
        return Table([each.name for each in statement.get_attributes()], [])

    async def close(self):
        await self._connection.close()


class Mysql(Engine):
    """Its sessions are nine hours ahead of UTC, so that a lost zone shows."""

    name = "mysql"
    tables = tuple(table for table in ROWS if table != "staging.orders")
    types: ClassVar = {
        "whole": "bigint",
        "fraction": "double",
        "exact": "decimal(38, 18)",
        "flag": "boolean",
        "words": "text",
        "bytes": "blob",
        "on_day": "date",
        "clock": "time(6)",
        "wall_time": "datetime(6)",
        "instant": "timestamp(6) NULL",
        "document": "json",
        "bits": "bit(8)",
    }
    own_schema = f"""{FAMILY}
        CREATE FUNCTION enter(org text) RETURNS text NO SQL BEGIN SET @org = org; RETURN org; END
    """

    def __init__(self, server, schema=None):
        self._server = server
        self.served, self.twin = (server.create_database(schema or self.schema()) for _ in range(2))

    def source(self):
        return self._server.source(self.served, queryParams={"time_zone": "'+09:00'"})

    def row_text(self, table):
        shown = (
            f"HEX({column})" if column in ("bytes", "bits") else column for column in self.columns(table)
        )
        texts = (f"QUOTE(CAST({each} AS BINARY))" for each in shown)
        return f"CONCAT_WS(',', {', '.join(texts)})"

    async def connect(self, database):
        login = {key: self.source()[key] for key in ("host", "port", "user", "password")}
        connection = await asyncmy.connect(
            **login,
            database=database,
            autocommit=True,
            allow_public_key_retrieval=True,
            init_command="SET time_zone = '+09:00'",
        )
        return MysqlSession(connection)


class MysqlSession:
    def __init__(self, connection):
        self._connection = connection

    async def run(self, sql, values=()):
        async with self._connection.cursor() as cursor:
            if values:
                await cursor.execute(sql.replace("%", "%%").replace("?", "%s"), tuple(values))
            else:
                await cursor.execute(sql)
            return Table([each[0] for each in cursor.description or ()], list(await cursor.fetchall()))

    async def close(self):
        await self._connection.ensure_closed()


class EmbeddedSession:
    def __init__(self, connection):
        self._connection = connection

    async def run(self, sql, values=()):
        cursor = self._connection.execute(sql, values)
        columns, rows = [each[0] for each in cursor.description or ()], cursor.fetchall()
        # DuckDB gives the outcome of a statement that has no rows as a row.
        return Table([], []) if columns in (["Count"], ["Success"]) else Table(columns, rows)

    async def close(self):
        self._connection.close()


class Sqlite(Engine):
    name = "sqlite"
    tables = Mysql.tables
    types: ClassVar = {
        "whole": "integer",
        "fraction": "real",
        "flag": "boolean",
        "words": "text",
        "bytes": "blob",
        "document": "text",
    }
    own_schema = FAMILY

    def __init__(self, folder, schema=None):
        self.served, self.twin = folder / "served.db", folder / "twin.db"
        for path in (self.served, self.twin):
            connection = sqlite3.connect(path)
            connection.executescript(f"PRAGMA journal_mode = WAL; {schema or self.schema()}")
            connection.close()

    def source(self):
        options = "_pragma=foreign_keys(1)&_pragma=synchronous(0)"
        return {"type": "sqlite", "database": f"{self.served}?{options}"}

    def row_text(self, table):
        return " || ',' || ".join(f"quote({column})" for column in self.columns(table))

    async def connect(self, database):
        connection = sqlite3.connect(database, isolation_level=None)
        connection.executescript("PRAGMA foreign_keys = 1; PRAGMA synchronous = 0")
        return EmbeddedSession(connection)


class Duckdb(Engine):
    """No other process can open a file that the server may write, so `connect` gives None for that one."""

    name = "duckdb"
    tables = ("orders", "people", "staging.orders", "samples")
    types = Postgres.types | {"document": "json"}
    own_schema = f"CREATE SCHEMA staging; CREATE TABLE staging.orders {ORDERS};"

    def __init__(self, folder, schema=None):
        self.served = folder / "served.duckdb"
        # With this optimizer, ORDER BY with LIMIT can miss rows after a DELETE.
        self.twin = duckdb.connect(config={"threads": 1, "disabled_optimizers": "row_group_pruner"})
        self.twin.execute(f"SET GLOBAL TimeZone = 'UTC'; {schema or self.schema()}")
        with duckdb.connect(self.served) as connection:
            connection.execute(schema or self.schema())

    def source(self):
        return {"type": "duckdb", "database": str(self.served)}

    def row_text(self, table):
        # This text passes through the server, where no canary may show.
        return "md5(t::text)" if table == "people" else "t::text"

    async def connect(self, database):
        return EmbeddedSession(database.cursor()) if database is self.twin else None
