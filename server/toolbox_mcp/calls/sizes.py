"""Holds every result to the memory budget, whichever type made it."""

from bisect import bisect
from dataclasses import replace
from itertools import accumulate
from typing import Any

import msgspec

from toolbox_mcp.budget import BUDGET, BUSY, NO_ROOM, SMALL_RESULT
from toolbox_mcp.plugin import Content, Limits, Rows, ToolError

_BECAUSE = "the most that the server's memory allows"


def within_memory(limits: Limits) -> Limits:
    """The same object, unless a result within these limits could exhaust the container's memory."""
    if limits.max_bytes <= BUDGET.most_bytes and limits.max_rows <= BUDGET.most_rows:
        return limits
    return replace(
        limits,
        max_bytes=min(limits.max_bytes, BUDGET.most_bytes),
        max_rows=min(limits.max_rows, BUDGET.most_rows),
    )


def explain_cut(result: Any, asked: Limits, given: Limits) -> None:
    """Say so if it was memory, and not the limit as written, that cut the result. Raises ToolError."""
    lowered = []
    if given.max_rows < asked.max_rows:
        lowered.append(f"the limit of {given.max_rows} rows")
    if given.max_bytes < asked.max_bytes:
        lowered.append(f"the limit of {given.max_bytes} bytes")
        if not isinstance(result, Rows) and size_of(result) > given.max_bytes:
            raise ToolError(f"the result is larger than {given.max_bytes} bytes, {_BECAUSE}")
    if isinstance(result, Rows) and result.truncated in lowered:
        result.truncated = f"{result.truncated}, {_BECAUSE}"


def size_of(result: Any) -> int:
    """Of a tool's result, a resource's content or a prompt's messages."""
    if isinstance(result, Rows):
        return sum(map(len, result.items))
    if isinstance(result, str | bytes):
        return len(result)
    value = (result.blocks, result.structured) if isinstance(result, Content) else result
    return len(msgspec.json.encode(value, enc_hook=dict))


async def fit(result: Any, size: int, *, screened: bool, wrote: bool) -> None:
    """Without room, a read is refused. A write has happened, so it succeeds, with fewer rows."""
    is_rows = isinstance(result, Rows)
    was_cut = BUDGET.was_refused() or (is_rows and result.truncated == NO_ROOM)
    if not was_cut and (size <= SMALL_RESULT or await BUDGET.admit_result(size * (1 + screened))):
        return
    if not wrote:
        raise ToolError(BUSY)
    if is_rows:
        del result.items[bisect(list(accumulate(map(len, result.items))), SMALL_RESULT) :]
        result.truncated = NO_ROOM
