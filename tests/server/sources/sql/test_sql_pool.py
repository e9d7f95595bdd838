import asyncio
from dataclasses import dataclass

import pytest

from toolbox_mcp.sources.sql.config import PoolConfig
from toolbox_mcp.sources.sql.pool import BusyError, Pool


@dataclass(eq=False)
class Connection:
    usable: bool = True

    def close(self):
        self.usable = False


async def connect():
    return Connection()


def pool_of(size, connect=connect, **fields):
    return Pool(connect, PoolConfig(max_connections=size, **fields))


async def waiting_for(pool):
    task = asyncio.create_task(pool.acquire())
    await asyncio.sleep(0)
    return task


async def test_the_connection_used_last_is_used_next_unless_it_has_died():
    pool = pool_of(2)
    first, second = await pool.acquire(), await pool.acquire()
    pool.release(first)
    pool.release(second)
    assert await pool.acquire() is second
    pool.release(second)
    second.close()
    assert await pool.acquire() is first


async def test_every_waiter_is_told_that_the_pool_is_busy():
    pool = pool_of(1, acquire_timeout="10ms")
    held = await pool.acquire()
    for waiter in [await waiting_for(pool) for _ in range(3)]:
        with pytest.raises(BusyError):
            await waiter
    pool.release(held)
    assert await pool.acquire() is held


@pytest.mark.parametrize("served_first", [True, False])
async def test_a_cancelled_waiter_passes_its_turn_on(served_first):
    pool = pool_of(1)
    held = await pool.acquire()
    leaving, staying = await waiting_for(pool), await waiting_for(pool)
    steps = [lambda: pool.release(held), leaving.cancel]
    for step in steps if served_first else reversed(steps):
        step()
    assert await staying is held
    assert pool.busy


async def test_a_failure_to_connect_frees_its_place():
    async def refuse():
        raise ConnectionRefusedError

    pool = pool_of(1, refuse)
    with pytest.raises(ConnectionRefusedError):
        await pool.acquire()
    assert not pool.busy


@pytest.mark.parametrize(("idle_timeout", "kept"), [("1ns", False), ("1h", True)])
async def test_only_a_connection_that_was_idle_too_long_is_closed(idle_timeout, kept):
    pool = pool_of(1, idle_timeout=idle_timeout)
    connection = await pool.acquire()
    pool.release(connection)
    await asyncio.sleep(0)
    pool.trim()
    assert connection.usable is kept
