"""The metrics in Prometheus's text format, under the names that an OpenTelemetry collector would give."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from toolbox_mcp.telemetry.metrics import REGISTRY, Counter, Gauge, Histogram, Instrument, Sum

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
    """The body of `/metrics`."""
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
