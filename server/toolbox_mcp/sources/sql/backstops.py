"""When a database ends a call's work by itself. A server that is frozen or dead cancels nothing."""

from typing import NamedTuple, Self

# Our own cancel comes first, since it gives the better error.
_GRACE = 2.0
_LONGEST_IDLE = 10.0
# The engines count these in milliseconds, as 32-bit integers.
_LONGEST = 2_000_000.0


class Backstops(NamedTuple):
    """In seconds."""

    statement: float
    idle: float
    """Between the statements of a transaction, where we wait for nothing but the network."""

    @classmethod
    def after(cls, timeout: float) -> Self:
        seconds = min(timeout + _GRACE, _LONGEST)
        return cls(seconds, min(seconds, _LONGEST_IDLE))
