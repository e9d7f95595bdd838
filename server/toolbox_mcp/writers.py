"""Asks the kernel whether a file is open for writing, and so may be half written."""

import ctypes
import fcntl
import os
import signal
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

# These refuse a lease whenever their server has not granted one, so a refusal says nothing of writers.
_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs", "smb3")

# From <sys/inotify.h>.
_MODIFY, _ATTRIB, _CLOSE_WRITE = 0x2, 0x4, 0x8
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _IGNORED, _EXCL_UNLINK = 0x4000, 0x8000, 0x4000000
_MASK = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _EXCL_UNLINK
_EVENT = struct.Struct("iIII")


def hold_off_writers(descriptor: int) -> bool | None:
    """Take a read lease, which makes a new writer wait until `descriptor` is closed.

    False means that the file has a writer already. None means that the kernel will not say: it gives
    leases only on Linux, on local regular files, and to the file's owner or root.
    """
    if sys.platform != "linux":
        return None
    try:
        # A waiting writer is announced with SIGIO, which would end the process. SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return None if _is_on_network(descriptor) else False
    except OSError:
        return None
    return True


def has_writer(path: Path) -> bool | None:
    """None if the kernel will not say."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        held = hold_off_writers(descriptor)
    finally:
        os.close(descriptor)
    return None if held is None else not held


def _is_on_network(descriptor: int) -> bool:
    device = os.fstat(descriptor).st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        types = [line.partition(" - ")[2].split()[0] for line in mounts if line.split()[2] == number]
    return any(each in _NETWORK_FILE_SYSTEMS for each in types)


class FileEvents:
    """inotify, which reports each write and close of a file, whoever owns it. Raises OSError."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("they need Linux")
        self.unclosed: set[Path] = set()
        """The real paths that were written to and not closed since, as of the last `take`."""
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._watched: dict[int, Path] = {}
        self._unclosed_move = 0
        self.descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(os.strerror(ctypes.get_errno()))

    def close(self) -> None:
        os.close(self.descriptor)

    def watch(self, paths: Iterable[Path]) -> None:
        """Each path and the folders of its name and its target. A file that is mounted alone has its own."""
        places = set()
        for path in paths:
            real = Path(os.path.realpath(path))
            places |= {real} if real.is_dir() else {real, real.parent, Path(os.path.realpath(path.parent))}
        for place in places:
            if (number := self._libc.inotify_add_watch(self.descriptor, os.fsencode(place), _MASK)) >= 0:
                self._watched[number] = place

    def take(self) -> bool:
        """Take in what has happened. Returns whether any of it was more than a write."""
        is_news = False
        for path, mask, cookie in self._pending():
            is_news |= mask != _MODIFY
            if mask & _MOVED_FROM and path in self.unclosed:
                self._unclosed_move = cookie
            if mask & _MODIFY or (mask & _MOVED_TO and cookie == self._unclosed_move):
                self.unclosed.add(path)
            elif mask & (_CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _DELETE):
                self.unclosed.discard(path)
        return is_news

    def _pending(self) -> Iterator[tuple[Path, int, int]]:
        while True:
            try:
                events = os.read(self.descriptor, 65536)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(events):
                number, mask, cookie, length = _EVENT.unpack_from(events, offset)
                offset += _EVENT.size + length
                name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                if mask & _OVERFLOW:  # A close may be among the lost events.
                    self.unclosed.clear()
                elif mask & _IGNORED:
                    self._watched.pop(number, None)
                elif number in self._watched:
                    yield self._watched[number] / name, mask, cookie
