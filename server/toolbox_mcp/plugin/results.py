"""What a tool returns."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

from toolbox_mcp.budget import BUDGET, NO_ROOM, SMALL_RESULT
from toolbox_mcp.plugin.call import Limits

ResultFormat = Literal["blocks", "array", "table"]


class Rows(Struct):
    """Data. Each item is one compact JSON value in UTF-8, usually an object.

    Items arrive encoded so that numbers stay exact, and bytes can be counted as they stream.
    `affected` is set for a write that returns no rows. `truncated` says which limit cut
    the result. `single` marks one value that is no list of rows, which /api gives without brackets.
    """

    items: list[bytes]
    affected: int | None = None
    truncated: str | None = None
    single: bool = False
    columns: Sequence[str] = ()
    """The columns as the backend names them, in order. The items' keys are `distinct_names` of these."""
    advice: str = "Narrow the query to see the rest."
    """What the caller is told to do if the result is cut."""
    repeat_mark: str = ""
    """If the backend itself numbers a repeated column, what it puts before the number: `:` for `name:1`."""
    masked: frozenset[str] = frozenset()
    """The names that the statement gives to masked columns. This is no part of the public interface."""
    warnings: Sequence[str] = ()
    """What the backend said beside the rows."""
    changed_nothing: bool = False
    """It was meant to change rows, and found none. `affected` is also 0 for a statement such as CREATE."""
    replayed: bool = False
    """It is the result of an earlier call, and this one wrote nothing."""


@dataclass(slots=True)
class Content:
    """MCP content blocks of any type, sent as they are."""

    blocks: Sequence[Mapping[str, Any]]
    structured: Mapping[str, Any] | None = None
    is_error: bool = False

    @classmethod
    def text(cls, text: str) -> "Content":
        return cls([{"type": "text", "text": text}])


Result = Rows | Content


class RowCollector:
    """Gathers encoded rows until a limit is reached, or the server has no memory free for more."""

    __slots__ = ("_admitted", "_limits", "_size", "rows")

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._size = 0
        self._admitted = min(limits.max_bytes, SMALL_RESULT)
        self.rows = Rows([])

    def add(self, item: bytes) -> bool:
        """Keep the row if it fits. False means that it did not, and that reading should stop."""
        items = self.rows.items
        if len(items) >= self._limits.max_rows:
            self.rows.truncated = f"the limit of {self._limits.max_rows} rows"
            return False
        self._size += len(item)
        if self._size > self._admitted and not self._grow():
            return False
        items.append(item)
        return True

    def extend(self, items: Sequence[bytes]) -> bool:
        """`add` for each, in one step where they all fit."""
        rows, size = self.rows, sum(map(len, items))
        if len(rows.items) + len(items) <= self._limits.max_rows and not rows.truncated:
            self._size += size
            if self._size <= self._admitted or self._grow():
                rows.items += items
                return True
            self._size, rows.truncated = self._size - size, None
        return all(map(self.add, items))

    async def add_when_free(self, item: bytes) -> bool:
        """After `add` has returned False: if only memory was lacking, wait briefly for it and try again."""
        if self.rows.truncated != NO_ROOM or not await BUDGET.admit_result(self._size):
            return False
        self.rows.truncated = None
        self._size -= len(item)
        return self.add(item)

    def _grow(self) -> bool:
        if self._size > self._limits.max_bytes:
            self.overflow()
            return False
        if self.rows.truncated:  # A later row must not follow a gap.
            return False
        with contextlib.suppress(RuntimeError):  # On a thread. The pipeline counts the rows when they return.
            if not BUDGET.try_result(self._size):
                self.rows.truncated = NO_ROOM
                return False
        self._admitted = min(self._limits.max_bytes, self._size + SMALL_RESULT // 2)
        return True

    def overflow(self) -> None:
        """Record that reading stopped at the byte limit."""
        self.rows.truncated = f"the limit of {self._limits.max_bytes} bytes"
