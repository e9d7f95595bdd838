"""An exclusion holds while the Source, the schema and other people's grants change."""

import asyncpg
import pytest
from asyncmy.errors import MySQLError

from toolbox_operator import logins

STAFF = (
    "CREATE TABLE staff (id int, password text, name text); INSERT INTO staff VALUES (1, 'hunter2', 'Mike')"
)


@pytest.fixture
async def guarded(site):
    site.as_owner(STAFF)
    await site.reconcile(exclude=site.columns("staff.password"))
    return site


async def readable(site, *columns, table="staff"):
    return [name for name in columns if await site.can(f"SELECT {name} FROM {table}")]


async def test_an_exclusion_reaches_open_sessions_and_can_be_taken_back(site):
    site.as_owner(STAFF)
    await site.reconcile()
    async with site.session() as run:
        assert await run("SELECT password FROM staff") == [("hunter2",)]
        await site.reconcile(exclude=site.columns("staff.password"))
        with pytest.raises((asyncpg.InsufficientPrivilegeError, MySQLError)):
            await run("SELECT password FROM staff")
    assert await readable(site, "id", "password", "name") == ["id", "name"]
    await site.reconcile(exclude=())
    assert await site.can_read("staff")
    assert site.withheld == {}


async def test_an_idle_run_changes_nothing(guarded):
    before = guarded.store.saves
    await guarded.reconcile()
    assert guarded.store.saves == before


async def test_what_is_created_later_is_granted_only_once_it_has_been_looked_at(guarded):
    guarded.as_owner("CREATE VIEW names AS SELECT name FROM staff; ALTER TABLE staff ADD age int")
    assert not await guarded.can_read("names")
    await guarded.reconcile()
    assert await guarded.can_read("names")
    assert await readable(guarded, "age", "password") == ["age"]
    guarded.as_owner("CREATE OR REPLACE VIEW names AS SELECT password AS name FROM staff")
    await guarded.reconcile()
    assert not await guarded.can_read("names")


async def test_a_column_that_a_view_gains_is_never_readable(guarded):
    guarded.as_owner("CREATE VIEW names AS SELECT name FROM staff")
    await guarded.reconcile()
    assert await guarded.can_read("names")
    guarded.as_owner("CREATE OR REPLACE VIEW names AS SELECT name, password FROM staff")
    assert await readable(guarded, "name", "password", "*", table="names") == ["name"]


async def test_a_query_on_a_view_that_is_granted_by_column_can_be_explained(guarded):
    guarded.as_owner("CREATE VIEW listed AS SELECT id FROM hotels")
    await guarded.reconcile()
    assert await guarded.can("EXPLAIN SELECT * FROM listed")


async def test_a_column_that_a_view_gains_is_never_writable(guarded):
    guarded.as_owner("CREATE VIEW listed AS SELECT id FROM hotels")
    await guarded.reconcile(write=(guarded.write("listed", "UPDATE"),))
    assert await guarded.can("UPDATE listed SET id = 1")
    guarded.as_owner("CREATE OR REPLACE VIEW listed AS SELECT id, password FROM staff")
    assert not await guarded.can("UPDATE listed SET password = 'x'")


async def test_a_view_of_a_table_in_an_internal_schema_is_withheld(guarded):
    internal, admin = f"_{guarded.request.database}_internal", guarded.request.admin.username
    guarded.as_owner("CREATE VIEW names AS SELECT name FROM staff")
    guarded.sql(
        f"CREATE SCHEMA {internal};"
        f"CREATE TABLE {internal}.copy AS SELECT password FROM {guarded.main}.staff;"
        f"GRANT SELECT ON {internal}.copy TO {admin}"
    )
    guarded.sql(f"CREATE VIEW {guarded.main}.daily AS SELECT password FROM {internal}.copy")
    await guarded.reconcile()
    assert [await guarded.can_read(view) for view in ("daily", "names")] == [False, True]
    assert guarded.withheld["daily"].endswith("_internal.copy")


async def test_what_an_extension_keeps_in_its_own_schema_is_withheld_but_for_chunks(postgres_site):
    """As TimescaleDB lays out a continuous aggregate, a hypertable's chunk, and a catalog."""
    site = postgres_site
    site.as_owner(
        f"{STAFF}; CREATE SCHEMA series; CREATE TABLE series.materialized AS SELECT password FROM staff;"
        "CREATE VIEW daily AS SELECT password FROM series.materialized;"
        "CREATE TABLE series.chunk () INHERITS (staff);"
        "CREATE TABLE series.catalog (id int); GRANT SELECT ON series.catalog TO PUBLIC"
    )
    site.sql("ALTER EXTENSION plpgsql ADD SCHEMA series; ALTER EXTENSION plpgsql ADD TABLE series.catalog")
    await site.reconcile(exclude=site.columns("staff.password"))
    assert site.withheld == {"staff.password": "is excluded", "daily": "reads series.materialized"}
    assert not await site.can_read("daily")
    assert await readable(site, "name", "password") == ["name"]


async def test_a_dropped_column_takes_its_grant_along(guarded):
    guarded.as_owner("ALTER TABLE staff DROP COLUMN name")
    await guarded.reconcile()
    assert await readable(guarded, "id", "password") == ["id"]


async def test_a_misspelt_column_is_an_error_and_withholds_its_table(site):
    site.as_owner(STAFF)
    with pytest.raises(logins.LoginError, match=r"staff\.pasword matches no column"):
        await site.reconcile(exclude=site.columns("staff.pasword"))
    assert await readable(site, "id", "password") == []
    assert await site.can_read()


async def test_a_renamed_table_is_an_error_and_nothing_is_granted(guarded):
    guarded.as_owner("ALTER TABLE staff RENAME TO people")
    with pytest.raises(logins.LoginError, match="matches no table"):
        await guarded.reconcile()
    assert await readable(guarded, "id", "password", table="people") == []
    await guarded.reconcile(exclude=guarded.columns("people.password"))
    assert await readable(guarded, "id", "password", table="people") == ["id"]


async def test_a_renamed_column_stays_withheld_when_another_takes_its_name(guarded):
    guarded.as_owner(
        "ALTER TABLE staff RENAME COLUMN password TO former; ALTER TABLE staff ADD password text"
    )
    for _ in range(2):
        await guarded.reconcile()
        assert await readable(guarded, "former", "password", "name") == ["name"]
    assert guarded.withheld["staff.former"] == "may be staff.password under a new name"


async def test_excluding_from_a_partition_excludes_from_its_parent(postgres_site):
    site = postgres_site
    site.as_owner(
        "CREATE TABLE a (id int, pin int) PARTITION BY RANGE (id); CREATE TABLE b PARTITION OF a DEFAULT"
    )
    await site.reconcile(exclude=site.columns("b.pin"))
    assert await readable(site, "id", "pin", table="a") == ["id"]


async def test_views_that_borrow_their_owners_rights_are_withheld(postgres_site):
    site = postgres_site
    site.as_owner(STAFF)
    site.sql(
        "CREATE FUNCTION peek() RETURNS text SECURITY DEFINER LANGUAGE sql AS 'SELECT password FROM staff';"
        "REVOKE EXECUTE ON FUNCTION peek FROM PUBLIC;"
        "CREATE VIEW peeking AS SELECT peek(); CREATE VIEW raw AS SELECT stavalues1::text FROM pg_statistic"
    )
    await site.reconcile(exclude=site.columns("staff.password"))
    assert site.withheld.keys() == {"staff.password", "peeking", "raw"}


async def test_a_mysql_view_that_the_admin_cannot_see_into_is_withheld(mysql_site):
    site, hidden = mysql_site, mysql_site.server.create_database()
    site.as_owner(
        f"{STAFF}; CREATE VIEW {hidden}.between AS SELECT password AS p FROM staff;"
        f"CREATE VIEW around AS SELECT p FROM {hidden}.between;"
        f"CREATE VIEW {site.other}.closed AS SELECT password FROM staff;"
        f"REVOKE SHOW VIEW ON {site.other}.* FROM {site.request.admin.username}"
    )
    await site.reconcile(schemas=(site.main, site.other), exclude=site.columns("staff.password"))
    assert "hidden from the admin" in site.withheld["around"]
    assert "SHOW VIEW" in site.withheld[f"{site.other}.closed"]
    assert not await site.can_read("around")


async def assert_exposure_disables_the_login(site, grant, revoke, culprit):
    site.as_owner("CREATE VIEW everything AS SELECT * FROM staff")
    site.sql(grant)
    try:
        async with site.session():
            with pytest.raises(logins.LoginError, match=culprit) as raised:
                await site.reconcile()
            site.wait_until_no_session_is_open()
        assert raised.value.readiness.reason == "ColumnExposed"
        assert not await site.can("SELECT 1")
        assert "enforced" not in site.store.data
    finally:
        site.sql(revoke)
    await site.reconcile()
    assert await readable(site, "id", "password") == ["id"]


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    ("right", "grantee", "culprit"),
    [
        ("SELECT ON staff", "PUBLIC", r"PUBLIC may read public\.staff\.password"),
        ("SELECT ON everything", "PUBLIC", r"PUBLIC may read public\.everything"),
        ("{admin}", "{group}_a", "admin_test"),
        ("pg_read_server_files", "{group}", "pg_read_server_files"),
    ],
)
async def test_a_postgres_right_that_defeats_an_exclusion_disables_the_login(
    guarded, right, grantee, culprit
):
    names = {"group": guarded.grantee, "admin": guarded.request.admin.username}
    if "admin" in right:
        # From version 16 on the admin is a member of the login, and membership cannot go both ways.
        names["admin"] += "_readers"
        guarded.sql("CREATE ROLE {admin}; GRANT SELECT ON staff TO {admin}".format(**names))
    grant, revoke = f"GRANT {right} TO {grantee}", f"REVOKE {right} FROM {grantee}"
    await assert_exposure_disables_the_login(guarded, grant.format(**names), revoke.format(**names), culprit)


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
@pytest.mark.parametrize(("result", "columns"), [("text", "password"), ("SETOF staff", "*")])
async def test_a_function_that_reads_the_column_with_its_owners_rights_disables_the_login(
    guarded, result, columns
):
    create = "CREATE FUNCTION {}() RETURNS {} SECURITY DEFINER LANGUAGE sql AS 'SELECT {} FROM public.staff';"
    functions = create.format("peek", result, columns) + create.format("harmless", "text", "name")
    revoke = "REVOKE EXECUTE ON FUNCTION peek FROM PUBLIC"
    await assert_exposure_disables_the_login(guarded, functions, revoke, r"peek\(\) may reveal public\.staff")


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
async def test_a_function_that_makes_a_temporary_table_is_harmless_only_to_a_read_only_source(guarded):
    guarded.sql(
        "CREATE FUNCTION report() RETURNS SETOF staff SECURITY DEFINER LANGUAGE plpgsql AS"
        " 'BEGIN CREATE TEMPORARY TABLE work (id int); RETURN QUERY TABLE staff; END'"
    )
    await guarded.reconcile(read_only=True)
    async with guarded.session() as run:
        with pytest.raises(asyncpg.ReadOnlySQLTransactionError):
            await run("SELECT report()")
    with pytest.raises(logins.LoginError, match="report"):
        await guarded.reconcile(read_only=False)


@pytest.mark.parametrize("site", ["mysql"], indirect=True)
async def test_a_mysql_role_that_defeats_an_exclusion_disables_the_login(guarded):
    outer, inner = f"outer_{guarded.main}", f"inner_{guarded.main}"
    grant = (
        f"CREATE ROLE {outer}, {inner}; GRANT SELECT (password) ON {guarded.main}.staff TO {inner};"
        f"GRANT {inner} TO {outer}; GRANT {outer} TO {guarded.grantee}"
    )
    await assert_exposure_disables_the_login(
        guarded, grant, f"DROP ROLE {inner}, {outer}", r"may read .*staff\.password"
    )


@pytest.mark.parametrize("site", ["mysql"], indirect=True)
async def test_a_right_of_every_mysql_account_that_defeats_an_exclusion_disables_the_login(guarded):
    right = f"SELECT ON `{guarded.main}%`.*"
    if guarded.server.mariadb:
        grant, revoke = f"GRANT {right} TO PUBLIC", f"REVOKE {right} FROM PUBLIC"
    else:
        grant = f"CREATE ROLE everyone; GRANT {right} TO everyone; SET GLOBAL mandatory_roles = 'everyone'"
        revoke = "SET GLOBAL mandatory_roles = ''; DROP ROLE everyone"
    await assert_exposure_disables_the_login(guarded, grant, revoke, "may read .*everything")
