"""The server pods: what they serve, the nudge that makes them catch up, and whether callers reach them."""

import asyncio
import logging
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import aiohttp
import msgspec
from yarl import URL

from toolbox_mcp.facade.catalog import ServerStatus
from toolbox_operator.api.kinds import POD, SOURCE
from toolbox_operator.api.names import (
    ADMIN_PORT,
    NUDGE_ANNOTATION,
    TEMPLATE_ANNOTATION,
    TOOLBOX_LABEL,
    child_name,
)
from toolbox_operator.api.objects import Object
from toolbox_operator.controller.client import ApiError, Cluster

logger = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=2)
_REPORT_KEEPS_SECONDS = 12.0
"""A missed poll or two is no reason to change a thousand statuses."""
_FIRST_RENUDGE_SECONDS = 0.4
_LAST_RENUDGE_SECONDS = 60.0
_RENUDGE_GROWTH = 1.2
"""After an outage the kubelet's own watch may take a minute to return. Nudges add at most a fifth to that."""

_PATIENCE_SECONDS = 10.0
_ALLOWANCE_SECONDS = 2.0
"""For a Service with no admin port, the only one that the operator is admitted to."""


@dataclass(frozen=True, slots=True)
class ServerPod:
    name: str
    toolbox: str
    address: str
    """Empty until the pod runs."""
    ready: bool
    trouble: str
    """Why the pod does not run, in the kubelet's or the scheduler's words."""
    template: str = ""
    """The digest of the pod template that it was made from."""
    report: ServerStatus | None = None


@dataclass(slots=True)
class _PodState:
    report: ServerStatus | None = None
    etag: str = ""
    heard: float = 0.0
    nudged_for: str = ""
    nudged_at: float = 0.0
    patience: float = _FIRST_RENUDGE_SECONDS


def server_pods(pods: Collection[Object]) -> list[ServerPod]:
    return [
        _server_pod(pod)
        for pod in pods
        if not pod.metadata.deletion_timestamp and pod.status.get("phase") not in ("Failed", "Succeeded")
    ]


def _server_pod(pod: Object) -> ServerPod:
    conditions = {each["type"]: each for each in pod.status.get("conditions", ())}
    waits = [each["state"].get("waiting", {}) for each in pod.status.get("containerStatuses", ())]
    waits.append(conditions.get("PodScheduled", {}))
    troubles = [f"{wait.get('reason')}: {wait['message']}" for wait in waits if wait.get("message")]
    ready = conditions.get("Ready", {}).get("status") == "True"
    address = pod.status.get("podIP", "")
    template = pod.metadata.annotations.get(TEMPLATE_ANNOTATION, "")
    return ServerPod(pod.name, pod.labels[TOOLBOX_LABEL], address, ready, next(iter(troubles), ""), template)


def logins_in_use(source: str, pods: Sequence[ServerPod]) -> frozenset[str] | None:
    """None when a running pod has not said."""
    if any(pod.address and pod.report is None for pod in pods):
        return None
    reports = (pod.report.objects.get(f"{SOURCE.name}/{source}") for pod in pods if pod.report)
    return frozenset(report.login for report in reports if report and report.login)


class PodMonitor:
    """One namespace's server pods."""

    def __init__(self, cluster: Cluster, session: aiohttp.ClientSession, namespace: str) -> None:
        self._cluster = cluster
        self._session = session
        self._namespace = namespace
        self._contacts: dict[str, _PodState] = {}

    async def poll(self, pods: Collection[ServerPod]) -> list[ServerPod]:
        """The same pods, with their reports."""
        self._contacts = {pod.name: self._contacts.get(pod.name) or _PodState() for pod in pods}
        return list(await asyncio.gather(*map(self._poll, pods)))

    async def _poll(self, pod: ServerPod) -> ServerPod:
        if not pod.address:
            return pod
        contact = self._contacts[pod.name]
        url = URL.build(scheme="http", host=pod.address, port=ADMIN_PORT, path="/status")
        headers = {"If-None-Match": contact.etag} if contact.etag else {}
        try:
            async with self._session.get(
                url, headers=headers, timeout=_TIMEOUT, allow_redirects=False, raise_for_status=True
            ) as response:
                if response.status != 304:
                    contact.report = msgspec.json.decode(await response.read(), type=ServerStatus)
                    contact.etag = response.headers.get("ETag", "")
            contact.heard = time.monotonic()
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            logger.debug("%s: no report from pod %s: %r", self._namespace, pod.name, error)
            if time.monotonic() - contact.heard > _REPORT_KEEPS_SECONDS:
                contact.report, contact.etag = None, ""
        return replace(pod, report=contact.report)

    async def nudge(self, pods: Collection[ServerPod], revisions: Mapping[str, str]) -> None:
        """Touch each pod that lacks its Toolbox's revision, and again, ever more rarely, while it lags.

        Any change to a pod makes the kubelet refresh its volumes now, and not a minute later.
        """
        due = [
            pod for pod in pods if pod.toolbox in revisions and self._take_turn(pod, revisions[pod.toolbox])
        ]
        await asyncio.gather(*map(self._touch, due))

    def _take_turn(self, pod: ServerPod, revision: str) -> bool:
        contact = self._contacts.setdefault(pod.name, _PodState())
        now = time.monotonic()
        if not pod.address:
            return False
        if contact.nudged_for != revision:
            # A new pod mounted the newest catalog, and one that reports it needs nothing either.
            first_sight, contact.nudged_for = not contact.nudged_for, revision
            contact.nudged_at, contact.patience = now, _FIRST_RENUDGE_SECONDS
            return not first_sight
        lags = contact.report is not None and contact.report.revision != revision
        if not lags or now - contact.nudged_at < contact.patience:
            return False
        contact.nudged_at = now
        contact.patience = min(contact.patience * _RENUDGE_GROWTH, _LAST_RENUDGE_SECONDS)
        return True

    async def _touch(self, pod: ServerPod) -> None:
        patch = {"metadata": {"annotations": {NUDGE_ANNOTATION: secrets.token_hex(4)}}}
        try:
            await self._cluster.merge(POD, self._namespace, pod.name, patch)
        except ApiError as error:
            if error.status != 404:
                logger.warning("%s: cannot nudge pod %s: %s", self._namespace, pod.name, error)


class Routing:
    """Tells when a Toolbox's Service leads to its first pod, which is a moment after the pod is ready."""

    def __init__(self) -> None:
        self._routed_by: dict[str, float] = {}

    async def as_callers_find(
        self, pods: Sequence[ServerPod], services: Mapping[str, Object]
    ) -> list[ServerPod]:
        """The pods, with none ready in a Toolbox whose Service does not answer yet."""
        now = time.monotonic()
        addresses = {
            pod.toolbox: _admin_address(services.get(child_name(pod.toolbox))) for pod in pods if pod.ready
        }
        self._routed_by = {
            toolbox: self._routed_by.get(
                toolbox, now + (_PATIENCE_SECONDS if address else _ALLOWANCE_SECONDS)
            )
            for toolbox, address in addresses.items()
        }
        for toolbox, address in addresses.items():
            if address and now < self._routed_by[toolbox] and await _answers(address):
                self._routed_by[toolbox] = now
        return [replace(pod, ready=pod.ready and self._routed_by[pod.toolbox] <= now) for pod in pods]


def _admin_address(service: Object | None) -> str | None:
    if service and any(port["port"] == ADMIN_PORT for port in service.spec.get("ports", ())):
        return service.spec.get("clusterIP")
    return None


async def _answers(address: str) -> bool:
    try:
        async with asyncio.timeout(0.5):
            _, writer = await asyncio.open_connection(address, ADMIN_PORT)
    except OSError:
        return False
    writer.close()
    return True
