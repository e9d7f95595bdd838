"""The container's memory: how much there is, and what the sources' own processes take of it."""

import asyncio
import contextlib
import logging
import mmap
import os
from pathlib import Path

from toolbox_mcp.budget import BUDGET

logger = logging.getLogger(__name__)

ASSUMED_LIMIT = 512 << 20

_LOOK_SECONDS = 0.05
_DANGER = 0.8
_WORTH_ENDING = 64 << 20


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
        await asyncio.sleep(_LOOK_SECONDS if BUDGET.workers else 10 * _LOOK_SECONDS)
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
