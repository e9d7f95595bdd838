"""Creates, rotates and retires a Source's logins, in an order that survives a stop at any step.

A password is saved before it is set, set only on the login that no pod uses, and handed to the pods only
once it works. Whatever step comes last, the record names a login that works and says how to go on.
"""

import asyncio
import heapq
import json
import logging
import math
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Protocol

from toolbox_operator.api.names import LOGIN_SECRET_PREFIX
from toolbox_operator.api.readiness import (
    COLUMN_EXPOSED,
    EXCESS_RIGHTS,
    GRANT_FAILED,
    LOGIN_FAILED,
    ROLE_CONFLICT,
    ROWS_EXPOSED,
)
from toolbox_operator.logins.roles import (
    Administration,
    Granted,
    LoginError,
    Owner,
    Roles,
    login_refused,
    new_password,
    new_signing_key,
)
from toolbox_operator.render.managed import AdminLogin, Engine, LoginRequest

logger = logging.getLogger(__name__)

REGRANT_SECONDS = 60.0
# A pod that is shutting down no longer reports its login, but may still be finishing calls with it.
PREVIOUS_LOGIN_SECONDS = 120.0
REPLICA_SECONDS = 5.0
_MOST_PROBLEMS_SHOWN = 5
_MOST_WITHHELD_SHOWN = 200
_SESSIONS_OPEN, _SESSIONS_ENDED = "open", "ended"


class Store(Protocol):
    @property
    def data(self) -> Mapping[str, str]:
        """The Secret's content; empty at first."""

    async def save(self, data: Mapping[str, str]) -> None:
        """Replace it all, durably, or raise."""


@dataclass(frozen=True, slots=True)
class Record:
    """What the operator remembers of a managed login. It is kept in a Secret that outlives the Source."""

    engine: str
    database: str
    group: str
    deletion_policy: str
    username: str = ""
    """With `password`, what the pods are given. Set only once the login is seen to work."""
    password: str = field(default="", repr=False)
    next_username: str = ""
    """With `next_password`, a rotation that has begun."""
    next_password: str = field(default="", repr=False)
    signing_key: str = field(default="", repr=False)
    """Signs callers' claims for `username`. It begins with its version, and comes with `rows`."""
    next_signing_key: str = field(default="", repr=False)
    rotated_at: str = ""
    """In RFC 3339 form."""
    rotate_token: str = ""
    """The value of the rotate annotation when the latest rotation began."""
    outdated: str = ""
    """Set while the pods' sessions are older than a change that only new ones see. It asks for a rotation."""
    enforced: str = ""
    """The digest of the exclusions and filters that the grants were last seen to enforce."""
    marks: str = ""
    """As JSON, what recognises the excluded columns after a rename."""
    withheld: str = ""
    """As JSON, for the Source's status."""

    @classmethod
    def read(cls, data: Mapping[str, str]) -> "Record":
        """Names and passwords go into the admin's SQL, so only the operator's own forms are read."""
        values = {key.name: data.get(key.name, "") for key in fields(cls)}
        if not re.fullmatch("tb_[a-z0-9]*_[0-9a-f]{16}", values["group"]):
            values["group"] = ""
        for login, password in (("username", "password"), ("next_username", "next_password")):
            is_ours = values[login] in Roles(values["group"]).logins
            if not (is_ours and re.fullmatch(r"[-\w]+", values[password], re.ASCII)):
                values[login] = values[password] = ""
        return cls(**values)

    def data(self) -> dict[str, str]:
        return {key.name: value for key in fields(self) if (value := getattr(self, key.name))}


async def reconcile(request: LoginRequest, store: Store, in_use: frozenset[str] | None) -> float:
    """Make the database and the record match the request. Returns the seconds until the next run is due.

    `in_use` holds the logins that pods report, or is None while some pod's login is unknown.
    """
    record = await _updated_record(request, store)
    async with _administer(record, request.admin) as database:
        await database.create_roles(Owner.of(request).mark)
        granted = await database.grant_only(request.access, json.loads(record.marks or "{}"))
        if request.access.rows:
            await _set_signing_keys(database, record)
        if (noted := _noting(granted, record, request)) != record:
            record = await _save(store, noted)
        if fault := _reason_to_disable(granted):
            await _shut_out(database, request.admin)
            raise fault
        await database.renew()
        await _repair(database, request.admin, record)
        if record.outdated == _SESSIONS_OPEN and record.engine == Engine.MYSQL:
            # They keep rights that were revoked.
            await _end_sessions(database, request.admin, record.username, record.password)
            record = await _save(store, replace(record, outdated=_SESSIONS_ENDED))
        settled = in_use is not None and in_use <= {record.username}
        if not record.next_username and (not record.username or (settled and _due(record, request))):
            record = await _save(store, _begin_rotation(record, request, in_use))
        if record.next_username:
            if request.access.rows:
                await _set_signing_keys(database, record)
            record = await _save(store, await _finish_rotation(database, request.admin, record))
        elif settled and _age(record) >= PREVIOUS_LOGIN_SECONDS:
            for login, enabled in (await database.logins()).items():
                if enabled and login != record.username:
                    await _disable(database, request.admin, login)
    _report(granted.problems)
    until_rotation = (request.rotate_every or math.inf) - _age(record)
    return min(REGRANT_SECONDS, until_rotation) if until_rotation > 0 else REGRANT_SECONDS


async def disable(record: Mapping[str, str], admin: AdminLogin, owner: Owner | None = None) -> None:
    """Disable the logins and keep their grants. With `owner`, the record is not trusted to name the roles."""
    async with _administer(await _read(record, admin, owner), admin) as database:
        await _shut_out(database, admin)


async def revoke(record: Mapping[str, str], admin: AdminLogin, owner: Owner | None = None) -> None:
    """Take the logins and their grants from a Source that asks for too much."""
    async with _administer(await _read(record, admin, owner), admin) as database:
        try:
            await _shut_out(database, admin)
        finally:
            _report(await database.revoke_all())


async def retire(record: Mapping[str, str], admin: AdminLogin, owner: Owner | None = None) -> None:
    """Disable the logins of a Source that is gone, and drop its roles if its deletion policy says so."""
    known = await _read(record, admin, owner)
    if not known.group:
        return
    async with _administer(known, admin) as database:
        await _shut_out(database, admin)
        if known.deletion_policy == "Drop":
            await database.drop_roles()
        elif known.signing_key:
            # The policies go with the Source, and the grants must not outlast them.
            _report(await database.revoke_all())


async def _set_signing_keys(database: Administration, record: Record) -> None:
    for login, key in (record.username, record.signing_key), (record.next_username, record.next_signing_key):
        if login:
            await database.set_signing_key(login, key)


async def _shut_out(database: Administration, admin: AdminLogin) -> None:
    """Disable both logins, whatever goes wrong with one. `_repair` undoes it."""
    logins = await database.logins()
    if any(logins.values()):
        async with AsyncExitStack() as steps:
            for login in logins:
                steps.push_async_callback(_disable, database, admin, login)


async def _disable(database: Administration, admin: AdminLogin, login: str) -> None:
    await database.disable(login)
    if admin.other_hosts:
        try:
            await database.enable(login, password := new_password())
            await _end_sessions(database, admin, login, password)
        finally:
            await database.disable(login)


async def _end_sessions(database: Administration, admin: AdminLogin, login: str, password: str) -> None:
    """A replica has sessions of its own, and takes a moment to learn of a new password."""

    async def end_at(host: str, port: int) -> None:
        cause = "it gave no answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(REPLICA_SECONDS):
                while True:
                    try:
                        await database.end_sessions_at(host, port, login, password)
                        return
                    except LoginError as error:
                        cause = str(error)
                    await asyncio.sleep(REPLICA_SECONDS / 20)
        logger.warning("Sessions of %s at %s:%s could not be ended: %s", login, host, port, cause)

    await database.end_sessions(login, password)
    await asyncio.gather(*(end_at(*each) for each in admin.other_hosts))


def _reason_to_disable(granted: Granted) -> LoginError | None:
    advice = "the login is disabled until that is revoked"
    if granted.exposures:
        return LoginError(COLUMN_EXPOSED, f"exclude cannot hold: {_summary(granted.exposures)}; {advice}")
    if granted.row_exposures:
        return LoginError(ROWS_EXPOSED, f"rows cannot hold: {_summary(granted.row_exposures)}; {advice}")
    if granted.excess:
        cause = "the login has rights that the Source does not list, and is disabled until an admin does this"
        return LoginError(EXCESS_RIGHTS, f"{cause}: {_summary(granted.excess)}")
    return None


def _noting(granted: Granted, record: Record, request: LoginRequest) -> Record:
    shown = heapq.nsmallest(_MOST_WITHHELD_SHOWN, granted.plan.withheld.items())
    withheld = [{"name": str(name), "reason": why} for name, why in shown]
    if more := len(granted.plan.withheld) - len(shown):
        withheld.append({"name": f"{more} more", "reason": "are not listed"})
    return replace(
        record,
        marks=json.dumps(granted.plan.marks, sort_keys=True) if granted.plan.marks else "",
        withheld=json.dumps(withheld) if withheld else "",
        enforced="" if _reason_to_disable(granted) else request.access.restrictions_digest,
        outdated=_SESSIONS_OPEN if granted.outdates_sessions and record.username else record.outdated,
    )


def _summary(problems: list[str]) -> str:
    hidden = len(problems) - _MOST_PROBLEMS_SHOWN
    return "; ".join(problems[:_MOST_PROBLEMS_SHOWN]) + (f"; and {hidden} more" if hidden > 0 else "")


def _report(problems: list[str]) -> None:
    if problems:
        raise LoginError(GRANT_FAILED, _summary(problems))


def _administer(record: Record, admin: AdminLogin) -> AbstractAsyncContextManager[Administration]:
    # Imported here, so that an operator with no managed login loads no driver.
    if record.engine == Engine.POSTGRES:
        from toolbox_operator.logins.postgres import roles

        return roles.administer(admin, record.database, Roles(record.group))
    if record.engine == Engine.MYSQL:
        from toolbox_operator.logins.mysql import accounts

        return accounts.administer(admin, Roles(record.group))
    engines = " or ".join(Engine)
    raise LoginError(LOGIN_FAILED, f"the login's Secret is damaged: set its key engine to {engines}")


async def _updated_record(request: LoginRequest, store: Store) -> Record:
    """Saved before any role is created, so that `retire` can find every role."""
    owner, stored = Owner.of(request), Record.read(store.data)
    is_shared = "/" in request.admin_secret
    if stored.username and stored.engine != request.engine:
        # Unless the admin Secret has moved along, the login is still there, and a new record would forget it.
        with suppress(LoginError):
            await revoke(store.data, request.admin, owner if is_shared else None)
    known = stored
    if stored.engine != request.engine:
        known = Record(request.engine, request.database, "", request.deletion_policy)
    if is_shared or not known.group:
        known = await _with_own_roles(known, request.admin, owner)
    if known.database != request.database:
        async with _administer(known, request.admin) as former:
            await former.revoke_all()
    updated = replace(known, database=request.database, deletion_policy=request.deletion_policy)
    if request.access.rows:
        updated = replace(
            updated,
            signing_key=updated.signing_key or new_signing_key(),
            next_signing_key=updated.next_signing_key or (updated.next_username and new_signing_key()),
        )
    return stored if updated == stored else await _save(store, updated)


async def _read(data: Mapping[str, str], admin: AdminLogin, owner: Owner | None) -> Record:
    record = Record.read(data)
    return await _with_own_roles(record, admin, owner) if owner else record


async def _with_own_roles(record: Record, admin: AdminLogin, owner: Owner) -> Record:
    """Whoever can write a record must not turn another namespace's admin on someone else's roles."""
    async with _administer(record, admin) as database:
        group = await _own_group(database, record, owner)
    return Record.read(record.data() | {"group": group})


async def _own_group(database: Administration, record: Record, owner: Owner) -> str:
    """Installing the operator again changes the cluster id. The password then shows whose the roles are."""
    marks, new_group = await database.owners(), owner.new_roles.group
    if own := [group for group, mark in marks.items() if mark == owner.mark]:
        return record.group if record.group in own else min(own)
    if record.group == new_group or record.group not in marks:
        return new_group
    if not owner.may_have_made(record.group, marks[record.group]):
        return new_group
    if record.username and not await database.refusal(record.username, record.password):
        await database.create_roles(owner.mark)
        return record.group
    if new_group in marks:
        return new_group
    raise LoginError(
        ROLE_CONFLICT,
        f"the role {record.group} was made under another cluster id, and its login does not work; "
        f"to keep it, an admin runs: {await database.statement_to_mark(owner.mark)}; "
        f"for new roles, delete the Secret {LOGIN_SECRET_PREFIX}{owner.source}",
    )


async def _save(store: Store, record: Record) -> Record:
    await store.save(record.data())
    return record


async def _repair(database: Administration, admin: AdminLogin, record: Record) -> None:
    """A restored backup, or a hand in the database, may have changed or removed the current login."""
    if record.username and await database.refusal(record.username, record.password):
        await _enable(database, record.username, record.password)
        await _end_sessions(database, admin, record.username, record.password)


async def _enable(database: Administration, login: str, password: str) -> None:
    await database.enable(login, password)
    if refusal := await database.refusal(login, password):
        raise login_refused(login, refusal)


def _age(record: Record) -> float:
    if not record.rotated_at:
        return math.inf
    return (datetime.now(UTC) - datetime.fromisoformat(record.rotated_at)).total_seconds()


def _due(record: Record, request: LoginRequest) -> bool:
    asked = request.rotate_token not in ("", record.rotate_token)
    return (
        asked
        or bool(record.outdated)
        or (request.rotate_every is not None and _age(record) >= request.rotate_every)
    )


def _begin_rotation(record: Record, request: LoginRequest, in_use: frozenset[str] | None) -> Record:
    # If the record was lost, the pods still hold one of the two logins.
    busy = record.username or min(in_use or {""})
    return replace(
        record,
        next_username=Roles(record.group).other(busy),
        next_password=new_password(),
        next_signing_key=new_signing_key() if request.access.rows else "",
        rotate_token=request.rotate_token,
        outdated="",
    )


async def _finish_rotation(database: Administration, admin: AdminLogin, record: Record) -> Record:
    # An old session must not be there to hold up the change, or to undo it.
    await database.disable(record.next_username)
    await _enable(database, record.next_username, record.next_password)
    await _end_sessions(database, admin, record.next_username, record.next_password)
    logger.info("Managed login %s has a new password", record.next_username)
    return replace(
        record,
        username=record.next_username,
        password=record.next_password,
        next_username="",
        next_password="",
        signing_key=record.next_signing_key or record.signing_key,
        next_signing_key="",
        rotated_at=datetime.now(UTC).isoformat(),
    )
