"""Rotation never takes away a login that a pod uses, wherever it is interrupted."""

import itertools
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest

from toolbox_mcp.sources.mysql.driver.wire import MysqlWire
from toolbox_operator import logins


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step, store):
    """Stop just before the step-th statement or save. Yields a list that holds an item if that happened."""
    steps, killed = itertools.count(), []

    def counted(action):
        async def run(*arguments, **keywords):
            if killed or next(steps) == step:
                killed.append(step)
                raise Killed
            return await action(*arguments, **keywords)

        return run

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for owner, name in ((store, "save"), (MysqlWire, "fetch"), (asyncpg.Connection, "execute")):
            patch.setattr(owner, name, counted(getattr(owner, name)))
        yield killed


def age(site, **time):
    site.store.data["rotated_at"] = (datetime.now(UTC) - timedelta(**time)).isoformat()


async def test_an_idle_run_saves_nothing(site):
    await site.reconcile()
    before = site.store.saves, site.login
    assert await site.reconcile() == 60
    assert (site.store.saves, site.login) == before


async def test_an_idle_run_changes_nothing_in_the_database(site):
    def changes():
        if site.request.engine == "postgres":
            catalogs = "pg_authid", "pg_auth_members", "pg_shdescription", "pg_class", "pg_attribute"
            return [site.sql(f"SELECT max(xmin::text::int8) FROM {each}") for each in catalogs]
        counters = "'Com_grant', 'Com_revoke', 'Com_alter_user', 'Com_rename_user', 'Com_kill'"
        return site.sql(f"SHOW GLOBAL STATUS WHERE variable_name IN ({counters})")

    site.as_owner("CREATE VIEW listed AS SELECT id FROM hotels")
    await site.reconcile(admin_secret="databases/admin", exclude=site.columns("guests.id"))
    before = changes()
    await site.reconcile()
    assert changes() == before


async def test_two_logins_take_turns_when_the_annotation_changes(site):
    await site.reconcile()
    history = [site.login]
    for token in "123":
        await site.reconcile({site.login[0]}, rotate_token=token)
        history.append(site.login)
        assert [await site.can_read(login=login) for login in history[-2:]] == [True, True]
    assert [user[-1] for user, _ in history] == list("abab")
    assert [await site.can_read(login=login) for login in history[:2]] == [False, False]


async def test_rotation_waits_until_every_pod_has_the_current_login(site):
    await site.reconcile()
    first = site.login
    await site.reconcile(rotate_token="1")
    second = site.login
    age(site, days=1)
    for in_use in (None, {first[0]}, {first[0], second[0]}):
        assert await site.reconcile(in_use, rotate_token="2", rotate_every=60.0) > 0
        assert site.login == second
        assert await site.can_read(login=first)
    await site.reconcile({second[0]})
    assert site.login != second


async def test_rotation_follows_the_schedule(site):
    await site.reconcile(rotate_every=3600.0)
    first = site.login
    age(site, minutes=59, seconds=10)
    assert 0 < await site.reconcile() <= 50
    assert site.login == first
    age(site, minutes=61)
    await site.reconcile()
    assert site.login != first


async def test_the_previous_login_is_disabled_a_while_after_the_pods_have_left_it(site):
    await site.reconcile()
    previous = site.login
    await site.reconcile(rotate_token="1")
    await site.reconcile({site.login[0]})
    assert await site.can_read(login=previous)
    age(site, minutes=3)
    await site.reconcile({site.login[0]})
    assert [await site.can_read(login=login) for login in (previous, site.login)] == [False, True]


async def test_rotating_twice_ends_the_sessions_of_a_leaked_password(site):
    await site.reconcile()
    leaked = site.login
    async with site.session() as run:
        await site.reconcile(rotate_token="1")
        assert await run("SELECT id FROM hotels") == [(1,)]
        async with site.session() as run_in_pod:
            await site.reconcile({site.login[0]}, rotate_token="2")
            site.wait_until_no_session_is_open(leaked)
            assert await run_in_pod("SELECT id FROM hotels") == [(1,)]


async def test_disabling_the_previous_login_ends_its_sessions(site):
    await site.reconcile()
    previous = site.login
    async with site.session():
        await site.reconcile(rotate_token="1")
        age(site, minutes=3)
        await site.reconcile({site.login[0]})
        site.wait_until_no_session_is_open(previous)


async def test_restoring_a_password_that_someone_changed_ends_their_session(site):
    await site.reconcile()
    async with site.session() as run:
        if site.request.engine == "postgres":
            await run("SET default_transaction_read_only = off")
            await run("ALTER ROLE CURRENT_USER PASSWORD 'mine'")
        else:
            await run("SET PASSWORD = " + ("PASSWORD('mine')" if site.server.mariadb else "'mine'"))
        await site.reconcile()
        site.wait_until_no_session_is_open()
    assert await site.can_read()


async def test_an_open_transaction_on_its_own_role_does_not_save_a_postgres_session(postgres_site):
    site = postgres_site
    await site.reconcile()
    async with site.session() as run:
        await run("BEGIN READ WRITE")
        await run("ALTER ROLE CURRENT_USER PASSWORD 'mine'")
        await logins.disable(site.store.data, site.request.admin)
        site.wait_until_no_session_is_open()
    assert not await site.can("SELECT 1")


async def test_a_login_outlasts_an_outage_of_weeks_and_then_expires_until_it_is_renewed(site):
    await site.reconcile()
    for _ in range(2):
        site.pass_days(site.login[0], 29)
        assert await site.can_read()
        await site.reconcile()
    site.pass_days(site.login[0], 31)
    assert not await site.can_read()
    await site.reconcile()
    assert await site.can_read()


async def test_an_interruption_at_any_step_of_a_rotation_loses_no_access(site):
    await site.reconcile()
    for step in itertools.count():
        in_pods = site.login
        with killed_at(step, site.store) as killed:
            await site.reconcile({in_pods[0]}, rotate_token=f"step-{step}")
        assert await site.can_read(login=site.login)
        await site.reconcile({in_pods[0]})
        assert site.login[0] != in_pods[0]
        assert [await site.can_read(login=login) for login in (in_pods, site.login)] == [True, True]
        if not killed:
            break
    assert step > 5


async def test_an_interruption_at_any_step_of_the_first_set_up_is_mended(site):
    for step in itertools.count():
        with killed_at(step, site.store) as killed:
            await site.reconcile(source=f"source-{step}", deletion_policy="Drop")
        await site.reconcile()
        assert await site.can_read()
        await logins.retire(site.store.data, site.request.admin)
        site.store.data = {}
        if not killed:
            break
    assert step > 5


async def test_a_lost_record_does_not_disturb_the_login_that_pods_use(site):
    await site.reconcile()
    in_pods, site.store.data = site.login, {}
    await site.reconcile({in_pods[0]})
    assert [await site.can_read(login=login) for login in (in_pods, site.login)] == [True, True]


async def test_a_login_that_was_dropped_comes_back_with_its_password(site):
    await site.reconcile()
    login = site.login
    site.sql(f"DROP USER {login[0]}")
    await site.reconcile({login[0]})
    assert await site.can_read(login=login)


async def test_retain_disables_the_logins_and_a_recreated_source_finds_them(site):
    await site.reconcile()
    first = site.login
    await site.reconcile(rotate_token="1")
    await logins.retire(site.store.data, site.request.admin)
    assert [await site.can_read(login=login) for login in (first, site.login)] == [False, False]
    assert len(site.roles(site.store.data["group"])) == 3
    site.store.data = {}
    await site.reconcile()
    assert site.login[0] == first[0]
    assert await site.can_read()


async def test_drop_removes_every_role(site):
    await site.reconcile()
    await site.reconcile(deletion_policy="Drop")
    for _ in range(2):
        await logins.retire(site.store.data, site.request.admin)
    assert site.roles(site.store.data["group"]) == []


async def test_a_record_that_names_another_role_does_not_get_its_password_set(site):
    await site.reconcile()
    site.store.data |= {"username": site.request.admin.username, "password": "chosen"}
    await site.reconcile()
    assert site.login[0].startswith(site.store.data["group"])
    assert not await site.can("SELECT 1", (site.request.admin.username, "chosen"))


async def test_changing_the_type_of_a_source_leaves_no_login_behind(mysql_site):
    site = mysql_site
    await site.reconcile()
    login = site.login
    with pytest.raises(logins.LoginError):
        await site.reconcile(engine="postgres")
    assert not await site.can("SELECT 1", login)
