"""Whether an object is served and, if it is not, why."""

from dataclasses import dataclass

from toolbox_mcp.catalog.problems import FieldPath

SERVING = "Serving"
PENDING = "Pending"
STALLING_REASONS = frozenset({"Invalid", "NameClash", "NotAllowed", "CatalogTooLarge"})
"""Waiting will not mend these. Anything else may be about to arrive."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """`path` leads from the spec to the field at fault."""

    reason: str
    message: str
    path: FieldPath = ()

    @property
    def ready(self) -> bool:
        return self.reason == SERVING

    @property
    def stalled(self) -> bool:
        return self.reason in STALLING_REASONS


class Refusal(Exception):
    """An object cannot be served as it stands."""

    def __init__(self, reason: str, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.verdict = Verdict(reason, message, path)


def verdict_of(error: Exception) -> Verdict:
    """Whatever goes wrong with one object must cost only that object, or no policy or deletion would ship."""
    if isinstance(error, Refusal):
        return error.verdict
    # The error's own text may quote a secret.
    return Verdict("Invalid", f"rendering it failed unexpectedly with {type(error).__name__}")
