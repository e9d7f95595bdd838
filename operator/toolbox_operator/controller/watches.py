"""kopf's watches, whose events only say which namespace to look at.

kopf gets a thread and an event loop of its own, because on stopping it cancels every task in its loop, and
the operator outlives its watches whenever it loses the Lease.
"""

import asyncio
import concurrent.futures
import logging
from collections.abc import Callable, Sequence
from typing import Any

import kopf
import msgspec

from toolbox_operator.api.kinds import WATCHED_KINDS
from toolbox_operator.api.objects import Object

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 2.0


async def watch(namespaces: Sequence[str], on_event: Callable[[Object, bool], None]) -> None:
    """Call `on_event(object, deleted)` in this event loop until cancelled."""
    loop = asyncio.get_running_loop()

    async def forward(event: kopf.RawEvent, resource: kopf.Resource, **_: Any) -> None:
        target = msgspec.convert({**event["object"], "kind": resource.kind}, Object)
        loop.call_soon_threadsafe(on_event, target, event["type"] == "DELETED")

    registry = kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(kopf.login_via_client)
    for kind in WATCHED_KINDS:
        kopf.on.event(*_selector(kind.api_version, kind.plural), id=kind.plural, registry=registry)(forward)
    while True:
        stop: concurrent.futures.Future[None] = concurrent.futures.Future()
        operator = kopf.operator(
            registry=registry,
            settings=_settings(),
            standalone=True,
            clusterwide=not namespaces,
            namespaces=namespaces,
            stop_flag=stop,
        )
        try:
            await asyncio.to_thread(asyncio.run, operator)
        except Exception as error:
            logger.warning("the watches ended and will be started again: %r", error)
        finally:
            stop.set_result(None)
        await asyncio.sleep(_RESTART_SECONDS)


def _selector(api_version: str, plural: str) -> tuple[str, str, str]:
    group, _, version = api_version.rpartition("/")
    return group, version, plural


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None
    settings.queueing.idle_timeout = 0.5
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.watching.chunk_size = 500
    settings.networking.request_timeout = 60
    settings.networking.connect_timeout = 10
    settings.networking.error_backoffs = (1, 1, 2, 3, 5, 5, 5)
    for kind in WATCHED_KINDS:
        if kind.label:
            settings.watching.label_selectors[_selector(kind.api_version, kind.plural)] = kind.label
    return settings
