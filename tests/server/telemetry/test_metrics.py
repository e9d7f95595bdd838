import subprocess

import pytest

from tests.support.programs import program
from toolbox_mcp.telemetry import metrics, metrics_text
from toolbox_mcp.telemetry.metrics import MAX_SERIES, Counter, Gauge, Histogram


@pytest.fixture(autouse=True)
def empty_registry():
    instruments = metrics.REGISTRY[:]
    metrics.REGISTRY.clear()
    yield
    metrics.REGISTRY[:] = instruments


def test_buckets_are_cumulative_and_include_their_upper_bound():
    histogram = Histogram("call.duration", "Time.", "tool.name", "error.type")
    for seconds in (0.5, 0.75, 1000):
        histogram.observe(seconds, ("search", ""))
    assert {
        'call_duration_seconds_bucket{tool_name="search",le="0.2"} 0',
        'call_duration_seconds_bucket{tool_name="search",le="0.5"} 1',
        'call_duration_seconds_bucket{tool_name="search",le="300.0"} 2',
        'call_duration_seconds_bucket{tool_name="search",le="+Inf"} 3',
        'call_duration_seconds_sum{tool_name="search"} 1001.25',
        'call_duration_seconds_count{tool_name="search"} 3',
    } <= set(metrics_text().splitlines())


def test_series_past_the_limit_are_added_up_in_one():
    counter = Counter("calls", "Calls.", "tool")
    for number in [*range(MAX_SERIES + 50), 0]:
        counter.add(str(number))
    assert len(counter.read()) == MAX_SERIES + 1
    assert {'calls_total{otel_metric_overflow="true"} 50.0', 'calls_total{tool="0"} 2.0'} <= set(
        metrics_text().splitlines()
    )


def test_a_gauge_forgets_what_is_gone():
    sources = {("old",): 1}
    Gauge("source.up", "Up.", "source").watch(sources.copy)
    assert 'source="old"' in metrics_text()
    sources.clear()
    assert metrics_text() == ""


def test_promtool_accepts_any_label_value():
    Counter("calls", "Calls.", "source").add('a"} 1\n\\ é')
    Histogram("pass.duration", "Time.").observe(1, ())
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"], input=metrics_text(), text=True, capture_output=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")
