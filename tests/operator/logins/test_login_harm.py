"""A managed login over many partitions harms neither the database nor the operator."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest

from tests.support.neighbour import neighbour
from tests.support.postgres import Postgres
from toolbox_operator import logins
from toolbox_operator.logins.postgres import batches, grants
from toolbox_operator.logins.postgres.batches import BATCH_SIZE

PARTITIONS = 600
FEW_LOCKS = {"max_locks_per_transaction": "10", "max_connections": "10", "log_statement": "all"}


def partitioned(count):
    return (
        "CREATE TABLE events (id int, total int, ssn int) PARTITION BY LIST (id);"
        + "".join(f"CREATE TABLE events_{n} PARTITION OF events FOR VALUES IN ({n});" for n in range(count))
        + "INSERT INTO events VALUES (0, 0);"
    )


def readable_partitions(site, column="id"):
    may_read = f"has_column_privilege('{site.grantee}', oid, '{column}', 'SELECT')"
    return int(site.sql(f"SELECT count(*) FROM pg_class WHERE relispartition AND {may_read}"))


def second_application(site, pooler=None):
    return neighbour(site.server, site.request.database, pooler, "events_0")


async def test_partitions_are_granted_and_lose_a_column_in_few_trips_beside_a_small_lock_table(new_site):
    with Postgres(**FEW_LOCKS) as server:
        site = new_site(server)
        site.as_owner(partitioned(PARTITIONS))
        trips = PARTITIONS // BATCH_SIZE + 1
        with server.pgbouncer() as pooler, second_application(site, pooler):
            await site.reconcile()
            assert readable_partitions(site, "ssn") == PARTITIONS
            assert server.log().count("statement: DO ") == trips
            await site.reconcile(exclude=site.columns("events.ssn"))
        assert (readable_partitions(site), readable_partitions(site, "ssn")) == (PARTITIONS, 0)
        assert server.log().count("statement: DO ") == 3 * trips
        assert "out of shared memory" not in server.log()


async def test_a_run_that_is_cut_short_keeps_its_batches(postgres_site, monkeypatch):
    site, sent = postgres_site, []
    site.as_owner(partitioned(3 * BATCH_SIZE))

    async def attempt(connection, changes):
        sent.append(changes)
        if len(sent) == 3:
            raise asyncio.CancelledError
        await batches.attempt(connection, changes)

    monkeypatch.setattr(grants, "attempt", attempt)
    with pytest.raises(asyncio.CancelledError):
        await site.reconcile()
    assert BATCH_SIZE < readable_partitions(site) < 3 * BATCH_SIZE
    await site.reconcile()
    assert (readable_partitions(site), len(sent)) == (3 * BATCH_SIZE, 5)


async def test_an_exclusion_that_is_cut_short_again_and_again_is_finished(postgres_site, monkeypatch):
    site, sent = postgres_site, []
    site.as_owner(partitioned(3 * BATCH_SIZE))
    await site.reconcile()

    async def attempt(connection, changes):
        sent.append(changes)
        if len(sent) % 3 == 0:
            raise asyncio.CancelledError
        await batches.attempt(connection, changes)

    monkeypatch.setattr(grants, "attempt", attempt)
    with second_application(site):
        for _ in range(8):
            with suppress(asyncio.CancelledError):
                await site.reconcile(exclude=site.columns("events.ssn"))
    assert (readable_partitions(site), readable_partitions(site, "ssn")) == (3 * BATCH_SIZE, 0)
    assert site.withheld["events.ssn"] == "is excluded"


async def test_a_grant_that_is_passed_on_to_a_withheld_table_is_never_committed(postgres_site, monkeypatch):
    site, seen = postgres_site, []
    site.as_owner(partitioned(BATCH_SIZE))
    site.sql("ALTER EXTENSION plpgsql ADD TABLE private.salaries")

    async def attempt(connection, changes):
        await batches.attempt(connection, changes)
        if "GRANT" in changes[0]:
            seen.append(site.sql(f"SELECT has_table_privilege('{site.grantee}', 'events_0', 'SELECT')"))
            await connection.execute(f"GRANT SELECT ON public.events_0 TO {site.grantee}")

    monkeypatch.setattr(grants, "attempt", attempt)
    with pytest.raises(logins.LoginError, match="lacks the right"):
        await site.reconcile(exclude=site.columns("events.ssn"))
    assert seen == ["f", "f"]


async def test_nothing_is_planned_again_until_the_catalogs_change(postgres_site, monkeypatch):
    site, plans, plan_grants = postgres_site, [], grants.plan_grants
    site.as_owner(partitioned(2))
    monkeypatch.setattr(grants, "plan_grants", lambda *given: plans.append(1) or plan_grants(*given))
    for _ in range(3):
        await site.reconcile(exclude=site.columns("events.ssn"))
    withheld = site.withheld
    plans.clear()
    site.as_owner("INSERT INTO events VALUES (1, 1); CREATE TEMP TABLE aside (id int)")
    await site.reconcile()
    assert (plans, site.withheld) == ([], withheld)
    site.as_owner("GRANT SELECT (ssn) ON events_1 TO PUBLIC")
    with pytest.raises(logins.LoginError, match=r"PUBLIC may read public\.events_1\.ssn"):
        await site.reconcile()


async def test_an_error_that_is_not_about_rights_asks_for_none(postgres_site):
    postgres_site.sql(
        "CREATE FUNCTION fail() RETURNS event_trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE out_of_memory USING MESSAGE = 'out of shared memory', HINT = 'Raise it.'; END $$;"
        "CREATE EVENT TRIGGER fail ON ddl_command_start WHEN TAG IN ('GRANT') EXECUTE FUNCTION fail()"
    )
    with pytest.raises(logins.LoginError, match=r"out of shared memory; Raise it\.$"):
        await postgres_site.reconcile()


async def test_temporary_files_are_limited_where_the_admin_may_and_has_not_chosen_a_limit(postgres_site):
    site = postgres_site

    async def limit_after_reconciling(**changes):
        await site.reconcile(**changes)
        async with site.session() as run:
            return (await run("SHOW temp_file_limit"))[0][0]

    assert await limit_after_reconciling() == "-1"
    superuser = replace(site.request.admin, username=site.server.user, password=site.server.password)
    assert await limit_after_reconciling(admin=superuser) == "1GB"
    site.sql(f"ALTER ROLE {site.login[0]} SET temp_file_limit = '5GB'")
    assert await limit_after_reconciling() == "5GB"
