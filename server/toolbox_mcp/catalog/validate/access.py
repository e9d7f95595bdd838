"""Checks the definitions that restrict access. An invalid one is kept as broken, and still restricts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolbox_mcp.access.conditions import compile_condition
from toolbox_mcp.access.config import (
    AUTH_SERVICE_TYPES,
    AccessPolicyConfig,
    AccessRule,
    AuthServiceConfig,
    Scoped,
    Subject,
)
from toolbox_mcp.access.policies import is_blind
from toolbox_mcp.catalog.config import Settings
from toolbox_mcp.catalog.model import (
    KIND_BY_SECTION,
    KINDS,
    MEMBER_SECTIONS,
    RESTRICTING_KINDS,
    AccessRules,
    Document,
)
from toolbox_mcp.catalog.problems import FieldPath, Finding, dotted, parse, suggestion
from toolbox_mcp.catalog.validate.checker import Checker, blank_restrictions, type_name
from toolbox_mcp.catalog.validate.groups import memberships
from toolbox_mcp.catalog.validate.targets import Member, Reference, TargetHistory, TargetResolver
from toolbox_mcp.plugin import ConfigError

Defined = Mapping[str, Mapping[str, Document]]

RULE_LISTS = ("rules", "rateLimits", "screening")
EVERYONE = "[{authenticated: true}, {authenticated: false}]"


def check_access(
    checker: Checker, documents: Defined, clashed: Iterable[Document], earlier: AccessRules | None
) -> tuple[Settings, AccessRules]:
    broken = [_as_broken(document) for document in clashed if document.kind in RESTRICTING_KINDS]
    targets = _target_resolver(documents, earlier.history if earlier else TargetHistory())
    service_names = sorted(documents["authService"])

    def sound(
        kind: str,
        read: Callable[[Mapping[str, Any]], Any],
        faults: Callable[[Any], Iterable[Finding]] = lambda _: (),
    ) -> list[Any]:
        configs = []
        for document in documents[kind].values():
            document = _with_targets_resolved(document, targets, checker)
            config = checker.check(document, lambda _, body=document.body: read(body))  # type: ignore[misc]
            is_judged = config is None or document.is_rendered
            found = [] if is_judged else [*blank_restrictions(document.body), *faults(config)]
            checker.report(document, *found)
            if config is None or found:
                broken.append(_as_broken(replace(document, body=with_refused_rules(document.body, found))))
            else:
                configs.append(config)
        return configs

    declared = sound(
        "settings", lambda body: parse(Settings, body), lambda it: _settings_faults(it, service_names)
    )
    settings = declared[0] if declared else Settings.model_construct()  # It needs no validator built.
    # Invalid settings refuse everything, and may well say Policy.
    is_open = settings.access == "Open" and len(declared) == len(documents["settings"])
    services = sound("authService", _auth_service)
    policies = sound(
        "accessPolicy",
        lambda body: parse(AccessPolicyConfig, body),
        lambda policy: _policy_faults(policy, service_names, is_open),
    )
    for policy in policies:
        checker.report(documents["accessPolicy"][policy.name], *_unverified("rules", policy.rules, services))
    for document in documents["settings"].values():
        checker.report(document, *_unverified("rateLimits", settings.rate_limits, services))
        if settings.shared_state and not settings.state_key:
            message = "without a stateKey, a replica cannot finish a confirmation that another began"
            checker.report(document, Finding(message, ("sharedState",), severity="warning"))
    return settings, AccessRules(services, policies, broken, targets.history if targets else TargetHistory())


def with_refused_rules(body: Mapping[str, Any], faults: Collection[Any]) -> Mapping[str, Any]:
    """A body that any server finds invalid. A fault in a policy's subjects refuses only its targets."""
    if not faults:
        return body
    rules = body.get("rules")
    if isinstance(rules, list) and all(each.path[2:3] in [("subjects",), ("condition",)] for each in faults):
        return {**body, "rules": [{**rule, "subjects": []} for rule in rules]}
    return {**body, "refusedByOperator": True}


def _policy_faults(policy: AccessPolicyConfig, services: Sequence[str], is_open: bool) -> Iterator[Finding]:
    allowing = [position for position, rule in enumerate(policy.rules) if rule.effect == "allow"]
    if allowing and is_open and not policy.dry_run:
        yield Finding(
            f"rules[{allowing[0]}] is an allow rule, which means nothing under access: Open; "
            "set access: Policy in the settings, or on the Toolbox; "
            "to keep a Toolbox open, list only the others in the AccessPolicy's toolboxes",
            ("rules", allowing[0], "effect"),
        )
    for position, rule in enumerate(policy.rules):
        path = ("rules", position, "subjects")
        if rule.effect == "allow" and rule.subjects is None:
            message = f"{dotted(path)} is required in an allow rule; for everyone, write subjects: {EVERYONE}"
            yield Finding(message, path)
        else:
            yield from _ambiguous(rule.subjects or [Subject(authenticated=True)], path, services, rule)


def _settings_faults(settings: Settings, services: Sequence[str]) -> Iterator[Finding]:
    for position, rule in enumerate(settings.screening):
        yield from _ambiguous(rule.exempt, ("screening", position, "exempt"), services)


def _ambiguous(
    subjects: Sequence[Subject], path: FieldPath, services: Sequence[str], rule: AccessRule | None = None
) -> Iterator[Finding]:
    """Any provider can put any group or tenant into the tokens that it signs."""
    reads_claims = rule and rule.condition and "claims" in compile_condition(rule.condition).variables
    for position, subject in enumerate(subjects if len(services) > 1 else ()):
        has_token = subject.authenticated is not False
        if has_token and not subject.names_service and (subject.groups or subject.claims or reads_claims):
            yield Finding(
                f"{dotted((*path, position))} must say whose claims count, since there are several auth "
                f"services; add authService: {' or '.join(services)}",
                (*path, position),
            )


def _unverified(
    key: str, rules: Sequence[Scoped], services: Sequence[AuthServiceConfig]
) -> Iterator[Finding]:
    for position, rule in enumerate(rules):
        allows = isinstance(rule, AccessRule) and rule.effect == "allow"
        admits_anonymous = allows and any(each.authenticated is False for each in rule.subjects or ())
        if is_blind(rule, services) and not admits_anonymous:
            effect = "which allows nobody" if allows else "so it applies to everyone"
            message = f"{key}[{position}] has a subject that no auth service verifies, {effect}"
            yield Finding(message, (key, position, "subjects"), severity="warning")


def _target_resolver(defined: Defined, history: TargetHistory) -> TargetResolver | None:
    """None for the operator's documents: it resolves their targets itself, against the whole namespace."""
    restricting = [*defined["settings"].values(), *defined["accessPolicy"].values()]
    if not any(each.body.get(key) for each in restricting for key in RULE_LISTS if not each.is_object):
        return None
    members = []
    listed: dict[str, list[Reference]] = {name: [] for name in defined["group"]}
    toolsets = memberships(defined["group"].values())
    for section in MEMBER_SECTIONS:
        kind = KIND_BY_SECTION[section]
        for name, document in defined[kind].items():
            aliases = [Reference("toolsets", each) for each in toolsets.get((section, name), ())]
            members.append(Member(str(KINDS[kind].selected_by), name, document.body, aliases))
    for (section, name), groups in toolsets.items():
        for group in groups:
            listed[group].append(Reference(str(KINDS[KIND_BY_SECTION[section]].selected_by), name))
    return TargetResolver(members, defined["source"], listed, history)


def _with_targets_resolved(document: Document, targets: TargetResolver | None, checker: Checker) -> Document:
    if targets is None:
        return document
    body, absent = targets.resolve(document.body, *RULE_LISTS)
    checker.report(document, *absent)
    return replace(document, body=body)


def _as_broken(document: Document) -> tuple[str, str, Mapping[str, Any] | None]:
    """A body with an unset variable in it says nothing reliable about what it was meant to cover."""
    is_incomplete = any(finding.severity == "error" for finding in document.findings)
    return document.kind, document.name, None if is_incomplete else document.body


def _auth_service(body: Mapping[str, Any]) -> AuthServiceConfig:
    name = type_name(body)
    if name not in AUTH_SERVICE_TYPES:
        raise ConfigError(f'unknown auth service type "{name}"{suggestion(name, AUTH_SERVICE_TYPES)}', "type")
    return parse(AUTH_SERVICE_TYPES[name], body)
