"""Counters, gauges and histograms, and their text for Prometheus.

Every call is measured, with or without a collector, so recording is one dictionary lookup of our own.
The SDK reads the totals when it exports.
"""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any, Generic, TypeVar

Labels = tuple[str, ...]
"""Label values in the order of the instrument's `label_names`. An empty value means no such label."""

MAX_SERIES = 2000
OVERFLOW: Labels = ("otel.metric.overflow",)
"""Stands for every series past MAX_SERIES, as in OpenTelemetry's cardinality limit."""

STARTED_NS = time.time_ns()
REGISTRY: list["Instrument[float] | Instrument[list[float]]"] = []

Value = TypeVar("Value", float, list[float])


class Instrument(Generic[Value]):
    unit = ""

    def __init__(self, name: str, description: str, *label_names: str) -> None:
        self.name = name
        self.description = description
        self.label_names = label_names
        self._series: dict[Labels, Value] = {}
        REGISTRY.append(self)

    def read(self) -> list[tuple[dict[str, str], Value]]:
        """Each series with its named labels. Safe on any thread."""
        return [(self._named(labels), value) for labels, value in self._current().items()]

    def _current(self) -> Mapping[Labels, Value]:
        return self._series.copy()

    def _named(self, labels: Labels) -> dict[str, str]:
        if labels is OVERFLOW:
            return {OVERFLOW[0]: "true"}
        return {name: value for name, value in zip(self.label_names, labels, strict=True) if value}

    def _admit(self, labels: Labels) -> Labels:
        return labels if labels in self._series or len(self._series) < MAX_SERIES else OVERFLOW


class Sum(Instrument[float]):
    """A total that may also go down."""

    def add(self, *labels: str, amount: float = 1) -> None:
        key = self._admit(labels)
        self._series[key] = self._series.get(key, 0) + amount


class Counter(Sum):
    """A total that only grows."""


class Gauge(Instrument[float]):
    """Values that are asked for when metrics are read, so what is gone leaves no series behind."""

    _measure: Callable[[], Mapping[Labels, float]] | None = None

    def watch(self, measure: Callable[[], Mapping[Labels, float]]) -> None:
        """`measure` may run on the exporter's thread, so it copies whatever it iterates over."""
        self._measure = measure

    def _current(self) -> Mapping[Labels, float]:
        return self._measure() if self._measure else {}


class Histogram(Instrument[list[float]]):
    """Durations in seconds. A series is a count for each bucket, one for the rest, and then the sum."""

    unit = "s"
    # The MCP conventions' bounds, and three below them because most calls take under 10 ms.
    bounds = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)

    def observe(self, seconds: float, labels: Labels) -> None:
        series = self._series.get(labels)
        if series is None:
            series = self._series.setdefault(self._admit(labels), [0] * (len(self.bounds) + 2))
        series[bisect_left(self.bounds, seconds)] += 1
        series[-1] += seconds

    def _current(self) -> Mapping[Labels, list[float]]:
        return {labels: series.copy() for labels, series in self._series.copy().items()}


METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_TYPE_AND_SUFFIX = {
    Counter: ("counter", "_total"),
    Gauge: ("gauge", ""),
    Sum: ("gauge", ""),
    Histogram: ("histogram", "_seconds"),
}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_UPPER_BOUNDS = (*(repr(float(bound)) for bound in Histogram.bounds), "+Inf")


def metrics_text() -> str:
    """The body of `/metrics`, under the names that an OpenTelemetry collector would give."""
    return "".join(line for instrument in REGISTRY for line in _family(instrument))


def _family(instrument: Instrument[Any]) -> Iterator[str]:
    all_series = instrument.read()
    if not all_series:
        return
    kind, suffix = _TYPE_AND_SUFFIX[type(instrument)]
    name = instrument.name.replace(".", "_") + suffix
    yield f"# HELP {name} {instrument.description}\n# TYPE {name} {kind}\n"
    for labels, value in all_series:
        pairs = ",".join(
            f'{key.replace(".", "_")}="{text.translate(_ESCAPES)}"' for key, text in labels.items()
        )
        if kind == "histogram":
            yield from _histogram(name, pairs, value)
        else:
            yield f"{name}{{{pairs}}} {float(value)}\n"


def _histogram(name: str, pairs: str, series: list[float]) -> Iterator[str]:
    *counts, total = series
    opening = f"{name}_bucket{{{pairs},le=" if pairs else f"{name}_bucket{{le="
    for bound, count in zip(_UPPER_BOUNDS, accumulate(counts), strict=True):
        yield f'{opening}"{bound}"}} {count}\n'
    yield f"{name}_sum{{{pairs}}} {total}\n{name}_count{{{pairs}}} {sum(counts)}\n"
