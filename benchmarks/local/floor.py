"""The same one-row query from a bare asyncpg loop: no HTTP, no JSON, no checks."""

import asyncio
import os
import time

import asyncpg
import uvloop

from benchmarks.local.contenders import OTHER_CORES, SERVER_CORE
from benchmarks.local.load import CONNECTIONS
from benchmarks.local.workloads import ONE_ROW_SQL


def queries_per_cpu_second(source, seconds):
    os.sched_setaffinity(0, [SERVER_CORE])
    try:
        return uvloop.run(_run(source, seconds))
    finally:
        os.sched_setaffinity(0, OTHER_CORES)


async def _run(source, seconds):
    login = {key: source[key] for key in ("host", "port", "user", "password", "database")}
    connections = [await asyncpg.connect(**login) for _ in range(CONNECTIONS)]

    async def loop(connection):
        count = 0
        while time.monotonic() < deadline:
            count += len(await connection.fetch(ONE_ROW_SQL, 42))
        return count

    deadline, before = time.monotonic() + seconds, time.thread_time()
    queries = sum(await asyncio.gather(*map(loop, connections)))
    spent = time.thread_time() - before
    await asyncio.gather(*(connection.close() for connection in connections))
    return queries / spent
