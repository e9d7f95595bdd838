"""The operator process: probes and metrics on the admin port, and a leader whenever it holds the Lease."""

import asyncio
import contextlib
import logging
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from toolbox_mcp import telemetry
from toolbox_mcp.telemetry import instruments
from toolbox_operator.controller.cluster import Cluster
from toolbox_operator.controller.leader import OVERDUE_SECONDS, Leader
from toolbox_operator.controller.lease import Lease
from toolbox_operator.controller.options import Options

logger = logging.getLogger(__name__)

_DEEPEST_OBJECT = 10_000
"""The API server stores JSON with this many levels."""


async def run(options: Options) -> None:
    """Return after SIGTERM or SIGINT."""
    # One deeply nested object must be read and refused, and not end every list and watch of its kind.
    sys.setrecursionlimit(_DEEPEST_OBJECT + 2000)
    async with contextlib.aclosing(await Cluster.connect()) as cluster:
        lease = Lease(cluster, options.environment.operator_namespace, socket.gethostname())
        leader = Leader(cluster, options)
        instruments.OPERATOR_OBJECTS.watch(leader.object_counts)

        def is_alive() -> bool:
            return not leader.is_stuck and time.monotonic() - lease.last_attempt < OVERDUE_SECONDS

        async with _admin_port(options, is_alive):
            campaign = asyncio.create_task(_campaign(lease, leader))
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, campaign.cancel)
            with contextlib.suppress(asyncio.CancelledError):
                await campaign
            await lease.release()


async def _campaign(lease: Lease, leader: Leader) -> None:
    while True:
        logger.info("waiting for the Lease")
        instruments.OPERATOR_LEADER.watch(lambda: {(): 0})
        await lease.acquire()
        logger.info("leading")
        instruments.OPERATOR_LEADER.watch(lambda: {(): 1})
        try:
            async with asyncio.TaskGroup() as tasks:
                work = tasks.create_task(leader.run())
                await lease.hold()
                work.cancel()
            logger.warning("lost the Lease")
        except Exception:
            logger.exception("the leader failed and will start again")
            await asyncio.sleep(2)


@contextlib.asynccontextmanager
async def _admin_port(options: Options, is_alive: Callable[[], bool]) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        return (
            web.Response(text="ok") if is_alive() else web.Response(status=503, text="the operator is stuck")
        )

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=telemetry.metrics_text(), headers={"Content-Type": telemetry.METRICS_CONTENT_TYPE}
        )

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", health), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, options.address, options.admin_port).start()
        yield
    finally:
        await runner.cleanup()
