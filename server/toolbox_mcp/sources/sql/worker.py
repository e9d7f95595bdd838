"""The process in which an embedded engine runs. `embedded.py` is the server's side of it.

A thread inside a C function can be neither stopped nor given a memory limit, and a process can. Each
connection is a socket with a thread behind it. To stay small, nothing here or in an engine imports `plugin`.
"""

import importlib
import mmap
import os
import pickle
import re
import resource
import select
import shutil
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct, structs

from toolbox_mcp.sources.sql.analysis import Step
from toolbox_mcp.sources.sql.transaction import WriteLimits

NUMBER = struct.Struct("!I")
"""A frame's length. On the control socket, a connection to interrupt, or to open if descriptors come too."""
CLOSING = 0xFFFFFFFF
"""On the control socket: the server is alive, and will remove the scratch folders itself."""
NOT_MADE = (
    "the database file does not exist; check the source's path, or make the file with a CREATE statement"
)
GRACE = 1.0
"""How many seconds an interrupted statement has to stop."""
LOCK_TIMEOUT = 5.0

_BATCH_BYTES = 256 * 1024
_PAUSE_MILLISECONDS = 20
_DEFINES = re.compile(r"\b(create|drop|import)\b|\bpragma\s+[\w.]+\s*=", re.IGNORECASE)


def frame(*message: Any) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return NUMBER.pack(len(data)) + data


class StatementFailed(Exception):
    """A statement failed. The arguments are a message for the caller, and the engine's code."""


class Unusable(Exception):
    """The database cannot be opened."""


def real_path(path: str, roots: Sequence[str] | None) -> str:
    """Where `path` leads now. `roots` are the sandbox's, or None if it confines nothing."""
    real = Path(path).resolve()
    if roots is not None and not any(real.is_relative_to(Path(root).resolve()) for root in roots):
        raise Unusable("it is not under a data volume of the Toolbox")
    return str(real)


def file_version(path: str) -> tuple[int, ...]:
    """Which file is at `path`, in the first two numbers, and its state. Empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class Channel:
    """What an engine's connection tells the server while it works.

    `doubt` is one byte that both processes see. It is set while a commit may have happened of which no
    message has told. The server can read it after this process has died, and is not woken when it changes.
    """

    def __init__(self, peer: socket.socket, doubt: mmap.mmap) -> None:
        self._peer, self._doubt = peer, doubt
        self._requests = select.poll()
        self._requests.register(peer, select.POLLIN)
        self.interrupted = False
        self.max_rows = self.max_bytes = 0
        self.batch: list[bytes] = []
        self.is_too_large = self.has_written = False

    def send(self, *message: Any) -> None:
        self._peer.sendall(frame(*message))

    def begin_commit(self) -> None:
        """Call before anything is stored. Then `mark` the outcome, unless the request succeeds at once."""
        self._doubt[0] = self.has_written = True

    def mark(self, *steps: Literal["committed", "rolled_back"]) -> None:
        """Steps of the call's `Write`. The server reads them even if this process dies at once."""
        self.send("write", *steps)
        self._doubt[0] = False

    def falls_silent(self) -> bool:
        """Whether a moment passes with no request."""
        return not self._requests.poll(_PAUSE_MILLISECONDS)

    def put_rows(self, items: Iterable[bytes | None]) -> None:
        """Pass on rows up to the first that is past a limit. None stands for one that is too large."""
        room = sent_at = self.max_bytes
        for count, item in enumerate(items):
            if count == self.max_rows:
                self.batch.append(b"")
                return
            if item is None or (room := room - len(item)) < 0:
                self.is_too_large = True
                return
            self.batch.append(item)
            if sent_at - room > _BATCH_BYTES:
                self.send("rows", self.batch)
                self.batch, sent_at = [], room


class Request(Struct, gc=False):
    """What the server asks of a connection, with the parts of the plan that a driver needs."""

    action: Literal["probe", "verify", "execute"]
    sql: str = ""
    steps: Sequence[Step] = ()
    limits: WriteLimits | None = None
    values: Sequence[Any] = ()
    read_only: bool = False
    caller_written: bool = False
    writes: bool = False
    """Its text shows a write."""
    holds: bool = False
    """Its transaction stays open for the next request. The answer always counts the changed rows."""

    def flattened(self) -> tuple[Any, ...]:
        """As plain tuples, since pickle imports a class anew each time that it meets one."""
        action, sql, steps, limits, *rest = structs.astuple(self)
        return action, sql, list(map(tuple, steps)), limits and tuple(limits), rest

    @classmethod
    def restored(cls, flattened: tuple[Any, ...]) -> "Request":
        action, sql, steps, limits, rest = flattened
        return cls(action, sql, list(map(Step._make, steps)), limits and WriteLimits._make(limits), *rest)


Answer = tuple[Sequence[Any], int | None]
"""The columns, and the number of affected rows."""


class EngineConnection(Protocol):
    def begin(self, request: Request) -> bool:
        """Get ready for the request. Returns whether the database's file is known to exist."""

    def end(self) -> None:
        """The request is over, whatever became of it."""

    def probe(self) -> str | None:
        """The schema's fingerprint, or None if it cannot be read at the moment."""

    def verify(self, request: Request) -> Sequence[tuple[str, str, str]]:
        """The result's columns. It stops at a statement that later ones may depend on, such as DDL."""

    def execute(self, request: Request) -> Answer:
        """Run every statement, and pass the rows of the last to the channel."""

    def rest(self) -> None:
        """Called at the first pause after a write, for work that no reply should wait for."""

    def interrupt(self) -> None:
        """Called from another thread, again and again."""

    def close(self) -> None: ...


class Driver(NamedTuple):
    """An engine's `driver.py` has one as `DRIVER`."""

    connect: Callable[[Channel, dict[str, Any]], EngineConnection]
    stack_bytes: int
    prepare_process: Callable[[], object] = lambda: None


class _Process:
    def __init__(self, engine: str, memory: int) -> None:
        self._driver: Driver = importlib.import_module(engine).DRIVER
        self._driver.prepare_process()
        self._channels: dict[int, Channel] = {}
        self._connections: dict[int, EngineConnection] = {}
        self._scratch: set[str] = set()
        self._memory = 0
        threading.stack_size(self._driver.stack_bytes)
        with suppress(OSError):  # Only Linux has these, or enforces the limit.
            self._memory = (
                memory + int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
            )
            Path("/proc/self/oom_score_adj").write_text("1000")
        if sys.platform == "linux":
            # On a shared core, the server then ends its turn before a request wakes a thread here.
            with suppress(OSError):
                if os.sched_getscheduler(0) == os.SCHED_OTHER:
                    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    def run(self, control: socket.socket) -> None:
        """Serve until the server closes `control`, or dies."""
        while True:
            if not select.select([control], [], [], 0.02 if self._interrupt() else None)[0]:
                continue
            data, descriptors, _, _ = socket.recv_fds(control, NUMBER.size, 2)
            if not data:
                break
            [number] = NUMBER.unpack(data)
            if descriptors:
                self._accept(number, descriptors)
            elif number == CLOSING:
                self._scratch.clear()
            elif channel := self._channels.get(number):
                channel.interrupted = True
        for channel in list(self._channels.values()):
            channel.interrupted = True
        deadline = time.monotonic() + GRACE
        while self._interrupt() and time.monotonic() < deadline:
            time.sleep(0.005)
        for folder in self._scratch:
            shutil.rmtree(folder, ignore_errors=True)

    def _accept(self, number: int, descriptors: Sequence[int]) -> None:
        peer = socket.socket(fileno=descriptors[0])
        try:
            with open(descriptors[1], "r+b", buffering=0) as doubt:
                self._channels[number] = Channel(peer, mmap.mmap(doubt.fileno(), 1))
            self._limit_memory()
            threading.Thread(target=self._serve, args=(number, peer)).start()
        except (IndexError, OSError, RuntimeError):  # No room for a file or thread fails this one alone.
            self._channels.pop(number, None)
            peer.close()

    def _interrupt(self) -> bool:
        """Repeated, because an engine forgets an interrupt that comes just before a statement starts."""
        numbers = [number for number, channel in list(self._channels.items()) if channel.interrupted]
        for connection in filter(None, map(self._connections.get, numbers)):
            connection.interrupt()
        return bool(numbers)

    def _limit_memory(self) -> None:
        if self._memory:
            limit = self._memory + len(self._channels) * self._driver.stack_bytes
            with suppress(ValueError):  # A lower limit is in force already.
                resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.getrlimit(resource.RLIMIT_DATA)[1]))

    def _serve(self, number: int, peer: socket.socket) -> None:
        channel = self._channels[number]
        try:
            with (
                peer,
                open(peer.fileno(), "rb", closefd=False) as stream,
                suppress(OSError, EOFError, MemoryError),
            ):

                def receive() -> Any:
                    stream.read(NUMBER.size)
                    return pickle.load(stream)

                settings, scratch = receive()
                if scratch:
                    self._scratch.add(scratch)
                connection = self._connections[number] = self._driver.connect(channel, settings)
                try:
                    channel.send("ready")
                    while True:
                        channel.send(*_answer(connection, channel, settings, *receive()))
                        channel.batch = []
                        if channel.has_written and channel.falls_silent():
                            channel.has_written = False
                            connection.rest()
                finally:
                    connection.close()
        finally:
            self._connections.pop(number, None)
            del self._channels[number]
            self._limit_memory()


def _awaits_file(settings: dict[str, Any]) -> bool:
    """Whether opening the database would make its file. With a typo in the path, it would pass for empty."""
    path = settings["path"]
    if not settings["may_create"] or os.path.exists(path):
        return False
    return os.path.isdir(os.path.dirname(real_path(path, settings["roots"])))


def _answer(
    connection: EngineConnection,
    channel: Channel,
    settings: dict[str, Any],
    flattened: tuple[Any, ...],
    max_rows: int,
    max_bytes: int,
) -> tuple[Any, ...]:
    channel.max_rows, channel.max_bytes, channel.is_too_large = max_rows, max_bytes, False
    request = Request.restored(flattened)
    answer: Answer
    try:
        is_missing = not connection.begin(request) and _awaits_file(settings)
        makes_file = is_missing and request.writes and _DEFINES.search(request.sql)
        if is_missing and not (makes_file and request.action == "execute"):
            if not (makes_file or request.action == "probe"):
                raise StatementFailed(NOT_MADE, "NoFile")
            answer = [] if makes_file else [NOT_MADE], None
        elif request.action == "execute":
            answer = connection.execute(request)
        elif request.action == "verify":
            answer = connection.verify(request), None
        else:
            answer = [connection.probe()], None
    except StatementFailed as failure:
        message, code = failure.args
        return "failed", message[:4096].encode(errors="replace").decode(), code
    except Unusable as error:
        return "unusable", str(error)
    finally:
        connection.end()
    return "done", channel.batch, channel.is_too_large, *answer


def main() -> None:
    """The arguments are the engine's module and its bytes of memory. Standard input is the control socket."""
    _Process(sys.argv[1], int(sys.argv[2])).run(socket.socket(fileno=0))
    os._exit(0)  # A statement that could not be interrupted may still hold a thread.
