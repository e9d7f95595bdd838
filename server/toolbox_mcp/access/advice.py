"""Warnings about access definitions that are valid, but probably not what was meant."""

from collections.abc import Iterable, Iterator, Sequence

from toolbox_mcp.access.config import AccessPolicyConfig, AuthServiceConfig
from toolbox_mcp.access.policies import can_recognize


def warnings(
    services: Sequence[AuthServiceConfig], policies: Iterable[AccessPolicyConfig], mode: str
) -> Iterator[tuple[str, str, str]]:
    """The kind and name of a definition, and what to do about it."""
    for policy in policies:
        if mode == "Open" and not policy.dry_run and any(rule.effect == "allow" for rule in policy.rules):
            yield (
                "accessPolicy",
                policy.name,
                "its allow rules close the server, and deleting it would open it again; set access: Policy",
            )
        for position, rule in enumerate(policy.rules):
            if not all(can_recognize(subject, services) for subject in rule.subjects or ()):
                effect = "which allows nobody" if rule.effect == "allow" else "so it denies everyone"
                message = (
                    f"rule {rule.name or position} has a subject that no auth service verifies, {effect}"
                )
                yield "accessPolicy", policy.name, message
