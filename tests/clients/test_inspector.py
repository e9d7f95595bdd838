"""MCP Inspector's command line, which is built on the official TypeScript client."""

import json
import os
import re

import pytest

from tests.support.guides import replaced
from tests.support.npm import node_environment, run_node
from tests.support.programs import ROOT
from tests.support.server import BIN

CALL = ("--method", "tools/call", "--tool-name", "search_hotels", "--tool-arg", "city=Bern")
FOUND = [{"type": "text", "text": '{"name":"Bär"}'}]


@pytest.fixture
def inspect(tmp_path):
    def run(*arguments):
        env = {"HOME": str(tmp_path), "PATH": f"{BIN}{os.pathsep}{node_environment()['PATH']}"}
        done = run_node("node_modules/.bin/mcp-inspector", "--cli", *arguments, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


def test_inspector_finds_the_schemas_portable(server, inspect):
    listed = inspect(f"{server.url}/mcp", "--method", "tools/list", "--strict")
    assert [tool["name"] for tool in listed["tools"]] == ["book_hotel", "first_hotel", "search_hotels"]


@pytest.mark.parametrize("path", ["/mcp", "/mcp/travel/sse"])
def test_inspector_calls_a_tool(server, inspect, path):
    assert inspect(server.url + path, *CALL)["content"] == FOUND


def test_the_documented_stdio_entry_works(server, inspect, tmp_path):
    blocks = re.findall(r"```json\n(.*?)```", (ROOT / "docs/guides/clients.md").read_text(), re.DOTALL)
    [entry] = [block for block in blocks if "--stdio" in block]
    config = tmp_path / "mcp.json"
    config.write_text(replaced(entry, {"/path/to/tools.yaml": server.config, "/path/to/.venv/bin": BIN}))
    assert inspect("--config", config, "--server", "toolbox", *CALL)["content"] == FOUND
