"""A tool is not Ready when the server would refuse its every call, and its tables are the right ones."""

import pytest

from tests.support.drift import watching
from tests.support.engines import ENGINES, ITEMS, sources_with_items, sql_tool
from tests.support.postgres import Postgres

WRITE, READ = "UPDATE items SET stock = 1", "SELECT id FROM items"


def tools_on(engine):
    return sql_tool(engine, "write", WRITE), sql_tool(engine, "read", READ)


async def states(watched, source):
    return {name: each.state for name, each in (await watched.statuses(source)).items()}


async def test_a_write_on_a_standby_is_not_ready_until_it_is_promoted():
    with Postgres() as server:
        database = server.create_database(ITEMS)
        server.write("data/standby.signal", "")
        server.restart()
        source = {"kind": "source", **server.source(database, name="postgres")}
        async with watching(source, *tools_on("postgres")) as watched:
            assert await states(watched, "postgres") == {"write": "failed", "read": "ready"}
            assert "standby" in (await watched.statuses("postgres"))["write"].message
            server.sql("SELECT pg_promote()")
            assert await states(watched, "postgres") == {"write": "ready", "read": "ready"}


async def test_a_write_on_a_read_only_mysql_is_not_ready_until_it_takes_writes(mysql):
    database = mysql.create_database(ITEMS)
    mysql.sql(f"CREATE USER replica IDENTIFIED BY 'replica-secret'; GRANT ALL ON {database}.* TO replica")
    mysql.sql("SELECT 1", user="replica", password="replica-secret")  # MySQL then knows the password.
    source = mysql.source(database, "mysql", user="replica", password="replica-secret")
    async with watching(source, *tools_on("mysql")) as watched:
        mysql.sql("SET GLOBAL read_only = 1")
        try:
            assert await states(watched, "mysql") == {"write": "failed", "read": "ready"}
        finally:
            mysql.sql("SET GLOBAL read_only = 0")
        assert await states(watched, "mysql") == {"write": "ready", "read": "ready"}


async def test_a_write_on_a_sqlite_file_opened_for_reading_is_not_ready(postgres, mysql, tmp_path):
    source = sources_with_items(postgres, mysql, tmp_path)[2]
    source["database"] += "?mode=ro"
    async with watching(source, *tools_on("sqlite")) as watched:
        assert await states(watched, "sqlite") == {"write": "failed", "read": "ready"}


@pytest.mark.parametrize(("kind", "revoked"), [("uuid", "SELECT (note)"), ("macaddr", "SELECT (id, note)")])
async def test_a_revoked_privilege_shows_under_row_policies_with_claims_of_several_types(
    postgres, kind, revoked
):
    user = f"claims_{kind}"
    database = postgres.create_database(f"""
        CREATE ROLE {user} LOGIN PASSWORD 'claims-secret';
        CREATE TABLE notes (id int, note text, org int, owner {kind});
        ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON notes
            USING (org = current_setting('app.org')::int AND owner = current_setting('app.owner')::{kind});
        GRANT SELECT (id, note) ON notes TO {user}""")
    claims = [{"setting": f"app.{name}", "claim": name} for name in ("org", "owner")]
    source = postgres.source(
        database, name="postgres", user=user, password="claims-secret", claimSettings=claims
    )
    corp = {"kind": "authService", "name": "corp", "type": "google", "clientId": "toolbox"}
    tool = sql_tool("postgres", "notes", "SELECT note FROM notes", authRequired=["corp"])
    async with watching({"kind": "source", **source}, corp, tool) as watched:
        assert await states(watched, "postgres") == {"notes": "ready"}
        postgres.sql(f"REVOKE {revoked} ON notes FROM {user}", database)
        assert await states(watched, "postgres") == {"notes": "failed"}


@pytest.mark.parametrize("engine", ENGINES)
async def test_tables_come_with_their_schema_and_a_function_leaves_them_incomplete(
    postgres, mysql, tmp_path, engine
):
    functions = {
        "postgres": "CREATE FUNCTION logged() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM log'",
        "mysql": "CREATE FUNCTION logged() RETURNS int READS SQL DATA RETURN (SELECT count(*) FROM log)",
        "duckdb": "CREATE MACRO logged() AS (SELECT count(*) FROM log)",
    }
    source = sources_with_items(postgres, mysql, tmp_path, **functions)[ENGINES.index(engine)]
    schema = {"postgres": "public", "mysql": source["database"]}.get(engine, "main")
    tools = [
        sql_tool(engine, "plain", "SELECT abs(id) FROM items"),
        sql_tool(engine, "calling", "SELECT logged()"),
    ]
    async with watching(source, *tools[: 1 + (engine in functions)]) as watched:
        await watched.statuses(engine)
        found = watched.runtime.snapshot.sources[engine].verifications
        plain = found["plain"].statement_info
        assert (plain.reads, plain.partial) == ((f"{schema}.items",), False)
        if engine in functions:
            assert found["calling"].statement_info.partial
