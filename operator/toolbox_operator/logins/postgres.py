"""Managed logins on PostgreSQL. A group holds the grants, and a comment marks each role as the operator's.

Role names hold only letters, digits and underscores, so they need no quotes.
"""

import base64
import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from toolbox_operator.logins import postgres_grants
from toolbox_operator.logins.admin import CONNECT_SECONDS, admin_refused, admin_tls, unreachable
from toolbox_operator.logins.roles import Roles, foreign_role
from toolbox_operator.render.managed import AdminLogin

_MARK = "Managed by toolbox-operator."
_ROLES = """
SELECT rolname, rolcanlogin, shobj_description(oid, 'pg_authid') AS comment
FROM pg_roles WHERE rolname = ANY ($1::text[])
"""
# Two GRANTs on one object at once fail with "tuple concurrently updated", so Sources take turns.
_TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('toolbox-operator grants'))"
_SCRAM_ITERATIONS = 4096


@asynccontextmanager
async def administer(admin: AdminLogin, database: str, roles: Roles) -> AsyncIterator["PostgresRoles"]:
    try:
        try:
            connection = await _connect(admin, database, admin.username, admin.password)
        except (asyncpg.InvalidCatalogNameError, asyncpg.InsufficientPrivilegeError):
            # Roles belong to the whole server, so they can still be retired once their database is gone.
            connection = await _connect(admin, admin.dbname, admin.username, admin.password)
            present = False
        else:
            present = True
        try:
            yield PostgresRoles(connection, admin, database, roles, present=present)
        finally:
            connection.terminate()
    except (OSError, asyncpg.InterfaceError, asyncpg.PostgresConnectionError) as error:
        raise unreachable(admin, str(error) or "it gave no answer") from None
    except asyncpg.PostgresError as error:
        raise admin_refused(error.message, "CREATEROLE and the right to grant") from None


async def _connect(admin: AdminLogin, database: str, user: str, password: str) -> Any:
    tls, context = admin_tls(admin)
    return await asyncpg.connect(
        host=admin.host,
        port=admin.port,
        database=database,
        user=user,
        password=password,
        ssl="prefer" if tls.effective_mode == "prefer" else context or False,
        timeout=CONNECT_SECONDS,
        statement_cache_size=0,
        server_settings={"application_name": "toolbox-operator"},
    )


def scram_verifier(password: str) -> str:
    """What the server stores. Sending it keeps the password out of the server's logs."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, _SCRAM_ITERATIONS)
    client_key, server_key = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = (
        base64.b64encode(part).decode() for part in (salt, hashlib.sha256(client_key).digest(), server_key)
    )
    return "SCRAM-SHA-256${}:{}${}:{}".format(_SCRAM_ITERATIONS, *parts)


class PostgresRoles:
    def __init__(
        self, connection: Any, admin: AdminLogin, database: str, roles: Roles, *, present: bool
    ) -> None:
        self._connection = connection
        self._admin = admin
        self._database = database
        self._roles = roles
        self._database_is_present = present

    async def create_roles(self) -> None:
        group, existing = self._roles.group, await self._existing()
        async with self._transaction():
            for role in (group, *self._roles.logins):
                if role not in existing:
                    await self._connection.execute(f"CREATE ROLE {role}; COMMENT ON ROLE {role} IS '{_MARK}'")
                if role != group and not {role, group} <= existing.keys():
                    await self._connection.execute(f"GRANT {group} TO {role}")

    async def grant_only(self, schemas: Sequence[str], tables: Sequence[tuple[str, str]]) -> list[str]:
        if not self._database_is_present:
            return [f"database {self._database} does not exist, or the admin may not connect to it"]
        await self._existing()
        connection, wanted = self._connection, (self._roles.group, schemas, tables)
        async with self._transaction():
            await connection.execute(_TAKE_TURN)
            statements = await postgres_grants.changes(connection, *wanted)
            for statement in statements:
                with suppress(asyncpg.InsufficientPrivilegeError):
                    async with connection.transaction():
                        await connection.execute(statement)
            # A GRANT that the admin may not make often ends in no more than a warning, so look again.
            left = await postgres_grants.changes(connection, *wanted) if statements else []
            missing = await postgres_grants.missing(connection, schemas, tables)
        return missing + [f"the admin lacks the right to {statement}" for statement in left]

    async def enabled_logins(self) -> set[str]:
        return {role for role, enabled in (await self._existing()).items() if enabled}

    async def enable(self, login: str, password: str) -> None:
        # The setting keeps a plain session from using what PUBLIC may do, such as make temporary tables.
        await self._connection.execute(
            f"ALTER ROLE {login} LOGIN PASSWORD '{scram_verifier(password)}';"
            f"ALTER ROLE {login} SET default_transaction_read_only = on"
        )

    async def disable(self, login: str) -> None:
        await self._connection.execute(f"ALTER ROLE {login} NOLOGIN PASSWORD NULL")

    async def refusal(self, login: str, password: str) -> str:
        try:
            await (await _connect(self._admin, self._database, login, password)).close()
        except asyncpg.PostgresError as error:
            return str(error.message)
        return ""

    async def drop_roles(self) -> None:
        await self.grant_only((), ())
        await self._connection.execute(f"DROP ROLE IF EXISTS {', '.join(self._roles.logins)}")
        await self._connection.execute(f"DROP ROLE IF EXISTS {self._roles.group}")

    async def _existing(self) -> dict[str, bool]:
        """Whether each role that exists can log in."""
        async with self._transaction():
            rows = await self._connection.fetch(_ROLES, [self._roles.group, *self._roles.logins])
        for row in rows:
            if row["comment"] != _MARK:
                raise foreign_role(row["rolname"])
        return {row["rolname"]: row["rolcanlogin"] for row in rows}

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        async with self._connection.transaction():
            # Whoever can create a function in another schema must not have the admin run it.
            await self._connection.execute("SET LOCAL search_path = pg_catalog, pg_temp")
            yield
