"""Notices when files change, also when a link above them is swapped, as on a Kubernetes volume."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

logger = logging.getLogger(__name__)

DEFAULT_POLL_SECONDS = 1.0


class Watch:
    """Events from the files' folders say when to look. What the files themselves are like decides."""

    def __init__(
        self, paths: Callable[[], Iterable[Path]], poll_seconds: float = DEFAULT_POLL_SECONDS
    ) -> None:
        self._paths = paths
        self._poll_seconds = poll_seconds
        self._seen = self._fingerprint()

    async def follow(self, on_change: Callable[[], Awaitable[None]]) -> None:
        """Run until cancelled. Polling covers file systems that raise no events."""
        wake = asyncio.Event()
        events = asyncio.create_task(self._relay_events(wake))
        try:
            while True:
                wake.clear()
                if (now := self._fingerprint()) != self._seen:
                    self._seen = now
                    await on_change()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(wake.wait(), self._poll_seconds)
        finally:
            events.cancel()
            await asyncio.wait([events])

    async def _relay_events(self, wake: asyncio.Event) -> None:
        from watchfiles import awatch

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        folders = {path if path.is_dir() else path.absolute().parent for path in self._paths()}
        try:
            async for _ in awatch(*folders, watch_filter=None, recursive=False, debounce=200, step=20):
                wake.set()
        except (OSError, RuntimeError) as error:
            logger.warning("file events are unavailable, so changes are found by polling: %s", error)

    def _fingerprint(self) -> dict[Path, tuple[int, ...]]:
        found: dict[Path, tuple[int, ...]] = {}
        for path in self._paths():
            with contextlib.suppress(OSError):
                if path.is_file():
                    stat = path.stat()
                    found[path] = (stat.st_ino, stat.st_ctime_ns, stat.st_size)
        return found
