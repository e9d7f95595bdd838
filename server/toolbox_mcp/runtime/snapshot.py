"""One catalog with what serves it. A request uses one snapshot from start to end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from toolbox_mcp.access import Guard
from toolbox_mcp.catalog.entries import Catalog
from toolbox_mcp.runtime.deadlines import Deadlines
from toolbox_mcp.runtime.live_source import LiveSource
from toolbox_mcp.screening import Screen


@dataclass(slots=True, eq=False)
class Snapshot:
    """Hold it with `with`, so that its sources stay open after a reload."""

    catalog: Catalog
    guard: Guard
    screen: Screen | None
    """None when there is nothing to screen for."""
    sources: Mapping[str, LiveSource]
    credentials_revision: str = ""
    cache: dict[Any, Any] = field(default_factory=dict)
    """For replies that depend on the catalog alone."""
    deadlines: Deadlines = field(default_factory=Deadlines)
    _holders: int = 0
    _when_idle: Callable[["Snapshot"], None] | None = None

    def __enter__(self) -> Self:
        self._holders += 1
        return self

    def __exit__(self, *_exception: object) -> None:
        self._holders -= 1
        if self._when_idle is not None:
            self.retire(self._when_idle)

    def retire(self, when_idle: Callable[["Snapshot"], None]) -> None:
        self._when_idle = when_idle if self._holders else None
        if not self._holders:
            when_idle(self)
