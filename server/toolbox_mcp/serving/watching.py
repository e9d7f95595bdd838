"""Notices when files change, and reads them once their writers have closed them."""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from toolbox_mcp.writers import FileEvents, has_writer

logger = logging.getLogger(__name__)

DEFAULT_POLL_SECONDS = 1.0
REMOVAL_SECONDS = 1.0
"""Editors and git take a file away before they write it again, and nothing says that they will."""
_BETWEEN_LOOKS = 0.02
_QUIET_LOOKS = 5
"""Most writers are done by then, and are not worth a line in the log."""
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 10.0

T = TypeVar("T")


class _Stamp(NamedTuple):
    target: Path
    inode: int
    size: int
    written_ns: int
    changed_ns: int


def _stamp(path: Path) -> _Stamp | None:
    with contextlib.suppress(OSError):
        if path.is_file():
            stat = path.stat()
            return _Stamp(path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return None


class Watch:
    """Within `with`, events say when to look, and tell of the writers that a lease cannot."""

    def __init__(
        self, paths: Callable[[], Iterable[Path]], poll_seconds: float = DEFAULT_POLL_SECONDS
    ) -> None:
        self.failures = 0
        """How often `retry` was called since the files last changed."""
        self._paths = paths
        self._poll_seconds = poll_seconds
        self._events: FileEvents | None = None
        self._retry_at = math.inf
        self._seen: dict[Path, _Stamp] = {}

    def __enter__(self) -> Self:
        try:
            self._events = FileEvents() if list(self._paths()) else None
        except OSError as error:
            logger.warning("file events are unavailable, so changes are found by polling: %s", error)
        return self

    def __exit__(self, *_: object) -> None:
        if self._events:
            self._events.close()
            self._events = None

    async def until_closed(self) -> None:
        """Wait until no file has a writer, and none that is gone is still expected back."""
        looks_while_open: Counter[Path] = Counter()
        missed_at: dict[Path, float] = {}
        while True:
            stamps, now = self._stamps(), time.monotonic()
            unclosed = self._unclosed(stamps)
            looks_while_open.update(unclosed)
            for path in unclosed:
                if looks_while_open[path] == _QUIET_LOOKS:
                    logger.warning("waiting for the program that is writing %s to close it", path)
            # A missing file that is still named makes the read fail by itself.
            gone = self._seen.keys() - stamps.keys() - set(self._paths())
            for path in gone - missed_at.keys():
                logger.info("%s is gone, so it is given a moment to be written again", path)
                missed_at[path] = now
            if not unclosed and all(now - missed_at[path] >= REMOVAL_SECONDS for path in gone):
                break
            await asyncio.sleep(_BETWEEN_LOOKS)
        if stamps != self._seen:
            self.failures = 0
        self._seen, self._retry_at = stamps, math.inf

    async def read(self, read: Callable[[], Awaitable[T]]) -> T:
        """What `read` gives or raises for closed files, which did not change under it."""
        while True:
            await self.until_closed()
            try:
                result = await read()
            except Exception:
                if self._is_untouched():
                    raise
            else:
                if self._is_untouched():
                    return result

    def retry(self) -> None:
        """Have `follow` call again although nothing changes, ever less often: the fault may pass."""
        self._retry_at = time.monotonic() + min(_FIRST_RETRY * 2 ** min(self.failures, 10), _LONGEST_RETRY)
        self.failures += 1

    async def follow(self, on_change: Callable[[], Awaitable[None]]) -> None:
        """Run until cancelled. Polling covers file systems that raise no events."""
        while True:
            if self._has_changed() or time.monotonic() >= self._retry_at:
                await self.until_closed()
                await on_change()
                continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(self._poll_seconds, self._retry_at - time.monotonic())):
                    await self._news()

    async def _news(self) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        if self._events is None:
            await ready.wait()
            return
        while True:
            # A log or a database in the same folder must not wake the loop with each write.
            await asyncio.sleep(_BETWEEN_LOOKS)
            if self._events.take():
                return
            ready.clear()
            loop.add_reader(self._events.descriptor, ready.set)
            try:
                await ready.wait()
            finally:
                loop.remove_reader(self._events.descriptor)

    def _has_changed(self) -> bool:
        return self._stamps() != self._seen

    def _is_untouched(self) -> bool:
        return not (self._has_changed() or self._unclosed(self._seen))

    def _unclosed(self, stamps: dict[Path, _Stamp]) -> set[Path]:
        written: set[Path] = set()
        if self._events:
            self._events.take()
            written = self._events.unclosed

        def is_open(path: Path) -> bool:
            answer = has_writer(path)
            return stamps[path].target in written if answer is None else answer

        return set(filter(is_open, stamps))

    def _stamps(self) -> dict[Path, _Stamp]:
        paths = list(self._paths())
        if self._events:
            self._events.watch(paths)
        return {path: stamp for path in paths if (stamp := _stamp(path))}
