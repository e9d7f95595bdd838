import io
import json
import logging

import pytest

from toolbox_mcp import telemetry

TRACE = "0af7651916cd43dd8448eb211c80319c"
AWKWARD = "one\n2026-01-01 ERROR forged\x1b[2J\u2028\u202e\x85\ud800 é"


@pytest.fixture
def output(own_logging):
    return io.StringIO()


def test_a_json_line_carries_its_trace_and_fields(output):
    telemetry.logs.setup("warn", "JSON", output)
    with telemetry.TransportSpan("http", f"00-{TRACE}-{'1' * 16}-01", None):
        logging.getLogger("calls").info("too quiet")
        logging.getLogger("calls").warning("%d rows", 3, extra={"fields": {"tool": "a", "severity": "x"}})
    line = json.loads(output.getvalue())
    assert line.pop("timestamp").endswith("Z")
    assert line == {
        "severity": "WARN",
        "message": "3 rows",
        "logger": "calls",
        "trace_id": TRACE,
        "span_id": "1" * 16,
        "tool": "a",
    }


def test_json_keeps_any_text_exactly_on_one_printable_line(output):
    telemetry.logs.setup("info", "json", output)
    logging.info(AWKWARD)
    assert output.getvalue()[:-1].isprintable()
    assert json.loads(output.getvalue())["message"] == AWKWARD


def test_the_standard_format_escapes_control_characters(output):
    telemetry.logs.setup("info", "standard", output)
    logging.info(AWKWARD, extra={"fields": {"name": "a\nb"}})
    escaped = r'INFO one\n2026-01-01 ERROR forged\x1b[2J\u2028\u202e\x85\ud800 é name="a\nb"'
    assert output.getvalue().partition(" ")[2] == escaped + "\n"


def test_no_line_of_a_traceback_can_pass_for_a_record(output):
    telemetry.logs.setup("info", "standard", output)
    logging.error("failed", exc_info=ValueError(AWKWARD))
    _, *rest = output.getvalue().splitlines()
    assert len(rest) == 2
    assert all(line.startswith("    ") and line.isprintable() for line in rest)


def test_an_emitted_record_ignores_the_level_and_outlives_a_closed_stream(output):
    telemetry.logs.setup("error", "standard", output)
    telemetry.logs.emit("audit", "called", {"rows": 2})
    assert output.getvalue().endswith(" INFO called rows=2\n")
    output.close()
    telemetry.logs.emit("audit", "called", {})
