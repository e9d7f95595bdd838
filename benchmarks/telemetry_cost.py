"""CPU for the telemetry of one call (three spans and three histograms), beside the SDK's own recording.

Run it with `python -m benchmarks.telemetry_cost`. Sending is not counted.
"""

import statistics
import time

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from toolbox_mcp import telemetry
from toolbox_mcp.telemetry.instruments import EXECUTION_DURATION, QUERY_DURATION
from toolbox_mcp.telemetry.sdk import Recorder, describe_process
from toolbox_mcp.telemetry.spans import record_with

CALLS, ROUNDS = 500, 15
DATABASE = telemetry.DatabaseLabels("postgresql", "hotels", "app", "db", "5432")


class Finished(SpanProcessor):
    def __init__(self):
        self.spans = []

    def on_end(self, span):
        self.spans.append(span)


def record_calls():
    for number in range(CALLS):
        with (
            telemetry.TransportSpan("http", None, None),
            telemetry.RequestSpan("tools/call", "2026-07-28", "http", "travel", "search", number),
            telemetry.QuerySpan(DATABASE, "SELECT $1") as query,
        ):
            query.rows = len(telemetry.trace_carrier())
            QUERY_DURATION.observe(0.001, (*DATABASE, "", ""))
            EXECUTION_DURATION.observe(0.001, ("search", ""))


def report(label, work):
    def microseconds():
        began = time.process_time()
        work()
        return (time.process_time() - began) / CALLS * 1e6

    print(f"{label}: {statistics.median(microseconds() for _ in range(ROUNDS)):.1f} µs a call")


def main():
    finished, provider = Finished(), TracerProvider(resource=describe_process("benchmark"))
    provider.add_span_processor(finished)
    tracer = provider.get_tracer("benchmark")
    histogram = MeterProvider([InMemoryMetricReader()]).get_meter("benchmark").create_histogram("duration")

    def traced():
        finished.spans.clear()
        record_calls()

    def sdk_histograms():
        for span in spans:
            histogram.record(0.001, labels[span.name])

    def sdk_spans():
        finished.spans.clear()
        for span in spans:
            with tracer.start_as_current_span(span.name, attributes=span.attributes):
                pass

    report("Histograms, with no collector", record_calls)
    record_with(Recorder(provider, finished))
    report("Histograms and spans", traced)
    spans = finished.spans.copy()
    labels = {span.name: dict(span.attributes) for span in spans}
    report("Encoding the spans", lambda: encode_spans(spans).SerializeToString())
    report("The SDK's own histograms", sdk_histograms)
    report("The SDK's own spans", sdk_spans)


if __name__ == "__main__":
    main()
