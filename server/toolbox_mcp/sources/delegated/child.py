"""One run of Toolbox's binary, from its start to its death."""

import asyncio
import contextlib
import os
import re
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import msgspec

from toolbox_mcp.budget import BUDGET
from toolbox_mcp.plugin.errors import ToolboxError

_START_TIMEOUT = 60.0
_STOP_TIMEOUT = 2.0
_UNPARSED_TOOL = re.compile(r"unable to parse config file \S+ \S+ (?!.*unmarshaling (source|embedding))")
_TETHER = str(Path(__file__).with_name("tether.py"))


class StartFailure(ToolboxError):
    """The child's own words, not yet redacted."""

    def __init__(self, message: str, *, blames_tools: bool = False) -> None:
        super().__init__(message)
        self.blames_tools = blames_tools


class _LogLine(msgspec.Struct):
    severity: str
    message: str


class Child:
    def __init__(self, process: asyncio.subprocess.Process, port: int, host: str) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.headers = {"Host": host, "Content-Type": "application/json"}
        self._process = process
        self._ready = asyncio.get_running_loop().create_future()
        self._complaint = ""
        self._loading_tools = False
        self.ended = asyncio.create_task(self._follow())
        """Finishes with the reason for the child's death."""

    @classmethod
    async def start(
        cls, binary: Path, config: bytes, flags: Sequence[str], environment: Mapping[str, str]
    ) -> "Child":
        """Returns a child that is serving. Raises StartFailure."""
        port, host = _free_port(), secrets.token_hex(16)
        with _file_in_memory() as file:
            file.write(config)
            file.flush()
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _TETHER, str(os.getpid()), str(binary)),
                *(
                    "--config",
                    f"/proc/self/fd/{file.fileno()}",
                    "--disable-reload",
                    "--disable-version-check",
                ),
                *("--address", "127.0.0.1", "--port", str(port), "--allowed-hosts", host),
                *("--logging-format", "json", *flags),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env=environment,
                pass_fds=[file.fileno()],
                # A Ctrl-C at the terminal must not end the child before the server has drained its calls.
                start_new_session=True,
            )
        BUDGET.workers.add(process)
        child = cls(process, port, host)
        try:
            await child._wait_until_ready()
        except BaseException:
            await child.stop()
            raise
        return child

    async def stop(self) -> None:
        self._signal(signal.SIGTERM)
        try:
            await asyncio.wait([self.ended], timeout=_STOP_TIMEOUT)
        finally:
            self.kill()
        await asyncio.wait([self.ended], timeout=_STOP_TIMEOUT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    async def _wait_until_ready(self) -> None:
        await asyncio.wait(
            [self._ready, self.ended], timeout=_START_TIMEOUT, return_when=asyncio.FIRST_COMPLETED
        )
        if self.ended.done():
            reason = self.ended.result()
            unparsed = _UNPARSED_TOOL.match(reason) is not None
            raise StartFailure(reason, blames_tools=unparsed or self._loading_tools)
        if not self._ready.done():
            raise StartFailure(f"Toolbox did not connect within {_START_TIMEOUT:g}s")

    async def _follow(self) -> str:
        assert self._process.stdout
        while not self._process.stdout.at_eof():
            with contextlib.suppress(ValueError):  # A line too long for the reader's buffer is dropped.
                self._note(await self._process.stdout.readline())
        code = await self._process.wait()
        if code < 0:
            return f"Toolbox was ended by signal {-code}"
        return self._complaint or f"Toolbox exited with status {code}"

    def _note(self, line: bytes) -> None:
        """Keeps the first complaint. Nothing is logged, since a line may hold a caller's arguments."""
        try:
            entry = msgspec.json.decode(line, type=_LogLine)
        except ValueError:
            # Some drivers, and Go's runtime, write their last words as plain text.
            text = line.decode(errors="replace").strip()
            if not self._complaint and (
                not self._ready.done() or text.startswith(("panic:", "fatal error:"))
            ):
                self._complaint = text
            return
        if self._ready.done():
            return
        if entry.severity == "ERROR":
            self._complaint = entry.message
        elif entry.message == "Server ready to serve!":
            self._complaint = ""
            self._ready.set_result(None)
        elif entry.message.startswith("Initialized"):
            # Toolbox connects its source, then sets up embedding models, and then tools.
            self._loading_tools = " embeddingModels:" in entry.message


def _file_in_memory() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("tools.yaml"), "wb")
    return tempfile.TemporaryFile(dir="/dev/shm")  # conda-forge's Python has no memfd_create.


def _free_port() -> int:
    """If another process takes the port first, the child fails to start and is given a new one."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
