"""The rows of the tables: each round's value for us and for what we are compared with."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Figure:
    name: str
    ours: list[float]
    theirs: list[float]
    at_most: float | None = None
    """The target for the ratio."""
    good_enough: float = 0
    """A value of ours that meets an `at_most` target whatever the ratio."""
    against_toolbox: bool = True
    """Otherwise the name says what `theirs` is."""

    @property
    def ratio(self):
        """Taken within each round, since a shared machine's speed drifts from one to the next."""
        return median(ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True))

    @property
    def missed(self):
        return self.at_most is not None and self.ratio > self.at_most and median(self.ours) > self.good_enough

    @property
    def target(self):
        if self.at_most is None:
            return ""
        return f"at most {self.at_most:g}×" + (f", or {self.good_enough:g} ms" if self.good_enough else "")

    def row(self):
        return f"| {self.name} | {_spread(self.ours)} | {_spread(self.theirs)} | {self.ratio:.2f}× |"


@dataclass(frozen=True)
class CallCost:
    """Each field has ours, and then Toolbox's."""

    server: Figure
    """Microseconds of CPU for a call."""
    backend: list[list[float]] | None = None
    trips: list[int] | None = None

    def row(self):
        server = self.server
        ratios = [ours / theirs for ours, theirs in zip(server.ours, server.theirs, strict=True)]
        cells = (
            server.name,
            _both(map(median, (server.ours, server.theirs))),
            _spread(ratios),
            _both(map(median, self.backend or ())),
            _both(self.trips or ()),
        )
        return f"| {' | '.join(cells)} |"


def _both(values):
    return " / ".join(f"{value:,.0f}" for value in values)


def _spread(values):
    middle = median(values)
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2
    return f"{middle:,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"
