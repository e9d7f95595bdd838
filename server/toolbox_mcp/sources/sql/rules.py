"""Reading a caller's SQL without stalling, and whether a template leaves the caller free to write SQL."""

import asyncio
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from toolbox_mcp.plugin import Call
from toolbox_mcp.plugin.footprint import Footprint
from toolbox_mcp.plugin.parameters import Item
from toolbox_mcp.sources.sql.dialect import Dialect

T = TypeVar("T")

# PostgreSQL's parser overflows the 2 MiB that a thread gets on some systems. Unused stack takes no memory.
threading.stack_size(16 << 20)
# One thread, since each further one would take turns from the event loop. It starts when first used.
_PARSER = ThreadPoolExecutor(1, "sql-parser")
_TABLES_SLOW_ABOVE = 1024
_LONGEST_SCANNED = 256 * 1024


async def without_stalling(dialect: Dialect, sql: str, inspect: Callable[[str], T]) -> T:
    """`inspect(sql)`. Slow ones queue for a thread, and leave the queue when their call is cancelled."""
    if dialect.slow_above is None or len(sql) <= dialect.slow_above:
        return inspect(sql)
    return await asyncio.wrap_future(_PARSER.submit(inspect, sql))


async def note_for_audit(dialect: Dialect, sql: str, call: Call) -> None:
    """Put SQL of the caller's, and its tables, on the call's trail."""
    trail = call.trail
    if not trail.audited:
        return
    trail.statement, trail.footprint = sql, Footprint(partial=True)
    if len(sql) <= _TABLES_SLOW_ABOVE:
        trail.footprint = dialect.tables(sql)
    elif len(sql) <= _LONGEST_SCANNED:
        trail.footprint = await asyncio.wrap_future(_PARSER.submit(dialect.tables, sql))


def is_restricted(value: Item, escapes: Collection[str], *, listed: bool = False) -> bool:
    """Whether a template parameter's rules keep arbitrary text out of the statement.

    `listed` says that an array around it has allowed values.
    """
    match value.type:
        case "string":
            return listed or bool(value.allowed_values) or value.escape in escapes
        case "array":
            listed = listed or bool(value.allowed_values)
            return value.items is not None and is_restricted(value.items, escapes, listed=listed)
        case "map":
            return False  # Its keys are free text, whatever its values are.
        case _:
            return True
