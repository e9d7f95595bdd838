"""Who may reach a Toolbox: its AuthServices, its AccessPolicies, and whether it may be exposed.

Leaving a restriction out would open what it closes. So a faulty one ships too, in a form that the server
finds invalid, and the server then refuses whatever it covers.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolbox_mcp.facade.catalog import RULE_LISTS, Member, Reference, TargetResolver
from toolbox_mcp.facade.models import OR_UNKNOWN
from toolbox_operator.api.access import AuthServiceSpec, PolicyScope
from toolbox_operator.api.kinds import ACCESS_POLICY, AUTH_SERVICE, MEMBER_KINDS, SOURCE, TOOLBOX, TOOLSET
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import (
    MISSING_REFERENCE,
    NOBODY_ALLOWED,
    UNAUTHENTICATED,
    NotReady,
    Readiness,
    readiness_of,
)
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.access_record import AccessRecord
from toolbox_operator.render.contents import Contents
from toolbox_operator.render.entries import CatalogEntry, blank_restriction, parse_spec, spec_of
from toolbox_operator.render.environment import Environment, Issuer
from toolbox_operator.render.secrets import FOR_ADMINS, SecretResolver, from_secrets
from toolbox_operator.render.toolsets import render_toolset

_STAND_IN_KEY = {"kty": "OKP", "crv": "Ed25519", "kid": "stand-in", "x": "A" * 43}
_STAND_IN_ISSUER = Issuer("https://stand-in.invalid", json.dumps({"keys": [_STAND_IN_KEY]}))


def render_auth_service(
    service: Object, audience: str, resolver: SecretResolver, environment: Environment
) -> CatalogEntry:
    body = {"name": service.name} | _without(service, "configFrom", "introspectionClientSecret")
    entry = CatalogEntry(service.id, "authService", service, body)
    try:
        spec = spec_of(AuthServiceSpec, service)
        if spec.type == "kubernetes":
            entry = replace(entry, body=_with_issuer({"audience": audience} | body, environment))
        return replace(entry, credentials=tuple(from_secrets(spec.config_from, body, resolver, FOR_ADMINS)))
    except Exception as error:
        return entry.mark_invalid(readiness_of(error))


def _with_issuer(body: dict[str, Any], environment: Environment) -> dict[str, Any]:
    if issuer := _STAND_IN_ISSUER if environment.stand_ins else environment.issuer:
        return body | {"issuer": issuer.url, "keys": issuer.keys}
    advice = "bind the operator to the ClusterRole system:service-account-issuer-discovery"
    raise NotReady(MISSING_REFERENCE, f"the cluster's ServiceAccount keys cannot be read; {advice}")


class NamespaceAccess:
    """The access decisions that depend on a whole namespace, and on what it has held before."""

    def __init__(self, contents: Contents, earlier: AccessRecord) -> None:
        self._contents = contents
        self._earlier = earlier
        self._closed = set(earlier.closed)
        self._targets: TargetResolver | None = None
        services = contents.of(AUTH_SERVICE)
        enforced = [each for each in contents.of(ACCESS_POLICY) if each.spec.get("dryRun") is not True]
        self._guarded = earlier.guarded or bool(services or enforced)
        self._asks_for_token = any(map(_asks_for_token, services))
        self._policies = [self._render_policy(each) for each in contents.of(ACCESS_POLICY)]

    @property
    def record(self) -> AccessRecord:
        """Complete once every Toolbox has been rendered."""
        return AccessRecord(
            self._guarded,
            self._earlier.asked_for_token or self._asks_for_token,
            () if self._guarded else tuple(sorted(self._closed)),
            self._targets.history if self._targets else AccessRecord().targets,
        )

    def mode_of(self, toolbox: Object, spec: WorkloadSpec, written: Any) -> Any:
        was_closed = toolbox.name in self._closed or toolbox.status.get("access") == "Policy"
        implied = "Policy" if self._guarded or was_closed or _is_exposed(spec) else "Open"
        if (mode := written or implied) == "Policy":
            self._closed.add(toolbox.name)
        return mode

    def policies_of(self, toolbox: Object) -> list[CatalogEntry]:
        """A name that is no Toolbox's may be a typo for this one's, so its deny rules apply here."""
        applying = []
        for entry in self._policies:
            listed = _toolboxes_of(entry.owner)
            if not listed or toolbox.name in listed:
                applying.append(entry)
            elif self._absent(listed):
                rules = [each for each in _maps_in(entry.body.get("rules")) if each.get("effect") != "allow"]
                applying += [replace(entry, body={**entry.body, "rules": rules})] if rules else []
        return applying

    def lost_sign_in(self, toolbox: Object, spec: WorkloadSpec) -> list[CatalogEntry]:
        """A policy that refuses every call, if requests used to need a token and nothing asks for one."""
        if self._asks_for_token or not self._earlier.asked_for_token or spec.allow_unauthenticated:
            return []
        message = (
            "it refuses every call, because the namespace has lost its AuthService with mcpEnabled; "
            "add one, or set allowUnauthenticated: true"
        )
        body = {"name": "toolbox:sign-in", "rules": [{"name": "no-auth-service", "effect": "deny"}]}
        problem = Readiness(UNAUTHENTICATED, message)
        return [CatalogEntry(f"{toolbox.id}#sign-in", "accessPolicy", toolbox, body, problem=problem)]

    def with_targets(self, entry: CatalogEntry) -> CatalogEntry:
        """The entry's rules in the server's names, still in force where a target names nothing."""
        body = entry.body
        if any(rule.get("targets") for rule in rules_in([entry])):
            self._targets = self._targets or _target_resolver(self._contents, self._earlier)
            body, absent = self._targets.resolve(body, *RULE_LISTS)
            harmless = (each.message for each in absent if each.severity == "warning")
            entry = replace(entry, warnings=(*entry.warnings, *harmless))
            if (faults := [each for each in absent if each.severity == "error"]) and not entry.problem:
                message = "; ".join(each.message for each in faults[:5])
                entry = replace(entry, problem=Readiness(MISSING_REFERENCE, message, faults[0].path))
        for key in RULE_LISTS:
            body = self._contents.names.in_rules(body, key)
        return replace(entry, body=body)

    def _render_policy(self, policy: Object) -> CatalogEntry:
        """The server judges the rules itself, and when they are faulty refuses only what they target."""
        body = _without(policy, "toolboxes") | {"name": policy.name}
        if isinstance(rules := body.get("rules"), list):
            body["rules"] = [self._marked(rule) for rule in rules]
        entry = self.with_targets(CatalogEntry(policy.id, "accessPolicy", policy, body))
        if blank := blank_restriction(policy):
            return entry.mark_invalid(blank)
        try:
            toolboxes = parse_spec(PolicyScope, {"toolboxes": policy.spec.get("toolboxes")}).toolboxes
        except Exception as error:
            return entry.mark_invalid(readiness_of(error))
        if absent := self._absent(toolboxes or ()):
            message = (
                f"Toolbox {absent[0]} does not exist; correct or remove it in spec.toolboxes. "
                "Until then the policy's deny rules apply to every Toolbox"
            )
            return replace(entry, problem=Readiness(MISSING_REFERENCE, message, ("toolboxes",)))
        return entry

    def _marked(self, rule: Any) -> Any:
        """A deny rule that a caller could try to escape by showing less; see OR_UNKNOWN."""
        if not (isinstance(rule, dict) and rule.get("effect") == "deny"):
            return rule
        subjects = [each for each in _maps_in(rule.get("subjects")) if each.get("authenticated") is not False]
        if not any("groups" in each or "claims" in each or not self._asks_for_token for each in subjects):
            return rule
        marked = [each | {OR_UNKNOWN: True} if each in subjects else each for each in rule["subjects"]]
        return rule | {"subjects": marked}

    def _absent(self, toolboxes: Sequence[str]) -> list[str]:
        return [name for name in toolboxes if f"{TOOLBOX.name}/{name}" not in self._contents.objects]


def _toolboxes_of(policy: Object) -> list[str]:
    """Empty for all of them, and for a list that cannot be read."""
    listed = policy.spec.get("toolboxes")
    return listed if isinstance(listed, list) and all(isinstance(name, str) for name in listed) else []


def _target_resolver(contents: Contents, earlier: AccessRecord) -> TargetResolver:
    """A rule may name what any Toolbox of the namespace serves, by its object's name or its served name."""
    field_of = {kind.name: field for field, kind in MEMBER_KINDS.items()}
    aliases = {
        id: [Reference(field_of[each.owner.kind], each.owner.name)] for id, each in contents.members.items()
    }
    prebuilt: dict[str, CatalogEntry] = {}
    listed: dict[str, list[Reference]] = {}
    for toolset in contents.of(TOOLSET):
        entry, *tools = render_toolset(toolset, contents.objects, contents.members, partial=True)
        prebuilt |= {each.id: each for each in tools}
        for name in {toolset.name, contents.names.by_kind[TOOLSET.name][toolset.name]}:
            listed.setdefault(name, []).extend(_listed_by(toolset))
            for id in entry.members:
                aliases.setdefault(id, []).append(Reference("toolsets", name))
    members = [Member("tools", each.name, each.body, aliases[id]) for id, each in prebuilt.items()]
    for id, each in contents.members.items():
        owner = each.owner
        name, body = contents.names.by_kind[owner.kind][owner.name], owner.spec | {"labels": owner.labels}
        members.append(Member(field_of[owner.kind], name, body, aliases[id]))
    return TargetResolver(members, contents.names.by_kind.get(SOURCE.name, {}), listed, earlier.targets)


def _listed_by(toolset: Object) -> Iterator[Reference]:
    for field in MEMBER_KINDS:
        if isinstance(names := toolset.spec.get(field), list):
            yield from (Reference(field, str(name)) for name in names)
    selector = toolset.spec.get("selector")
    if isinstance(selector, dict) and isinstance(labels := selector.get("matchLabels"), dict) and labels:
        yield Reference.to_labels(labels)


def nobody_allowed(policies: Iterable[CatalogEntry]) -> Readiness | None:
    """For a Toolbox under `access: Policy`."""
    enforced = (each for each in policies if each.body.get("dryRun") is not True)
    if any(rule.get("effect") == "allow" for rule in rules_in(enforced)):
        return None
    return Readiness(
        NOBODY_ALLOWED,
        "the Toolbox refuses every call, because its access is Policy and no rule allows one; add an "
        "AccessPolicy with rules: [{effect: allow, subjects: [{authenticated: true}]}] to admit every "
        "verified caller, or set access: Open on the Toolbox",
    )


def rules_in(entries: Iterable[CatalogEntry]) -> Iterator[dict[str, Any]]:
    """The policy rules, rate limits and screening rules of these entries, as far as they can be read."""
    for entry in entries:
        for key in RULE_LISTS:
            yield from _maps_in(entry.body.get(key))


def targeted_toolsets(entries: Iterable[CatalogEntry]) -> set[str]:
    """The served names of the Toolsets that these entries' rules are about."""
    lists = (target.get("toolsets") for rule in rules_in(entries) for target in _maps_in(rule.get("targets")))
    return {str(name) for listed in lists if isinstance(listed, list) for name in listed}


def permitted_exposure(
    spec: WorkloadSpec, settings: Mapping[str, Any], auth_services: Iterable[CatalogEntry]
) -> tuple[WorkloadSpec, Readiness | None]:
    """The spec, less its ways in from outside if nothing would ask an outsider who they are."""
    asks_for_token = any(_asks_for_token(each.owner) for each in auth_services)
    if (
        not _is_exposed(spec)
        or asks_for_token
        or settings.get("access") == "Policy"
        or spec.allow_unauthenticated
    ):
        return spec, None
    service = spec.service.model_copy(update={"type": "ClusterIP", "load_balancer_source_ranges": ()})
    message = (
        "it is not exposed outside the cluster, because anyone could call it; add an AuthService with "
        "mcpEnabled, set access: Policy, or set allowUnauthenticated: true"
    )
    closed = spec.model_copy(update={"ingress": None, "http_route": None, "service": service})
    return closed, Readiness(UNAUTHENTICATED, message)


def _is_exposed(spec: WorkloadSpec) -> bool:
    return bool(spec.ingress or spec.http_route or spec.service.type != "ClusterIP")


def _asks_for_token(service: Object) -> bool:
    return bool(_without(service).get("mcpEnabled", service.spec.get("type") == "kubernetes"))


def _maps_in(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _without(target: Object, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in target.spec.items() if key not in keys and value is not None}
