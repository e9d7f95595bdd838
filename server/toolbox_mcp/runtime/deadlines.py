"""Time limits of many tasks on one timer. `asyncio.timeout` would set and cancel a timer for each call."""

import asyncio
import math
from collections.abc import Awaitable
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")


class Deadlines:
    def __init__(self) -> None:
        self._due: dict[asyncio.Task[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        # Asking asyncio for the running loop takes a system call.
        self._loop: asyncio.AbstractEventLoop | None = None

    async def within(self, seconds: float, work: Awaitable[T]) -> T:
        """Cancel `work` when its time is up, and raise TimeoutError. A task has one deadline at a time."""
        task = asyncio.current_task(self._loop)
        assert task is not None
        self._due[task] = due = monotonic() + seconds
        if due < self._timer_due:
            self._set_timer(due)
        try:
            return await work
        except asyncio.CancelledError:
            if task not in self._due and task.cancelling() == 1:
                raise TimeoutError from None
            raise
        finally:
            if self._due.pop(task, None) is None:
                task.uncancel()

    def _set_timer(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_due, self._loop = due, asyncio.get_running_loop()
        # The loop counts whole milliseconds, and would otherwise come back too early again and again.
        self._timer = self._loop.call_later(due - monotonic() + 0.001, self._expire)

    def _expire(self) -> None:
        self._timer, self._timer_due, now = None, math.inf, monotonic()
        for task in [task for task, due in self._due.items() if due <= now]:
            del self._due[task]
            task.cancel()
        if self._due:
            self._set_timer(min(self._due.values()))
