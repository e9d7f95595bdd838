"""Long work in a thread, which takes short turns so that calls go on being answered."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# The loop gives up the interpreter's lock several times in each call, and waits this long to get it back.
_TURN_SECONDS = 0.0001
_USUAL_TURN_SECONDS = sys.getswitchinterval()

_running = 0


async def in_background(work: Callable[..., T], *arguments: Any) -> T:
    global _running
    _running += 1
    sys.setswitchinterval(_TURN_SECONDS)
    try:
        return await asyncio.to_thread(work, *arguments)
    finally:
        _running -= 1
        if not _running:
            sys.setswitchinterval(_USUAL_TURN_SECONDS)
