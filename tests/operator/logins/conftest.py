"""A fresh database on each engine, with an admin who is no superuser."""

import asyncio
import itertools
from dataclasses import replace

import asyncmy
import asyncpg
import pytest

from toolbox_operator import logins
from toolbox_operator.render.managed import AdminLogin, LoginRequest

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
            schemas=(self.main,),
            tables=(),
            rotate_every=None,
            rotate_token="",
            deletion_policy="Retain",
        )

    @property
    def login(self):
        return self.store.data["username"], self.store.data["password"]

    async def reconcile(self, in_use=frozenset(), **changes):
        self.request = replace(self.request, **changes)
        return await logins.reconcile(self.request, self.store, in_use)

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
        self.as_owner("CREATE SCHEMA private;" + TABLES.format(self.main, self.other))

    def sql(self, script):
        return self.server.sql(script, self.request.database)

    def as_owner(self, script):
        self.sql(f"SET ROLE {self.request.admin.username}; {script}")

    def roles(self, group):
        return self.server.sql(f"SELECT rolname FROM pg_roles WHERE rolname LIKE '{group}%'").split()

    async def can(self, sql, login=None):
        user, password = login or self.login
        address = {"host": self.server.host, "port": self.server.port, "database": self.request.database}
        try:
            connection = await asyncpg.connect(**address, user=user, password=password)
            try:
                await connection.execute("SET default_transaction_read_only = off")
                await connection.execute(sql)
            finally:
                await connection.close()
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
        self.sql(
            f"CREATE DATABASE {self.main}; CREATE DATABASE {self.other};"
            f"{TABLES.format(self.main, self.other)}"
            f'CREATE USER {admin} IDENTIFIED BY "{ADMIN_PASSWORD}";'
            f"GRANT CREATE USER ON *.* TO {admin}; GRANT SELECT ON mysql.* TO {admin};"
            f"GRANT SELECT ON `site\\_{number}`.* TO {admin} WITH GRANT OPTION;"
            f"GRANT SELECT ON {self.other}.* TO {admin} WITH GRANT OPTION"
        )

    def sql(self, script):
        return self.server.sql(script)

    as_owner = sql

    def roles(self, group):
        return [user for (user,) in self.sql(f"SELECT user FROM mysql.user WHERE user LIKE '{group}%'")]

    async def can(self, sql, login=None):
        user, password = login or self.login
        try:
            await asyncio.to_thread(self.server.sql, sql, user=user, password=password)
        except asyncmy.errors.OperationalError as error:
            assert "denied" in str(error)
            return False
        return True


@pytest.fixture
def postgres_site(postgres):
    return PostgresSite(postgres)


@pytest.fixture
def mysql_site(mysql):
    return MysqlSite(mysql)


@pytest.fixture(params=["postgres", "mysql"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")
