"""Finds a claim by its name, in the same way for policies and for sources."""

from collections.abc import Mapping
from typing import Any


def find_claim(claims: Mapping[str, Any], name: str) -> Any:
    """None if it is absent. Dots reach inside, and may be part of a key: `kubernetes.io.namespace`."""
    if (value := claims.get(name)) is not None:
        return value
    for key, inner in claims.items():
        if isinstance(inner, Mapping) and name.startswith(f"{key}."):
            value = find_claim(inner, name[len(key) + 1 :])
            if value is not None:
                return value
    return None
