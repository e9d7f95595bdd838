"""Several plans on one connection, committed together or not at all. An engine's `steps.py` provides it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from toolbox_mcp.plugin import Call, Rows, ToolError
from toolbox_mcp.sources.sql.plan import ExecutionPlan


class OpenTransaction(ABC):
    """Leaving its `async with` block before `commit` rolls it back. After an error, run nothing more."""

    changed = 0
    """The rows that its statements have changed so far."""
    with_cascades = 0
    """With those that foreign keys and triggers have changed, if the plans have a limit on rows.

    It stays 0 on an engine that keeps the limit itself.
    """

    @abstractmethod
    async def execute(
        self, plan: ExecutionPlan, values: Sequence[Any], call: Call, comment: str = ""
    ) -> Rows:
        """As `Database.execute`, but nothing is committed."""

    async def execute_own(self, plan: ExecutionPlan, values: Sequence[str | int | None], call: Call) -> int:
        """A write of ours, in one round trip. Returns how many rows it changed."""
        return (await self.execute(plan, values, call)).affected or 0

    async def run_deferred(self) -> None:  # noqa: B027
        """Run now the checks and triggers that would wait for the commit."""

    @abstractmethod
    async def commit(self) -> None:
        """Marks the call's `Write`."""

    @abstractmethod
    async def close(self) -> None:
        """Rolls back what was not committed, if the connection is free for that."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error is None:
            await self.close()
        elif isinstance(error, Exception):
            with suppress(ToolError):  # The connection is then closed, which rolls back too.
                await self.close()
