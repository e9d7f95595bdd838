import pytest

from toolbox_mcp import telemetry
from toolbox_mcp.telemetry.spans import parse_context

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
DATABASE = telemetry.DatabaseLabels("postgresql", "hotels", "app", "db.example", "5432")
SAMPLED, UNSAMPLED = f"00-{TRACE}-{PARENT}-01", f"00-{TRACE}-{PARENT}-00"


def call(header=None, meta=None, request_id=1):
    with (
        telemetry.TransportSpan("http", header, None),
        telemetry.RequestSpan("tools/call", "2025-11-25", "http", "travel", "search", request_id, meta),
        telemetry.QuerySpan(DATABASE, "SELECT $1"),
    ):
        return telemetry.trace_carrier()


def exported(receiver):
    telemetry.shutdown(timeout=60)
    return receiver.spans


@pytest.mark.parametrize(
    "traceparent",
    [
        None,
        7,
        SAMPLED.upper(),
        SAMPLED + "-more",
        f"ff-{TRACE}-{PARENT}-01",
        f"00-{'0' * 32}-{PARENT}-01",
        f"00-{TRACE}-{'0' * 16}-01",
    ],
)
def test_a_malformed_traceparent_is_ignored(traceparent):
    assert parse_context(traceparent, None) is None


def test_a_later_version_of_traceparent_is_read_as_far_as_it_is_known():
    assert parse_context(f"01-{TRACE}-{PARENT}-03-more", None).trace_id == int(TRACE, 16)


@pytest.mark.parametrize("tracestate", ["a=1\r\nhost: other", "a=" + "x" * 600, ["a=1"]])
def test_a_tracestate_that_could_not_be_a_header_is_not_passed_on(tracestate):
    assert call(meta={"traceparent": SAMPLED, "tracestate": tracestate}) == {"traceparent": SAMPLED}


def test_without_a_collector_the_callers_context_reaches_the_backend_unchanged():
    assert call() == {}
    assert call(header=SAMPLED) == {"traceparent": SAMPLED}
    meta = {"traceparent": UNSAMPLED, "tracestate": "vendor=1"}
    assert call(meta=meta) == meta


def test_meta_outranks_the_header_for_the_whole_request(export_to, receiver):
    export_to(receiver.url)
    carrier = call(header=f"00-{'1' * 32}-{'2' * 16}-00", meta={"traceparent": SAMPLED})
    query, operation, transport = exported(receiver)
    assert {query.trace_id, operation.trace_id, transport.trace_id} == {TRACE}
    assert [query.parent_id, operation.parent_id] == [operation.span_id, transport.span_id]
    assert transport.parent_id == PARENT
    assert carrier == {"traceparent": f"00-{TRACE}-{query.span_id}-01"}


@pytest.mark.parametrize(
    ("sampling", "header", "spans"),
    [
        ({"ratio": 0}, None, 0),
        ({"ratio": 0}, SAMPLED, 3),
        ({"ratio": 1}, UNSAMPLED, 0),
        ({"ratio": 0, "followCaller": False}, SAMPLED, 0),
        ({"ratio": 1, "followCaller": False}, UNSAMPLED, 3),
    ],
)
def test_sampling_follows_the_caller_unless_told_not_to(export_to, receiver, sampling, header, spans):
    export_to(receiver.url, sampling)
    call(header)
    assert len(exported(receiver)) == spans


def test_a_ratio_keeps_that_share_of_whole_traces(export_to, receiver):
    export_to(receiver.url, {"ratio": 0.25, "followCaller": False})
    for step in range(64):
        call(f"00-{'a' * 16}{step * 2**58:016x}-{PARENT}-01")
    assert len(exported(receiver)) == 16 * 3


def test_a_failure_is_recorded_by_its_type_and_never_its_message(export_to, receiver):
    export_to(receiver.url)
    with pytest.raises(KeyError), telemetry.QuerySpan(DATABASE):
        raise KeyError("hunter2")
    [span] = exported(receiver)
    assert span.failed
    assert span.attributes["error.type"] == "KeyError"
    assert not any(b"hunter2" in export.body for export in receiver.exports)


def test_what_a_caller_says_of_itself_is_cut_short_and_cannot_spoil_a_batch(export_to, receiver):
    export_to(receiver.url)
    declared = {"client.name": "a\ud800b", "client.model": "m" * 9999, "client.version": {}, "other": "x"}
    call(meta={"dev.mcp-toolbox/telemetry": declared}, request_id="i" * 9999)
    attributes = exported(receiver)[1].attributes
    assert {key: value for key, value in attributes.items() if key.startswith(("client", "other"))} == {
        "client.name": "a?b",
        "client.model": "m" * 128,
    }
    assert attributes["jsonrpc.request.id"] == "i" * 128
