"""A log that nobody reads stops neither the server nor its exit."""

import fcntl
import json
import os
import pty
import socket
import subprocess
import tty

import pytest

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import audit_records, call, settings
from tests.support.server import BIN, config_text
from tests.support.waiting import eventually
from toolbox_mcp.telemetry import log_stream
from toolbox_mcp.telemetry.log_stream import LogStream


def terminal():
    reading, writing = pty.openpty()
    tty.setraw(writing)
    return reading, writing


def sockets():
    return [each.detach() for each in socket.socketpair()]


@pytest.mark.parametrize("connect", [os.pipe, sockets, terminal])
def test_lines_wait_in_order_up_to_a_bound_and_the_rest_are_counted(connect, monkeypatch):
    monkeypatch.setattr(log_stream, "MAX_QUEUED_BYTES", 100_000)
    reading, writing = connect()
    with open(reading, "rb") as reader, open(writing, "wb"):
        stream = LogStream(writing, lambda count: b"lost %d\n" % count)
        lines = [b"%05d %b\n" % (number, b"x" * 200) for number in range(5000)]
        for line in lines:
            stream.write(line)
        stream.write(b"kept\n", keep=True)
        assert stream.is_behind
        seen, lost = [], 0
        while len(seen) + lost <= len(lines):
            line = reader.readline()
            lost += int(line[5:]) if line.startswith(b"lost") else 0
            seen += [line] * (not line.startswith(b"lost"))
        eventually(lambda: not stream.is_behind)
    assert lost > 0
    assert seen == [*sorted(set(seen) & set(lines)), b"kept\n"]


def test_each_record_of_a_lost_write_is_counted():
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "wb"), open("/dev/full", "wb") as full:
        stream = LogStream(full.fileno(), lambda count: b"lost %d\n" % count)
        stream.write(b"one\ntwo\nthree\n", records=3)
        os.dup2(writing, full.fileno())
        stream.write(b"four\n")
        assert [reader.readline(), reader.readline()] == [b"four\n", b"lost 3\n"]


def test_a_line_to_keep_outlasts_a_full_disk():
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "wb"), open("/dev/full", "wb") as full:
        stream = LogStream(full.fileno(), lambda count: b"lost %d\n" % count)
        stream.write(b"kept\n", keep=True)
        stream.write(b"dropped\n")
        os.dup2(writing, full.fileno())
        stream.write(b"next\n")
        assert [reader.readline() for _ in range(3)] == [b"kept\n", b"next\n", b"lost 1\n"]


def test_a_full_disk_counts_as_behind():
    with open("/dev/full", "wb") as full:
        stream = LogStream(full.fileno(), lambda _: b"lost\n")
        stream.write(b"line\n")
        assert stream.is_behind


@pytest.fixture
def unread(serve, tmp_path):
    """Starts a server whose standard error is a small pipe, and gives the pipe's other end."""
    os.mkfifo(pipe := tmp_path / "log")
    with open(os.open(pipe, os.O_RDWR), "rb", buffering=0) as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
        command = ("/bin/sh", "-c", f'exec "$@" 2>{pipe}', "-", BIN / "toolbox-mcp", "--logging-format=json")
        yield lambda **audit: (
            serve([MEMORY, sqlite_tool("one"), settings(audit=audit)], command=command),
            reader,
        )


def test_calls_go_on_and_sigterm_works(unread):
    server, _ = unread()
    assert all(server.rows("one") for _ in range(50))
    server.process.terminate()
    assert server.process.wait(30) == 0


def test_a_required_log_refuses_calls_until_it_is_read_and_loses_no_call(unread):
    server, reader = unread(required=True)
    answered = 0
    while (response := call(server, "one")).status_code == 200:
        answered += 1
        assert answered < 100
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    log = b""
    while b"audit/required" not in log or not log.endswith(b"\n"):
        log += reader.read(65536)
    assert [record["decision"] for record in audit_records(log.decode())] == ["allowed"] * answered + [
        "refused"
    ]
    assert server.rows("one")


def test_sigterm_works_on_stdio_when_nobody_reads_the_replies(tmp_path):
    config = tmp_path / "tools.yaml"
    config.write_text(config_text([MEMORY, sqlite_tool("long", "SELECT hex(zeroblob(500000))")]))
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "long"}}
    command = [BIN / "toolbox-mcp", "--stdio", "--config", config]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(json.dumps(message), file=process.stdin, flush=True)
        assert process.stdout.read(1) == "{"
        process.terminate()
        assert process.wait(30) == 0
