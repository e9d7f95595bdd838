"""Leader election on a Lease, so that one of several replicas does the work."""

import asyncio
import contextlib
import logging
import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from toolbox_operator.api.kinds import LEASE
from toolbox_operator.api.names import OPERATOR
from toolbox_operator.api.objects import Object
from toolbox_operator.controller.client import ApiError, Cluster

logger = logging.getLogger(__name__)

DURATION_SECONDS = 12
_GIVE_UP_SECONDS = 10.0
"""Shorter than the duration, so that a leader stops before a standby may start."""
_RENEW_SECONDS = 2.0
_RETRY_SECONDS = 1.0
_REQUEST_SECONDS = 4.0
"""Long enough for a slow API server, and short enough that a dead connection leaves time to try another."""


class Lease:
    """Expiry is judged by how long the Lease has looked the same from here, so clocks need not agree."""

    def __init__(self, cluster: Cluster, namespace: str, identity: str) -> None:
        self._cluster = cluster.with_own_slot(_REQUEST_SECONDS)
        self._namespace = namespace
        self._identity = identity
        self._seen_version = 0
        self._seen_at = 0.0
        self._written: Object | None = None
        self._renewed = 0.0
        """When the last write that succeeded was sent. No standby can have seen it sooner."""
        self.last_attempt = time.monotonic()

    async def acquire(self) -> None:
        while not await self._claim(within=_GIVE_UP_SECONDS):  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_SECONDS)

    async def hold(self) -> None:
        """Return when the Lease is lost."""
        while True:
            await asyncio.sleep(max(0.0, self._renewed + _RENEW_SECONDS - time.monotonic()))
            while not await self._claim(within=self._seconds_left()):
                await asyncio.sleep(min(_RETRY_SECONDS, self._seconds_left()))
                if not self._seconds_left():
                    return

    async def release(self) -> None:
        """Spare the standby the wait."""
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_GIVE_UP_SECONDS):
                lease = await self._cluster.get(LEASE, self._namespace, OPERATOR)
                if lease and lease.spec.get("holderIdentity") == self._identity:
                    await self._replace(lease, {"holderIdentity": ""})

    def _seconds_left(self) -> float:
        return max(0.0, self._renewed + _GIVE_UP_SECONDS - time.monotonic())

    async def _claim(self, within: float) -> bool:
        self.last_attempt = time.monotonic()
        try:
            async with asyncio.timeout(within):
                return await self._take_or_renew()
        except (ApiError, TimeoutError) as error:
            lost_a_race = isinstance(error, ApiError) and error.status == 409
            logger.log(logging.DEBUG if lost_a_race else logging.WARNING, "cannot claim the Lease: %r", error)
            return False

    async def _take_or_renew(self) -> bool:
        # A renewal needs no read, since the write names the version that it replaces. After a fault it does.
        lease, self._written = self._written, None
        lease = lease or await self._cluster.get(LEASE, self._namespace, OPERATOR)
        if lease and self._is_anothers(lease):
            return False
        sent, now = time.monotonic(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": now}
        if lease is None:
            fields = {"metadata": {"name": OPERATOR}, "spec": claim | {"acquireTime": now}}
            self._written = await self._cluster.create(LEASE, self._namespace, fields)
        else:
            if lease.spec.get("holderIdentity") != self._identity:
                claim |= {"acquireTime": now, "leaseTransitions": lease.spec.get("leaseTransitions", 0) + 1}
            self._written = await self._replace(lease, claim)
        self._renewed = sent
        return True

    def _is_anothers(self, lease: Object) -> bool:
        if lease.version != self._seen_version:
            self._seen_version, self._seen_at = lease.version, time.monotonic()
        is_current: bool = time.monotonic() - self._seen_at < lease.spec.get("leaseDurationSeconds", 0)
        return is_current and lease.spec.get("holderIdentity") not in (None, "", self._identity)

    async def _replace(self, lease: Object, changes: dict[str, Any]) -> Object:
        metadata = {"name": OPERATOR, "resourceVersion": lease.metadata.resource_version}
        body = LEASE.manifest(metadata=metadata, spec=lease.spec | changes)
        reply = await self._cluster.request("PUT", LEASE.path(self._namespace, OPERATOR), body=body)
        return msgspec.json.decode(reply, type=Object)
