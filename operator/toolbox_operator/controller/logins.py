"""Runs each managed login in a task of its own, so that a slow database holds up nothing else."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from toolbox_operator import logins
from toolbox_operator.api import names
from toolbox_operator.api.kinds import SECRET, SOURCE
from toolbox_operator.api.objects import Object, secret_data
from toolbox_operator.api.readiness import (
    ADMIN_REFUSED,
    APPLY_FAILED,
    CONFLICT,
    LOGIN_FAILED,
    TLS_FAILED,
    UNREACHABLE,
    NotReady,
    Readiness,
)
from toolbox_operator.controller.client import ApiError, Cluster
from toolbox_operator.controller.inventory import Inventory
from toolbox_operator.controller.pacing import Trigger, backoff
from toolbox_operator.controller.pods import ServerPod, logins_in_use
from toolbox_operator.render.managed import (
    AdminLogin,
    LoginRequest,
    admin_login,
    has_managed_login,
    shared_place,
)
from toolbox_operator.render.secrets import SecretResolver, is_login_record

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60
_CLEAN_UP_ATTEMPTS = 10

_Withdrawal = Literal["disable", "revoke", "retire"]


async def shared_secrets(cluster: Cluster, references: Iterable[str]) -> dict[str, Object]:
    """Those of the admin Secrets that are in other namespaces, and that the operator may read."""
    found = {}
    for reference in set(references):
        try:
            if (place := shared_place(reference)) and (secret := await cluster.get(SECRET, *place)):
                found[reference] = secret
        except ApiError as error:
            if error.status != 403:
                raise
    return found


@dataclass(repr=False)
class SecretStore:
    """A login's record. It has no owner, because it must outlive the Source to clean up after it."""

    _cluster: Cluster
    _request: LoginRequest
    secret: Object | None
    data: Mapping[str, str]

    async def save(self, data: Mapping[str, str]) -> None:
        namespace, name = self._request.namespace, names.LOGIN_SECRET_PREFIX + self._request.source
        metadata = {
            "name": name,
            "labels": names.OWN_LABELS,
            "annotations": {names.ADMIN_SECRET_ANNOTATION: self._request.admin_secret},
        }
        if self.secret is None:
            fields = {"metadata": metadata, "data": secret_data(data)}
            self.secret = await self._cluster.create(SECRET, namespace, fields)
        else:
            # The version makes the write fail if a deposed leader has written meanwhile.
            patch = {
                "metadata": metadata | {"resourceVersion": self.secret.metadata.resource_version},
                "data": dict.fromkeys(self.secret.data) | secret_data(data),
            }
            self.secret = await self._cluster.merge(SECRET, namespace, name, patch)
        self.data = dict(data)


@dataclass(slots=True)
class _FormerServer:
    """A server that the admin Secret named before, where the login is still to be disabled."""

    admin: AdminLogin
    record: Object
    attempts: int = 0


@dataclass(slots=True)
class _LoginTask:
    request: LoginRequest | None = None
    """None while the Source is gone, or is refused."""
    withdrawal: _Withdrawal | None = None
    in_use: frozenset[str] | None = None
    admin: AdminLogin | None = None
    """The last that could connect. It is all there is to disable the login with once its Secret is gone."""
    former_servers: dict[str, _FormerServer] = field(default_factory=dict)
    """By address."""
    failures: int = 0
    trigger: Trigger = field(default_factory=Trigger)


@dataclass(repr=False)
class LoginTasks:
    _cluster: Cluster
    _cluster_id: str
    _inventory: Inventory
    _tasks: asyncio.TaskGroup
    _on_change: Callable[[], None]
    _jobs: dict[str, _LoginTask] = field(default_factory=dict)
    _records: dict[str, Object] = field(default_factory=dict)
    """As last used, by Source. Deleting or changing a record must not save its login."""
    failures: dict[str, Readiness] = field(default_factory=dict)
    """By the Source's id."""

    def assign(self, requests: Mapping[str, LoginRequest], disallowed: Set[str]) -> None:
        sources = self._inventory[SOURCE]
        managed = {name for name, each in sources.items() if has_managed_login(each)}
        records = filter(is_login_record, self._inventory.of(SECRET))
        recorded = {each.name.removeprefix(names.LOGIN_SECRET_PREFIX) for each in records}
        # Someone may know the password, so leaving the Source out of the catalog is not enough.
        withdrawals: dict[str, _Withdrawal] = {}
        for source in {*recorded, *self._records} - requests.keys():
            if source not in managed:
                withdrawals[source] = "retire"
            else:
                withdrawals[source] = "revoke" if source in disallowed else "disable"
        for source in {*requests, *withdrawals, *self._jobs}:
            if source not in self._jobs:
                self._jobs[source] = _LoginTask()
                self._tasks.create_task(self._run(source, self._jobs[source]))
            job, orders = self._jobs[source], (requests.get(source), withdrawals.get(source))
            if (job.request, job.withdrawal) != orders:
                (job.request, job.withdrawal), job.failures = orders, 0
                job.trigger.fire()

    def observe(self, pods: Sequence[ServerPod]) -> None:
        for source, job in self._jobs.items():
            if job.request and job.in_use != (in_use := logins_in_use(source, pods)):
                job.in_use = in_use
                job.trigger.fire()

    async def _run(self, source: str, job: _LoginTask) -> None:
        delay: float | None = 0.0
        failure = None
        while job.request or job.withdrawal:
            await job.trigger.sleep(delay)
            previous, failure = failure, None
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    delay = await self._step(source, job)
                job.failures = 0
            except Exception as error:
                failure = _failure(error)
                if failure != previous:
                    self._warn(source, failure.message)
                job.failures += 1
                delay = backoff(job.failures + 1, at_most=30)
            self._report(source, failure if job.request else None)
        del self._jobs[source]

    async def _step(self, source: str, job: _LoginTask) -> float | None:
        """Returns the seconds until the next step is due, if one is."""
        stored = await self._cluster.get(
            SECRET, self._inventory.namespace, names.LOGIN_SECRET_PREFIX + source
        )
        if stored and not is_login_record(stored):
            if job.request:
                raise NotReady(CONFLICT, f"Secret {stored.name} exists and is not the operator's; delete it")
            stored = None
        record = self._records.get(source, stored)
        if request := job.request:
            if record:
                await self._leave_former_servers(source, job, record, request.admin)
            return await self._reconcile(job, request, stored)
        if record and job.withdrawal != "retire":
            return await self._withdraw(source, job, record)
        if record and job.failures < _CLEAN_UP_ATTEMPTS:
            await self._withdraw(source, job, record)
        self._records.pop(source, None)
        if stored:
            await self._cluster.delete(SECRET, stored)
        job.withdrawal = None
        return 0.0

    async def _reconcile(self, job: _LoginTask, request: LoginRequest, record: Object | None) -> float:
        store = SecretStore(self._cluster, request, record, _content(record) if record else {})
        if record and _admin_secret(record) != request.admin_secret:
            await store.save(store.data)
        earlier_admin, job.admin = job.admin, request.admin
        try:
            return await logins.reconcile(request, store, job.in_use)
        except logins.LoginError as error:
            if error.readiness.reason in (UNREACHABLE, TLS_FAILED, ADMIN_REFUSED):
                job.admin = earlier_admin
            raise
        finally:
            if store.secret:
                self._records[request.source] = store.secret

    async def _withdraw(self, source: str, job: _LoginTask, record: Object) -> float | None:
        actions = {"disable": logins.disable, "revoke": logins.revoke, "retire": logins.retire}
        withdraw, owner = actions[job.withdrawal or "disable"], self._owner(source, record)
        try:
            admin = await self._admin_of(record)
        except NotReady:
            if not job.admin:
                raise
            # Whoever took the Secret away would not expect it to be used again every minute.
            await withdraw(_content(record), job.admin, owner)
            return None
        await self._leave_former_servers(source, job, record, admin)
        await withdraw(_content(record), admin, owner)
        return logins.REGRANT_SECONDS

    async def _leave_former_servers(
        self, source: str, job: _LoginTask, record: Object, admin: AdminLogin
    ) -> None:
        """This comes first, so that the login is restored if both addresses turn out to be one server."""
        if not job.admin:
            # The Source may have turned to another admin Secret while the operator was down.
            with suppress(NotReady):
                if (recorded := await self._admin_of(record)).address != admin.address:
                    job.admin = recorded
        if job.admin and job.admin.address != admin.address:
            job.former_servers.setdefault(job.admin.address, _FormerServer(job.admin, record))
            job.admin = None
        job.former_servers.pop(admin.address, None)
        for address, former in list(job.former_servers.items()):
            former.attempts += 1
            if former.attempts >= _CLEAN_UP_ATTEMPTS:
                del job.former_servers[address]
            try:
                await logins.disable(
                    _content(former.record), former.admin, self._owner(source, former.record)
                )
                job.former_servers.pop(address, None)
            except logins.LoginError as error:
                # That server may be gone for good, which must not keep the Source from its new one.
                self._warn(source, f"it stays enabled at {address} until it expires: {error}")

    def _owner(self, source: str, record: Object) -> logins.Owner | None:
        """For a record that another namespace's admin would act on, which is not trusted."""
        if "/" not in _admin_secret(record):
            return None
        return logins.Owner(self._cluster_id, self._inventory.namespace, source)

    async def _admin_of(self, record: Object) -> AdminLogin:
        reference = _admin_secret(record)
        if "/" not in reference:
            return admin_login(SecretResolver(self._inventory.of(SECRET)), reference)
        shared = await shared_secrets(self._cluster, [reference])
        return admin_login(SecretResolver(shared.values()), reference.partition("/")[2])

    def _warn(self, source: str, message: str) -> None:
        logger.warning("%s: the login of Source %s: %s", self._inventory.namespace, source, message)

    def _report(self, source: str, failure: Readiness | None) -> None:
        id = f"{SOURCE.name}/{source}"
        if self.failures.get(id) != failure:
            others = {other: readiness for other, readiness in self.failures.items() if other != id}
            self.failures = others | ({id: failure} if failure else {})
            self._on_change()


def _content(record: Object) -> dict[str, str]:
    return {key: record.text(key) for key in record.data}


def _admin_secret(record: Object) -> str:
    return record.metadata.annotations.get(names.ADMIN_SECRET_ANNOTATION, "")


def _failure(error: Exception) -> Readiness:
    if isinstance(error, NotReady):
        return error.readiness
    if isinstance(error, ApiError):
        return Readiness(APPLY_FAILED, f"the login's Secret cannot be saved: {error}")
    if isinstance(error, TimeoutError):
        return Readiness(UNREACHABLE, f"the database did not set the login up within {_TIMEOUT_SECONDS} s")
    # A driver's own message may quote the statement, and with it a password.
    return Readiness(LOGIN_FAILED, f"setting the login up failed with {type(error).__name__}")
