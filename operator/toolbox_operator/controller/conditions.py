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
    earlier = current.get("conditions", ())
    since = {(each["type"], each["status"]): each["lastTransitionTime"] for each in earlier}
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
