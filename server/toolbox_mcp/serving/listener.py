"""One HTTP port, run by uvicorn, whose signals and lifetime belong to the process around it."""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from collections.abc import Iterator
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.serving.connection import SLICE_BYTES, HttpConnection
from toolbox_mcp.serving.watching import Watch

logger = logging.getLogger(__name__)

_TICKS_BETWEEN_SWEEPS = 20
"""uvicorn ticks ten times a second."""
_ACCEPTS_PER_TURN = 16


class CannotListen(ToolboxError):
    """The port or its certificate cannot be used."""


def _listen(address: str, port: int) -> list[socket.socket]:
    """An empty address is every address of both IP families."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    first = socket.create_server((address, port), family=family, backlog=2048, dualstack_ipv6=address == "::")
    if address or not socket.has_dualstack_ipv6():
        return [first]
    # One socket for both would report an IPv4 caller as ::ffff:10.0.0.1.
    return [first, socket.create_server(("::", first.getsockname()[1]), family=socket.AF_INET6, backlog=2048)]


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, address: str, port: int, tls: tuple[Path, Path] | None = None) -> None:
        config = uvicorn.Config(
            app,
            http=HttpConnection,
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ssl_certfile=tls[0] if tls else None,
            ssl_keyfile=tls[1] if tls else None,
        )
        super().__init__(config)
        self._tls = tls
        try:
            config.load()
        except OSError as error:
            raise CannotListen(f"the TLS certificate or key cannot be used: {error}") from None
        try:
            self._sockets = _listen(address, port)
        except OSError as error:
            raise CannotListen(f"cannot listen on {address}:{port}: {error.strerror}") from None
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            # The kernel would take megabytes for each client that does not read, and charge them to the pod.
            for each in self._sockets:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, SLICE_BYTES)
        # libuv accepts one connection for each descriptor in a turn of the loop. When turns are long, a probe
        # would wait for seconds behind a crowd of new clients.
        self._sockets += [each.dup() for each in self._sockets for _ in range(_ACCEPTS_PER_TURN - 1)]
        host = f"[{address}]" if ":" in address else address or "0.0.0.0"
        self.url = f"{'https' if tls else 'http'}://{host}:{self._sockets[0].getsockname()[1]}"

    def start(self) -> None:
        self._serving = asyncio.create_task(self.serve(self._sockets))

    def close_after_each_reply(self) -> None:
        """Send clients with open connections elsewhere, before the port itself closes under them."""
        self.config.encoded_headers.append((b"connection", b"close"))

    async def stop(self, patience: float) -> None:
        """Refuse new requests, and give running ones `patience` seconds."""
        self.config.timeout_graceful_shutdown = max(1, round(patience))
        self.should_exit = True
        await self._serving

    async def reload_certificate(self, watch: Watch) -> None:
        if self._tls and self.config.ssl:
            try:
                # On a spare context first: half of a new pair would break the one in use.
                for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.config.ssl):
                    context.load_cert_chain(*self._tls)
            except OSError as error:
                if watch.failures == 0:
                    logger.warning("keeping the last TLS certificate: %s", error)
                watch.retry()

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_BETWEEN_SWEEPS == 0:
            now = time.monotonic()
            for connection in list(self.server_state.connections):
                assert isinstance(connection, HttpConnection)
                connection.close_if_overdue(now)
        return await super().on_tick(counter)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
