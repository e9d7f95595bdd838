"""A plugin's bug fails one request, and gives nothing away."""

from tests.support.wire import STATELESS, TOOLBOX, Wire


def test_a_crash_is_logged_without_secure_arguments(start):
    parameter = {"name": "value", "type": "string", "description": "Any."}
    tool = {"kind": "tool", "type": "scripted", "description": "Crashes.", "crash": "choked on $value"}
    secure = {**tool, "name": "secure", "parameters": [parameter | {"secure": True}]}
    server = start([{**tool, "name": "plain", "parameters": [parameter]}, secure])
    wire = Wire(f"{server.url}/mcp", STATELESS, TOOLBOX)

    [reply] = wire.send("tools/call", name="plain", arguments={"value": "a pebble"})
    assert reply["error"] == {"code": -32603, "message": "internal error; see the server's log"}
    assert wire.error("tools/call", name="secure", secureArguments={"value": "canary"}) == (200, -32603)

    server.stop()
    assert "choked on a pebble" in server.logs()
    assert server.logs().count("scripted_plugin.py") == 4
    assert "canary" not in server.logs()
