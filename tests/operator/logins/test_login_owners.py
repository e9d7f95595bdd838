"""A Source keeps its roles under a new cluster id, and a forged record gets nobody else's."""

import copy

import pytest

from toolbox_operator import logins

SHARED = "databases/admin"


def another(site):
    """A second Source on the same database."""
    other = copy.copy(site)
    other.store = type(site.store)()
    return other


@pytest.mark.parametrize("admin_secret", ["admin", SHARED])
async def test_a_source_keeps_its_roles_when_the_operator_is_installed_again(site, admin_secret):
    await site.reconcile(admin_secret=admin_secret)
    login, group = site.login, site.store.data["group"]
    async with site.session() as run:
        await site.reconcile({login[0]}, cluster="second")
        assert await run("SELECT id FROM hotels") == [(1,)]
    assert site.login == login

    await logins.retire(site.store.data, site.request.admin, logins.Owner.of(site.request))
    assert not await site.can_read()
    site.store.data = {}
    await site.reconcile()
    assert site.store.data["group"] == group
    assert await site.can_read()


async def test_a_source_that_was_deleted_between_two_installs_loses_its_login(site):
    await site.reconcile(admin_secret=SHARED)
    owner = logins.Owner("second", site.request.namespace, site.request.source)
    await logins.retire(site.store.data, site.request.admin, owner)
    assert not await site.can_read()


async def test_roles_that_no_password_vouches_for_wait_for_the_statement_in_the_message(site):
    await site.reconcile(admin_secret=SHARED)
    login = site.login
    await logins.disable(site.store.data, site.request.admin)
    with pytest.raises(logins.LoginError, match="another cluster id") as raised:
        await site.reconcile(cluster="second")
    assert not await site.can_read()
    site.sql(str(raised.value).partition("an admin runs: ")[2].partition(";")[0])
    await site.reconcile()
    assert site.login == login
    assert await site.can_read()


async def test_a_record_gets_no_roles_of_another_namespace_even_with_their_password(site):
    await site.reconcile(admin_secret=SHARED)
    forger = another(site)
    forger.store.data = dict(site.store.data)
    await forger.reconcile(namespace="sales", rotate_token="1")
    assert forger.store.data["group"] != site.store.data["group"]

    await logins.retire(site.store.data, site.request.admin, logins.Owner.of(forger.request))
    assert [await site.can_read(), await forger.can_read()] == [True, False]


async def test_a_record_gets_no_roles_of_its_namesake_in_another_cluster(site):
    await site.reconcile(admin_secret=SHARED)
    forger = another(site)
    forger.store.data = site.store.data | {"password": "chosen"}
    with pytest.raises(logins.LoginError, match="another cluster id"):
        await forger.reconcile(cluster="staging")
    assert [await site.can_read(), await forger.can_read()] == [True, False]
