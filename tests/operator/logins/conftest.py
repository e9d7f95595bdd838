"""A fresh database on each engine, with an admin who is no superuser."""

import itertools
import json
import re
from contextlib import asynccontextmanager, suppress
from dataclasses import fields, replace

import asyncmy
import asyncpg
import pytest

from tests.support.postgres import Postgres
from tests.support.waiting import eventually
from toolbox_operator import logins
from toolbox_operator.render.managed import Access, AdminLogin, LoginRequest, QualifiedName, WriteGrant

ADMIN_PASSWORD = "admin's pässword"
TABLES = """
CREATE TABLE {0}.hotels (id int); INSERT INTO {0}.hotels VALUES (1);
CREATE TABLE {0}.guests (id int); CREATE TABLE {1}.salaries (id int);
"""
numbers = itertools.count()


class MemoryStore:
    """Stands in for the Secret, which the cluster tests use."""

    def __init__(self):
        self.data = {}
        self.saves = 0

    async def save(self, data):
        self.data = dict(data)
        self.saves += 1


class Site:
    """`main` and `other` are schemas, and `request` asks for `main`."""

    def __init__(self, server, engine, database, admin):
        self.server = server
        self.store = MemoryStore()
        self.request = LoginRequest(
            cluster="test",
            namespace=database,
            source="my-hotels",
            engine=engine,
            admin_secret="admin",
            admin=AdminLogin(server.host, server.port, database, admin, ADMIN_PASSWORD),
            database=database,
            access=Access(schemas=(self.main,)),
            rotate_every=None,
            rotate_token="",
            deletion_policy="Retain",
        )

    @property
    def login(self):
        return self.store.data["username"], self.store.data["password"]

    async def reconcile(self, in_use=frozenset(), **changes):
        """`changes` are fields of the request or of its access."""
        access = {key.name: changes.pop(key.name) for key in fields(Access) if key.name in changes}
        self.request = replace(self.request, access=replace(self.request.access, **access), **changes)
        return await logins.reconcile(self.request, self.store, in_use)

    def columns(self, *names):
        return tuple(QualifiedName(self.main, *name.split(".")) for name in names)

    def write(self, table, *privileges, columns=()):
        return WriteGrant((self.main, table), privileges, columns)

    @property
    def withheld(self):
        listed = json.loads(self.store.data.get("withheld", "[]"))
        return {
            each["name"].removeprefix(f"{self.main}."): each["reason"].replace(f"{self.main}.", "")
            for each in listed
        }

    @property
    def grantee(self):
        return self.store.data["group" if self.request.engine == "postgres" else "username"]

    def wait_until_no_session_is_open(self, login=None):
        eventually(lambda: not self.sessions((login or self.login)[0]))

    async def can_read(self, table="hotels", schema=None, login=None):
        return await self.can(f"SELECT * FROM {schema or self.main}.{table}", login)


class PostgresSite(Site):
    main, other = "public", "private"

    def __init__(self, server):
        database = server.create_database()
        admin = f"admin_{database}"
        super().__init__(server, "postgres", database, admin)
        self.sql(
            f"CREATE ROLE {admin} LOGIN CREATEROLE PASSWORD $${ADMIN_PASSWORD}$$;"
            f"ALTER DATABASE {database} OWNER TO {admin}; REVOKE CONNECT ON DATABASE {database} FROM PUBLIC"
        )
        # As it is from version 15 on.
        self.sql(f"REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT CREATE ON SCHEMA public TO {admin}")
        self.as_owner("CREATE SCHEMA private;" + TABLES.format(self.main, self.other))

    def sql(self, script):
        return self.server.sql(script, self.request.database)

    def as_owner(self, script):
        self.sql(f"SET ROLE {self.request.admin.username}; {script}")

    def sessions(self, user):
        return self.sql(f"SELECT pid FROM pg_stat_activity WHERE usename = '{user}'")

    def pass_days(self, user, days):
        until = self.sql(
            f"SELECT rolvaliduntil - interval '{days} days' FROM pg_roles WHERE rolname = '{user}'"
        )
        self.sql(f"ALTER ROLE {user} VALID UNTIL '{until}'")

    def roles(self, group):
        return self.server.sql(f"SELECT rolname FROM pg_roles WHERE rolname LIKE '{group}%'").split()

    @asynccontextmanager
    async def session(self, login=None):
        """Yields a function that returns a statement's rows."""
        user, password = login or self.login
        address = {"host": self.server.host, "port": self.server.port, "database": self.request.database}
        connection = await asyncpg.connect(**address, user=user, password=password, statement_cache_size=0)

        async def run(sql):
            return [tuple(row) for row in await connection.fetch(sql)]

        try:
            yield run
        finally:
            connection.terminate()

    async def can(self, sql, login=None):
        try:
            async with self.session(login) as run:
                await run("SET default_transaction_read_only = off")
                await run(sql)
        except (asyncpg.InsufficientPrivilegeError, asyncpg.InvalidAuthorizationSpecificationError):
            return False
        return True


class MysqlSite(Site):
    def __init__(self, server):
        # As a pattern the first name would match the second.
        number = next(numbers)
        self.main, self.other = f"site_{number}", f"sitex{number}"
        admin = f"admin_{number}"
        super().__init__(server, "mysql", self.main, admin)
        if not server.mariadb:
            # MySQL asks for the password itself, and this server has no TLS.
            self.request = replace(self.request, admin=replace(self.request.admin, sslmode="disable"))
        self.sql(
            f"CREATE DATABASE {self.main}; CREATE DATABASE {self.other};"
            f"{TABLES.format(self.main, self.other)}"
            f'CREATE USER {admin} IDENTIFIED BY "{ADMIN_PASSWORD}";'
            f"GRANT CREATE USER ON *.* TO {admin}; GRANT SELECT ON mysql.* TO {admin};"
            "GRANT SELECT, SHOW VIEW, INSERT, UPDATE, DELETE"
            f" ON `site\\_{number}`.* TO {admin} WITH GRANT OPTION;"
            f"GRANT SELECT, SHOW VIEW ON {self.other}.* TO {admin} WITH GRANT OPTION"
        )

    def sql(self, script):
        return self.server.sql(script)

    def as_owner(self, script):
        return self.server.sql(script.strip(), self.main)

    def sessions(self, user):
        return self.sql(f"SELECT id FROM information_schema.processlist WHERE user = '{user}'")

    def pass_days(self, user, days):
        if self.server.mariadb:
            key = "priv, '$.password_last_changed'"
            change = (
                f"global_priv SET priv = json_set({key}, cast(json_value({key}) AS SIGNED) - {days * 86400})"
            )
        else:
            change = f"user SET password_last_changed = password_last_changed - INTERVAL {days} DAY"
        self.sql(f"UPDATE mysql.{change} WHERE user = '{user}'; FLUSH PRIVILEGES")

    def roles(self, group):
        return [user for (user,) in self.sql(f"SELECT user FROM mysql.user WHERE user LIKE '{group}%'")]

    @asynccontextmanager
    async def session(self, login=None):
        user, password = login or self.login
        address = {"host": self.server.host, "port": self.server.port, "allow_public_key_retrieval": True}
        connection = await asyncmy.connect(**address, user=user, password=password, autocommit=True)

        async def run(sql):
            async with connection.cursor() as cursor:
                await cursor.execute(sql)
                return list(await cursor.fetchall())

        try:
            with suppress(asyncmy.errors.OperationalError):
                await run(f"USE {self.main}")
            yield run
        finally:
            connection.close()

    async def can(self, sql, login=None):
        try:
            async with self.session(login) as run:
                await run(sql)
        except asyncmy.errors.OperationalError as error:
            # For some names, MySQL 8.4 refuses an unknown account by saying that its plugin is not loaded.
            assert re.search("denied|No database selected|expired|must SET PASSWORD|not loaded", str(error))
            return False
        return True


@pytest.fixture(scope="session")
def new_site():
    """`new_site(server)`, for a server or a scope that the other fixtures do not offer."""
    return lambda server: (PostgresSite if isinstance(server, Postgres) else MysqlSite)(server)


@pytest.fixture
def postgres_site(postgres):
    return PostgresSite(postgres)


@pytest.fixture
def mysql_site(mysql):
    return MysqlSite(mysql)


@pytest.fixture(params=["postgres", "mysql"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")
