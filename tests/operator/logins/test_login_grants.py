"""A managed login reads what is listed, and can do nothing else."""

import asyncio
from dataclasses import replace

import pytest

from tests.support.ports import free_port
from toolbox_operator import logins
from toolbox_operator.logins.roles import Roles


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
    assert raised.value.reason == "GrantFailed"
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
    roles = Roles.of(site.request)
    site.sql(f"CREATE USER {roles.logins[1]}")
    with pytest.raises(logins.LoginError) as raised:
        await site.reconcile(deletion_policy="Drop")
    assert raised.value.reason == "RoleConflict"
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
        ({"ca": "not a certificate"}, "TlsFailed"),
    ],
    ids=str,
)
async def test_a_fault_of_the_admin_secret_is_reported_without_its_password(site, change, reason):
    admin = replace(site.request.admin, **{key: value or free_port() for key, value in change.items()})
    with pytest.raises(logins.LoginError) as raised:
        await site.reconcile(admin=admin)
    assert raised.value.reason == reason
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
