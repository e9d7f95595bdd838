"""The `wait` tool."""

import pytest

from tests.support.reference import Reference

WAIT = {"kind": "tool", "name": "pause", "type": "wait", "description": "Pauses.", "timeout": "1ms"}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module([WAIT])


def test_a_wait_answers_as_in_toolbox(server, tmp_path):
    with Reference(tmp_path, [WAIT]) as toolbox:
        assert server.rows("pause", duration="20ms") == toolbox.rows("pause", duration="20ms")


@pytest.mark.parametrize(
    ("duration", "message"),
    [("5", "with a unit"), ("-1s", "with a unit"), ("1h", "under the time limit of 30s")],
)
def test_a_duration_that_cannot_be_waited_is_refused(server, duration, message):
    assert message in server.error("pause", duration=duration)
