"""What an invalid definition would have covered. Where that cannot be told, the answer is everything."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from toolbox_mcp.access.config import AUTH_SERVICE_TYPES, AccessPolicyConfig
from toolbox_mcp.access.policies import Rule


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


def may_guard_every_request(body: Any) -> bool:
    """Whether an invalid auth service has, or may have been meant to have, mcpEnabled."""
    model = AUTH_SERVICE_TYPES.get(str(body.get("type"))) if isinstance(body, Mapping) else None
    if model is None or not set(body) <= set(map(to_camel, model.model_fields)):
        return True
    return body.get("mcpEnabled", model.model_fields["mcp_enabled"].default) is not False
