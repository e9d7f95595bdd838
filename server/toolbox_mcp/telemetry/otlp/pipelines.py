"""When each signal is sent, and what happens when the collector does not take it."""

import logging
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from toolbox_mcp.secrets import credentials_in, redacted
from toolbox_mcp.telemetry.backlog import Backlog
from toolbox_mcp.telemetry.config import Signal
from toolbox_mcp.telemetry.instruments import DROPPED
from toolbox_mcp.telemetry.logs import WRITTEN
from toolbox_mcp.telemetry.metrics import REGISTRY
from toolbox_mcp.telemetry.otlp import answers, encoding
from toolbox_mcp.telemetry.otlp.senders import Sender, SendError, open_sender
from toolbox_mcp.telemetry.plan import Destination, Plan
from toolbox_mcp.telemetry.spans import FINISHED

logger = logging.getLogger(__name__)

_BACKLOGS: dict[Signal, Backlog[Any]] = {"traces": FINISHED, "logs": WRITTEN}
_ENCODERS: dict[Signal, Callable[[Any, Sequence[Any]], bytes]] = {
    "traces": encoding.encode_spans,
    "logs": encoding.encode_logs,
    "metrics": encoding.encode_metrics,
}
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 10.0
_JITTER = 0.2
_LONGEST_WAIT = 3600.0
_LONGEST_WAIT_AT_EXIT = 2.0
_SECONDS_BETWEEN_NOTICES = 60.0
_LONGEST_REASON = 500


class Pipeline:
    """One signal's way to its collector. A batch that may yet be taken is kept, and tried ever less often."""

    def __init__(self, signal: Signal, destination: Destination, resource: object) -> None:
        self._signal = signal
        self._destination = destination
        self._resource = resource
        self._backlog = _BACKLOGS.get(signal)
        self._sender: Sender | None = None
        self._batch: Sequence[Any] = ()
        self._retry_delay = 0.0
        self._due = time.monotonic() + destination.interval
        self._throttled_until = self._next_notice = -math.inf

    def advance(self) -> float:
        """Send a batch if one is due, and return the seconds until the next is."""
        if self._has_full_batch() or time.monotonic() >= self._due:
            self._send_batch()
            self._due = self._next_try() if self._batch else time.monotonic() + self._destination.interval
        return 0 if self._has_full_batch() else max(0, self._due - time.monotonic())

    def flush(self) -> None:
        wait = self._throttled_until - time.monotonic()
        if wait > _LONGEST_WAIT_AT_EXIT:
            url = self._destination.url
            logger.warning(
                "Dropping the last %s: %s asked for a pause of %.0f s more", self._signal, url, wait
            )
            return
        time.sleep(max(0, wait))
        while self._send_batch() and self._backlog:
            pass

    def close(self) -> None:
        self._drop_batch()
        if self._sender:
            self._sender.close()

    def _next_try(self) -> float:
        """Jitter keeps the pods that one outage hit from coming back together."""
        now = time.monotonic()
        backoff = self._retry_delay * random.uniform(1 - _JITTER, 1)
        return now + max(backoff, (self._throttled_until - now) * random.uniform(1, 1 + _JITTER))

    def _has_full_batch(self) -> bool:
        return (
            not self._batch and self._backlog is not None and len(self._backlog) >= self._backlog.batch_size
        )

    def _send_batch(self) -> bool:
        self._batch = self._batch or (REGISTRY if self._backlog is None else self._backlog.take())
        if not self._batch:
            return True
        try:
            self._sender = self._sender or open_sender(self._signal, self._destination)
            answer = self._sender.send(_ENCODERS[self._signal](self._resource, self._batch))
        except Exception as error:
            self._note_failure(error)
            return False
        if self._retry_delay:
            logger.info("Exporting %s to %s works again", self._signal, self._destination.url)
        self._batch, self._retry_delay = (), 0.0
        self._note_rejections(*answers.partial_success(self._signal, answer))
        return True

    def _note_rejections(self, rejected: int, message: str) -> None:
        """They are never sent again. Notices are rare: each is a log record, and may be rejected too."""
        if rejected:
            DROPPED.add(self._signal, amount=rejected)
        if (rejected or message) and time.monotonic() >= self._next_notice:
            self._next_notice = time.monotonic() + _SECONDS_BETWEEN_NOTICES
            what = f"rejected {rejected} of the" if rejected else "warns about the"
            reason = self._quoted(message) or "it gave no reason"
            logger.warning("%s %s %s: %s", self._destination.url, what, self._signal, reason)

    def _quoted(self, reason: str) -> str:
        return redacted(reason, credentials_in({"headers": self._destination.headers}))[:_LONGEST_REASON]

    def _note_failure(self, error: Exception) -> None:
        if not self._retry_delay:
            reason = self._quoted(str(error))
            logger.warning("Cannot export %s to %s: %s", self._signal, self._destination.url, reason)
        self._retry_delay = min(self._retry_delay * 2 or _FIRST_RETRY, _LONGEST_RETRY)
        if isinstance(error, SendError) and error.retryable:
            self._throttled_until = time.monotonic() + min(error.wait, _LONGEST_WAIT)
        else:
            self._drop_batch()

    def _drop_batch(self) -> None:
        if self._batch:
            DROPPED.add(self._signal, amount=1 if self._backlog is None else len(self._batch))
            self._batch = ()


@contextmanager
def open_pipelines(plan: Plan) -> Iterator[list[Pipeline]]:
    resource = encoding.describe_process(plan.service_name)
    pipelines = [Pipeline(signal, to, resource) for signal, to in plan.destinations.items()]
    try:
        yield pipelines
    finally:
        for pipeline in pipelines:
            pipeline.close()
