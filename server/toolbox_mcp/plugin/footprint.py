"""What a tool touches, for its status and the audit log. This is no part of the public interface."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from toolbox_mcp.plugin.errors import ToolError

JsonType = Literal["integer", "number", "string", "boolean", "array", "object", "any"]
"""Each may also be null, and a number may be the text NaN or Infinity."""


class Column(NamedTuple):
    name: str
    type: str
    """In the database's words."""
    json: JsonType = "any"


@dataclass(frozen=True, slots=True)
class Footprint:
    """A tool's `verify` may return this. Tables and views are those that its SQL names."""

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    """Empty if it returns none, or they cannot be known without running it."""
    partial: bool = False
    """The SQL could not be read, or runs code, so it may touch other tables."""
    reads_files: bool = False
    """No fingerprint covers those, so the tool is checked in every round."""
    placeholders: tuple[Column, ...] = ()
    """Where the database gives them types."""

    @classmethod
    def of(cls, reads: Iterable[object], writes: Iterable[object], partial: bool = False) -> Self:
        """From tables that print as their names."""
        return cls(tuple(sorted(set(map(str, reads)))), tuple(sorted(set(map(str, writes)))), partial=partial)


class Inconclusive(ToolError):
    """A check met a lock or a full pool. That says nothing of the tool, so it is tried again."""
