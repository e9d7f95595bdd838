"""A Source's roles. A group holds the grants, and a comment marks each role as the operator's.

Role names hold only letters, digits and underscores, so they need no quotes.
"""

import asyncio
import base64
import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from toolbox_mcp.facade.logins import connect_postgres
from toolbox_operator.api.readiness import GRANT_FAILED, TLS_FAILED
from toolbox_operator.logins.admin import CONNECT_SECONDS, admin_refused, admin_tls, unreachable
from toolbox_operator.logins.grants import Granted
from toolbox_operator.logins.plan import Marks
from toolbox_operator.logins.postgres.grants import grant_only
from toolbox_operator.logins.roles import LoginError, Roles, foreign_role
from toolbox_operator.render.managed import Access, AdminLogin

_MARK = "Managed by toolbox-operator."
_ROLES = """
SELECT rolname, rolcanlogin, shobj_description(oid, 'pg_authid') AS comment
FROM pg_roles WHERE rolname = ANY ($1::text[])
"""
# The setting keeps a plain session from using what PUBLIC may do, such as make temporary tables.
_READ_ONLY = "default_transaction_read_only"
_MISCONFIGURED = f"""
SELECT rolname, rolcanlogin FROM pg_roles
WHERE rolname = ANY ($1::text[]) AND $2 <> coalesce('{_READ_ONLY}=on' = ANY (rolconfig), false)
"""
# From version 16 on, CREATEROLE covers only the roles on which its holder has this option.
_NOT_ADMINISTERED = """
SELECT string_agg(rolname, ', ' ORDER BY rolname), quote_ident(current_user) FROM pg_catalog.pg_roles
WHERE rolname = ANY ($1::text[]) AND NOT pg_catalog.pg_has_role(oid, 'MEMBER WITH ADMIN OPTION')
"""
_END_SESSIONS = """
SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
WHERE usename = session_user AND pid <> pg_catalog.pg_backend_pid()
"""
# Two GRANTs on one object at once fail with "tuple concurrently updated", so Sources take turns.
_TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('toolbox-operator grants'))"
_SCRAM_ITERATIONS = 4096


@asynccontextmanager
async def administer(admin: AdminLogin, database: str, roles: Roles) -> AsyncIterator["PostgresRoles"]:
    if admin.sends_passwords and admin_tls(admin)[0].effective_mode in ("disable", "prefer"):
        advice = "set sslmode in the admin Secret to require, verify-ca or verify-full"
        raise LoginError(TLS_FAILED, f"a password that is not hashed is sent only over TLS; {advice}")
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
        except asyncpg.InsufficientPrivilegeError as error:
            if connection.get_server_version().major >= 16:
                names, user = await connection.fetchrow(_NOT_ADMINISTERED, [roles.group, *roles.logins])
                if names:
                    needs = f"CREATEROLE and ADMIN OPTION: GRANT {names} TO {user} WITH ADMIN OPTION"
                    raise admin_refused(error.message, needs) from None
            raise
        finally:
            connection.terminate()
    except (OSError, asyncpg.InterfaceError, asyncpg.PostgresConnectionError) as error:
        raise unreachable(admin, str(error) or "it gave no answer") from None
    except asyncpg.PostgresError as error:
        raise admin_refused(error.message, "CREATEROLE and the right to grant") from None


async def _connect(admin: AdminLogin, database: str, user: str, password: str) -> Any:
    tls, context = admin_tls(admin)
    async with asyncio.timeout(CONNECT_SECONDS):
        return await connect_postgres(
            admin.host,
            admin.port,
            user,
            password,
            database,
            {"application_name": "toolbox-operator"},
            tls=context,
            tls_optional=tls.effective_mode == "prefer",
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

    async def grant_only(self, access: Access, marks: Marks) -> Granted:
        if not self._database_is_present:
            problem = f"database {self._database} does not exist, or the admin may not connect to it"
            raise LoginError(GRANT_FAILED, problem)
        await self._existing()
        async with self._transaction():
            await self._connection.execute(_TAKE_TURN)
            granted = await grant_only(self._connection, self._roles, access, marks)
        if access.named_schemas:
            granted.outdates_sessions = await self._start_sessions(read_only=not access.write)
        return granted

    async def revoke_all(self) -> list[str]:
        return (await self.grant_only(Access(), {})).problems if self._database_is_present else []

    async def logins(self) -> dict[str, bool]:
        return {role: on for role, on in (await self._existing()).items() if role != self._roles.group}

    async def enable(self, login: str, password: str) -> None:
        secret = password if self._admin.sends_passwords else scram_verifier(password)
        await self._connection.execute(f"ALTER ROLE {login} LOGIN PASSWORD '{secret}'")

    async def disable(self, login: str) -> None:
        await self._connection.execute(f"ALTER ROLE {login} NOLOGIN PASSWORD NULL")

    async def refusal(self, login: str, password: str) -> str:
        try:
            await (await _connect(self._admin, self._database, login, password)).close()
        except asyncpg.PostgresError as error:
            return str(error.message)
        return ""

    async def end_sessions(self, login: str, password: str) -> None:
        with suppress(asyncpg.PostgresError):
            connection = await _connect(self._admin, self._database, login, password)
            try:
                await connection.execute(_END_SESSIONS)
            finally:
                connection.terminate()

    async def drop_roles(self) -> None:
        await self.revoke_all()
        await self._connection.execute(f"DROP ROLE IF EXISTS {', '.join(self._roles.logins)}")
        await self._connection.execute(f"DROP ROLE IF EXISTS {self._roles.group}")

    async def _start_sessions(self, *, read_only: bool) -> bool:
        """Returns whether that is a change for a login in use."""
        async with self._transaction():
            logins = await self._connection.fetch(_MISCONFIGURED, self._roles.logins, read_only)
            for login, _ in logins:
                change = f"SET {_READ_ONLY} = on" if read_only else f"RESET {_READ_ONLY}"
                await self._connection.execute(f"ALTER ROLE {login} {change}")
        return any(enabled for _, enabled in logins)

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
            # Compiling a query on the catalogs would take far longer than running it.
            await self._connection.execute("SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off")
            yield
