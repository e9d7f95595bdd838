"""Runs a server from its first load to its last reply."""

import asyncio
import contextlib
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import uvloop

from toolbox_mcp import telemetry
from toolbox_mcp.budget import BUDGET
from toolbox_mcp.protocol.context import ProtocolOptions
from toolbox_mcp.runtime import Runtime, RuntimeOptions
from toolbox_mcp.runtime.status import publish_health
from toolbox_mcp.serving.memory import ASSUMED_LIMIT, collect_sparingly, container_limit, watch_workers
from toolbox_mcp.serving.reloading import Origin, read_whole, reload
from toolbox_mcp.serving.watching import DEFAULT_POLL_SECONDS, Watch

logger = logging.getLogger(__name__)

_LAST_WORDS_SECONDS = 3
"""For calls that a shutdown stops to end their queries and say so."""


class ServerOptions(msgspec.Struct, frozen=True):
    wire: ProtocolOptions = msgspec.field(default_factory=ProtocolOptions)
    runtime: RuntimeOptions = msgspec.field(default_factory=RuntimeOptions)
    address: str = "127.0.0.1"
    port: int = 5000
    admin_port: int | None = None
    tls: tuple[Path, Path] | None = None
    stdio: bool = False
    reload: bool = True
    poll_seconds: float = DEFAULT_POLL_SECONDS
    drain_delay: float = 0.0
    drain_timeout: float = 35.0
    memory_budget: int | None = None


def serve(origin: Origin, options: ServerOptions) -> None:
    """Returns after a clean drain. Raises UnreadableCatalog and CannotListen."""
    # After each system call, the event loop waits this long for a busy thread to give up the interpreter.
    sys.setswitchinterval(0.001)
    try:
        uvloop.run(_serve(origin, options))
    finally:
        telemetry.shutdown()


async def _serve(origin: Origin, options: ServerOptions) -> None:
    memory = container_limit()
    # The other quarters are for the program, its workers, and the one call that may pass the budget.
    BUDGET.limit = options.memory_budget or (memory or ASSUMED_LIMIT) // 4
    if memory:
        BUDGET.fit_results_to(memory)
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with contextlib.AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(contextlib.aclosing(Runtime(options.runtime)))
        watch = stack.enter_context(Watch(origin.paths, options.poll_seconds))
        # A writer may keep a file open for ever, and a signal must still end the wait.
        async with (
            _running(_load_first(runtime, origin, watch, options)) as load,
            _running(stopping.wait()) as stop,
        ):
            await asyncio.wait([load, stop], return_when=asyncio.FIRST_COMPLETED)
        if load.cancelled():
            return
        await stack.enter_async_context(_running(collect_sparingly()))
        await stack.enter_async_context(_running(watch_workers(memory)))
        if options.reload and list(origin.paths()):
            await stack.enter_async_context(_running(watch.follow(partial(reload, runtime, origin, watch))))
        if options.admin_port is not None:
            await stack.enter_async_context(_admin_port(runtime, options.address, options.admin_port))
        await (_serve_stdio if options.stdio else _serve_http)(runtime, options, stopping)


async def _load_first(runtime: Runtime, origin: Origin, watch: Watch, options: ServerOptions) -> None:
    telemetry.configure(options.runtime.service_name, options.runtime.settings.get("telemetry"))
    publish_health(runtime)
    if origin.may_arrive_late:
        await reload(runtime, origin, watch)
    else:
        await runtime.load(await read_whole(origin, watch))
    # Modules live as long as the process, so later collections need not walk them.
    gc.freeze()
    gc.enable()


@contextlib.asynccontextmanager
async def _running(work: Coroutine[Any, Any, object]) -> AsyncIterator[asyncio.Task[object]]:
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@contextlib.asynccontextmanager
async def _admin_port(runtime: Runtime, address: str, port: int) -> AsyncIterator[None]:
    from toolbox_mcp.serving.admin import admin_app
    from toolbox_mcp.serving.listener import Listener

    listener = Listener(admin_app(runtime), address, port)
    listener.start()
    try:
        yield
    finally:
        await listener.stop(1)


async def _serve_stdio(runtime: Runtime, options: ServerOptions, stopping: asyncio.Event) -> None:
    from toolbox_mcp.protocol.dispatch import Dispatcher
    from toolbox_mcp.protocol.transports.stdio import serve_stdio

    dispatcher = Dispatcher(runtime, options.wire)
    async with _running(serve_stdio(dispatcher, stopping)) as session:
        session.add_done_callback(lambda _: stopping.set())
        await stopping.wait()
        dispatcher.in_flight.shut_down()
        await asyncio.wait([session], timeout=_LAST_WORDS_SECONDS)


async def _serve_http(runtime: Runtime, options: ServerOptions, stopping: asyncio.Event) -> None:
    from toolbox_mcp import ui
    from toolbox_mcp.protocol.transports.app import App
    from toolbox_mcp.serving.listener import Listener

    app = App(runtime, options.wire, ui.routes(runtime))
    listener = Listener(app, options.address, options.port, options.tls)
    listener.start()
    # Scripts written for Toolbox wait for these words.
    logger.info("Server ready to serve! MCP is at %s/mcp", listener.url)
    if runtime.snapshot.catalog.settings.ui:
        logger.info("The web UI is at %s/ui", listener.url)
    async with contextlib.AsyncExitStack() as stack:
        if options.tls:
            certificate = stack.enter_context(Watch(lambda: options.tls or ()))
            renew = partial(listener.reload_certificate, certificate)
            await stack.enter_async_context(_running(certificate.follow(renew)))
        await stopping.wait()
    logger.info("draining")
    runtime.ready = False
    listener.close_after_each_reply()
    # Kubernetes goes on sending connections for a moment after it sends SIGTERM.
    await asyncio.sleep(options.drain_delay)
    app.end_streams()
    asyncio.get_running_loop().call_later(max(1, options.drain_timeout), app.stop_calls)
    await listener.stop(max(1, options.drain_timeout) + _LAST_WORDS_SECONDS)
