"""What the replica that holds the Lease does: it gives each namespace with objects a worker."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace

import aiohttp
import msgspec

from toolbox_operator.api.kinds import OWN_KINDS
from toolbox_operator.api.objects import Object
from toolbox_operator.controller.cluster import ApiError, Cluster
from toolbox_operator.controller.issuer import IssuerCache
from toolbox_operator.controller.options import Options
from toolbox_operator.controller.watches import Watches
from toolbox_operator.controller.worker import Worker

logger = logging.getLogger(__name__)

OVERDUE_SECONDS = 120.0


class Leader:
    def __init__(self, cluster: Cluster, options: Options) -> None:
        self._cluster = cluster
        self._options = options
        self._watches = Watches(cluster, options.namespaces)
        self._workers: dict[str, Worker] = {}

    @property
    def is_stuck(self) -> bool:
        """A pass that fails still counts as one: a restart would not bring the API server back."""
        overdue = time.monotonic() - self._options.resync_seconds - OVERDUE_SECONDS
        return self._watches.keep_failing or any(each.last_pass < overdue for each in self._workers.values())

    def object_counts(self) -> dict[tuple[str, ...], float]:
        return {
            (namespace, kind, str(ready)): count
            for namespace, worker in list(self._workers.items())
            for (kind, ready), count in worker.readiness.items()
        }

    async def run(self) -> None:
        """Work until cancelled."""
        options, issuer = await self._with_cluster_id(), IssuerCache(self._cluster)
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector) as session, asyncio.TaskGroup() as tasks:
            leading = True

            def worker_for(namespace: str) -> Worker:
                if namespace not in self._workers:
                    worker = self._workers[namespace] = Worker(
                        namespace, self._cluster, session, issuer, options
                    )
                    tasks.create_task(worker.run(on_empty=lambda: self._workers.pop(namespace, None)))
                return self._workers[namespace]

            def on_event(target: Object, deleted: bool) -> None:
                # kopf's thread may deliver a few more while it stops.
                if leading:
                    worker_for(target.metadata.namespace).hint(target, deleted)

            try:
                tasks.create_task(self._discover(worker_for))
                await self._watches.run(on_event)
            finally:
                leading = False
                self._workers.clear()

    async def _discover(self, worker_for: Callable[[str], Worker]) -> None:
        """Find the namespaces whose first objects a silent watch has not told of."""
        while True:
            await asyncio.sleep(self._options.resync_seconds)
            try:
                for namespace in self._options.namespaces or await self._cluster.namespaces_with(OWN_KINDS):
                    worker_for(namespace)
            except ApiError as error:
                logger.warning("cannot look for new namespaces: %s", error)

    async def _with_cluster_id(self) -> Options:
        environment = self._options.environment
        if environment.cluster_id:
            return self._options
        content = await self._cluster.request("GET", f"/api/v1/namespaces/{environment.operator_namespace}")
        uid = msgspec.json.decode(content, type=Object).metadata.uid
        return replace(self._options, environment=replace(environment, cluster_id=uid))
