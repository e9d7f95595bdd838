"""What a command prints arrives whole, however slowly it is read, and its status says if that is all."""

import fcntl
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.server import config_text, run_command
from tests.support.waiting import eventually

LONG = "x" * 100_000
COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10001) SELECT i FROM n"
CONFIG = [
    MEMORY,
    sqlite_tool(
        "long", f"SELECT '{LONG}' AS text", tests=[{"name": "t", "expect": {"rows": [{"text": ""}]}}]
    ),
    sqlite_tool("many", COUNT),
]
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "long"}}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tools.yaml").write_text(config_text(CONFIG))
    (tmp_path / "input").write_text(json.dumps(CALL) + "\n")
    return tmp_path


def start(folder, command, **streams):
    program, *arguments = command.split()
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        [Path(sys.executable).with_name(program), *arguments], cwd=folder, env=environment, **streams
    )


@pytest.mark.parametrize(
    ("command", "is_blocking"),
    [
        ("toolbox-mcp invoke long", True),
        ("toolbox-mcp invoke long", False),
        ("toolbox-mcp test --format json", False),
        ("toolbox-mcp --stdio", False),
        ("toolbox-operator import tools.yaml", False),
    ],
)
def test_output_into_a_slow_pipe_arrives_whole(folder, command, is_blocking):
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, is_blocking)
    with (
        (folder / "input").open() as requests,
        start(folder, command, stdin=requests, stdout=writing) as process,
    ):
        eventually(lambda: not select.select((), (writing,), (), 0)[1])
        os.close(writing)
        # A signal cuts a blocked write short.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        with open(reading) as output:
            is_whole = LONG in output.read()
    assert is_whole


def test_invoke_has_a_status_of_its_own_for_a_cut_result(folder):
    done = run_command("toolbox-mcp", "invoke", "many", cwd=folder)
    assert (done.returncode, len(json.loads(done.stdout))) == (3, 10_000)


def test_a_command_does_not_judge_a_file_that_is_still_being_written(folder):
    with (folder / "tools.yaml").open("a"):
        done = run_command("toolbox-mcp", "validate", cwd=folder)
    assert done.returncode == 1
    assert "still open in the program that writes it" in done.stdout


def test_a_server_that_waits_for_a_writer_says_so_and_can_be_stopped(folder):
    with (
        (folder / "tools.yaml").open("a"),
        start(folder, "toolbox-mcp -p 0", stderr=subprocess.PIPE) as server,
    ):
        line = server.stderr.readline()
        server.terminate()
    assert b"waiting for the program that is writing tools.yaml" in line
    assert server.returncode == 0
