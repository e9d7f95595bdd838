"""Status follows the database, on every engine. `benchmarks/drift` judges the same at a larger size."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from tests.support.definitions import parameter, sql_tool
from tests.support.drift import watching
from tests.support.neighbour import ORDERS, neighbour
from tests.support.sql_tools import with_execute_sql
from toolbox_mcp.runtime import live_source

TABLES = {
    "books": ("id", "title", "price", "spare"),
    "loans": ("id", "book", "reader"),
    "notes": ("id", "body"),
}
STATEMENTS = {
    "book": "SELECT title, price FROM books WHERE id = ?",
    "all_notes": "SELECT * FROM notes",
    "readers": "SELECT l.reader, count(*) AS n FROM loans l JOIN books b ON b.id = l.book GROUP BY l.reader",
    "lent": "WITH notes AS (SELECT book FROM loans) SELECT id FROM books JOIN notes ON book = id",
    "shelf": "SELECT title FROM shelf",
    "reprice": "UPDATE books SET price = 5 WHERE id = ?",
    "lend": "INSERT INTO loans (book, reader) VALUES (?, 7)",
    "forget": "DELETE FROM notes WHERE id = ?",
    "twice": "SELECT twice(id) AS n FROM books",
}
COUNT = "SELECT count(*) AS n FROM {{.table}} LIMIT {{.most}}"
TEMPLATE = [parameter("table", allowedValues=["loans", "notes"]), parameter("most", "integer")]


class Engine:
    """A schema that can be built again in place, and the changes that the engine can make to it."""

    key = "int"
    function = drop_function = None
    grantee = ""
    schema = "main."

    def __init__(self, source, admin=None):
        self.type = source["type"]
        self.sources = [source, *with_execute_sql(admin)] if admin else with_execute_sql(source)
        self.admin = admin["name"] if admin else "db"

    def tool(self, name, statement, *parameters, **fields):
        statement = statement.replace("?", "$1") if self.type == "postgres" else statement
        return sql_tool(name, statement, *parameters, type=f"{self.type}-sql", **fields)

    def build(self):
        yield from (f"DROP VIEW IF EXISTS {name}" for name in ("shelf", "moved_view"))
        yield from (f"DROP TABLE IF EXISTS {name}" for name in (*TABLES, "moved"))
        for table, (_, *columns) in TABLES.items():
            yield f"CREATE TABLE {table} (id {self.key}, {', '.join(f'{name} int' for name in columns)})"
        yield "INSERT INTO books (id, title, price) VALUES (1, 2, 3)"
        yield "CREATE VIEW shelf AS SELECT id, title FROM books"
        if self.function:
            yield self.drop_function
            yield self.function
        if self.grantee:
            yield from (f"GRANT {self.rights} ON {name} TO {self.grantee}" for name in (*TABLES, "shelf"))
            yield f"GRANT EXECUTE ON FUNCTION twice TO {self.grantee}"

    def changes(self):
        """Lists of like changes."""
        columns = [(table, name) for table, names in TABLES.items() for name in names[1:]]
        yield [f"ALTER TABLE {table} RENAME TO moved" for table in TABLES]
        yield ["DROP TABLE loans", "DROP TABLE notes"]
        yield [f"ALTER TABLE {table} RENAME COLUMN {name} TO renamed" for table, name in columns]
        yield [f"ALTER TABLE {table} DROP COLUMN {name}" for table, name in columns if name != "title"]
        yield [f"ALTER TABLE {table} ADD COLUMN added int" for table in TABLES]
        yield ["DROP VIEW shelf"]
        if self.function:
            yield [self.drop_function]
        if self.grantee:
            yield [f"REVOKE SELECT ON {name} FROM {self.grantee}" for name in (*TABLES, "shelf")]
            for right, table in (("UPDATE", "books"), ("INSERT", "loans"), ("DELETE", "notes")):
                yield [f"REVOKE {right} ON {table} FROM {self.grantee}"]
            yield [f"REVOKE EXECUTE ON FUNCTION twice FROM {self.grantee}"]

    @asynccontextmanager
    async def watching(self, *tools):
        async with watching(*self.sources, *tools) as watched:

            async def run(*statements):
                for sql in statements:
                    await watched.call(self.admin, sql=sql)

            watched.run = run
            await run(*self.build())
            yield watched


class Postgres(Engine):
    key = "serial"
    function = "CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql AS 'SELECT n * 2'"
    drop_function = "DROP FUNCTION IF EXISTS twice"
    rights = "SELECT, INSERT, UPDATE, DELETE"
    schema = "public."

    def __init__(self, server):
        self.server = server
        self.name = name = server.create_database(
            "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC"
        )
        self.grantee = f"drift_{name}"
        server.sql(f"CREATE ROLE {self.grantee} LOGIN PASSWORD 'reader-secret'")
        login = server.source(name, kind="source", user=self.grantee, password="reader-secret")
        super().__init__(login, server.source(name, kind="source", name="admin"))

    def build(self):
        yield from super().build()
        yield f"GRANT USAGE ON SEQUENCE loans_id_seq TO {self.grantee}"

    def changes(self):
        yield from super().changes()
        yield [f"REVOKE USAGE ON SEQUENCE loans_id_seq FROM {self.grantee}"]


class Mysql(Engine):
    function = "CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC RETURN n * 2"
    drop_function = "DROP FUNCTION IF EXISTS twice"
    rights = "SELECT, INSERT, UPDATE, DELETE"

    def __init__(self, server):
        self.server = server
        self.name = name = server.create_database()
        self.schema, self.grantee = f"{name}.", f"drift_{name}"
        server.sql(
            f"CREATE USER {self.grantee} IDENTIFIED BY 'reader-secret';"
            f"GRANT SHOW VIEW ON {name}.* TO {self.grantee}"
        )
        login = server.source(name, user=self.grantee, password="reader-secret", tls={"mode": "disable"})
        super().__init__(login, server.source(name, name="admin"))


class Duckdb(Engine):
    function = "CREATE MACRO twice(n) AS n * 2"
    drop_function = "DROP MACRO IF EXISTS twice"


@pytest.fixture(params=["postgres", "mysql", "sqlite", "duckdb"])
def engine(request):
    if request.param in ("postgres", "mysql"):
        return {"postgres": Postgres, "mysql": Mysql}[request.param](request.getfixturevalue(request.param))
    source = {"kind": "source", "name": "db", "type": request.param, "database": ":memory:"}
    return Duckdb(source) if request.param == "duckdb" else Engine(source)


@pytest.fixture
def second_application(engine):
    engine.server.sql(ORDERS, engine.name)
    with neighbour(engine.server, engine.name):
        yield


def only(*names):
    return pytest.mark.parametrize("engine", names, indirect=True)


def tools_of(engine):
    """The tools, and the arguments to call each with."""
    statements = {name: sql for name, sql in STATEMENTS.items() if engine.function or name != "twice"}
    tools = [
        engine.tool(name, sql, *[parameter("id", "integer")] * ("?" in sql))
        for name, sql in statements.items()
    ]
    samples = {name: [{"id": 1} if "?" in sql else {}] for name, sql in statements.items()}
    samples["count"] = [{"table": table, "most": 5} for table in ("loans", "notes")]
    return [*tools, engine.tool("count", COUNT, templateParameters=TEMPLATE)], samples


async def test_status_flags_exactly_the_tools_that_a_change_breaks_and_heals(engine):
    tools, samples = tools_of(engine)
    chance, ever_broken = random.Random(15), set()
    async with engine.watching(*tools) as watched:
        for alike in engine.changes():
            for change in chance.sample(alike, min(2, len(alike))):
                assert await watched.judge(samples) == ({}, {})
                await watched.run(change)
                flagged, broken = await watched.judge(samples)
                assert flagged.keys() == broken.keys(), (change, flagged, broken)
                ever_broken |= broken.keys()
                await watched.run(*engine.build())
    assert ever_broken == samples.keys()


async def test_status_names_tables_and_columns_and_checking_stores_nothing(engine):
    tools, _ = tools_of(engine)
    async with engine.watching(*tools) as watched:
        touches = {name: status.touches for name, status in (await watched.statuses()).items()}
        assert not (await watched.call("readers")).items
    books, loans, notes = (engine.schema + name for name in TABLES)
    assert (touches["lent"].reads, touches["lent"].writes) == ((books, loans), ())
    assert (touches["lend"].reads, touches["lend"].writes, touches["lend"].columns) == ((), (loans,), [])
    assert touches["count"].reads == (loans, notes)
    assert [(each.name, each.type.lower()[:3]) for each in touches["book"].columns] == [
        ("title", "int"),
        ("price", "int"),
    ]


@only("sqlite")
async def test_a_template_is_flagged_only_for_a_value_that_never_works(engine):
    tables = parameter("table", allowedValues=["books", "notes"])
    columns = parameter("column", allowedValues=["title", "body"])
    pairs = engine.tool("pairs", "SELECT {{.column}} FROM {{.table}}", templateParameters=[tables, columns])
    yearly = engine.tool("yearly", "SELECT * FROM y{{.n}}", templateParameters=[parameter("n", "integer")])
    async with engine.watching(pairs, yearly) as watched:
        assert {each.state for each in (await watched.statuses()).values()} == {"ready"}
        await watched.run("ALTER TABLE books RENAME COLUMN title TO name")
        message = (await watched.statuses())["pairs"].message
        assert message.startswith("with table = books: ") and "no such column" in message


@only("postgres", "mysql")
async def test_a_locked_table_changes_no_status_and_is_checked_once_it_is_free(engine):
    tools, _ = tools_of(engine)
    async with engine.watching(*tools) as watched:
        await watched.statuses()
        await watched.run("ALTER TABLE notes RENAME COLUMN id TO renamed")
        await watched.statuses()
        if engine.type == "postgres":
            hold = "DO $$ BEGIN LOCK notes; LOCK books; PERFORM pg_sleep(60); END $$"
            held = (
                "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
            )
        else:
            hold = "SELECT SLEEP(60) FROM books"
            held = (
                "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep' AND db = DATABASE()"
            )
        holders = [asyncio.create_task(watched.run(hold))]
        while not (await watched.call("admin", sql=held)).items:
            await asyncio.sleep(0.01)
        if engine.type == "mysql":
            holders.append(asyncio.create_task(watched.run("ALTER TABLE books ADD COLUMN held int")))
            waits = "SELECT 1 FROM information_schema.processlist WHERE state LIKE '%metadata lock'"
            while not (await watched.call("admin", sql=waits)).items:
                await asyncio.sleep(0.01)
        await watched.run("DROP TABLE loans")
        statuses = await watched.statuses()
        assert [statuses[name].state for name in ("book", "forget", "lend")] == ["ready", "failed", "failed"]
        holders[0].cancel()
        await asyncio.wait(holders)
        await watched.run(*engine.build())
        assert {each.state for each in (await watched.statuses()).values()} == {"ready"}


@only("postgres", "mysql")
@pytest.mark.usefixtures("second_application")
async def test_only_the_tools_that_a_change_can_reach_are_checked_again(engine, monkeypatch):
    checked, verify_tool = set(), live_source.verify_tool

    async def note(tool, *rest):
        checked.add(next(name for name, each in live.verifications.items() if each.tool is tool))
        return await verify_tool(tool, *rest)

    async with engine.watching(*tools_of(engine)[0]) as watched:
        live = watched.runtime.snapshot.sources["db"]
        await watched.statuses()
        await watched.run("ALTER TABLE loans ADD COLUMN first int")
        await watched.statuses()
        monkeypatch.setattr(live_source, "verify_tool", note)
        for change, reached in (
            ("CREATE TABLE unread (id int PRIMARY KEY)", set()),
            ("ALTER TABLE loans ADD COLUMN added int", {"readers", "lent", "lend", "count"}),
            ("ALTER TABLE books DROP COLUMN price", {"book", "readers", "lent", "shelf", "reprice", "twice"}),
            ("SELECT 1", set()),
        ):
            checked.clear()
            await watched.run(change)
            await watched.statuses()
            # MySQL shows a function's body only to its owner.
            hidden = {"twice"} if engine.type == "mysql" else set()
            assert checked - hidden == reached - hidden, change


@only("postgres", "mysql")
@pytest.mark.usefixtures("second_application")
async def test_drift_shows_although_the_fingerprint_is_too_costly_to_be_read(engine, monkeypatch):
    async with engine.watching(*tools_of(engine)[0]) as watched:
        await watched.statuses()
        monkeypatch.setattr(live_source.LiveSource, "_is_fingerprint_due", lambda *_: False)
        for change, broken in (
            ("DROP TABLE notes", {"all_notes", "forget", "count"}),
            (f"REVOKE UPDATE ON books FROM {engine.grantee}", {"all_notes", "forget", "count", "reprice"}),
        ):
            await watched.run(change)
            statuses = await watched.statuses()
            assert {name for name, each in statuses.items() if each.state != "ready"} == broken


@only("mysql")
@pytest.mark.usefixtures("second_application")
async def test_a_server_that_lacks_a_catalog_is_ready_and_says_that_it_is_not_watched(engine, monkeypatch):
    monkeypatch.setattr(
        "toolbox_mcp.sources.mysql.verify._ROLES", "(SELECT 1 FROM information_schema.absent)"
    )
    async with engine.watching(engine.tool("notes", "SELECT id FROM notes")) as watched:
        assert await watched.judge({"notes": [{}]}) == ({}, {})
        assert "not watched" in watched.runtime.snapshot.sources["db"].warnings[-1]


@only("mysql")
async def test_a_report_says_which_privilege_it_lacks_until_it_is_granted(engine):
    report = {"kind": "tool", "name": "active", "type": "mysql-list-active-queries", "source": "db"}
    async with engine.watching(report) as watched:
        flagged, broken = await watched.judge({"active": [{}]})
        assert "PROCESS" in flagged["active"]
        # MySQL itself asks for it only once there is a transaction to show.
        assert "PROCESS" in str(broken.get("active")) or not engine.server.mariadb
        await watched.run(f"GRANT PROCESS ON *.* TO {engine.grantee}")
        assert await watched.judge({"active": [{}]}) == ({}, {})


@only("postgres")
async def test_a_null_argument_or_a_blank_claim_hides_no_missing_privilege(engine):
    engine.sources[0]["claimSettings"] = [{"setting": "app.reader", "claim": "reader"}]
    insert = engine.tool("strict", "INSERT INTO strict VALUES (?)", parameter("n", "integer"))
    async with engine.watching(insert, engine.tool("own", "SELECT book FROM loans")) as watched:
        await watched.run(
            "CREATE DOMAIN present AS int NOT NULL",
            "CREATE TABLE strict (n present)",
            "ALTER TABLE loans ENABLE ROW LEVEL SECURITY",
            "CREATE POLICY own ON loans USING (reader = current_setting('app.reader')::int)",
        )
        statuses = await watched.statuses()
        assert "permission denied" in statuses["strict"].message and statuses["own"].state == "ready"
        await watched.run(f"REVOKE SELECT ON loans FROM {engine.grantee}")
        assert "permission denied" in (await watched.statuses())["own"].message


@only("mysql")
async def test_idle_checks_notice_a_right_that_a_role_has_lost(engine):
    login, role = engine.grantee, f"{engine.grantee}_role"
    default = f"SET DEFAULT ROLE {role} {'FOR' if engine.server.mariadb else 'TO'} {login}"
    engine.server.sql(f"CREATE ROLE {role}; GRANT {role} TO {login}; {default}")
    async with engine.watching(engine.tool("clear", "DELETE FROM notes")) as watched:
        await watched.run(f"REVOKE DELETE ON notes FROM {login}")
        for change, state in (
            ("GRANT DELETE ON notes TO", "ready"),
            ("REVOKE DELETE ON notes FROM", "failed"),
        ):
            await watched.run(f"{change} {role}")
            assert (await watched.statuses())["clear"].state == state


@only("postgres")
async def test_a_busy_source_leaves_a_new_tool_pending_and_not_rejected(engine):
    engine.sources[0]["pool"] = {"maxConnections": 1, "acquireTimeout": "10ms"}
    async with watching(engine.sources[0], engine.tool("slow", "SELECT pg_sleep(60)")) as watched:
        live = watched.runtime.snapshot.sources["db"]
        await live.refresh()
        call = asyncio.create_task(watched.call("slow"))
        await asyncio.sleep(0)
        live.verifications.clear()
        status = (await watched.statuses())["slow"]
        assert status.state == "pending" and "busy" in status.warnings[0]
        call.cancel()
        await asyncio.wait([call])


@only("postgres")
async def test_a_full_text_trigger_that_lost_its_column_breaks_only_the_writes_that_fire_it(engine):
    tools = [
        engine.tool("add", "INSERT INTO notes (id) VALUES (1)"),
        engine.tool("clear", "DELETE FROM notes"),
    ]
    samples = {"add": [{}], "clear": [{}]}
    async with engine.watching(*tools) as watched:
        await watched.run(
            "ALTER TABLE notes ADD words tsvector, ADD topic text",
            "CREATE TRIGGER words BEFORE INSERT OR UPDATE ON notes FOR EACH ROW "
            "EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.english', topic)",
        )
        assert await watched.judge(samples) == ({}, {})
        await watched.run("ALTER TABLE notes RENAME topic TO subject")
        flagged, broken = await watched.judge(samples)
        assert flagged.keys() == broken.keys() == {"add"}
        await watched.run("DROP TRIGGER words ON notes")
        assert await watched.judge(samples) == ({}, {})


@only("postgres")
async def test_a_function_written_in_sql_is_followed_into_its_body(engine):
    bodies = {
        "named(wanted int, OUT n int)": "SELECT price FROM books /* é */ WHERE id IN (WANTED, named.wanted)",
        'mixed(int, "Row" notes, id text) RETURNS SETOF int': (
            'SELECT id FROM loans WHERE id = $1 + "Row".body AND book = 1'
        ),
        "nested(OUT n int)": "SELECT named(1)",
        "several(OUT n int)": "CREATE TEMP TABLE t () ON COMMIT DROP; SELECT 1",
        "owners(OUT n int) SECURITY DEFINER": "SELECT id FROM books",
    }
    calls = {"named": "1", "mixed": "1, NULL, ''", "nested": "", "several": "", "owners": ""}
    tools = [engine.tool(name, f"SELECT * FROM {name}({values})") for name, values in calls.items()]
    samples, login = {name: [{}] for name in calls}, engine.grantee
    async with engine.watching(*tools) as watched:
        await watched.run(
            *(f"CREATE FUNCTION {head} LANGUAGE sql AS $${body}$$" for head, body in bodies.items()),
            f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO {login}",
        )
        for change, expected in (
            ("SELECT 1", set()),
            ("ALTER TABLE loans RENAME book TO volume", {"mixed"}),
            (f"REVOKE SELECT ON books FROM {login}", {"mixed", "named", "nested"}),
            (f"GRANT SELECT ON books TO {login}", {"mixed"}),
            (f"REVOKE EXECUTE ON FUNCTION named FROM {login}", {"mixed", "named", "nested"}),
        ):
            await watched.run(change)
            flagged, broken = await watched.judge(samples)
            assert flagged.keys() == broken.keys() == expected, (change, flagged, broken)
        assert 'in the function mixed: column "book" does not exist' in flagged["mixed"]


@only("duckdb")
async def test_a_file_that_a_tool_reads_is_followed_too(engine, tmp_path):
    path = tmp_path / "sales.csv"
    source = engine.sources[0] | {"allowedDirectories": [str(tmp_path)]}
    async with watching(source, engine.tool("sales", f"SELECT total FROM '{path}'")) as watched:
        for header, state in (("total", "ready"), ("amount", "failed"), ("total", "ready")):
            path.write_text(f"id,{header}\n1,2\n")
            assert (await watched.statuses())["sales"].state == state
