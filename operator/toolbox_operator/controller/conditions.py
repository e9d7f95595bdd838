"""Turns an assessment into a status, in the form that kubectl, Flux and Argo CD read."""

from collections.abc import Mapping
from typing import Any

from toolbox_operator.controller.assessment import Assessment

_MAX_MESSAGE_LENGTH = 1000
"""An Event's message may have 1,024 characters."""


def status_of(assessment: Assessment, current: Mapping[str, Any], now: str) -> dict[str, Any]:
    """Equal to `current` when nothing has changed."""
    verdict, generation = assessment.verdict, assessment.target.metadata.generation
    truths = {"Ready": verdict.ready}
    if not verdict.ready:
        truths["Stalled" if verdict.stalled else "Reconciling"] = True
    since = {(each["type"], each["status"]): each["lastTransitionTime"] for each in _conditions(current)}
    conditions = [
        {
            "type": type,
            "status": str(truth),
            "reason": verdict.reason,
            "message": verdict.message[:_MAX_MESSAGE_LENGTH],
            "observedGeneration": generation,
            "lastTransitionTime": since.get((type, str(truth)), now),
        }
        for type, truth in truths.items()
    ]
    return {"observedGeneration": generation, "conditions": conditions, **assessment.details}


def ready_condition(status: Mapping[str, Any]) -> Mapping[str, Any]:
    return next((each for each in _conditions(status) if each["type"] == "Ready"), {})


def _conditions(status: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return list(status.get("conditions", ()))
