"""Holds every type to the rule of `plugin.writes` and to the memory budget, and words the outcome."""

from bisect import bisect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import accumulate
from typing import Any

import msgspec

from toolbox_mcp.budget import BUDGET, BUSY, NO_ROOM, SMALL_RESULT
from toolbox_mcp.plugin import Call, Content, Limits, Result, Rows, SourceError, Tool, ToolError
from toolbox_mcp.plugin.writes import Stored

_NOTICES: dict[Stored, str] = {
    "committed": "The write was committed, so do not repeat it.",
    "partial": "Part of the write was committed, so check before you try again.",
    "unknown": "The outcome is unknown: the write may have been committed, so check before you try again.",
}
_SAFE_TO_REPEAT = (
    "The outcome is unknown: the write may have been committed. "
    "It is safe to call again now with the same arguments, since this tool applies it only once."
)


def runner(tool: Tool) -> Callable[[Any, Call], Awaitable[Result]]:
    """The tool's `run`, with its write marked for it if its type does not do that."""
    if tool.read_only or tool.marks_writes:
        return tool.run

    async def run(source: Any, call: Call) -> Result:
        # Its own refusal is taken at its word. A lost backend, a deadline or a crash leaves the doubt.
        call.write.sent()
        try:
            result = await tool.run(source, call)
        except ToolError as error:
            if not isinstance(error, SourceError):
                call.write.rolled_back()
            raise
        if isinstance(result, Content) and result.is_error:
            call.write.rolled_back()
        return result

    return run


def add_notice(error: BaseException, stored: Stored, *, is_repeatable: bool = False) -> None:
    notice = _SAFE_TO_REPEAT if is_repeatable and stored == "unknown" else _NOTICES[stored]
    if isinstance(error, ToolError):
        error.args = (f"{str(error).removesuffix('.')}. {notice}",)
    else:
        error.add_note(notice)


def with_notice(message: str, error: BaseException) -> str:
    """Adds what `add_notice` left on a crash or a cancel, whose own words are not for the caller."""
    notices = [
        note for note in getattr(error, "__notes__", ()) if note in (*_NOTICES.values(), _SAFE_TO_REPEAT)
    ]
    return f"{message}. {notices[0]}" if notices else message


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
