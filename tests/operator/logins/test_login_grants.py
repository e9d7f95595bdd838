"""A managed login reads what is listed, and can do nothing else."""

import asyncio
import subprocess
from dataclasses import replace

import pytest

from tests.support import mysql as mysql_support
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from toolbox_operator import logins
from toolbox_operator.logins.roles import Owner


async def test_the_login_reads_its_schema_and_nothing_more(site):
    await site.reconcile()
    assert await site.can_read()
    assert not await site.can_read("salaries", site.other)
    for write in (
        "INSERT INTO {}.hotels VALUES (2)",
        "UPDATE {}.hotels SET id = 2",
        "DELETE FROM {}.hotels",
        "TRUNCATE {}.hotels",
        "DROP TABLE {}.hotels",
        "CREATE TABLE {}.extra (id int)",
        "CREATE USER extra",
    ):
        assert not await site.can(write.format(site.main)), write


async def test_a_table_created_later_is_readable_at_once(site):
    await site.reconcile()
    site.as_owner(f"CREATE TABLE {site.main}.later (id int)")
    assert await site.can_read("later")


async def test_what_is_taken_off_the_list_is_revoked(site):
    await site.reconcile(schemas=(site.main, site.other))
    assert await site.can_read("salaries", site.other)
    await site.reconcile(schemas=(), tables=((site.main, "hotels"), (site.main, "guests")))
    site.as_owner(f"CREATE TABLE {site.main}.later (id int)")
    assert not await site.can_read("later")
    assert not await site.can_read("salaries", site.other)
    await site.reconcile(tables=((site.main, "hotels"),))
    assert [await site.can_read(table) for table in ("hotels", "guests")] == [True, False]


async def test_revoking_takes_every_grant_until_the_next_run(site):
    await site.reconcile(schemas=(site.main, site.other))
    await logins.revoke(site.store.data, site.request.admin)
    assert not await site.can_read()
    assert not await site.can_read("salaries", site.other)
    await site.reconcile(schemas=(site.main,))
    assert [await site.can_read(), await site.can_read("salaries", site.other)] == [True, False]


async def test_a_missing_table_is_reported_and_holds_up_nothing_else(site):
    await site.reconcile()
    with pytest.raises(logins.LoginError, match="absent") as raised:
        await site.reconcile(schemas=(), tables=((site.main, "absent"), (site.main, "hotels")))
    assert raised.value.readiness.reason == "GrantFailed"
    assert [await site.can_read(table) for table in ("hotels", "guests")] == [True, False]


async def test_a_name_stays_a_name(site):
    name = "a\"`'; DROP TABLE hotels; --"
    quote = '"' if site.request.engine == "postgres" else "`"
    quoted = quote + name.replace(quote, quote * 2) + quote
    site.as_owner(f"CREATE TABLE {site.main}.{quoted} (id int)")
    await site.reconcile(schemas=(), tables=((site.main, name),))
    assert await site.can_read(quoted)
    await site.reconcile(tables=((site.main, "hotels"),))
    assert [await site.can_read(table) for table in ("hotels", quoted)] == [True, False]


async def test_the_schema_that_holds_password_hashes_is_never_granted(site):
    superuser = replace(site.request.admin, username=site.server.user, password=site.server.password)
    schema, table = ("pg_catalog", "pg_authid") if site.request.engine == "postgres" else ("mysql", "user")
    for wanted in ({"schemas": (site.main, schema)}, {"schemas": (), "tables": ((schema, table),)}):
        with pytest.raises(logins.LoginError, match="belongs to the system"):
            await site.reconcile(admin=superuser, **wanted)
        assert not await site.can_read(table, schema)


async def test_a_role_that_the_operator_did_not_create_is_left_alone(site):
    roles = Owner.of(site.request).new_roles
    site.sql(f"CREATE USER {roles.logins[1]}")
    with pytest.raises(logins.LoginError) as raised:
        await site.reconcile(deletion_policy="Drop")
    assert raised.value.readiness.reason == "RoleConflict"
    with pytest.raises(logins.LoginError):
        await logins.retire(site.store.data, site.request.admin)
    assert site.roles(roles.group) == [roles.logins[1]]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"password": "not-the-password"}, "AdminRefused"),
        ({"port": None}, "Unreachable"),
        ({"sslmode": "require"}, "Unreachable"),
        ({"sslmode": "strict"}, "TlsFailed"),
        ({"sslmode": "verify-ca", "ca": "not a certificate"}, "TlsFailed"),
    ],
    ids=str,
)
async def test_a_fault_of_the_admin_secret_is_reported_without_its_password(site, change, reason):
    admin = replace(site.request.admin, **{key: value or free_port() for key, value in change.items()})
    with pytest.raises(logins.LoginError) as raised:
        await site.reconcile(admin=admin)
    assert raised.value.readiness.reason == reason
    assert admin.password not in str(raised.value)
    assert "password" not in site.store.data


async def test_a_table_of_another_owner_is_reported_until_the_admin_may_grant_it(postgres_site):
    site = postgres_site
    site.sql("CREATE TABLE theirs (id int); CREATE TABLE open (id int); GRANT SELECT ON open TO PUBLIC")
    with pytest.raises(logins.LoginError, match=r"^the admin lacks the right to GRANT [^;]*theirs[^;]*$"):
        await site.reconcile()
    site.sql(f"GRANT SELECT ON theirs TO {site.request.admin.username} WITH GRANT OPTION")
    await site.reconcile()
    assert await site.can_read("theirs")


async def test_moving_to_another_database_revokes_the_first(postgres_site):
    site, first = postgres_site, postgres_site.request
    await site.reconcile()
    second = site.server.create_database()
    site.sql(f"ALTER DATABASE {second} OWNER TO {first.admin.username}")
    await site.reconcile(database=second)
    assert await site.can("SELECT 1")
    site.request = first
    assert not await site.can_read()


async def test_a_database_that_is_closed_to_the_admin_can_be_corrected(postgres_site):
    site, right = postgres_site, postgres_site.request.database
    closed = site.server.create_database()
    site.sql(f"REVOKE CONNECT ON DATABASE {closed} FROM PUBLIC")
    with pytest.raises(logins.LoginError, match=closed):
        await site.reconcile(database=closed)
    await site.reconcile(database=right)
    assert await site.can_read()


async def test_sources_on_one_database_can_be_set_up_at_once(site):
    stores = [type(site.store)() for _ in range(4)]
    requests = [replace(site.request, source=f"source-{n}") for n in range(4)]
    await asyncio.gather(*map(logins.reconcile, requests, stores, [frozenset()] * 4))
    for store in stores:
        assert await site.can_read(login=(store.data["username"], store.data["password"]))


async def test_postgres_never_sees_the_password(postgres_site):
    site = postgres_site
    site.sql(f"ALTER ROLE {site.request.admin.username} SET log_statement = 'all'")
    await site.reconcile()
    assert f"ALTER ROLE {site.login[0]} LOGIN PASSWORD 'SCRAM-SHA-256$" in site.server.log()
    assert site.login[1] not in site.server.log()


async def test_a_grant_on_a_column_is_revoked_like_any_other(site):
    await site.reconcile(schemas=(), tables=((site.main, "hotels"),))
    site.as_owner(f"GRANT SELECT (id), UPDATE (id) ON guests TO {site.grantee}")
    assert await site.can_read("guests")
    await site.reconcile()
    assert not await site.can_read("guests")
    assert not await site.can("UPDATE guests SET id = 1")


async def test_a_grant_to_one_of_the_two_logins_is_revoked(site):
    await site.reconcile(schemas=(), tables=((site.main, "hotels"),))
    site.as_owner(f"GRANT SELECT ON guests TO {site.login[0]}")
    assert await site.can_read("guests")
    await site.reconcile()
    assert [await site.can_read(table) for table in ("hotels", "guests")] == [True, False]


async def edit_that_enables_the_login(site):
    """Checks that the login is disabled, and returns what its message asks of an admin."""
    async with site.session():
        with pytest.raises(logins.LoginError) as raised:
            await site.reconcile()
        site.wait_until_no_session_is_open()
    assert raised.value.readiness.reason == "ExcessRights"
    assert not await site.can("SELECT 1")
    return str(raised.value).partition(": ")[2]


async def test_a_role_granted_by_hand_disables_the_login_until_it_is_revoked(site):
    await site.reconcile(schemas=(), tables=((site.main, "hotels"),))
    readers = f"readers_{site.request.database}"
    site.sql(f"CREATE ROLE {readers}; GRANT SELECT ON {site.main}.guests TO {readers}")
    for grantee in {site.grantee, site.login[0]}:
        site.sql(f"GRANT {readers} TO {grantee}")
        site.sql(await edit_that_enables_the_login(site))
        await site.reconcile()
        assert [await site.can_read(table) for table in ("hotels", "guests")] == [True, False]


async def test_a_grant_that_the_admin_cannot_revoke_disables_the_login(site):
    await site.reconcile()
    site.sql(
        f"CREATE SCHEMA vault_{site.main}; CREATE TABLE vault_{site.main}.codes (id int);"
        f"GRANT SELECT ON vault_{site.main}.codes TO {site.grantee}"
    )
    site.sql(await edit_that_enables_the_login(site))
    await site.reconcile()
    assert await site.can_read()


async def test_a_postgres_login_with_an_attribute_a_table_or_another_database_is_disabled(postgres_site):
    site = postgres_site
    await site.reconcile()
    login, other = site.login[0], site.server.create_database("CREATE TABLE codes (id int)")
    site.sql(f"ALTER ROLE {login} BYPASSRLS; ALTER TABLE private.salaries OWNER TO {login}")
    site.server.sql(f"GRANT SELECT ON codes TO {login}", other)
    assert set((await edit_that_enables_the_login(site)).split("; ")) == {
        f"ALTER ROLE {login} NOBYPASSRLS",
        f"give private.salaries another owner than {login}",
        f"revoke what {login} holds on tables of the database {other}",
    }


async def test_revoking_ends_the_sessions_that_are_open(site):
    await site.reconcile()
    async with site.session() as run:
        assert await run("SELECT id FROM hotels") == [(1,)]
        await logins.revoke(site.store.data, site.request.admin)
        site.wait_until_no_session_is_open()
    assert not await site.can("SELECT 1")


async def test_the_view_of_an_extension_is_passed_over(postgres_site):
    site = postgres_site
    site.sql("CREATE EXTENSION pg_buffercache")
    await site.reconcile()
    assert [await site.can_read(table) for table in ("hotels", "pg_buffercache")] == [True, False]


async def test_another_admin_rotates_or_is_told_the_statement_that_lets_it(postgres_site):
    site, first = postgres_site, postgres_site.request.admin
    await site.reconcile(schemas=(), tables=((site.main, "hotels"),))
    second = replace(first, username=f"{first.username}_2")
    site.sql(f"CREATE ROLE {second.username} LOGIN CREATEROLE PASSWORD $${first.password}$$")
    site.sql(f"GRANT CONNECT ON DATABASE {site.request.database} TO {second.username}")
    before = site.login
    if int(site.sql("SHOW server_version_num")) >= 160000:
        with pytest.raises(logins.LoginError, match="needs CREATEROLE and ADMIN OPTION") as raised:
            await site.reconcile(admin=second, rotate_token="1")
        site.sql(str(raised.value).rpartition(": ")[2])
    await site.reconcile(admin=second, rotate_token="1")
    assert site.login != before
    assert await site.can_read()


@pytest.mark.parametrize("whole", [True, False], ids=["schemas", "tables"])
async def test_mysql_explains_a_query_on_a_view(mysql_site, whole):
    site = mysql_site
    site.as_owner("CREATE VIEW listed AS SELECT id FROM hotels")
    await site.reconcile(
        **{} if whole else {"schemas": (), "tables": ((site.main, "hotels"), (site.main, "listed"))}
    )
    assert await site.can("EXPLAIN SELECT * FROM listed")


async def test_a_mysql_admin_without_show_view_still_makes_a_login(mysql_site):
    site = mysql_site
    site.sql(f"REVOKE SHOW VIEW ON {site.other}.* FROM {site.request.admin.username}")
    await site.reconcile(schemas=(site.other,))
    assert await site.can_read("salaries", site.other)


async def test_a_mysql_server_that_folds_names_is_not_granted_to_again(new_site, monkeypatch):
    monkeypatch.setattr(mysql_support, "SMALL", [*mysql_support.SMALL, "--lower-case-table-names=1"])
    with mysql_support.running_mysql() as server:
        site = new_site(server)
        site.as_owner("CREATE TABLE Orders (Id int, Card int)")
        tables = ((site.main.upper(), "Orders"), (site.main, "Hotels"))
        await site.reconcile(schemas=(), tables=tables, exclude=site.columns("ORDERS.CARD"))
        changes = "SHOW GLOBAL STATUS WHERE variable_name IN ('Com_grant', 'Com_revoke')"
        before = site.sql(changes)
        await site.reconcile()
        assert site.sql(changes) == before
        assert [await site.can(f"SELECT {name} FROM Orders") for name in ("Id", "Card")] == [True, False]


async def test_a_password_that_is_not_hashed_goes_only_over_tls(postgres_site):
    site = postgres_site
    with pytest.raises(logins.LoginError, match="only over TLS"):
        await site.reconcile(admin=replace(site.request.admin, sends_passwords=True))
    assert site.roles(Owner.of(site.request).new_roles.group) == []


async def test_a_password_that_is_not_hashed_reaches_a_server_with_tls(new_site):
    server = Postgres(ssl="on", log_statement="ddl")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=test"
    pair = subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout
    for name in ("server.crt", "server.key"):
        server.write(f"data/{name}", pair)
    with server:
        site = new_site(server)
        await site.reconcile(admin=replace(site.request.admin, sends_passwords=True, sslmode="require"))
        assert f"PASSWORD '{site.login[1]}'" in server.log()
        assert await site.can_read()
