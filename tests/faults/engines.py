"""Each engine's table of writes, the statement that fills it, and its ways to lock and to kill.

The statement takes an id, a parent, a note and a pause in seconds, and stores PARTS rows. Nothing makes ids
unique, so a write that ran twice shows. Only the last row has the parent, which may be absent or locked.
"""

import asyncio
import contextlib
import sqlite3

import asyncmy
import asyncpg

from tests.faults.proxy import DroppingProxy
from tests.support.waiting import eventually

PARTS = 3
FREE_PARENT, LOCKED_PARENT, ABSENT_PARENT = 1, 2, 3
PARENTS = f"CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1), ({LOCKED_PARENT});"
COUNTS = "SELECT id, count(*) FROM writes GROUP BY id"
LOCK = f"SELECT id FROM parents WHERE id = {LOCKED_PARENT} FOR UPDATE"


class NetworkEngine:
    """It is reached through the proxy, and LOCKED_PARENT is locked throughout."""

    callers = 8

    def __init__(self, source):
        self._source = source
        self.proxy = DroppingProxy(source["host"], source["port"])

    def source(self, impatient):
        return self._source | {"port": self.proxy.port, "tls": {"mode": "disable"}}

    def locked(self):
        return contextlib.nullcontext()


class Postgres(NetworkEngine):
    """Parents are checked, and half of the pause is spent, during the commit."""

    schema = f"""{PARENTS}
        CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE writes (
            id int, parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED, note text, pause float8,
            moods mood[] DEFAULT '{{calm}}');
        CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_sleep(NEW.pause / 2 / {PARTS}); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON writes INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.pause > 0) EXECUTE FUNCTION linger();
    """
    statement = f"""
        INSERT INTO writes SELECT $1, CASE part WHEN {PARTS} THEN $2::int ELSE 1 END, $3, $4::float8
        FROM generate_series(1, {PARTS}) part, pg_sleep($4::float8 / 2)"""
    # A type of the user's own has to be looked up, which is more work after the write.
    returning = "id, moods"
    wide_value = "repeat('x', 50000)"

    def __init__(self, server, pooler=None):
        self._server, self._pooler = server, pooler
        self._name = server.create_database(self.schema)
        server.sql(f"ALTER DATABASE {self._name} SET lock_timeout = '10ms'")
        super().__init__(server.source(self._name, port=(pooler or server).port))

    @contextlib.asynccontextmanager
    async def running(self):
        server = self._server
        login = {"user": server.user, "password": server.password, "database": self._name}
        async with (
            asyncpg.create_pool(host=server.host, port=server.port, **login, min_size=2) as self._admin,
            self._admin.acquire() as holder,
            holder.transaction(),
            self.proxy,
        ):
            await holder.execute(LOCK)
            yield

    async def kill_sleepers(self):
        sleepers = "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
        return len(await self._admin.fetch(f"SELECT pg_terminate_backend(pid) FROM {sleepers}"))

    def stored(self):
        working = f"SELECT 1 FROM pg_stat_activity WHERE datname = '{self._name}' AND state <> 'idle'"
        eventually(lambda: not self._server.rows(working))
        return {row["id"]: row["count"] for row in self._server.rows(COUNTS, self._name)}


class Mariadb(NetworkEngine):
    """It has no deferred constraints, so a bad parent fails the statement after its first rows."""

    schema = f"""{PARENTS}
        CREATE TABLE writes (
            id int, parent int, note text, woken int, FOREIGN KEY (parent) REFERENCES parents (id))
    """
    statement = f"""
        INSERT INTO writes SELECT ?, IF(part = {PARTS}, ?, 1), ?, SLEEP(? / {PARTS})
        FROM (SELECT 1 AS part UNION ALL SELECT 2 UNION ALL SELECT 3) parts"""
    wide_value = "repeat('x', 50000)"

    def __init__(self, server):
        self._server = server
        self.returning = "id" if server.mariadb else None  # MySQL has no RETURNING.
        self._name = server.create_database(self.schema)
        super().__init__(server.source(self._name, queryParams={"innodb_lock_wait_timeout": "0"}))

    @contextlib.asynccontextmanager
    async def running(self):
        login = {key: self._source[key] for key in ("host", "port", "user", "password", "database")}
        async with asyncmy.connect(**login) as holder, holder.cursor() as self._cursor, self.proxy:
            await self._cursor.execute(LOCK)
            self._turn = asyncio.Lock()
            yield

    def _sessions(self, condition):
        return f"SELECT id FROM information_schema.processlist WHERE db = '{self._name}' AND {condition}"

    async def kill_sleepers(self):
        async with self._turn:
            await self._cursor.execute(self._sessions("state = 'User sleep'"))
            sleepers = await self._cursor.fetchall()
            for (id,) in sleepers:
                with contextlib.suppress(asyncmy.errors.OperationalError):  # It has ended meanwhile.
                    await self._cursor.execute(f"KILL {id}")
        return len(sleepers)

    def stored(self):
        eventually(lambda: not self._server.sql(self._sessions("true")))
        return dict(self._server.sql(COUNTS, self._name))


class Sqlite:
    """It has no connection to lose. It pauses by counting, and a reader's lock is what fails a commit."""

    callers = 3
    proxy = None
    schema = f"""{PARENTS}
        CREATE TABLE writes (id int, parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED, note, steps)
    """
    statement = f"""
        INSERT INTO writes SELECT ?, iif(column1 = {PARTS}, ?, 1), ?, (
            WITH RECURSIVE steps(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM steps WHERE n < ? * 3e6)
            SELECT count(*) FROM steps)
        FROM (VALUES (1), (2), (3))"""
    returning = "id"
    wide_value = "hex(zeroblob(25000))"

    def __init__(self, folder):
        self._path = folder / "writes.db"
        with self._connect() as connection:
            connection.executescript(self.schema)

    def _connect(self):
        return contextlib.closing(sqlite3.connect(self._path, timeout=60, check_same_thread=False))

    def source(self, impatient):
        # The timeout comes first, since a later pragma may itself wait for a lock.
        pragmas = f"busy_timeout({5 if impatient else 5000})", "foreign_keys(1)", "synchronous(0)"
        return {"type": "sqlite", "database": f"{self._path}?" + "&".join(f"_pragma={p}" for p in pragmas)}

    def running(self):
        return contextlib.nullcontext()

    @contextlib.asynccontextmanager
    async def locked(self):
        with self._connect() as reader:
            await asyncio.to_thread(reader.executescript, "BEGIN; SELECT * FROM parents")
            yield

    def stored(self):
        with self._connect() as connection:
            return dict(connection.execute(COUNTS))
