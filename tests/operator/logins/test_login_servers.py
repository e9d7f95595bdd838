"""No login or session is left behind on a replica, or on a server that the admin Secret has let go of."""

import asyncio
import copy
from contextlib import asynccontextmanager
from dataclasses import replace

import asyncpg
import msgspec
import pytest
from asyncmy.errors import MySQLError

from tests.support.cluster_objects import secret
from tests.support.mysql import running_mysql
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tests.support.rendering import as_objects, database
from tests.support.waiting import eventually
from toolbox_operator import logins
from toolbox_operator.api.kinds import SECRET
from toolbox_operator.api.objects import Object
from toolbox_operator.controller.inventory import Inventory
from toolbox_operator.controller.logins import LoginTasks
from toolbox_operator.logins import lifecycle
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.namespace import render_namespace


@pytest.fixture(scope="module", params=["postgres", "mysql"])
def pair(request):
    """A server and its replica."""
    if request.param == "postgres":
        primary = request.getfixturevalue("postgres")
        with primary.replica() as replica:
            yield primary, replica
        return
    with (
        running_mysql(lambda _: ["--log-bin=binlog", "--server-id=1"]) as primary,
        running_mysql(lambda _: ["--server-id=2"]) as replica,
    ):
        word = "MASTER" if primary.mariadb else "SOURCE"
        [(file, position, *_)] = primary.sql(f"SHOW {'MASTER' if primary.mariadb else 'BINARY LOG'} STATUS")
        settings = {"HOST": primary.host, "PORT": primary.port, "USER": primary.user}
        settings |= {"PASSWORD": primary.password, "LOG_FILE": file, "LOG_POS": position}
        listed = ", ".join(f"{word}_{key} = {value!r}" for key, value in settings.items())
        if primary.mariadb:
            replica.sql(f"CHANGE MASTER TO {listed}; START REPLICA")
        else:
            replica.sql(f"CHANGE REPLICATION SOURCE TO {listed}, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA")
        yield primary, replica


async def test_sessions_on_a_listed_replica_end_too(pair, new_site):
    primary, replica = pair
    site = new_site(primary)
    await site.reconcile(admin=replace(site.request.admin, other_hosts=((replica.host, replica.port),)))
    on_replica = copy.copy(site)
    on_replica.server = replica

    leaked = site.login
    async with on_replica.session():
        await site.reconcile(rotate_token="1")
        assert on_replica.sessions(leaked[0])
        await site.reconcile(rotate_token="2")
        on_replica.wait_until_no_session_is_open(leaked)
    async with on_replica.session():
        await logins.disable(site.store.data, site.request.admin)
        on_replica.wait_until_no_session_is_open()


async def test_a_listed_host_that_is_down_does_not_hold_up_a_rotation(site, monkeypatch, caplog):
    monkeypatch.setattr(lifecycle, "REPLICA_SECONDS", 0.2)
    host, port = site.server.host, free_port()
    await site.reconcile(admin=replace(site.request.admin, other_hosts=((host, port),)))
    assert await site.can_read()
    assert f"at {host}:{port} could not be ended" in caplog.text


class Namespace:
    """Stands in for the API server, which the cluster tests use."""

    def __init__(self):
        self.objects = {}

    async def get(self, kind, namespace, name):
        return self.objects.get(f"{kind.name}/{name}")

    async def list(self, kind, namespace, version):
        return [each for each in self.objects.values() if each.kind == kind.name]

    async def create(self, kind, namespace, fields):
        fields["data"] = {key: value for key, value in fields["data"].items() if value}
        created = msgspec.convert(fields | {"kind": kind.name}, Object)
        self.objects[created.id] = created
        return created

    async def merge(self, kind, namespace, name, fields):
        return await self.create(kind, namespace, fields)

    async def delete(self, kind, target):
        del self.objects[target.id]

    def point_at(self, site, host=None):
        admin, host = site.request.admin, host or site.server.host
        login = {"username": admin.username, "password": admin.password, "sslmode": "disable"}
        address = {"host": host, "port": admin.port, "database": admin.dbname}
        managed = {"managed": {"adminSecretRef": {"name": "admin"}}}
        manifests = [
            secret("admin", "admin", host=host, port=str(admin.port), dbname=admin.dbname, **login),
            database(type=site.request.engine, credentials=managed, **address),
        ]
        self.objects |= {each.id: each for each in as_objects(manifests)}

    @property
    def login(self):
        record = self.objects.get(f"{SECRET.name}/toolbox-login.db")
        return record and "password" in record.data and (record.text("username"), record.text("password"))


@asynccontextmanager
async def operator(namespace, cluster_id):
    """Yields a function that makes a pass, and waits until a login reads on these sites, or does not."""
    async with asyncio.TaskGroup() as group:
        others, inventory = asyncio.all_tasks(), Inventory(namespace, "travel")
        tasks = LoginTasks(namespace, cluster_id, inventory, group, lambda: None)

        async def settle(reads, login=None):
            await inventory.reload()
            rendered = render_namespace([*namespace.objects.values()], Environment(cluster_id=cluster_id))
            tasks.assign(rendered.logins, rendered.disallowed_sources)

            def holds():
                current = login or namespace.login
                if not current:
                    return False
                try:
                    return {site: asyncio.run(site.can_read(login=current)) for site in reads} == reads
                except (AssertionError, OSError, asyncpg.InterfaceError, asyncpg.PostgresError, MySQLError):
                    # The operator has ended the very session that was looking.
                    return False

            await asyncio.to_thread(eventually, holds)

        yield settle
        for task in asyncio.all_tasks() - others:
            task.cancel()


@pytest.mark.parametrize(
    "deleted",
    [["Secret/admin"], ["Secret/admin", "Source/db", "Secret/toolbox-login.db"]],
    ids=["the admin Secret", "the whole namespace"],
)
async def test_deleting_the_admin_secret_disables_the_login(site, deleted):
    namespace = Namespace()
    async with operator(namespace, site.request.database) as settle:
        namespace.point_at(site)
        await settle({site: True})
        login = namespace.login
        async with site.session(login):
            for id in deleted:
                del namespace.objects[id]
            await settle({site: False}, login)
            await asyncio.to_thread(site.wait_until_no_session_is_open, login)
        namespace.point_at(site)
        await settle({site: True})


async def test_a_source_with_a_fault_has_no_login_until_it_is_mended(site):
    namespace = Namespace()
    async with operator(namespace, site.request.database) as settle:
        namespace.point_at(site)
        await settle({site: True})
        namespace.objects["Source/db"].spec["tls"] = {"caSecretRef": {"name": "absent"}}
        await settle({site: False})
        namespace.point_at(site)
        await settle({site: True})


@pytest.fixture(scope="module", params=["postgres", "mysql"])
def two_servers(request):
    with Postgres() if request.param == "postgres" else running_mysql() as second:
        yield request.getfixturevalue(request.param), second


async def test_pointing_the_admin_secret_at_another_server_disables_the_login_on_the_first(
    two_servers, new_site
):
    first, second = map(new_site, two_servers)
    namespace = Namespace()
    async with operator(namespace, first.request.database) as settle:
        namespace.point_at(first)
        await settle({first: True, second: False})
        namespace.point_at(second)
        await settle({first: False, second: True})


async def test_pointing_the_admin_secret_at_another_name_of_its_server_keeps_the_login(site):
    namespace = Namespace()
    async with operator(namespace, site.request.database) as settle:
        namespace.point_at(site)
        await settle({site: True})
        login = namespace.login
        async with site.session(login):
            namespace.point_at(site, host="localhost")
            await settle({})
            await asyncio.to_thread(site.wait_until_no_session_is_open, login)
        await settle({site: True}, login)
