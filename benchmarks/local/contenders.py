"""The two servers as processes that can be timed and weighed."""

import asyncio
import contextlib
import itertools
import os
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from toolbox_server.main import get_binary_path

from benchmarks.local.load import CLIENTS, checked, keep_busy
from tests.support.ports import free_port
from tests.support.server import BIN, config_text

OURS, TOOLBOX = "toolbox-mcp", "Toolbox"
COMMANDS = {
    OURS: [BIN / "toolbox-mcp"],
    TOOLBOX: [get_binary_path(), "--disable-version-check", "--log-level", "error"],
}
SERVER_CORE, *OTHER_CORES = sorted(os.sched_getaffinity(0))
ALL_CORES = [SERVER_CORE, *OTHER_CORES]
# More than any cache of statements holds, so that a caller's SQL is always new.
_DIFFERENT_REQUESTS = 2000
# An installed server does not compile its modules at each start.
_WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


def on_cores(cores, command):
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]


def cpu_seconds(pid):
    """Of a process and all that it has started."""
    root = psutil.Process(pid)
    total = 0.0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(OSError):
            # Linux's CPU clock for a process. /proc counts only hundredths of a second.
            total += time.clock_gettime(~process.pid << 3 | 2)
    ended = root.cpu_times()
    return total + ended.children_user + ended.children_system


class Contender:
    """A server with its clients connected. Its log is a pipe, as in a pod."""

    def __init__(self, name, config, transport="http", *, flags=(), headers=None, env=None, cores=None):
        self.name, self.port, self.headers = name, free_port(), headers or {}
        self.calls = 0
        self._folder = tempfile.TemporaryDirectory()
        self._config = Path(self._folder.name, "config", "tools.yaml")
        self._config.parent.mkdir()
        if config is not None:
            self.rewrite(config_text(config))
            # A fresh file could be half written, and is waited for.
            os.utime(self._config, (time.time() - 60,) * 2)
            flags = ["--config", self._config, *flags]
        self._log = Path(self._folder.name, "log")
        with self._log.open("w") as log:
            self._log_reader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
        client = CLIENTS[transport]
        self.clients = [client(self) for _ in range(client.connections)]
        command = [*COMMANDS[name], "--port", self.port, *flags, *client.flags]
        self.launched = time.perf_counter()
        with self._log_reader.stdin as pipe:
            self.process = psutil.Popen(
                on_cores(cores or [SERVER_CORE], command),
                env=os.environ | _WITH_BYTECODE | (env or {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if transport == "stdio" else pipe,
                stderr=pipe,
            )

    async def __aenter__(self):
        try:
            for client in self.clients:
                await self._connect(client)
        except BaseException:
            self.process.kill()
            raise
        return self

    async def __aexit__(self, *_):
        for client in self.clients:
            client.close()
        await asyncio.sleep(0)
        self.process.terminate()
        self.process.communicate()
        self._log_reader.wait()
        self._folder.cleanup()

    async def _connect(self, client):
        while self.process.poll() is None:
            with contextlib.suppress(ConnectionError):
                return await client.open()
            await asyncio.sleep(0.005)
        raise RuntimeError(f"{self.name} ended before it answered: {self._log.read_text()}")

    def rewrite(self, text):
        draft = self._config.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(self._config)

    async def answer(self, request):
        client = self.clients[0]
        self.calls += 1
        return client.answer(checked(await client.exchange(client.encode(request))))

    def requests(self, workload, tool="work"):
        """The workload's calls, without end."""
        count = _DIFFERENT_REQUESTS if len(str(workload.request(1))) < 10_000 else 100
        encode = self.clients[0].encode
        return itertools.cycle([encode(workload.request(n + 1, tool)) for n in range(count)])

    async def load(self, requests, seconds):
        latencies = await keep_busy(self.clients, requests, seconds)
        self.calls += len(latencies)
        return latencies

    def audit_records(self):
        with self._log.open("rb") as log:
            return sum(b" INFO audit " in line for line in log)

    def cpu_seconds(self):
        return cpu_seconds(self.process.pid)

    def resident_mib(self):
        return self.process.memory_info().rss / 2**20


def turns(servers, rounds):
    """Who goes first alternates."""
    for number in range(rounds):
        yield from reversed(servers) if number % 2 else servers
