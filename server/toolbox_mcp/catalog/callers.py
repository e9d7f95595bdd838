"""Who can call each tool of a catalog, found by putting one caller of each kind to the server's own guard.

A subject such as "group analysts" stands for many callers. The one that is tried has what the subject names
and nothing else, so a rule that could still refuse another of them becomes a caveat.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

from msgspec.structs import replace

from toolbox_mcp.access import ANONYMOUS, AccessDenied, Caller, Target
from toolbox_mcp.access.conditions import CelCondition, compile_condition
from toolbox_mcp.access.config import AccessRule, AuthServiceConfig, KubernetesConfig, Subject
from toolbox_mcp.access.errors import BadToken
from toolbox_mcp.access.guard import Guard
from toolbox_mcp.access.identity import Identity
from toolbox_mcp.access.policies import rules_of
from toolbox_mcp.access.services import identity_of
from toolbox_mcp.catalog.model import Catalog, ToolEntry
from toolbox_mcp.screening.screen import Screen
from toolbox_mcp.sources.sql.config import SqlSourceConfig


@dataclass(frozen=True, slots=True)
class Permit:
    """A subject may call a tool, as far as the caveats allow."""

    subject: str
    masked: tuple[str, ...]
    caveats: tuple[str, ...]


class Callers:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._services = sorted(catalog.access.auth_services, key=lambda each: each.name)
        self._policies = [each for each in catalog.access.policies if not each.dry_run]
        self._rules = [
            (rule, written.condition)
            for policy in self._policies
            for rule, written in zip(rules_of(policy, self._services), policy.rules, strict=True)
        ]
        self._at_best = self._guard(holding=("allow",))
        self._without_conditions = self._guard(holding=())
        self._with_conditions = self._guard(holding=("allow", "deny"))
        self._screen = Screen(catalog.settings.screening)
        named = [each for rule, _ in self._rules for each in rule.subjects or ()]
        named += [each for rule in catalog.settings.screening for each in rule.exempt]
        self._asked_claims = {name for subject in named for name in subject.claims or ()}
        self._scopes = frozenset(
            scope for entry in catalog.tools.values() for scope in entry.target.scopes_required
        )
        self._plain = {
            each.name: self._identity(each, Subject(authenticated=True)) for each in self._services
        }
        self._subjects = dict(self._callers_of(named))

    def permits(self, entry: ToolEntry) -> Iterator[Permit]:
        for name, own in self._subjects.items():
            if caller := next(
                (each for each in self._with_tokens(own, entry) if self._may(each, entry)), None
            ):
                masked = self._screen.masked_columns(entry.target, caller)
                caveats = (
                    *self._token_caveats(caller, entry),
                    *self._rule_caveats(caller, entry.target),
                    *self._mask_caveats(caller, entry.target),
                )
                yield Permit(name, tuple(sorted(masked)), tuple(dict.fromkeys(caveats)))

    def _guard(self, *, holding: Collection[str]) -> Guard:
        """A condition on claims or arguments is true in the rules whose effect is among `holding`."""

        def settled(rule: AccessRule) -> AccessRule:
            if not (rule.condition and _depends_on_call(compile_condition(rule.condition))):
                return rule
            holds = rule.effect in holding
            return rule.model_copy(update={"condition": "true" if holds else "false"})

        policies = [e.model_copy(update={"rules": tuple(map(settled, e.rules))}) for e in self._policies]
        return Guard(self._services, policies, self._catalog.access.broken, self._catalog.settings.access)

    def _callers_of(self, named: Sequence[Subject]) -> Iterator[tuple[str, Caller]]:
        yield "anonymous", ANONYMOUS
        subjects = (Subject(authenticated=True), *(one for each in named for one in _alternatives(each)))
        for subject, service in product(subjects, self._services):
            with suppress(BadToken):
                if (identity := self._identity(service, subject)).matches(subject):
                    yield (
                        _described(subject.model_copy(update={"auth_service": service.name})),
                        Caller([identity]),
                    )

    def _identity(self, service: AuthServiceConfig, subject: Subject) -> Identity:
        """Raises BadToken if the service could not vouch for the subject."""
        claims: dict[str, Any] = dict(subject.claims or {})
        if isinstance(service, KubernetesConfig):
            account = subject.service_accounts[0] if subject.service_accounts else "*/*"
            claims.setdefault("sub", f"system:serviceaccount:{account.replace('/', ':')}")
        if subject.groups:
            also = claims.get(service.groups_claim)
            claims[service.groups_claim] = [*subject.groups, *filter(None, [also])]
        identity = identity_of(service, claims)
        # A deny rule refuses a token that does not say. An empty list says "none".
        unsaid: dict[str, Any] = {name: [] for name in self._asked_claims}
        return replace(
            identity,
            claims={**unsaid, **identity.claims},
            groups=identity.groups or frozenset(),
            scopes=self._scopes,
        )

    def _with_tokens(self, own: Caller, entry: ToolEntry) -> Iterator[Caller]:
        """The caller alone, and then with other services' tokens, which a tool or a deny rule may ask for."""
        yield own
        others = [each for name, each in self._plain.items() if name not in own.claims_by_service]
        if own.identities and others and self._is_let_in(own, entry.target):
            needed = {*entry.target.auth_required, entry.target.claims_from}
            needed.update(name for names in entry.signature.auth_parameters.values() for name in names)
            asked_for = [each for each in others if each.service in needed]
            more = ([*asked_for, each] for each in others if each not in asked_for)
            for tokens in (*([each] for each in others), asked_for, *more, others):
                yield Caller([*own.identities, *tokens])

    def _is_let_in(self, own: Caller, target: Target) -> bool:
        """By its own token. Whoever is let in by another one is listed under that one's subject."""
        allowing = [rule for rule, _ in self._rules if rule.allows]
        return not allowing or any(
            target.is_among(rule.targets) and own.claims_matching(rule.subjects) for rule in allowing
        )

    def _may(self, caller: Caller, entry: ToolEntry) -> bool:
        shown = caller.claims_by_service.keys()
        one_of_each = [set(names) for names in entry.signature.auth_parameters.values()]
        if at_the_door := {each.name for each in self._services if each.mcp_enabled}:
            one_of_each.append(at_the_door)
        if any(shown.isdisjoint(names) for names in one_of_each):
            return False
        source = self._catalog.sources[entry.source].config if entry.source else None
        needs_claims = isinstance(source, SqlSourceConfig) and source.carries_identity
        if needs_claims and not (shown and entry.target.claims_from in (None, *shown)):
            return False
        return _admits(self._at_best, caller, entry.target)

    def _token_caveats(self, caller: Caller, entry: ToolEntry) -> Iterator[str]:
        for identity in caller.identities[1:]:
            yield f"only with a token from {identity.service} as well"
        services = (each for each in self._services if each.name in caller.claims_by_service)
        if scopes := {*entry.target.scopes_required, *(s for each in services for s in each.scopes_required)}:
            yield f"only with the scopes {', '.join(sorted(scopes))}"

    def _rule_caveats(self, caller: Caller, target: Target) -> Iterator[str]:
        needs_condition = not _admits(self._without_conditions, caller, target)
        is_deniable = not _admits(self._with_conditions, caller, target)
        alternatives = []
        for rule, condition in self._rules:
            if not target.is_among(rule.targets):
                continue
            is_open = _depends_on_call(rule.condition)
            settled = replace(rule, condition=None) if is_open else rule
            if settled.matches(caller, target, None):
                if is_open and not rule.allows and is_deniable:
                    yield f"not if {condition} ({rule.name})"
                elif is_open and rule.allows and needs_condition:
                    alternatives.append(f"{condition} ({rule.name})")
            elif (
                not rule.allows and replace(settled, subjects=None).matches(caller, target, None) is not False
            ):
                when = f" if {condition}" if is_open else ""
                for subject in self._overlapping(rule.subjects or (), caller):
                    yield f"not for {subject}{when} ({rule.name})"
        if alternatives:
            yield f"only if {' or '.join(alternatives)}"

    def _mask_caveats(self, caller: Caller, target: Target) -> Iterator[str]:
        for rule in self._catalog.settings.screening:
            if (
                rule.mask_columns
                and target.is_among(rule.targets)
                and not caller.claims_matching(rule.exempt)
            ):
                for subject in self._overlapping(rule.exempt, caller):
                    yield f"{', '.join(rule.mask_columns)} not masked for {subject}"

    def _overlapping(self, subjects: Sequence[Subject], caller: Caller) -> Iterator[str]:
        """Those of the subjects that some of the callers whom this one stands for may belong to."""
        for subject in subjects:
            if any(_may_belong(identity, subject) for identity in caller.identities):
                yield from map(_described, _alternatives(subject))


def _depends_on_call(condition: CelCondition | None) -> bool:
    return condition is not None and bool(condition.variables - {"target"})


def _admits(guard: Guard, caller: Caller, target: Target) -> bool:
    try:
        guard.admit(caller, target)
    except AccessDenied:
        return False
    return True


def _may_belong(identity: Identity, subject: Subject) -> bool:
    if subject.authenticated is False or subject.auth_service not in (None, identity.service):
        return False
    if not subject.service_accounts:
        return True
    account = identity.service_account or ""
    return "*" in account or identity.matches(subject.model_copy(update={"groups": None, "claims": None}))


def _alternatives(subject: Subject) -> Iterator[Subject]:
    """One subject for each group and each ServiceAccount that it lists."""
    for group, account in product(subject.groups or [None], subject.service_accounts or [None]):
        one = {"groups": (group,) if group else None, "service_accounts": (account,) if account else None}
        yield subject.model_copy(update=one)


def _described(subject: Subject) -> str:
    parts = [
        *(f"ServiceAccount {each}" for each in subject.service_accounts or ()),
        *(f"group {each}" for each in subject.groups or ()),
        *(f"claim {name}={value}" for name, value in sorted((subject.claims or {}).items())),
    ]
    who = " and ".join(parts) or "anyone signed in"
    return f"{who} at {subject.auth_service}" if subject.auth_service else who
