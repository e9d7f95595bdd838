"""The OpenTelemetry SDK, set up so that its collector and its sampler can change while it runs."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import Token
from typing import Any, Self, cast

import msgspec
from opentelemetry import context, trace
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import LogRecordLimits, ReadableLogRecord, ReadWriteLogRecord
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor, LogRecordExporter, LogRecordExportResult
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics import export as points
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from toolbox_mcp import __version__
from toolbox_mcp.telemetry import logs, metrics, spans
from toolbox_mcp.telemetry.config import SamplingConfig, Signal
from toolbox_mcp.telemetry.exporter import Destination
from toolbox_mcp.telemetry.otlp import Delivery

_PROGRAM_NAMES = ("toolbox", "toolbox-operator")
_KINDS = dict(trace.SpanKind.__members__)
_SEVERITIES = dict(SeverityNumber.__members__)
_FAILED = trace.Status(trace.StatusCode.ERROR)
_NO_SPAN = trace.set_span_in_context(trace.INVALID_SPAN, context.Context())
_MAX_LOG_TEXT = 8192
_SAMPLED, _UNSAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED), trace.TraceFlags()
_UNBOUNDED = sys.maxsize
"""The size of the SDK's queues, which `Delivery.admit` bounds."""

Stop = Callable[[], object]
"""Sends what one signal has waiting, and closes its exporter."""


class Sdk:
    """One for the process, because the API takes one tracer provider and plugins keep its tracers."""

    def __init__(self, service_name: str) -> None:
        self._resource = describe_process(service_name)
        self._default_sampler = TracerProvider(resource=self._resource, shutdown_on_exit=False).sampler
        self._sampler, self._processor = _LiveSampler(), _LiveProcessor()
        provider = TracerProvider(self._sampler, self._resource, shutdown_on_exit=False)
        provider.add_span_processor(self._processor)
        trace.set_tracer_provider(provider)
        self._recorder = Recorder(provider, self._processor)
        self._running: dict[Signal, tuple[Destination, Stop]] = {}
        self._stopping: list[threading.Thread] = []

    def apply(self, wanted: Mapping[Signal, Destination], config: SamplingConfig | None) -> None:
        """A signal's new exporter starts before its old one stops, so no record falls between them."""
        old, self._running = self._running, {}
        for signal, destination in wanted.items():
            if signal in old and old[signal][0] == destination:
                self._running[signal] = old.pop(signal)
            elif stop := self._start(destination):
                self._running[signal] = destination, stop
        if "traces" in self._running:
            self._sampler.current = _sampler(config) if config else self._default_sampler
            spans.record_with(self._recorder)
        else:
            spans.record_with(None)
            self._sampler.current, self._processor.current = sampling.ALWAYS_OFF, None
        if "logs" not in self._running:
            logs.export_with(None)
        self._stopping = [thread for thread in self._stopping if thread.is_alive()]
        for _, stop in old.values():
            self._stopping.append(threading.Thread(target=stop, name="telemetry", daemon=True))
            self._stopping[-1].start()

    def stop(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self.apply({}, None)
        for thread in self._stopping:
            thread.join(max(0, deadline - time.monotonic()))

    def _start(self, destination: Destination) -> Stop | None:
        start = {"traces": self._start_traces, "metrics": self._start_metrics, "logs": self._start_logs}
        delivery = Delivery(destination)
        try:
            delivery.open()
            return start[destination.signal](delivery)
        except Exception as error:  # Faulty telemetry must not stop calls.
            delivery.report(str(error))
            return None

    def _start_traces(self, delivery: Delivery) -> Stop:
        batches = BatchSpanProcessor(_SpanExporter(delivery), max_queue_size=_UNBOUNDED)
        self._processor.current = delivery, batches
        return batches.shutdown

    def _start_metrics(self, delivery: Delivery) -> Stop:
        reader = points.PeriodicExportingMetricReader(_MetricExporter(delivery), metric_producers=[_Totals()])
        return MeterProvider([reader], self._resource, shutdown_on_exit=False).shutdown

    def _start_logs(self, delivery: Delivery) -> Stop:
        batches = BatchLogRecordProcessor(_LogExporter(delivery), max_queue_size=_UNBOUNDED)
        limits = LogRecordLimits()

        def export(entry: logs.LogEntry) -> None:
            if delivery.admit():
                batches.on_emit(_EmittedRecord(_log_record(entry), self._resource, _SCOPE, limits))

        logs.export_with(export)
        return batches.shutdown


class Recorder:
    """Hands the server's own spans to the SDK when they end, at a third of the cost of the SDK's tracer."""

    def __init__(self, provider: TracerProvider, processor: SpanProcessor) -> None:
        self._ids, self._sampler, self._resource = provider.id_generator, provider.sampler, provider.resource
        self._processor = processor

    def new_context(self, parent: spans.SpanContext | None) -> spans.SpanContext:
        span_id = self._ids.generate_span_id()
        if parent and not parent.is_remote:
            return spans.SpanContext(parent.trace_id, span_id, parent.trace_flags, parent.trace_state)
        trace_id = parent.trace_id if parent else self._ids.generate_trace_id()
        caller = trace.set_span_in_context(_Parent(parent)) if parent else _NO_SPAN
        result = self._sampler.should_sample(caller, trace_id, "")
        flags = _SAMPLED if result.decision is sampling.Decision.RECORD_AND_SAMPLE else _UNSAMPLED
        return spans.SpanContext(trace_id, span_id, flags, result.trace_state)

    def attach(self, span: spans.SpanContext) -> Token[context.Context]:
        """Make a span the parent of those that plugins and libraries begin."""
        return context.attach(trace.set_span_in_context(_Parent(span)))

    def finish(self, span: spans.Span, attached: Token[context.Context] | None) -> None:
        if attached:
            context.detach(attached)
        if not span.context.trace_flags & _SAMPLED:
            return
        name, described = span.describe()
        attributes = {key: value for key, value in described.items() if value or value == 0}
        if span.error:
            attributes["error.type"] = span.error
        end = time.time_ns()
        start = end - int(span.seconds * 1e9)
        kind, status = _KINDS[span.kind], _FAILED if span.error else None
        finished = _FinishedSpan(
            name, span.context, span.parent, kind, start, end, attributes, status, self._resource
        )
        self._processor.on_end(cast(ReadableSpan, finished))


class _Parent(trace.NonRecordingSpan):
    """One of our spans, as the API sees it. Most calls never ask for its context."""

    def __init__(self, ours: spans.SpanContext) -> None:
        self._ours = ours

    def get_span_context(self) -> trace.SpanContext:
        ours = self._ours
        return trace.SpanContext(
            ours.trace_id, ours.span_id, ours.is_remote, ours.trace_flags, ours.trace_state
        )

    def __repr__(self) -> str:
        return repr(self._ours)


class _Resource(Resource):
    """The encoder hashes the resource and the scope of every record. The process has one of each."""

    __hash__ = object.__hash__


class _Scope(InstrumentationScope):
    __hash__ = object.__hash__


_SCOPE = _Scope("toolbox-operator", __version__)


class _FinishedSpan(msgspec.Struct, gc=False):
    """Reads as a `ReadableSpan`, whose properties are a good part of what encoding costs."""

    name: str
    context: spans.SpanContext
    parent: spans.SpanContext | None
    kind: trace.SpanKind
    start_time: int
    end_time: int
    attributes: spans.Attributes
    status: trace.Status | None
    resource: Resource

    instrumentation_scope = _SCOPE
    events = links = ()
    dropped_attributes = dropped_events = dropped_links = 0

    def get_span_context(self) -> spans.SpanContext:
        return self.context

    def __getattr__(self, name: str) -> Any:
        """What a later SDK adds to its spans has its default value."""
        return getattr(ReadableSpan(self.name, resource=self.resource), name)


class _LogRecord(LogRecord):
    def __copy__(self) -> Self:
        """The SDK copies a record in case another processor changes it, and there is no other."""
        return self


class _EmittedRecord(ReadWriteLogRecord):
    def __post_init__(self) -> None:
        """Ours are bounded already, and the SDK's check of each value is slow."""


def describe_process(service_name: str) -> Resource:
    """A name that somebody chose outranks OTEL_RESOURCE_ATTRIBUTES, and a program's own name does not."""
    attributes: dict[str, Any] = {
        "service.name": service_name,
        "service.version": __version__,
        "host.name": socket.gethostname(),
        **(OTELResourceDetector().detect().attributes or {}),
    }
    if service_name not in _PROGRAM_NAMES and not os.environ.get("OTEL_SERVICE_NAME"):
        attributes["service.name"] = service_name
    return _Resource(Resource.create(attributes).attributes)


def _sampler(config: SamplingConfig) -> sampling.Sampler:
    ratio = sampling.TraceIdRatioBased(config.ratio)
    if config.follow_caller:
        return sampling.ParentBased(ratio)
    return sampling.ParentBased(ratio, remote_parent_sampled=ratio, remote_parent_not_sampled=ratio)


def _log_record(entry: logs.LogEntry) -> LogRecord:
    """One that is fit to wait for export: short, and keeping no other object alive."""
    attributes: dict[str, Any] = {"logger": entry.logger}
    for key, value in entry.fields.items():
        if isinstance(value, str):
            if value:
                attributes[key] = spans.encodable(value[:_MAX_LOG_TEXT])
        elif isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 64):
            attributes[key] = value
        elif value is not None:
            attributes[key] = logs.json_text(value)[:_MAX_LOG_TEXT]
    if entry.exception:
        attributes["exception.stacktrace"] = spans.encodable(entry.exception[-_MAX_LOG_TEXT:])
    record = _LogRecord(
        timestamp=entry.time_ns,
        observed_timestamp=entry.time_ns,
        context=_NO_SPAN,
        severity_text=entry.severity,
        severity_number=_SEVERITIES.get(entry.severity),
        body=spans.encodable(entry.message[:_MAX_LOG_TEXT]),
        attributes=attributes,
    )
    if span := entry.context:
        record.trace_id, record.span_id, record.trace_flags = span.trace_id, span.span_id, span.trace_flags
    return record


class _LiveSampler(sampling.Sampler):
    current: sampling.Sampler = sampling.ALWAYS_OFF

    def should_sample(self, *arguments: Any, **keywords: Any) -> sampling.SamplingResult:
        return self.current.should_sample(*arguments, **keywords)

    def get_description(self) -> str:
        return self.current.get_description()


class _LiveProcessor(SpanProcessor):
    current: tuple[Delivery, BatchSpanProcessor] | None = None

    def on_end(self, span: ReadableSpan) -> None:
        if current := self.current:
            delivery, batches = current
            if delivery.admit():
                batches.on_end(span)


class _Exporter:
    """What the SDK's three kinds of exporter share."""

    def __init__(self, delivery: Delivery) -> None:
        super().__init__()
        self._delivery = delivery

    def force_flush(self, timeout_millis: float = 0) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 0, **_: Any) -> None:
        self._delivery.close()


class _SpanExporter(_Exporter, SpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        sent = self._delivery.send(spans, len(spans))
        return SpanExportResult.SUCCESS if sent else SpanExportResult.FAILURE


class _LogExporter(_Exporter, LogRecordExporter):
    def export(self, batch: Sequence[ReadableLogRecord]) -> LogRecordExportResult:
        sent = self._delivery.send(batch, len(batch))
        return LogRecordExportResult.SUCCESS if sent else LogRecordExportResult.FAILURE


class _MetricExporter(_Exporter, points.MetricExporter):
    def export(
        self, metrics_data: points.MetricsData, timeout_millis: float = 0, **_: Any
    ) -> points.MetricExportResult:
        sent = self._delivery.send(metrics_data, 1)
        return points.MetricExportResult.SUCCESS if sent else points.MetricExportResult.FAILURE


class _Totals(points.MetricProducer):
    """Hands the SDK the same totals that `/metrics` serves."""

    def produce(self, timeout_millis: float = 0) -> list[points.ScopeMetrics]:
        found = [
            points.Metric(each.name, each.description, each.unit, _metric_data(each, series))
            for each in metrics.REGISTRY
            if (series := each.read())
        ]
        return [points.ScopeMetrics(_SCOPE, found, "")] if found else []


def _metric_data(
    instrument: metrics.Instrument[Any], series: Sequence[tuple[dict[str, str], Any]]
) -> points.Histogram | points.Sum | points.Gauge:
    cumulative = points.AggregationTemporality.CUMULATIVE
    period = metrics.STARTED_NS, time.time_ns()
    if isinstance(instrument, metrics.Histogram):
        histograms = [
            points.HistogramDataPoint(
                _typed(labels), *period, sum(counts), total, counts, instrument.bounds, min=None, max=None
            )
            for labels, (*counts, total) in series
        ]
        return points.Histogram(histograms, cumulative)
    if isinstance(instrument, metrics.Sum):
        sums = [points.NumberDataPoint(_typed(labels), *period, int(value)) for labels, value in series]
        return points.Sum(sums, cumulative, is_monotonic=isinstance(instrument, metrics.Counter))
    return points.Gauge(
        [points.NumberDataPoint(_typed(labels), *period, float(value)) for labels, value in series]
    )


def _typed(labels: Mapping[str, str]) -> dict[str, str | int]:
    return {key: int(text) if key == "server.port" else text for key, text in labels.items()}
