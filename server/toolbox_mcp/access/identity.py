"""What rules match on: the verified identities of a caller, and the target of its call."""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from toolbox_mcp.access.config import Subject, TargetSelector
from toolbox_mcp.plugin.call import find_claim
from toolbox_mcp.plugin.model import as_text

Trait = tuple[str, ...]
"""One fact about a target, by which the rules that may cover it are looked up."""

_AUTHENTICATED = attrgetter("authenticated")


class Missing(NamedTuple):
    """What a caller would have to show for a subject to be ruled out."""

    what: str
    claim_sets: Sequence[Mapping[str, Any]]
    """The claims of the tokens that leave it open."""
    has_other_token: bool = False
    """The caller is verified, but not by the service that the subject names."""


class Identity(msgspec.Struct, frozen=True):
    """What one verified token says."""

    service: str
    claims: Mapping[str, Any]
    subject: str = ""
    groups: frozenset[str] | None = None
    """None when the token does not say."""
    scopes: frozenset[str] = frozenset()
    service_account: str | None = None
    """namespace/name. Only a `kubernetes` service sets it, whatever another provider's `sub` claims."""

    def matches(self, subject: Subject) -> bool:
        return self.claims_missing(subject) == []

    def claims_missing(self, subject: Subject) -> list[str] | None:
        """The claims that the subject asks about and the token lacks. None if the token rules it out."""
        if subject.authenticated is False or subject.auth_service not in (None, self.service):
            return None
        if subject.service_accounts and not self._is_one_of(subject.service_accounts):
            return None
        missing = []
        if subject.groups and self.groups is None:
            missing.append("groups")
        elif subject.groups and not any(group in (self.groups or ()) for group in subject.groups):
            return None
        for name, value in (subject.claims or {}).items():
            if not has_claim(self.claims, name):
                missing.append(name)
            elif value not in claim_values(self.claims, name):
                return None
        return missing

    def _is_one_of(self, accounts: Collection[str]) -> bool:
        account = self.service_account
        return account is not None and (account in accounts or f"{account.partition('/')[0]}/*" in accounts)


def has_claim(claims: Mapping[str, Any], name: str) -> bool:
    """An empty list is an answer. A map is not, since no value can be compared with it."""
    return not isinstance(find_claim(claims, name), Mapping | None)


def claim_values(claims: Mapping[str, Any], name: str) -> list[str]:
    """A claim as a list of texts."""
    value = find_claim(claims, name)
    texts = map(as_text, value if isinstance(value, list) else [value])
    return [text for text in texts if isinstance(text, str)]


class Caller:
    """Everything verified about a request. `id` and `claims` are those of its first identity.

    Claims of different services are never merged: one provider could then overwrite another's.
    """

    __slots__ = ("claims", "claims_by_service", "id", "identities", "route")

    def __init__(self, identities: Sequence[Identity] = (), route: str = "") -> None:
        self.route = route
        self.identities = identities
        self.claims_by_service = {identity.service: identity.claims for identity in identities}
        self.claims: Mapping[str, Any] = identities[0].claims if identities else {}
        self.id = f"{identities[0].service}:{identities[0].subject}" if identities else "anonymous"

    def claims_for(self, target: "Target") -> Mapping[str, Any]:
        """The claims that a tool runs with: those of the service that its source or the tool names."""
        if target.claims_from:
            return self.claims_by_service.get(target.claims_from, {})
        for service in target.auth_required:
            if service in self.claims_by_service:
                return self.claims_by_service[service]
        return self.claims

    def claims_matching(self, subjects: Sequence[Subject] | None) -> list[Mapping[str, Any]]:
        """The claims of each token that is among `subjects`; an anonymous caller has one empty set."""
        if subjects is None:
            return [identity.claims for identity in self.identities] if self.identities else [{}]
        if not self.identities:
            return [{}] if False in map(_AUTHENTICATED, subjects) else []
        return [identity.claims for identity in self.identities if any(map(identity.matches, subjects))]

    def missing_for(self, subjects: Sequence[Subject]) -> Missing | None:
        """Showing less must never free a caller from a restriction on these subjects."""
        if not self.identities:
            return Missing("a token", [{}])
        lacking = [
            (names[0], identity.claims)
            for identity in self.identities
            for subject in subjects
            if (names := identity.claims_missing(subject))
        ]
        if lacking:
            return Missing(f'the claim "{lacking[0][0]}"', [claims for _, claims in lacking])
        for subject in subjects:
            service = subject.auth_service
            if service and service not in self.claims_by_service and (subject.groups or subject.claims):
                return Missing(f"a token from {service}", [{}], has_other_token=True)
        return None


ANONYMOUS = Caller()


class Target(msgspec.Struct, frozen=True):
    """A tool, prompt or resource, as rules see it. `kind` is tool, prompt, resource or resourceTemplate."""

    kind: str
    name: str
    toolsets: Collection[str] = ()
    source: str | None = None
    labels: Mapping[str, str] = msgspec.field(default_factory=dict)
    read_only: bool = False
    auth_required: Sequence[str] = ()
    auth_mode: str = "all"
    scopes_required: Sequence[str] = ()
    claims_from: str | None = None
    """The only auth service whose claims its source takes."""

    def is_among(self, selectors: Sequence[TargetSelector] | None) -> bool:
        return selectors is None or any(map(self._matches, selectors))

    def traits(self) -> list[Trait]:
        return [
            ("name", self.name),
            ("source", self.source or ""),
            *(("toolset", name) for name in self.toolsets),
            *(("label", *label) for label in self.labels.items()),
        ]

    def _matches(self, selector: TargetSelector) -> bool:
        names = None
        if selector.tools or selector.prompts or selector.resources:
            by_kind = {"tool": selector.tools, "prompt": selector.prompts}
            names = by_kind.get(self.kind, selector.resources) or ()
        return (
            _selects(names, [self.name])
            and _selects(selector.toolsets, self.toolsets)
            and _selects(selector.sources, [self.source])
            and all(self.labels.get(key) == value for key, value in (selector.labels or {}).items())
            and selector.read_only in (None, self.read_only)
        )


def wanted_traits(selector: TargetSelector) -> list[Trait]:
    """Whatever the selector matches has one of these traits. Empty if it could match a target with none."""
    names = [*(selector.tools or ()), *(selector.prompts or ()), *(selector.resources or ())]
    if names and "*" not in names:
        return [("name", name) for name in names]
    if selector.labels:
        return [("label", *min(selector.labels.items()))]
    for field_name, wanted in (("toolset", selector.toolsets), ("source", selector.sources)):
        if wanted and "*" not in wanted:
            return [(field_name, name) for name in wanted]
    return []


def _selects(wanted: Collection[str] | None, names: Collection[str | None]) -> bool:
    return wanted is None or any(name and (name in wanted or "*" in wanted) for name in names)
