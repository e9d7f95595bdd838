"""What waits to be exported. It is bounded, so a dead collector costs records and never memory."""

import threading
from collections import deque
from typing import Generic, TypeVar

from toolbox_mcp.telemetry.instruments import DROPPED

Record = TypeVar("Record")

WAKE = threading.Event()
"""Set when the exporter has something to do before its next turn."""


class Backlog(Generic[Record]):
    def __init__(self, signal: str) -> None:
        self._signal = signal
        self._records: deque[Record] = deque()
        self.capacity = 0
        """Zero while the signal is not exported."""
        self.batch_size = 1

    def __len__(self) -> int:
        return len(self._records)

    def add(self, record: Record) -> None:
        waiting = len(self._records)
        if waiting >= self.capacity:
            DROPPED.add(self._signal)
            return
        self._records.append(record)
        if waiting + 1 == self.batch_size:
            WAKE.set()

    def take(self) -> list[Record]:
        """The oldest batch. Only the exporter calls this."""
        return [self._records.popleft() for _ in range(min(self.batch_size, len(self._records)))]

    def resize(self, capacity: int, batch_size: int) -> None:
        self.capacity = capacity
        self.batch_size = max(1, min(batch_size, capacity))
