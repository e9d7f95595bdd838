"""Many time limits on one timer."""

import asyncio

import pytest

from toolbox_mcp.runtime.deadlines import Deadlines


def forever():
    return asyncio.Event().wait()


async def test_work_that_ends_in_time_is_not_cancelled_later():
    deadlines = Deadlines()
    assert await deadlines.within(0.01, asyncio.sleep(0, "done")) == "done"
    with pytest.raises(TimeoutError):
        await asyncio.create_task(deadlines.within(0.02, forever()))
    assert not asyncio.current_task().cancelling()


async def test_each_task_ends_at_its_own_deadline_whatever_the_order_of_starting():
    deadlines, ended = Deadlines(), []

    async def wait(seconds):
        with pytest.raises(TimeoutError):
            await deadlines.within(seconds, forever())
        ended.append(seconds)
        assert not asyncio.current_task().cancelling()

    longest = asyncio.create_task(wait(3600))
    await asyncio.gather(wait(0.05), wait(0.01))
    assert sorted(ended) == [0.01, 0.05]
    longest.cancel()
    with pytest.raises(asyncio.CancelledError):
        await longest


async def test_a_cancellation_from_outside_outranks_the_deadline():
    async def cancelled_again():
        try:
            await forever()
        finally:
            task.cancel()

    task = asyncio.create_task(Deadlines().within(0, cancelled_again()))
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_work_that_catches_its_cancellation_leaves_the_task_usable():
    async def stubborn():
        try:
            await forever()
        except asyncio.CancelledError:
            return "late"

    assert await Deadlines().within(0, stubborn()) == "late"
    assert not asyncio.current_task().cancelling()
