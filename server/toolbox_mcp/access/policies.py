"""Decides whether a caller may use a target. Pure: deny wins, and doubt never allows.

An invalid policy gets rules that stand in for it. Where its reach cannot be told, they cover everything.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import ValidationError

from toolbox_mcp.access.conditions import CelCondition, compile_condition
from toolbox_mcp.access.config import (
    AccessPolicyConfig,
    AuthServiceConfig,
    KubernetesConfig,
    RateLimitConfig,
    Scoped,
    Subject,
    TargetSelector,
)
from toolbox_mcp.access.identity import Caller, Missing, Target, Trait, wanted_traits
from toolbox_mcp.plugin.values import rounded


class Decision(msgspec.Struct, frozen=True):
    allowed: bool
    rule: str
    missing: str = ""
    """What the caller did not show, if a deny rule matched for that reason."""


OPEN = Decision(True, "open")
_NOT_ALLOWED = Decision(False, "default-deny")

Match = bool | Missing | None
"""None when the rule's condition fails, and Missing when a deny rule cannot rule the caller out."""


class Rule(msgspec.Struct, frozen=True):
    name: str
    allows: bool
    subjects: Sequence[Subject] | None = None
    targets: Sequence[TargetSelector] | None = None
    condition: CelCondition | None = None

    def matches(self, caller: Caller, target: Target, arguments: Mapping[str, Any] | None) -> Match:
        holds = self._holds(caller.claims_matching(self.subjects), target, arguments)
        if holds is not False or self.allows or not self.subjects:
            return holds
        missing = caller.missing_for(self.subjects)
        if missing and self._holds(missing.claim_sets, target, arguments) is not False:
            return missing
        return False

    def for_named_services(self) -> "Rule":
        return replace(self, subjects=[each for each in self.subjects or () if each.names_service])

    def _holds(
        self, claim_sets: Sequence[Mapping[str, Any]], target: Target, arguments: Mapping[str, Any] | None
    ) -> bool | None:
        """None when the condition fails. With no arguments yet, one that needs them leans to allowing."""
        if not claim_sets or self.condition is None:
            return bool(claim_sets)
        condition = self.condition
        values: dict[str, Any] = {}
        if "arguments" in condition.variables:
            if arguments is None:
                return self.allows
            values["arguments"] = {
                name: rounded(value) for name, value in arguments.items() if value is not None
            }
        if "target" in condition.variables:
            values["target"] = _describe(target)
        holds: bool | None = False
        for claims in claim_sets:
            answer = condition.evaluate({**values, "claims": claims})
            if answer:
                return True
            if answer is None:
                holds = None
        return holds


def _describe(target: Target) -> dict[str, Any]:
    return {
        "kind": target.kind,
        "name": target.name,
        "source": target.source or "",
        "toolsets": list(target.toolsets),
        "labels": dict(target.labels),
        "readOnly": target.read_only,
    }


class Rulebook:
    def __init__(self, rules: Iterable[Rule], closed: bool) -> None:
        self.rules = sorted(rules, key=lambda rule: rule.allows)
        # Stored catalogs can hold an allow rule without `access: Policy`.
        self.closed = closed or any(rule.allows for rule in self.rules)
        self._by_target: dict[tuple[str, str], tuple[Target, list[Rule]]] = {}
        self._by_trait: dict[Trait, list[int]] = defaultdict(list)
        self._general: list[int] = []
        for position, rule in enumerate(self.rules):
            wanted = list(map(wanted_traits, rule.targets or ()))
            if wanted and all(wanted):
                for trait in chain.from_iterable(wanted):
                    self._by_trait[trait].append(position)
            else:
                self._general.append(position)

    def decide(
        self,
        caller: Caller,
        target: Target,
        arguments: Mapping[str, Any] | None,
        known: dict[int, Match] | None = None,
    ) -> Decision:
        """Over the targets of one list, `known` keeps the answers of the rules that are the same for all."""
        otherwise = _NOT_ALLOWED if self.closed else OPEN
        doubt: Decision | None = None
        for rule in self._covering(target) if self.rules else ():
            if doubt and rule.allows:
                # Another service's token is no way round a deny rule, unless a rule lets that service in.
                matches = rule.for_named_services().matches(caller, target, arguments)
            elif known is not None and id(rule) in known:
                matches = known[id(rule)]
            else:
                matches = rule.matches(caller, target, arguments)
                if known is not None and not (rule.condition and "target" in rule.condition.variables):
                    known[id(rule)] = matches
            if isinstance(matches, Missing):
                doubt = Decision(False, f"{rule.name} (the caller lacks {matches.what})", matches.what)
                if not matches.has_other_token:
                    break
            elif matches:
                return Decision(rule.allows, rule.name)
            elif matches is None:
                otherwise = Decision(False, f"{rule.name} (its condition failed)")
                if not rule.allows:
                    break
        return doubt or otherwise

    def _covering(self, target: Target) -> list[Rule]:
        known = self._by_target.get((target.kind, target.name))
        if known is None or known[0] is not target:
            found = (self._by_trait.get(trait, ()) for trait in target.traits())
            candidates = [self.rules[position] for position in sorted(set(self._general).union(*found))]
            known = target, [rule for rule in candidates if target.is_among(rule.targets)]
            self._by_target[target.kind, target.name] = known
        return known[1]


def rules_of(policy: AccessPolicyConfig, services: Sequence[AuthServiceConfig]) -> Iterator[Rule]:
    for position, rule in enumerate(policy.rules):
        allows = rule.effect == "allow"
        # Losing an auth service must not free the callers that a deny rule knew by it.
        blind = not allows and is_blind(rule, services)
        yield Rule(
            f"accessPolicy/{policy.name}/{rule.name or position}",
            allows,
            None if blind else rule.subjects,
            rule.targets,
            compile_condition(rule.condition) if rule.condition else None,
        )


def limit_in_force(limit: RateLimitConfig, services: Sequence[AuthServiceConfig]) -> RateLimitConfig:
    return limit.model_copy(update={"subjects": None}) if is_blind(limit, services) else limit


def is_blind(rule: Scoped, services: Sequence[AuthServiceConfig]) -> bool:
    """Whether it has a subject that no auth service verifies."""
    return not all(_can_recognize(subject, services) for subject in rule.subjects or ())


def _can_recognize(subject: Subject, services: Sequence[AuthServiceConfig]) -> bool:
    return subject.authenticated is False or any(
        subject.auth_service in (None, service.name)
        and (subject.service_accounts is None or isinstance(service, KubernetesConfig))
        for service in services
    )


def stand_in_rules(name: str, body: Any) -> list[Rule]:
    """Rules that deny an invalid policy's targets to everyone, and keep closed what it had closed."""
    label = f"accessPolicy/{name} (invalid)"
    if isinstance(body, Mapping) and body.get("dryRun") is True:
        return []
    # A body that looks valid has a fault that cannot be seen here, such as an unset variable in a target.
    outline = None if _parsed(name, body) else _outline(name, body)
    if outline is None:
        return [Rule(label, allows=False)]
    rules = [Rule(label, allows=False, targets=rule.targets) for rule in outline.rules]
    if any(rule.effect == "allow" for rule in outline.rules):
        rules.append(Rule(label, allows=True, subjects=()))
    return rules


def _outline(name: str, body: Any) -> AccessPolicyConfig | None:
    """The policy without its subjects and conditions."""
    try:
        rules = [
            {key: rule[key] for key in rule if key not in ("subjects", "condition")} for rule in body["rules"]
        ]
    except (LookupError, TypeError):
        return None
    return _parsed(name, {**body, "rules": rules})


def _parsed(name: str, body: Any) -> AccessPolicyConfig | None:
    try:
        return AccessPolicyConfig.model_validate({**body, "name": name})
    except (ValidationError, TypeError):
        return None
