"""A Source's accounts.

MySQL and MariaDB differ in roles and account comments, so neither is used: both logins hold the grants, and a
locked account with the group's name marks them as the operator's. It is created first and dropped last,
and its host begins with the owner's mark.
Account names hold only letters, digits and underscores, so they need no escaping.
"""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace

from asyncmy.constants import ER
from asyncmy.errors import MySQLError

from toolbox_mcp.facade.logins import MysqlOptions, MysqlWire, code_and_text
from toolbox_operator.api.readiness import GRANT_FAILED
from toolbox_operator.logins.mysql.grants import grant_only
from toolbox_operator.logins.plan import Marks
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
    new_password,
    unreachable,
)
from toolbox_operator.render.managed import Access, AdminLogin

_MARK_HOST = "toolbox-operator.invalid"
_CLIENT_ERRORS = range(2000, 3000)
# An account's name, the days since its password was set, and the days that the password lasts from then.
_MYSQL_LIFETIMES = """
SELECT user, timestampdiff(DAY, password_last_changed, now()), password_lifetime FROM mysql.user
"""
_MARIADB_LIFETIMES = """
SELECT user, (unix_timestamp() - json_value(priv, '$.password_last_changed')) DIV 86400,
       cast(json_value(priv, '$.password_lifetime') AS SIGNED) FROM mysql.global_priv
"""


@asynccontextmanager
async def administer(admin: AdminLogin, roles: Roles) -> AsyncIterator["MysqlAccounts"]:
    try:
        with closing(await _connect(admin, admin.username, admin.password)) as wire:
            # SHOW GRANTS quotes names as these two say.
            await wire.fetch("SET sql_mode = 'NO_ENGINE_SUBSTITUTION', sql_quote_show_create = 1")
            yield MysqlAccounts(wire, admin, roles)
    except TimeoutError:
        raise unreachable(admin, "it gave no answer") from None
    except MySQLError as error:
        code, text = code_and_text(error)
        if code in _CLIENT_ERRORS:
            raise unreachable(admin, text) from None
        # A syntax error quotes the statement, which may hold a password.
        cause = "it does not understand a statement" if code == ER.PARSE_ERROR else text
        raise admin_refused(cause, "CREATE USER, SELECT on mysql.*, and GRANT OPTION") from None


async def _connect(admin: AdminLogin, user: str, password: str) -> MysqlWire:
    tls, context = admin_tls(admin)
    wire = MysqlWire(MysqlOptions(admin.host, admin.port, user, password, tls), context, "toolbox-operator")
    async with asyncio.timeout(CONNECT_SECONDS):
        await wire.connect()
    return wire


class MysqlAccounts:
    def __init__(self, wire: MysqlWire, admin: AdminLogin, roles: Roles) -> None:
        self._wire = wire
        self._admin = admin
        self._roles = roles
        self._accounts = {f"{login}@'%'": login for login in roles.logins}

    async def owners(self) -> dict[str, str]:
        rows = await self._wire.fetch(f"SELECT user, host FROM mysql.user WHERE host LIKE '%{_MARK_HOST}'")
        return {user: host.removesuffix(_MARK_HOST).rstrip(".") for user, host in rows}

    async def statement_to_mark(self, mark: str) -> str:
        present = (await self.owners())[self._roles.group]
        return f"RENAME USER {self._marker(present)} TO {self._marker(mark)}"

    async def create_roles(self, mark: str) -> None:
        existing = await self._existing()
        if existing and self._marker(mark) not in existing:
            await self._wire.fetch(await self.statement_to_mark(mark))
            existing = await self._existing()
        for account in (self._marker(mark), *self._accounts):
            if account not in existing:
                await self._wire.fetch(
                    f"CREATE USER {account} {self._identified(new_password())} ACCOUNT LOCK"
                )

    async def grant_only(self, access: Access, marks: Marks) -> Granted:
        accounts = sorted(self._accounts.keys() & await self._existing())
        return await grant_only(self._wire, accounts, access, marks)

    async def revoke_all(self) -> list[str]:
        return (await self.grant_only(Access(), {})).excess

    async def set_signing_key(self, login: str, key: str) -> None:
        raise LoginError(GRANT_FAILED, "MySQL has no row security")

    async def logins(self) -> dict[str, bool]:
        enabled = {}
        for account in self._accounts.keys() & await self._existing():
            [(definition,)] = await self._wire.fetch(f"SHOW CREATE USER {account}")
            enabled[self._accounts[account]] = " ACCOUNT LOCK" not in definition
        return enabled

    async def enable(self, login: str, password: str) -> None:
        expiry = f"PASSWORD EXPIRE INTERVAL {LIFETIME_DAYS} DAY"
        await self._wire.fetch(f"ALTER USER {login}@'%' {self._identified(password)} {expiry} ACCOUNT UNLOCK")

    async def renew(self) -> None:
        """The interval grows, since a server may refuse to set the same password again."""
        enabled = {login for login, is_enabled in (await self.logins()).items() if is_enabled}
        query = _MARIADB_LIFETIMES if self._wire.mariadb else _MYSQL_LIFETIMES
        for login, age, lifetime in await self._wire.fetch(f"{query} WHERE user IN {self._roles.logins}"):
            if login in enabled and lifetime != (days := int(age or 0) + LIFETIME_DAYS):
                await self._wire.fetch(f"ALTER USER {login}@'%' PASSWORD EXPIRE INTERVAL {days} DAY")

    async def disable(self, login: str) -> None:
        try:
            await self.enable(login, password := new_password())
            await self.end_sessions(login, password)
        finally:
            await self._wire.fetch(f"ALTER USER {login}@'%' ACCOUNT LOCK")

    async def refusal(self, login: str, password: str) -> str:
        try:
            with closing(await _connect(self._admin, login, password)) as wire:
                # MariaDB lets an expired password in, and refuses its queries.
                await wire.fetch("SELECT 1")
                await wire.ensure_closed()
        except MySQLError as error:
            return code_and_text(error)[1]
        return ""

    async def end_sessions(self, login: str, password: str) -> None:
        """As the login itself, which needs no right of the admin's."""
        await self.end_sessions_at(self._admin.host, self._admin.port, login, password)

    async def end_sessions_at(self, host: str, port: int, login: str, password: str) -> None:
        others = f"user = '{login}' AND id <> connection_id()"
        try:
            with closing(await _connect(replace(self._admin, host=host, port=port), login, password)) as wire:
                sessions = await wire.fetch(f"SELECT id FROM information_schema.processlist WHERE {others}")
                for (session,) in sessions:
                    # It may have ended by itself meanwhile.
                    with suppress(MySQLError):
                        await wire.fetch(f"KILL {session}")
                await wire.ensure_closed()
        except MySQLError as error:
            raise login_refused(login, code_and_text(error)[1]) from None

    async def drop_roles(self) -> None:
        markers = await self._existing() - self._accounts.keys()
        for account in (*self._accounts, *markers):
            await self._wire.fetch(f"DROP USER IF EXISTS {account}")

    async def _existing(self) -> set[str]:
        names = "', '".join((self._roles.group, *self._roles.logins))
        rows = await self._wire.fetch(f"SELECT user, host FROM mysql.user WHERE user IN ('{names}')")
        accounts = {f"{user}@'{host}'" for user, host in rows}
        markers = {
            f"{user}@'{host}'"
            for user, host in rows
            if user == self._roles.group and re.fullmatch(rf"[0-9a-f.]*{re.escape(_MARK_HOST)}", host)
        }
        ours = {*markers, *self._accounts} if markers else set()
        if foreign := accounts - ours:
            raise foreign_role(min(foreign))
        return accounts

    def _marker(self, mark: str) -> str:
        host = f"{mark}.{_MARK_HOST}" if mark else _MARK_HOST
        return f"{self._roles.group}@'{host}'"

    def _identified(self, password: str) -> str:
        """MariaDB would log the password, so it gets the hash. MySQL removes passwords from its logs."""
        if not self._wire.mariadb:
            return f"IDENTIFIED BY '{password}'"
        digest = hashlib.sha1(hashlib.sha1(password.encode()).digest()).hexdigest()
        return f"IDENTIFIED BY PASSWORD '*{digest.upper()}'"
