"""One memory budget for the requests, results and replies of the whole process.

Every transport gives a request a task of its own. That task gets a lease when it first asks for room, and
loses it when it ends, so a small call never comes here. When the budget is full, one lease may still go
ahead: otherwise calls that each hold a part could all be waiting for the rest.
"""

import asyncio
import itertools
import sys
from time import monotonic
from typing import Any, Literal, Protocol

import msgspec

SMALL_REQUEST = 16 * 1024
SMALL_RESULT = 256 * 1024
PATIENCE = 3.0
"""How long one call may wait for room, in all."""
BUSY = "the server is busy: it has no memory free for something this large; try again soon, or ask for less"
NO_ROOM = "the limit of the server's free memory"
"""As the `truncated` of rows."""

_STILL_SECONDS = 0.75
_RESULT_COPIES = 4
"""As it arrives, as rows, as the parts of a reply, and joined."""

_Part = Literal["request", "result"]


class Worker(Protocol):
    """A child process, which shares the container's memory."""

    @property
    def pid(self) -> int: ...

    @property
    def returncode(self) -> int | None: ...

    def kill(self) -> None: ...


class _Lease(msgspec.Struct, eq=False):
    number: int
    patience: float
    request: int = 0
    result: int = 0
    refused: bool = False


class _Claim(msgspec.Struct):
    lease: _Lease
    part: _Part
    cost: int
    in_hand: int
    """Bytes that are in memory already, while it waits."""
    modest: bool = False
    """It may use a further quarter of the limit, which larger work cannot take from it."""


class Budget:
    """`admit_*` wait for room, and return False when there is none. Sizes are totals, and not additions."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self.freed = 0
        """Bytes given back since somebody last set this to zero."""
        self.leases: dict[asyncio.Task[Any], _Lease] = {}
        self.workers: set[Worker] = set()
        """The processes of embedded engines and of delegated sources."""
        self.most_bytes = self.most_rows = sys.maxsize
        """In one result, whatever its tool's limits say."""
        self._for_workers = 0
        self._numbers = itertools.count()
        self._ahead: _Lease | None = None
        self._jammed_until = self._moved_at = 0.0
        self._waiting: dict[asyncio.Future[None], _Claim] = {}

    def fit_results_to(self, container_limit: int) -> None:
        """One call may pass the budget. It can hold ten copies of its result, and 200 bytes a row."""
        self.most_bytes = container_limit // 32
        self.most_rows = container_limit // 1024

    async def admit_request(self, cost: int, in_hand: int, modest: bool) -> bool:
        return await self._admit(_Claim(self._lease(), "request", cost, in_hand, modest))

    async def admit_result(self, size: int, task: asyncio.Task[Any] | None = None) -> bool:
        """After False, stop as at the byte limit. The pipeline then sees `was_refused`."""
        if size <= SMALL_RESULT or (task and task.done()):
            return True
        claim = self._result_claim(size, task)
        admitted = await self._admit(claim)
        claim.lease.refused |= not admitted
        return admitted

    def try_result(self, size: int, task: asyncio.Task[Any] | None = None) -> bool:
        """For code that cannot wait."""
        return size <= SMALL_RESULT or self._grant(self._result_claim(size, task))

    async def admit_reply(self, size: int) -> bool:
        """For one that is finished, and needs no further copy."""
        return await self._admit(_Claim(self._lease(), "result", size, size, modest=True))

    def was_refused(self) -> bool:
        """Whether this task's result was cut for lack of room."""
        lease = self.leases.get(_task())
        return bool(lease and lease.refused)

    def keep_only(self, size: int) -> None:
        """The task is done with all but this much, such as a reply that it has yet to send."""
        self._reset(self._lease(), size)

    def keep_for_batch(self, size: int) -> None:
        """The task keeps a reply, and goes on to its next call."""
        lease = self._lease()
        self._reset(lease, lease.request + 2 * size)

    def count_workers(self, size: int) -> None:
        """They have a share as large as the budget's. What they take beyond it can halve the budget."""
        excess = min(max(0, size - self.limit), self.limit // 2)
        self.used += excess - self._for_workers
        self._for_workers = excess
        self._wake()

    def _lease(self, task: asyncio.Task[Any] | None = None) -> _Lease:
        task = task or _task()
        if task not in self.leases:
            self.leases[task] = _Lease(next(self._numbers), PATIENCE)
            task.add_done_callback(lambda done: self._reset(self.leases.pop(done), 0))
        return self.leases[task]

    def _result_claim(self, size: int, task: asyncio.Task[Any] | None) -> _Claim:
        lease = self._lease(task)
        return _Claim(lease, "result", size * _RESULT_COPIES, max(0, size - lease.result))

    def _grant(self, claim: _Claim) -> bool:
        lease = claim.lease
        more = claim.cost - getattr(lease, claim.part)
        if more <= 0:
            return True
        if self.used + more > self.limit + claim.modest * self.limit // 4 and self._ahead is not lease:
            # Not while the last one ahead has left a debt. Workers do not count: they may never pay theirs.
            if self._ahead or self.used - self._for_workers > self.limit:
                return False
            self._ahead = lease
        self.used += more
        if claim.part == "result":
            self._moved_at = monotonic()
        setattr(lease, claim.part, claim.cost)
        return True

    async def _admit(self, claim: _Claim) -> bool:
        if self._grant(claim):
            return True
        if claim.in_hand + sum(each.in_hand for each in self._waiting.values()) > self.limit // 2:
            return False
        granted, began = asyncio.get_running_loop().create_future(), monotonic()
        # A result that waits holds a database connection, which small calls need. So it gives up when nothing
        # moves, and those in the pool's queue behind it do not wait at all.
        holds_connection = claim.part == "result" and not claim.modest
        self._waiting[granted] = claim
        try:
            while not granted.done():
                end = began + claim.lease.patience
                if holds_connection:
                    end = min(end, max(began, self._moved_at) + _STILL_SECONDS)
                    if monotonic() >= end or monotonic() < self._jammed_until:
                        self._jammed_until = monotonic() + _STILL_SECONDS
                        break
                elif monotonic() >= end:
                    break
                await asyncio.wait([granted], timeout=end - monotonic())
        finally:
            self._waiting.pop(granted, None)
            claim.lease.patience -= monotonic() - began
        return granted.done()

    def _reset(self, lease: _Lease, size: int) -> None:
        given_back = lease.request + lease.result - size
        self.used -= given_back
        self._moved_at = monotonic()
        self.freed += max(0, given_back)
        lease.request, lease.result, lease.refused = size, 0, False
        if self._ahead is lease:
            self._ahead = None
        # Another task may have been waiting on behalf of this one.
        self._waiting = {
            granted: claim for granted, claim in self._waiting.items() if claim.lease is not lease
        }
        self._wake()

    def _wake(self) -> None:
        if self.used == self._for_workers:
            self._jammed_until = 0
        for granted, claim in sorted(self._waiting.items(), key=lambda each: each[1].lease.number):
            if self._grant(claim):
                del self._waiting[granted]
                granted.set_result(None)


def _task() -> asyncio.Task[Any]:
    """Raises RuntimeError on a thread."""
    task = asyncio.current_task()
    assert task is not None
    return task


BUDGET = Budget(128 << 20)
