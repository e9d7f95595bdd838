"""When the controller's loops run: on being woken, after a lull, and later after each failure."""

import asyncio
import contextlib
import time

_LULL_SECONDS = 0.02


class Alarm:
    """A sleep that can be cut short. Any number of rings before the next sleep count as one."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    @property
    def is_ringing(self) -> bool:
        return self._rung.is_set()

    def ring(self) -> None:
        self._rung.set()

    async def sleep(self, seconds: float | None) -> bool:
        """Return whether it rang."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        rang = self._rung.is_set()
        self._rung.clear()
        return rang

    async def debounce(self, at_most: float) -> None:
        """Wait for a lull, so that a burst of rings costs one pass. A longer burst needs a longer lull."""
        started = time.monotonic()
        while (waited := time.monotonic() - started) < at_most:
            await asyncio.sleep(min(_LULL_SECONDS + waited, at_most - waited))
            if not self._rung.is_set():
                return
            self._rung.clear()


def backoff(failures: int, at_most: float) -> float:
    return min(at_most, 0.25 * 2.0 ** min(failures, 20))
