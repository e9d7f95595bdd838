"""The requests in progress, so that a disconnect or notifications/cancelled can end one."""

import asyncio
from types import TracebackType
from typing import Any

from toolbox_mcp.protocol.jsonrpc import RequestId
from toolbox_mcp.protocol.link import Link

# Watching for a disconnect takes a task. Most calls finish sooner than this, and never get one.
_WATCH_AFTER_SECONDS = 0.05


class Job:
    """A block of the current task. If it is stopped, the code after it runs, and finds `stopped` set."""

    __slots__ = ("_running", "_task", "caller_id", "link", "request_id", "stopped", "watcher")

    def __init__(
        self, running: "Running", link: Link, request_id: RequestId | None = None, caller_id: str = ""
    ) -> None:
        self._running = running
        self.link = link
        self.request_id = request_id
        self.caller_id = caller_id
        self.stopped = False
        self.watcher: asyncio.Task[None] | None = None

    def __enter__(self) -> "Job":
        self._task = self._running.add(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._running.jobs.discard(self)
        if self.watcher:
            self.watcher.cancel()
        return self.stopped and self._task.uncancel() == 0 and kind is asyncio.CancelledError

    def stop(self) -> None:
        if not self.stopped:
            self.stopped = True
            self._task.cancel()

    async def stop_if_abandoned(self) -> None:
        if await self.link.has_left():
            self.stop()


class Running:
    def __init__(self) -> None:
        self.jobs: set[Job] = set()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, job: Job) -> asyncio.Task[Any]:
        """Returns the current task."""
        self.jobs.add(job)
        if self._timer is None:
            self._timer = self._loop.call_later(_WATCH_AFTER_SECONDS, self._watch)
        task = asyncio.current_task(self._loop)
        assert task is not None
        return task

    def cancel(self, link: Link, caller_id: str, request_id: RequestId | None) -> None:
        """Stop the sender's own request. Two that look alike are two clients', so neither stops."""
        matches = [
            job
            for job in self.jobs
            if job.request_id == request_id and job.caller_id == caller_id and job.link.sender == link.sender
        ]
        if len(matches) == 1:
            matches[0].stop()

    def cancel_all(self, link: Link) -> None:
        for job in self.jobs:
            if job.link.sender == link.sender:
                job.stop()

    def _watch(self) -> None:
        self._timer = None
        for job in self.jobs:
            if job.watcher is None:
                job.watcher = asyncio.create_task(job.stop_if_abandoned())
