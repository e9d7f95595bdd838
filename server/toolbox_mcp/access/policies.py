"""Decides whether a caller may use a target. Pure: deny wins, and doubt never allows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolbox_mcp.access.conditions import Condition, compile_condition
from toolbox_mcp.access.config import (
    AccessPolicyConfig,
    AuthServiceConfig,
    KubernetesConfig,
    Subject,
    TargetSelector,
)
from toolbox_mcp.access.parties import Caller, Target


class Decision(NamedTuple):
    allowed: bool
    rule: str


_OPEN = Decision(True, "open")
_NOT_ALLOWED = Decision(False, "default-deny")


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    allows: bool
    subjects: Sequence[Subject] | None = None
    targets: Sequence[TargetSelector] | None = None
    condition: Condition | None = None

    def matches(self, caller: Caller, target: Target, arguments: Mapping[str, Any] | None) -> bool | None:
        """None when the condition fails. With no arguments yet, one that needs them leans to allowing."""
        claim_sets = caller.claims_matching(self.subjects)
        if not claim_sets or self.condition is None:
            return bool(claim_sets)
        values: dict[str, Any] = {}
        if "arguments" in self.condition.variables:
            if arguments is None:
                return self.allows
            values["arguments"] = {name: value for name, value in arguments.items() if value is not None}
        if "target" in self.condition.variables:
            values["target"] = _describe(target)
        answers = {self.condition.evaluate({**values, "claims": claims}) for claims in claim_sets}
        return True if True in answers else None if None in answers else False


def _describe(target: Target) -> dict[str, Any]:
    return {
        "kind": target.kind,
        "name": target.name,
        "source": target.source or "",
        "toolsets": list(target.toolsets),
        "labels": dict(target.labels),
        "readOnly": target.read_only,
    }


def rules_of(policy: AccessPolicyConfig, services: Sequence[AuthServiceConfig]) -> Iterator[Rule]:
    for position, rule in enumerate(policy.rules):
        allows = rule.effect == "allow"
        # Losing an auth service must not free the callers that a deny rule knew by it.
        blind = not allows and not all(can_recognize(subject, services) for subject in rule.subjects or ())
        yield Rule(
            f"accessPolicy/{policy.name}/{rule.name or position}",
            allows,
            None if blind else rule.subjects,
            rule.targets,
            compile_condition(rule.condition) if rule.condition else None,
        )


def can_recognize(subject: Subject, services: Sequence[AuthServiceConfig]) -> bool:
    return subject.authenticated is False or any(
        subject.auth_service in (None, service.name)
        and (subject.service_accounts is None or isinstance(service, KubernetesConfig))
        for service in services
    )


class Rulebook:
    def __init__(self, rules: Iterable[Rule], closed: bool) -> None:
        self.rules = sorted(rules, key=lambda rule: rule.allows)
        self.closed = closed or any(rule.allows for rule in self.rules)
        self._by_target: dict[tuple[str, str], tuple[Target, list[Rule]]] = {}

    def decide(self, caller: Caller, target: Target, arguments: Mapping[str, Any] | None) -> Decision:
        otherwise = _NOT_ALLOWED if self.closed else _OPEN
        for rule in self._covering(target) if self.rules else ():
            matches = rule.matches(caller, target, arguments)
            if matches:
                return Decision(rule.allows, rule.name)
            if matches is None:
                otherwise = Decision(False, f"{rule.name} (its condition failed)")
                if not rule.allows:
                    break
        return otherwise

    def _covering(self, target: Target) -> list[Rule]:
        known = self._by_target.get((target.kind, target.name))
        if known is None or known[0] is not target:
            known = target, [rule for rule in self.rules if target.is_among(rule.targets)]
            self._by_target[target.kind, target.name] = known
        return known[1]
