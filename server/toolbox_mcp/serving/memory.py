"""The process's memory: how much there is, what sources' own processes take of it, and collecting garbage.

A full collection stops every call for as long as it takes to walk the catalog, so they are spaced out.
"""

import asyncio
import contextlib
import ctypes
import gc
import logging
import mmap
import os
import platform
from pathlib import Path
from time import monotonic

from toolbox_mcp.budget import BUDGET

logger = logging.getLogger(__name__)

ASSUMED_LIMIT = 512 << 20

_WORKER_CHECK_SECONDS = 0.05
_DANGER = 0.8
_WORTH_ENDING = 64 << 20

FULL_COLLECTION_SECONDS = 30.0

_GARBAGE_CHECK_SECONDS = 1.0
_WORTH_RETURNING = 16 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# With Python's own, a few calls in flight are enough to start one collection after another.
_YOUNG_THRESHOLDS = 5000, 2
_NEVER = 2**31 - 1


def container_limit(root: Path = Path("/")) -> int | None:
    """The least memory limit of this process's cgroup and those above it."""
    limits = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                for group in (Path(path), *Path(path).parents):
                    with contextlib.suppress(OSError, ValueError):
                        file = root / "sys/fs/cgroup" / controllers / group.relative_to("/") / name
                        limits.append(int(file.read_text()))
    # The first version of cgroups writes "no limit" as a huge number.
    return min((limit for limit in limits if limit < 1 << 60), default=None)


async def watch_workers(limit: int | None) -> None:
    """Run until cancelled."""
    while True:
        await asyncio.sleep(_WORKER_CHECK_SECONDS if BUDGET.workers else 10 * _WORKER_CHECK_SECONDS)
        weigh_workers(limit)


def weigh_workers(limit: int | None) -> None:
    """Near the limit, the largest worker is ended. The kernel would end the whole container."""
    BUDGET.workers -= {worker for worker in BUDGET.workers if worker.returncode is not None}
    sizes = {worker: _own_memory(worker.pid) for worker in BUDGET.workers}
    BUDGET.count_workers(total := sum(sizes.values()))
    if limit and total > _WORTH_ENDING and total + _own_memory(os.getpid()) > _DANGER * limit:
        largest = max(sizes, key=sizes.__getitem__)
        if sizes[largest] > _WORTH_ENDING:
            logger.warning("memory is nearly full: ending a database process of %d MiB", sizes[largest] >> 20)
            BUDGET.workers.remove(largest)
            largest.kill()


def _own_memory(pid: int) -> int:
    """Without the pages of files, which the kernel can take back."""
    try:
        _, resident, of_files, *_ = map(int, Path(f"/proc/{pid}/statm").read_bytes().split())
    except (OSError, ValueError):
        return 0
    return (resident - of_files) * mmap.PAGESIZE


async def collect_sparingly() -> None:
    """Run until cancelled. Only young objects are left to Python, which would do the rest at each reload."""
    usual = _, _, old = gc.get_threshold()
    gc.set_threshold(*_YOUNG_THRESHOLDS, _NEVER)
    # Left alone, glibc soon takes even blocks of megabytes from its heap, where the gaps between them add up.
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 1 << 20)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 8 << 20)
    collected, freed_before = monotonic(), 0
    try:
        while True:
            await asyncio.sleep(min(_GARBAGE_CHECK_SECONDS, FULL_COLLECTION_SECONDS))
            is_due = monotonic() - collected >= FULL_COLLECTION_SECONDS
            # In a lull, since steady large work would only take the same pages again.
            if BUDGET.freed > _WORTH_RETURNING and (BUDGET.freed == freed_before or is_due):
                gc.collect()
                _call_glibc("malloc_trim", 0)  # It keeps the free pages in the middle of its heap.
                collected, BUDGET.freed = monotonic(), 0
            elif is_due and gc.get_count()[2] > old:
                gc.collect()
                collected = monotonic()
            freed_before = BUDGET.freed
    finally:
        gc.set_threshold(*usual)


def _call_glibc(name: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None)[name](*arguments)
