import asyncio
import gc
import weakref
from contextlib import suppress
from dataclasses import dataclass

import pytest

from toolbox_mcp.sources.sql.config import PoolConfig
from toolbox_mcp.sources.sql.pool import TURN, BusyError, Pool, Turn


@dataclass(eq=False)
class Connection:
    usable: bool = True

    def close(self):
        self.usable = False


async def connect():
    return Connection()


def pool_of(size, connect=connect, ping=None, **fields):
    return Pool(connect, PoolConfig(max_connections=size, **fields), ping)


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


async def test_tools_take_turns_so_that_a_flood_of_one_starves_no_other():
    pool, served = pool_of(1), []

    async def use(tool):
        TURN.set(Turn("anonymous", tool))
        connection = await pool.acquire()
        served.append(tool)
        await asyncio.sleep(0)
        pool.release(connection)

    await asyncio.gather(*map(use, ["flood"] * 5 + ["small"]))
    assert served == ["flood", "flood", "small", "flood", "flood", "flood"]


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


async def take_all_that_is_given(pool, turns):
    for taken, turn in enumerate(turns):
        TURN.set(turn)
        if pool.busy:
            return taken
        await pool.acquire()
    return len(turns)


@pytest.mark.parametrize(
    ("flood", "share", "others"),
    [
        ([Turn("ann", "sql")] * 10, 8, [Turn("bob", "sql"), Turn("bob", "other")]),
        ([Turn("ann", str(tool)) for tool in range(10)], 9, [Turn("bob", "0")]),
        ([Turn(str(caller), "locked") for caller in range(10)], 9, [Turn("0", "other")]),
        ([Turn("anonymous", "locked")] * 10, 9, [Turn("anonymous", "other")]),
        ([Turn("anonymous", str(tool)) for tool in range(10)], 10, []),
    ],
)
async def test_one_caller_or_one_tool_leaves_room_for_another(flood, share, others):
    pool = pool_of(10)
    assert await take_all_that_is_given(pool, flood) == share
    assert await take_all_that_is_given(pool, others) == len(others)


async def test_a_waiter_who_has_a_full_share_does_not_get_the_place_that_another_leaves():
    pool = pool_of(3)
    TURN.set(Turn("anonymous", "other"))
    other = await pool.acquire()
    TURN.set(Turn("anonymous", "flood"))
    own, _ = await pool.acquire(), await pool.acquire()
    waiter = await waiting_for(pool)
    pool.release(other)
    await asyncio.sleep(0)
    assert not waiter.done()
    pool.release(own)
    assert await waiter is own


async def test_checks_do_not_keep_a_connection_open_that_no_call_uses():
    pool = pool_of(1, idle_timeout="20ms")
    TURN.set(Turn("anonymous", "tool"))
    pool.release(connection := await pool.acquire())
    pool.close_uncalled()
    assert connection.usable
    TURN.set(Turn())
    while connection.usable:
        pool.release(await pool.acquire())
        await asyncio.sleep(0.001)
    pool.release(checked := await pool.acquire())
    pool.close_uncalled()
    assert not checked.usable


@pytest.mark.parametrize(("max_lifetime", "kept"), [("1ns", False), ("1h", True)])
async def test_only_a_connection_past_its_lifetime_is_replaced(max_lifetime, kept):
    pool = pool_of(1, max_lifetime=max_lifetime)
    connection = await pool.acquire()
    pool.release(connection)
    assert (await pool.acquire() is connection) is kept
    assert connection.usable is kept


async def test_clearing_also_retires_a_connection_that_is_in_use_once_its_call_has_ended():
    pool = pool_of(1)
    held = await pool.acquire()
    pool.clear()
    assert held.usable
    pool.release(held)
    assert await pool.acquire() is not held


async def test_one_silent_connection_costs_one_wait_and_no_call(monkeypatch):
    monkeypatch.setattr("toolbox_mcp.sources.sql.pool._PING_AFTER", 0)
    monkeypatch.setattr("toolbox_mcp.sources.sql.pool._PING_TIMEOUT", 0.01)
    pinged = []

    async def never_answer(connection):
        pinged.append(connection)
        await asyncio.Event().wait()

    pool = pool_of(3, ping=never_answer)
    silent = [await pool.acquire() for _ in range(3)]
    for connection in silent:
        pool.release(connection)
    assert await pool.acquire() not in silent
    assert pinged == silent[-1:]
    assert not any(connection.usable for connection in silent)


async def test_a_call_refused_as_busy_is_freed_without_the_collector():
    pool = pool_of(1, acquire_timeout="1ms")
    await pool.acquire()

    async def call(arguments):
        await pool.acquire()

    arguments = Connection()
    alive, refused = weakref.ref(arguments), call(arguments)
    del arguments
    gc.disable()
    try:
        with suppress(BusyError):
            await refused
        assert alive() is None
    finally:
        gc.enable()
