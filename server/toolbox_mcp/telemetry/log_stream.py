"""Writes the log to a file descriptor, and never waits for whoever reads it."""

import contextlib
import errno
import os
import select
import stat
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic

from toolbox_mcp.telemetry.instruments import DROPPED

MAX_QUEUED_BYTES = 4 << 20


class Sink:
    """Writes without waiting. O_NONBLOCK would also change the stream for every program that shares it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self.write: Callable[[bytes | memoryview], int] = (
            partial(os.write, descriptor) if is_file else self._write_without_waiting
        )
        """Returns how much the stream took, which may be nothing. Raises OSError."""

    def _write_without_waiting(self, data: bytes | memoryview) -> int:
        try:
            return os.pwritev(self._descriptor, (data,), -1, os.RWF_NOWAIT)
        except BlockingIOError:
            return 0
        except (AttributeError, NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS):
                raise
        self.write = self._write_if_ready
        return self.write(data)

    def _write_if_ready(self, data: bytes | memoryview) -> int:
        """For terminals, and for pipes on systems other than a recent Linux. It takes two system calls."""
        with contextlib.suppress(BlockingIOError):
            if select.select((), (self._descriptor,), (), 0)[1]:
                return os.write(self._descriptor, data[: select.PIPE_BUF])
        return 0


class LogStream:
    """A line is written at once if it can be. Otherwise it waits in a bounded queue, which a thread writes.

    `loss_notice` gives the line that stands for a number of lost ones.
    """

    def __init__(self, descriptor: int, loss_notice: Callable[[int], bytes]) -> None:
        self._descriptor = descriptor
        self._loss_notice = loss_notice
        self._sink = Sink(descriptor)
        self._queue: deque[bytes] = deque()
        self._queue_has_kept = False
        self._queued_bytes = self._lost = 0
        self._lock = threading.RLock()
        self._writer: threading.Thread | None = None
        self._failed = False
        self._unwritten = b""
        """Lines to keep that met an error, such as a full disk. They go ahead of the next line."""
        self.moved_at = 0.0
        """When lines began to wait, or some were last written from the queue."""

    @property
    def is_behind(self) -> bool:
        """Lines are waiting, or the last could not be written."""
        return self._failed or bool(self._queue or self._unwritten)

    def write(self, line: bytes, keep: bool = False, records: int = 1) -> None:
        """A line to `keep` is never dropped. It may be the lines of several `records`."""
        with self._lock:
            if not self._queue:
                earlier, self._unwritten = self._unwritten, b""
                line = earlier + line
                try:
                    written = self._sink.write(line)
                except OSError:
                    self._failed, self._unwritten = True, line if keep else earlier
                    if not keep:
                        self._lose(records)
                    return
                self._failed = False
                if written == len(line) and not self._lost:
                    return
                line, keep = line[written:], keep or bool(earlier)
                self.moved_at = monotonic()
            elif self._queued_bytes + len(line) > MAX_QUEUED_BYTES and not keep:
                self._lose(records)
                return
            self._queue.append(line)
            self._queue_has_kept |= keep
            self._queued_bytes += len(line)
            if len(self._queue) == 1:
                self._writer = threading.Thread(target=self._write_queue, name="log", daemon=True)
                self._writer.start()

    def drain(self, patience: float) -> None:
        if self._writer:
            self._writer.join(patience)

    def _lose(self, records: int) -> None:
        self._failed = True
        self._lost += records
        DROPPED.add("stderr", amount=records)

    def _write_queue(self) -> None:
        while True:
            with self._lock:
                # Many at a time: this thread may wait milliseconds for each turn of the interpreter.
                count, text = len(self._queue), b"".join(self._queue)
            written = self._write_all(text)
            with self._lock:
                self._queued_bytes -= len(text)
                self._failed, self.moved_at = written < len(text), monotonic()
                if self._failed and self._queue_has_kept:
                    self._unwritten += text[written:]
                elif self._failed:
                    self._lose(text.count(b"\n", written))
                if self._lost and not self._failed:
                    self._queue.append(self._loss_notice(self._lost))
                    self._queued_bytes += len(self._queue[-1])
                    self._lost = 0
                for _ in range(count):
                    self._queue.popleft()
                if not self._queue:
                    self._queue_has_kept = False
                    return

    def _write_all(self, text: bytes) -> int:
        written = 0
        with contextlib.suppress(OSError):
            while written < len(text):
                select.select((), (self._descriptor,), ())
                with contextlib.suppress(BlockingIOError):
                    written += os.write(self._descriptor, memoryview(text)[written:])
        return written
