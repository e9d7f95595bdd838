"""Statuses and Events, in the form that kubectl, Flux and Argo CD read.

Their one writer runs beside the passes, so a backlog delays no change.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from toolbox_operator.api.kinds import EVENT, KIND_BY_NAME, TOOL
from toolbox_operator.api.names import OPERATOR
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import PENDING, SERVING, SUSPENDED
from toolbox_operator.api.status import ready_condition
from toolbox_operator.controller.client import ApiError, Cluster
from toolbox_operator.controller.pacing import Trigger, backoff
from toolbox_operator.controller.readiness import DesiredStatus

logger = logging.getLogger(__name__)

_MAX_MESSAGE_LENGTH = 1000
"""An Event's message may have 1,024 characters."""

_RESULT_CHANGED = "ResultChanged"
_ROTATED = "Rotated"

PENDING_GRACE_SECONDS = 3.0
"""Most changes are served sooner, and then cost one write and no flicker of Ready."""
_WRITES_AT_ONCE = 8
_BULK_BACKLOG = 100
"""Behind this many statuses, Events would double the writes only to say the same thing many times.
Those of objects that have stopped being ready are posted once the statuses are written."""


def status_of(desired: DesiredStatus, current: Mapping[str, Any], now: str) -> dict[str, Any]:
    """Equal to `current` when nothing has changed."""
    readiness, generation = desired.readiness, desired.target.metadata.generation
    truths = {"Ready": readiness.ready}
    if not readiness.ready:
        truths["Stalled" if readiness.stalled else "Reconciling"] = True
    earlier = current.get("conditions", ())
    since = {(each["type"], each["status"]): each["lastTransitionTime"] for each in earlier}
    conditions = [
        {
            "type": type,
            "status": str(truth),
            "reason": readiness.reason,
            "message": readiness.message[:_MAX_MESSAGE_LENGTH],
            "observedGeneration": generation,
            "lastTransitionTime": since.get((type, str(truth)), now),
        }
        for type, truth in truths.items()
    ]
    # A pod that cannot check a Tool knows nothing of it, and the next result type is compared with these.
    keeps = readiness.reason == PENDING or (
        not readiness.ready and current.get("observedGeneration") == generation
    )
    known = {key: current[key] for key in ("reads", "writes", "columns") if keeps and key in current}
    return {"observedGeneration": generation, "conditions": conditions, **known, **desired.details}


def _retyped(earlier: Mapping[str, Any], status: Mapping[str, Any]) -> str:
    """How a Tool's result has changed. Columns that come and go by an edit are their author's wish."""
    old, new = ({it["name"]: it["type"] for it in each.get("columns", ())} for each in (earlier, status))
    edited = earlier.get("observedGeneration") != status["observedGeneration"]
    edited = edited or ready_condition(earlier).get("reason") == PENDING
    names = [name for name in old | new if (name in old and name in new) or (old and new and not edited)]
    return "; ".join(
        f"{name} was {old.get(name, 'absent')} and is now {new.get(name, 'absent')}"
        for name in names
        if old.get(name) != new.get(name)
    )


class StatusWriter:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._trigger = Trigger()
        self._latest: dict[str, DesiredStatus] = {}
        self._backlog: dict[str, DesiredStatus] = {}
        self._written: dict[str, tuple[int, Mapping[str, Any]]] = {}
        self._held_until: dict[str, float] = {}
        self._postponed: dict[str, tuple[Object, str, str]] = {}

    @property
    def readiness(self) -> Mapping[tuple[str, bool], int]:
        """How many objects of each kind are ready, and how many are not."""
        return Counter((each.target.kind, each.readiness.ready) for each in self._latest.values())

    def submit(self, statuses: Iterable[DesiredStatus]) -> None:
        """Replace whatever has not been written yet."""
        now = time.monotonic()
        by_uid = self._latest = {each.target.metadata.uid: each for each in statuses}
        self._written = {uid: written for uid, written in self._written.items() if uid in by_uid}
        self._held_until = {
            uid: self._held_until.get(uid, now + PENDING_GRACE_SECONDS)
            for uid, each in by_uid.items()
            if each.readiness.reason == PENDING
        }
        changed = [uid for uid, each in by_uid.items() if self._change(each)]
        # Settled states go before passing ones, and the few objects that people wait on before the Tools.
        changed.sort(key=lambda uid: (self._held_until.get(uid, 0), by_uid[uid].target.kind == TOOL.name))
        self._backlog = {uid: by_uid[uid] for uid in changed}
        self._trigger.fire()

    async def run(self) -> None:
        failures = 0
        while True:
            now = time.monotonic()
            waits = {
                uid: self._held_until.get(uid, 0) - now for uid in islice(self._backlog, _WRITES_AT_ONCE)
            }
            batch = [self._backlog.pop(uid) for uid, wait in waits.items() if wait <= 0]
            if not batch and self._postponed:
                due = [self._postponed.pop(uid) for uid in list(islice(self._postponed, _WRITES_AT_ONCE))]
                await asyncio.gather(*(self._announce(*each) for each in due))
            elif not batch:
                await self._trigger.sleep(min(waits.values(), default=None))
            elif any(await asyncio.gather(*map(self._write, batch))):
                failures = 0
            else:
                failures += 1
                await asyncio.sleep(backoff(failures, at_most=10))

    def _current(self, target: Object) -> Mapping[str, Any]:
        version, status = self._written.get(target.metadata.uid, (0, {}))
        return status if version > target.version else target.status

    def _change(self, desired: DesiredStatus) -> dict[str, Any] | None:
        current = self._current(desired.target)
        status = status_of(desired, current, _timestamp())
        return None if status == current else status

    async def _write(self, desired: DesiredStatus) -> bool:
        target, status = desired.target, self._change(desired)
        if status is None:
            return True
        uid = target.metadata.uid
        earlier = self._current(target)
        before = ready_condition(earlier).get("reason", PENDING)
        try:
            written = await self._cluster.replace_status(KIND_BY_NAME[target.kind], target, status)
        except ApiError as error:
            if error.status == 404:
                return True
            logger.warning(
                "%s: cannot write the status of %s: %s", target.metadata.namespace, target.id, error
            )
            if self._latest.get(uid) is desired:
                self._backlog[uid] = desired
            return False
        self._written[uid] = (written.version, status)
        # A status that came meanwhile was compared with the status that this one has just replaced.
        if (latest := self._latest.get(uid, desired)) is not desired:
            self._backlog.setdefault(uid, latest)
        if desired.readiness.reason not in (before, PENDING):
            ready = ready_condition(status)
            self._postponed.pop(uid, None)
            if len(self._backlog) < _BULK_BACKLOG:
                await self._announce(target, ready["reason"], ready["message"])
            elif before == SERVING and not desired.readiness.ready:
                self._postponed[uid] = (target, ready["reason"], ready["message"])
        if change := _retyped(earlier, status):
            await self._announce(target, _RESULT_CHANGED, change[:_MAX_MESSAGE_LENGTH])
        if (rotated_at := status.get("rotatedAt")) and rotated_at != earlier.get("rotatedAt", rotated_at):
            await self._announce(target, _ROTATED, "the managed login has a new password")
        return True

    async def _announce(self, target: Object, reason: str, message: str) -> None:
        namespace, now = target.metadata.namespace, _timestamp()
        logger.info("%s: %s is %s: %s", namespace, target.id, reason, message)
        event = {
            "metadata": {"generateName": f"{target.name[:200].rstrip('.-')}-"},
            "involvedObject": KIND_BY_NAME[target.kind].manifest(
                namespace=namespace, name=target.name, uid=target.metadata.uid
            ),
            "type": "Normal" if reason in (SERVING, SUSPENDED, _ROTATED) else "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": OPERATOR},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._cluster.create(EVENT, namespace, event)
        except ApiError as error:
            logger.warning("%s: cannot post an Event for %s: %s", namespace, target.id, error)


def _timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
