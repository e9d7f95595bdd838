"""What became of a call's write.

One rule holds for every tool: success means committed, and an error means that nothing was stored unless it
says otherwise. A type marks the steps of its write here. The pipeline words the error and the audit record.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

Stored = Literal["committed", "partial", "unknown"]


class Write(Struct, kw_only=True, eq=False):
    """A statement that can only read marks nothing. One that commits in several steps marks each."""

    trial: bool = False
    """A tool that `rolls_back` must roll this write back, and answer as if it had been committed."""
    pending: bool = False
    refusal: Exception | None = None
    """When set, our SQL engines raise it for a write, and run anything else read-only."""
    before_commit: Callable[[Any], Awaitable[bool]] | None = None
    """When set, our SQL tools with steps show it their `Attempt`, and commit only if it says so."""
    _settled: Stored | None = None

    def sent(self) -> None:
        """Call just before sending anything that may commit."""
        self.pending = True

    def committed(self) -> None:
        """Call as soon as the backend confirms the commit, before anything else that may fail."""
        self._settled, self.pending = "committed", False

    def rolled_back(self) -> None:
        """Call when it is certain that what was last sent stored nothing."""
        self._settled, self.pending = self._settled and "partial", False

    @property
    def stored(self) -> Stored | None:
        """None when nothing was."""
        return "unknown" if self.pending else self._settled
