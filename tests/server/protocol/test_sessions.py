"""A session's id is all that a replica needs, and memory for sessions is bounded."""

from tests.support.wire import APPS
from toolbox_mcp.protocol.sessions import McpSession, new_session_id, read_session_id
from toolbox_mcp.protocol.transports.http import MAX_SESSIONS, StreamableHttp
from toolbox_mcp.protocol.versions import VERSIONS


def test_an_id_carries_the_version_and_the_capabilities_that_the_server_uses():
    used = {"elicitation": {"url": {}}, "sampling": {"tools": {}}, "roots": {}, **APPS}
    session_id = new_session_id(McpSession(VERSIONS["2025-06-18"], {**used, "experimental": {"large": {}}}))
    found = read_session_id(session_id)
    assert (found.version.name, found.capabilities) == ("2025-06-18", used)


def test_an_id_from_elsewhere_is_a_session_that_declared_nothing():
    assert read_session_id("5f0c-from-another-server").capabilities == {}


def test_the_session_that_was_used_least_lately_is_forgotten():
    find = StreamableHttp(dispatcher=None).find_session
    idle, busy = find("idle"), find("busy")
    for number in range(MAX_SESSIONS):
        find(str(number))
        assert find("busy") is busy
    assert find("idle") is not idle
