"""What the replica that holds the Lease does: it gives each namespace with objects a worker."""

import asyncio
import time
from dataclasses import replace

import aiohttp
import msgspec

from toolbox_operator.api.objects import Object
from toolbox_operator.controller.cluster import Cluster
from toolbox_operator.controller.issuer import IssuerCache
from toolbox_operator.controller.options import Options
from toolbox_operator.controller.watches import watch
from toolbox_operator.controller.worker import Worker


class Leader:
    def __init__(self, cluster: Cluster, options: Options) -> None:
        self._cluster = cluster
        self._options = options
        self._workers: dict[str, Worker] = {}

    @property
    def longest_silence(self) -> float:
        """Seconds since the most overdue namespace last finished a pass."""
        return max((time.monotonic() - worker.last_pass for worker in self._workers.values()), default=0.0)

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
            watching = True

            def on_event(target: Object, deleted: bool) -> None:
                namespace = target.metadata.namespace
                if not watching:
                    return
                if namespace not in self._workers:
                    worker = self._workers[namespace] = Worker(
                        namespace, self._cluster, session, issuer, options
                    )
                    tasks.create_task(worker.run(on_empty=lambda: self._dismiss(namespace)))
                self._workers[namespace].hint(target, deleted)

            try:
                await watch(options.namespaces, on_event)
            finally:
                watching = False
                self._workers.clear()

    def _dismiss(self, namespace: str) -> None:
        self._workers.pop(namespace, None)

    async def _with_cluster_id(self) -> Options:
        environment = self._options.environment
        if environment.cluster_id:
            return self._options
        content = await self._cluster.request("GET", f"/api/v1/namespaces/{environment.operator_namespace}")
        uid = msgspec.json.decode(content, type=Object).metadata.uid
        return replace(self._options, environment=replace(environment, cluster_id=uid))
