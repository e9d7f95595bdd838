"""Tells when a Toolbox's Service leads to its first pod, which is a moment after the pod is ready."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from toolbox_operator.api.names import ADMIN_PORT, child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.controller.pods import ServerPod

_PATIENCE_SECONDS = 10.0
_ALLOWANCE_SECONDS = 2.0
"""For a Service with no admin port, the only one that the operator is admitted to."""


class Routing:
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
