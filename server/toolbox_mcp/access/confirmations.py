"""A confirmation works once. Its question carries a ticket, which the answer uses up.

The tickets that are still good are in the shared store, or else in the memory of the replica that asked.
Losing either refuses them.
"""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from toolbox_mcp.access.errors import Unavailable
from toolbox_mcp.plugin import ToolError

if TYPE_CHECKING:
    from toolbox_mcp.access.shared import SharedState

ANSWER_SECONDS = 600
MAX_OPEN = 50_000
CANNOT_ASK = "this tool needs a person's confirmation, and the client cannot ask for one"
CHECK_FIRST = "This call was not run, but an earlier one may have been: check before you ask again."


class Unconfirmed(ToolError):
    outcome = "unconfirmed"


class Preview(NamedTuple):
    """What a call would do, for its question."""

    lines: Sequence[str]
    effect: str
    """Equal for two calls that would do the same."""


Previewer = Callable[[], Awaitable[Preview]]


class Confirmations:
    def __init__(self, store: "SharedState | None", previous: "Confirmations | None") -> None:
        self._store = store
        self._expiries: OrderedDict[str, float] = previous._expiries if previous else OrderedDict()

    async def issue(self, ticket: str) -> None:
        """Raises Unconfirmed, so that nobody is asked in vain."""
        if self._store is None:
            expiries, now = self._expiries, monotonic()
            expiries[ticket] = now + ANSWER_SECONDS
            while len(expiries) > MAX_OPEN or next(iter(expiries.values())) < now:
                expiries.popitem(last=False)
            return
        try:
            await self._store.put(ticket, ANSWER_SECONDS)
        except Unavailable:
            raise Unconfirmed(
                "this tool needs a confirmation, and the server's sharedState is down; try again later"
            ) from None

    async def take(self, ticket: str) -> bool:
        """Whether it was still good. Raises Unconfirmed if that cannot be known."""
        if self._store is None:
            return self._expiries.pop(ticket, None) is not None
        try:
            return await self._store.take(ticket)
        except Unavailable:
            raise Unconfirmed(
                f"the confirmation cannot be checked, since the server's sharedState is down. {CHECK_FIRST}"
            ) from None
