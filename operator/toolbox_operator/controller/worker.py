"""Looks after one namespace, with loops that do not wait for each other: passes, pod reports, statuses."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping

import aiohttp

from toolbox_mcp.facade import telemetry
from toolbox_operator.api.kinds import OWN_KINDS, POD, SECRET, SERVICE, SOURCE, Kind
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import PENDING
from toolbox_operator.controller.client import ApiError, Cluster, IssuerCache
from toolbox_operator.controller.inventory import Inventory
from toolbox_operator.controller.logins import LoginTasks
from toolbox_operator.controller.pacing import Trigger, backoff
from toolbox_operator.controller.pods import PodMonitor, Routing, server_pods
from toolbox_operator.controller.readiness import assess
from toolbox_operator.controller.reconciler import ControllerConfig, Reconciler, ReconcileResult
from toolbox_operator.controller.status import StatusWriter
from toolbox_operator.render.managed import admin_secret_of
from toolbox_operator.render.secrets import is_login_record

logger = logging.getLogger(__name__)

_FASTEST_POLL_SECONDS = 0.05
_SLOWEST_POLL_SECONDS = 5.0


class Worker:
    def __init__(
        self,
        namespace: str,
        cluster: Cluster,
        session: aiohttp.ClientSession,
        issuer: IssuerCache,
        config: ControllerConfig,
        turns: asyncio.Semaphore,
    ) -> None:
        self._namespace = namespace
        self._cluster = cluster
        self._cluster_id = config.environment.cluster_id
        self._inventory = Inventory(cluster, namespace)
        self._reconciler = Reconciler(cluster, self._inventory, issuer, config)
        self._pods = PodMonitor(cluster, session, namespace)
        self._turns = turns
        self._routing = Routing()
        self._statuses = StatusWriter(cluster)
        self._pass_trigger = Trigger()
        self._poll_trigger = Trigger()
        self._applied: ReconcileResult | None = None
        self._assessed: object = None
        self._is_waiting = False
        self.last_pass = time.monotonic()
        """When a pass last began or ended, well or badly. Waiting for a turn is never overdue."""

    @property
    def readiness(self) -> Mapping[tuple[str, bool], int]:
        return self._statuses.readiness

    def hint(self, target: Object, deleted: bool) -> None:
        if self._inventory.hint(target, deleted):
            self._pass_trigger.fire()

    def hint_shared(self, secret: Object) -> None:
        """A Secret has changed that may be another namespace's, and used here."""
        if f"{secret.metadata.namespace}/{secret.name}" in map(admin_secret_of, self._inventory.of(SOURCE)):
            self._pass_trigger.fire()

    def compare(self, kind: Kind, versions: Mapping[str, int]) -> None:
        if self._inventory.compare(kind, versions):
            self._pass_trigger.fire()

    async def run(self, on_empty: Callable[[], object]) -> None:
        """Return once the namespace holds nothing to look after. No hint is missed before `on_empty`."""
        async with asyncio.TaskGroup() as tasks:
            logins = LoginTasks(
                self._cluster, self._cluster_id, self._inventory, tasks, self._poll_trigger.fire
            )
            helpers = [tasks.create_task(self._statuses.run()), tasks.create_task(self._poll_forever(logins))]
            await self._pass_until_empty(logins)
            on_empty()
            for helper in helpers:
                helper.cancel()

    async def _pass_until_empty(self, logins: LoginTasks) -> None:
        failures, took = 0, 0.0
        while True:
            # During a long burst, passes leave the API server and the pods most of the time.
            await self._pass_trigger.debounce(at_most=min(0.25 + 8 * took, 5.0))
            self.last_pass = math.inf
            async with self._turns:
                started = self.last_pass = time.monotonic()
                succeeded = await self._pass(logins)
            self.last_pass = time.monotonic()
            took = self.last_pass - started
            failures = 0 if succeeded and self._applied and not self._applied.failures else failures + 1
            if not succeeded:
                await asyncio.sleep(backoff(failures, at_most=10))
            elif self._is_empty() and not self._pass_trigger.is_pending:
                return
            else:
                due = self._reconciler.seconds_until_due
                await self._pass_trigger.sleep(backoff(failures, at_most=due) if failures else due)

    async def _pass(self, logins: LoginTasks) -> bool:
        try:
            with telemetry.OperatorPass(self._namespace):
                applied = self._applied = await self._reconciler.reconcile()
                logins.assign(applied.rendered.logins, applied.rendered.disallowed_sources)
                await self._nudge()
        except ApiError as error:
            logger.warning("%s: the pass failed and will be tried again: %s", self._namespace, error)
            return False
        except Exception:
            logger.exception("%s: the pass failed and will be tried again", self._namespace)
            return False
        # An event that was no news when it came may disagree with a list that was then under way.
        if self._inventory.stale_kinds():
            self._pass_trigger.fire()
        self._poll_trigger.fire()
        return True

    def _is_empty(self) -> bool:
        return not any(self._inventory.of(*OWN_KINDS)) and not any(
            map(is_login_record, self._inventory.of(SECRET))
        )

    async def _nudge(self) -> None:
        toolboxes = self._applied.rendered.toolboxes if self._applied else ()
        revisions = {each.name: each.revision for each in toolboxes if not each.suspended}
        await self._pods.nudge(server_pods(self._inventory[POD].values()), revisions)

    async def _poll_forever(self, logins: LoginTasks) -> None:
        """Poll fast while something is on its way, less so the longer it takes, and slowly at rest."""
        last_woken = 0.0
        while True:
            pace = (time.monotonic() - last_woken) / 10 if self._is_waiting else _SLOWEST_POLL_SECONDS
            if await self._poll_trigger.sleep(min(max(pace, _FASTEST_POLL_SECONDS), _SLOWEST_POLL_SECONDS)):
                last_woken = time.monotonic()
            try:
                await self._poll(logins)
            except Exception:
                logger.exception("%s: statuses could not be worked out", self._namespace)

    async def _poll(self, logins: LoginTasks) -> None:
        pods = await self._pods.poll(server_pods(self._inventory[POD].values()))
        await self._nudge()
        logins.observe(pods)
        pods = await self._routing.as_callers_find(pods, self._inventory[SERVICE])
        if (applied := self._applied) and self._assessed != (facts := (applied, pods, logins.failures)):
            self._assessed = facts
            if self._reconciler.good_versions.observe(applied.rendered, pods):
                self._pass_trigger.fire()
            statuses = list(assess(applied.rendered, pods, applied.failures | logins.failures))
            self._is_waiting = any(each.readiness.reason == PENDING for each in statuses)
            self._statuses.submit(statuses)
