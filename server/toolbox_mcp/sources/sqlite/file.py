"""Tells a worker's own writes to a database file from someone replacing or overwriting it."""

import threading
from functools import lru_cache

from toolbox_mcp.sources.sql.worker import file_version


class DatabaseFile:
    """Connections share it, so that one's write does not make the others open the file again."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._version: tuple[int, ...] = ()
        self._generation = 0
        self._writers: set[object] = set()
        self.turn = threading.Lock()
        """Our writers queue here. Waiting for SQLite's own lock means sleeping, and trying again."""

    def generation(self) -> int:
        """It rises whenever the file has changed by any hand but ours."""
        with self._lock:
            version = file_version(self._path)
            compared = 2 if self._writers else None
            self._generation += version[:compared] != self._version[:compared]
            self._version = version
            return self._generation

    def begin_write(self, writer: object) -> tuple[int, ...]:
        """Returns the file's version."""
        self.generation()
        self._writers.add(writer)
        return self._version

    def end_write(self, writer: object) -> None:
        if writer in self._writers:
            self.generation()
            self._writers.remove(writer)


@lru_cache(maxsize=1024)
def database_file(path: str, _options: str) -> DatabaseFile:
    """One that is opened as immutable would not see what another source writes, so options count too."""
    return DatabaseFile(path)
