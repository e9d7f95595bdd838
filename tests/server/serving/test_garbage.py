"""Full collections are put off, and not given up."""

import asyncio
import gc
import weakref

from toolbox_mcp.serving import memory


class Knot:
    def __init__(self):
        self.itself = self


async def test_an_old_cycle_outlives_much_allocation_and_is_then_collected(monkeypatch):
    monkeypatch.setattr(memory, "FULL_COLLECTION_SECONDS", 0)
    usual = gc.get_threshold()
    collecting = asyncio.create_task(memory.collect_sparingly())
    await asyncio.sleep(0)
    knot = Knot()
    gc.collect()
    alive = weakref.ref(knot)
    del knot
    kept = [[] for _ in range(max(200_000, len(gc.get_objects())))]
    assert kept and alive()
    for _ in range(3):
        await asyncio.sleep(0)
    assert not alive()
    collecting.cancel()
    await asyncio.wait([collecting])
    assert gc.get_threshold() == usual
