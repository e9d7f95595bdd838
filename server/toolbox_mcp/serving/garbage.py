"""Spaces out full garbage collections, which stop every call for as long as it takes to walk the catalog."""

import asyncio
import gc

FULL_COLLECTION_SECONDS = 30.0

_NEVER = 2**31 - 1


async def collect_sparingly() -> None:
    """Run until cancelled. Young objects are collected as usual. Python would do the rest at each reload."""
    usual = young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        while True:
            await asyncio.sleep(FULL_COLLECTION_SECONDS)
            if gc.get_count()[2] > old:
                gc.collect()
    finally:
        gc.set_threshold(*usual)
