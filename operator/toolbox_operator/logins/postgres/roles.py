"""A Source's roles. A group holds the grants, and a comment marks each role as the operator's.

Role names hold only letters, digits and underscores, so they need no quotes.
"""

import asyncio
import base64
import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import asyncpg

from toolbox_mcp.facade.logins import connect_postgres
from toolbox_operator.api.readiness import ADMIN_REFUSED, GRANT_FAILED, TLS_FAILED
from toolbox_operator.logins.plan import GrantPlan, Marks
from toolbox_operator.logins.postgres.batches import SAFE_SETTINGS, TAKE_TURN
from toolbox_operator.logins.postgres.grants import grant_only
from toolbox_operator.logins.postgres.identity import set_key
from toolbox_operator.logins.postgres.schema import GROUP_NAME, catalog_version
from toolbox_operator.logins.roles import (
    CONNECT_SECONDS,
    LIFETIME_DAYS,
    Granted,
    LoginError,
    Roles,
    admin_refused,
    admin_tls,
    foreign_role,
    login_refused,
    unreachable,
)
from toolbox_operator.render.managed import Access, AdminLogin

_MARK = "Managed by toolbox-operator."
_ROLES = """
SELECT rolname, rolcanlogin, shobj_description(oid, 'pg_authid') AS comment
FROM pg_roles WHERE rolname = ANY ($1::text[])
"""
_GROUPS = f"""
SELECT rolname, substr(comment, length('{_MARK} Owner: ') + 1)
FROM pg_roles, shobj_description(oid, 'pg_authid') comment
WHERE rolname ~ '{GROUP_NAME}' AND starts_with(comment, '{_MARK}')
"""
_EXPIRY = f"now() + interval '{LIFETIME_DAYS} days'"
_EXPIRING = f"""
SELECT rolname FROM pg_roles WHERE rolname = ANY ($1::text[]) AND rolcanlogin
  AND coalesce(rolvaliduntil, 'infinity') NOT BETWEEN {_EXPIRY} - interval '1 day' AND {_EXPIRY}
"""
# The setting keeps a plain session from using what PUBLIC may do, such as make temporary tables.
_READ_ONLY = "default_transaction_read_only"
_MISCONFIGURED = f"""
SELECT rolname, rolcanlogin FROM pg_roles
WHERE rolname = ANY ($1::text[]) AND $2 <> coalesce('{_READ_ONLY}=on' = ANY (rolconfig), false)
"""
_TEMP_FILE_LIMIT = "1GB"
_UNLIMITED = """
SELECT rolname FROM pg_roles WHERE rolname = ANY ($1::text[])
  AND NOT EXISTS (SELECT FROM unnest(rolconfig) setting WHERE starts_with(setting, 'temp_file_limit='))
  AND current_setting('temp_file_limit') = '-1'
"""
# From version 16 on, CREATEROLE covers only the roles on which its holder has this option.
_NOT_ADMINISTERED = """
SELECT string_agg(rolname, ', ' ORDER BY rolname), quote_ident(current_user) FROM pg_catalog.pg_roles
WHERE rolname = ANY ($1::text[]) AND NOT pg_catalog.pg_has_role(oid, 'MEMBER WITH ADMIN OPTION')
"""
_SESSIONS = "SELECT pid FROM pg_stat_activity WHERE usename = $1"
_END_SESSIONS = f"SELECT pg_terminate_backend(pid) FROM ({_SESSIONS}) s WHERE pid <> pg_backend_pid()"
_SCRAM_ITERATIONS = 4096

_SETTLED: dict[str, tuple[object, GrantPlan]] = {}
"""By group, after a run that found no fault: all that it rested on, and what a record keeps of its plan."""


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
    except asyncpg.InsufficientPrivilegeError as error:
        raise admin_refused(error.message, "CREATEROLE and the right to grant") from None
    except asyncpg.PostgresError as error:
        cause = "; ".join(filter(None, (error.message, error.hint)))
        raise LoginError(ADMIN_REFUSED, f"the database refused the admin: {cause}") from None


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

    async def owners(self) -> dict[str, str]:
        return dict(await self._fetch(_GROUPS))

    async def statement_to_mark(self, mark: str) -> str:
        return f"COMMENT ON ROLE {self._roles.group} IS '{_MARK} Owner: {mark}'"

    async def create_roles(self, mark: str) -> None:
        group, existing = self._roles.group, await self._existing()
        is_marked = (await self.owners()).get(group) == mark
        async with self._transaction():
            for role in (group, *self._roles.logins):
                if role not in existing:
                    await self._connection.execute(f"CREATE ROLE {role}; COMMENT ON ROLE {role} IS '{_MARK}'")
                if role != group and not {role, group} <= existing.keys():
                    await self._connection.execute(f"GRANT {group} TO {role}")
            if not is_marked:
                await self._connection.execute(await self.statement_to_mark(mark))

    async def grant_only(self, access: Access, marks: Marks) -> Granted:
        if not self._database_is_present:
            problem = f"database {self._database} does not exist, or the admin may not connect to it"
            raise LoginError(GRANT_FAILED, problem)
        await self._existing()
        granted = await self._grant_unless_settled(access, marks)
        if access.named_schemas:
            await self._limit_temporary_files()
            granted.outdates_sessions = await self._start_sessions(
                read_only=not (access.write or access.journal)
            )
        return granted

    async def revoke_all(self) -> list[str]:
        if not self._database_is_present:
            return []
        granted = await self.grant_only(Access(), {})
        return [*granted.excess, *granted.problems]

    async def set_signing_key(self, login: str, key: str) -> None:
        async with self._transaction():
            await set_key(self._connection, self._roles.group, login, key)

    async def logins(self) -> dict[str, bool]:
        return {
            role: can_log_in or bool(await self._fetch(_SESSIONS, role))
            for role, can_log_in in (await self._existing()).items()
            if role != self._roles.group
        }

    async def enable(self, login: str, password: str) -> None:
        secret = password if self._admin.sends_passwords else scram_verifier(password)
        validity = await self._validity()
        await self._connection.execute(f"ALTER ROLE {login} LOGIN PASSWORD '{secret}' {validity}")

    async def renew(self) -> None:
        for (login,) in await self._fetch(_EXPIRING, self._roles.logins):
            await self._connection.execute(f"ALTER ROLE {login} {await self._validity()}")

    async def disable(self, login: str) -> None:
        _SETTLED.pop(self._roles.group, None)  # Its Source may be gone.
        try:
            # A session can hold a lock on its own role, for which ALTER ROLE would wait.
            await self.end_sessions(login)
        finally:
            await self._connection.execute(f"ALTER ROLE {login} NOLOGIN PASSWORD NULL")
        await self.end_sessions(login)

    async def refusal(self, login: str, password: str) -> str:
        try:
            await (await _connect(self._admin, self._database, login, password)).close()
        except asyncpg.PostgresError as error:
            return str(error.message)
        return ""

    async def end_sessions(self, login: str, password: str = "") -> None:
        try:
            await self._fetch(_END_SESSIONS, login)
        except asyncpg.InsufficientPrivilegeError:
            # A role may end its own sessions, and the admin may become this one. None of that is kept.
            async with self._transaction():
                await self._connection.execute(
                    f"SAVEPOINT as_admin; GRANT {login} TO CURRENT_USER; SET LOCAL ROLE {login}"
                )
                await self._connection.execute(_END_SESSIONS, login)
                await self._connection.execute("ROLLBACK TO as_admin")

    async def end_sessions_at(self, host: str, port: int, login: str, password: str) -> None:
        server = replace(self._admin, host=host, port=port)
        try:
            connection = await _connect(server, self._database, login, password)
            try:
                async with connection.transaction():
                    await connection.execute(SAFE_SETTINGS)
                    await connection.execute(_END_SESSIONS, login)
            finally:
                connection.terminate()
        except (OSError, asyncpg.InterfaceError, asyncpg.PostgresError) as error:
            raise login_refused(login, str(error)) from None

    async def drop_roles(self) -> None:
        await self.revoke_all()
        # Even IF EXISTS takes CREATEROLE, whose lack may be why no role was made.
        if not await self._existing():
            return
        await self._connection.execute(f"DROP ROLE IF EXISTS {', '.join(self._roles.logins)}")
        await self._connection.execute(f"DROP ROLE IF EXISTS {self._roles.group}")

    async def _grant_unless_settled(self, access: Access, marks: Marks) -> Granted:
        group = self._roles.group
        async with self._transaction():
            # Read first, so that a change during this run brings on another.
            version = await catalog_version(self._connection)
            basis = self._admin, self._database, access, marks, version
            if (settled := _SETTLED.get(group)) and settled[0] == basis:
                return Granted(settled[1], [])
            _SETTLED.pop(group, None)
            await self._connection.execute(TAKE_TURN)
            granted = await grant_only(self._connection, self._roles, access, marks)
        # Row filters also rest on statistics, and on tables of their own.
        if access.named_schemas and not (
            access.rows or granted.problems or granted.exposures or granted.excess
        ):
            _SETTLED[group] = basis, GrantPlan(withheld=granted.plan.withheld, marks=granted.plan.marks)
        return granted

    async def _limit_temporary_files(self) -> None:
        """One query could otherwise fill the database's disk. A limit that an admin has chosen stays."""
        may_set = "current_setting('is_superuser')::bool"
        if self._connection.get_server_version().major >= 15:
            may_set = "has_parameter_privilege('temp_file_limit', 'SET')"
        for (login,) in await self._fetch(f"{_UNLIMITED} AND {may_set}", self._roles.logins):
            await self._connection.execute(f"ALTER ROLE {login} SET temp_file_limit = '{_TEMP_FILE_LIMIT}'")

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
        rows = await self._fetch(_ROLES, [self._roles.group, *self._roles.logins])
        for row in rows:
            if not (row["comment"] or "").startswith(_MARK):
                raise foreign_role(row["rolname"])
        return {row["rolname"]: row["rolcanlogin"] for row in rows}

    async def _validity(self) -> str:
        """By the server's clock, which is the one that judges it."""
        [(expiry,)] = await self._fetch(f"SELECT {_EXPIRY}")
        return f"VALID UNTIL '{expiry.isoformat()}'"

    async def _fetch(self, query: str, *arguments: object) -> Any:
        async with self._transaction():
            return await self._connection.fetch(query, *arguments)

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[None]:
        async with self._connection.transaction():
            await self._connection.execute(SAFE_SETTINGS)
            yield
