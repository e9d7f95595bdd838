"""AuthServices and AccessPolicies as catalog entries.

Leaving one out would open what it closes. So a faulty one ships too, in a form that the server finds
invalid, and the server then refuses whatever it covers.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from toolbox_operator.api.access import AuthServiceSpec, PolicyScope
from toolbox_operator.api.kinds import TOOLBOX
from toolbox_operator.api.objects import Object
from toolbox_operator.render.credentials import from_secrets
from toolbox_operator.render.entries import Entry, parse_spec
from toolbox_operator.render.environment import Environment, Issuer
from toolbox_operator.render.secrets import FOR_ADMINS, Vault
from toolbox_operator.render.served_names import ServedNames
from toolbox_operator.render.verdicts import Refusal, Verdict, verdict_of

_STAND_IN_KEY = {"kty": "OKP", "crv": "Ed25519", "kid": "stand-in", "x": "A" * 43}
_STAND_IN_ISSUER = Issuer("https://stand-in.invalid", json.dumps({"keys": [_STAND_IN_KEY]}))


def render_auth_service(service: Object, audience: str, vault: Vault, environment: Environment) -> Entry:
    body = {"name": service.name} | _without(service, "configFrom", "introspectionClientSecret")
    entry = Entry(service.id, "authService", service, body)
    try:
        spec = parse_spec(AuthServiceSpec, service.spec)
        if spec.type == "kubernetes":
            entry = replace(entry, body=_with_issuer({"audience": audience} | body, environment))
        return replace(entry, credentials=tuple(from_secrets(spec.config_from, body, vault, FOR_ADMINS)))
    except Exception as error:
        return entry.spoiled(verdict_of(error))


def _with_issuer(body: dict[str, Any], environment: Environment) -> dict[str, Any]:
    if issuer := _STAND_IN_ISSUER if environment.stand_ins else environment.issuer:
        return body | {"issuer": issuer.url, "keys": issuer.keys}
    advice = "bind the operator to the ClusterRole system:service-account-issuer-discovery"
    raise Refusal("MissingReference", f"the cluster's ServiceAccount keys cannot be read; {advice}")


def render_policy(policy: Object, names: ServedNames) -> Entry:
    """The server judges the rules itself, and when they are faulty refuses only what they target."""
    body = names.in_rules(_without(policy, "toolboxes") | {"name": policy.name}, "rules")
    entry = Entry(policy.id, "accessPolicy", policy, body)
    try:
        toolboxes = parse_spec(PolicyScope, {"toolboxes": policy.spec.get("toolboxes")}).toolboxes
    except Exception as error:
        return entry.spoiled(verdict_of(error))
    if absent := [name for name in toolboxes or () if name not in names.by_kind.get(TOOLBOX.name, {})]:
        message = f"Toolbox {absent[0]} does not exist; the policy applies to the others that it names"
        return replace(entry, problem=Verdict("MissingReference", message, ("toolboxes",)))
    return entry


def applies_to(policy: Object, toolbox: str) -> bool:
    listed = policy.spec.get("toolboxes")
    is_readable = listed and isinstance(listed, list) and all(isinstance(name, str) for name in listed)
    return not is_readable or toolbox in (listed or ())


def rules_in(entries: Iterable[Entry]) -> Iterator[dict[str, Any]]:
    """The policy rules, rate limits and screening rules of these entries, as far as they can be read."""
    for entry in entries:
        for key in ("rules", "rateLimits", "screening"):
            yield from _maps_in(entry.body.get(key))


def targeted_toolsets(entries: Iterable[Entry]) -> set[str]:
    """The served names of the Toolsets that these entries' rules are about."""
    lists = (target.get("toolsets") for rule in rules_in(entries) for target in _maps_in(rule.get("targets")))
    return {str(name) for listed in lists if isinstance(listed, list) for name in listed}


def _maps_in(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _without(target: Object, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in target.spec.items() if key not in keys and value is not None}
