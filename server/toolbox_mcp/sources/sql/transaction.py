"""Whether a write is committed or rolled back.

The workers of embedded engines read this too, so it stays apart from `plugin`.
"""

from typing import NamedTuple

IRREVERSIBLE = "Irreversible"
UNCOUNTABLE = "Uncountable"
LEFT_OPEN = "the SQL left a transaction open, so it was rolled back; end it with COMMIT in one call"


class Refusal(NamedTuple):
    """Why a write was not run, or was rolled back."""

    message: str
    code: str


class WriteLimits(NamedTuple):
    """Under either of these, a write must be one that can be rolled back."""

    max_rows: int | None = None
    dry_run: bool = False
    """It is rolled back, whatever it did."""
    cascades: bool = False
    """Foreign keys or triggers may change rows that the statement's own count leaves out."""

    @property
    def counted(self) -> bool:
        return self.max_rows is not None

    def refusal(self, reason: str) -> Refusal:
        """For a statement that cannot be kept within these limits, and so is not run."""
        if self.counted:
            message = "maxAffectedRows allows only writes that can be counted and rolled back"
            return Refusal(f"{message}, and {reason}", UNCOUNTABLE)
        return Refusal(f"it cannot be rolled back: {reason}", IRREVERSIBLE)


class Transaction:
    """The writes of one call. A driver adds up the rows that they change, and commits only if `commits`."""

    def __init__(self, limits: WriteLimits | None) -> None:
        self.limits = limits or WriteLimits()
        self.changed = 0

    @property
    def refusal(self) -> Refusal | None:
        """What to tell the caller once it has been rolled back."""
        most = self.limits.max_rows
        if most is None or self.changed <= most:
            return None
        message = f"it would have changed {self.changed} rows, but maxAffectedRows is {most}"
        return Refusal(f"{message}, so it was rolled back", "TooManyRows")

    @property
    def commits(self) -> bool:
        return not (self.limits.dry_run or self.refusal)
