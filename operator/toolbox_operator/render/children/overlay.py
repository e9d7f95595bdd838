"""Merges an admin's pod template into the operator's, much as a strategic merge patch would."""

from collections.abc import Mapping
from typing import Any

_MERGE_KEYS = ("mountPath", "topologyKey", "name")


def overlaid(base: Any, overlay: Any) -> Any:
    """Maps merge by key, and null removes one. Lists of named items merge by name; other values replace."""
    if isinstance(base, Mapping) and isinstance(overlay, Mapping):
        merged = {**base, **{key: overlaid(base.get(key), value) for key, value in overlay.items()}}
        return {key: value for key, value in merged.items() if value is not None}
    if isinstance(base, list) and isinstance(overlay, list) and (key := _merge_key([*base, *overlay])):
        items = {item[key]: item for item in base}
        for item in overlay:
            items[item[key]] = overlaid(items.get(item[key]), item)
        return list(items.values())
    return overlay


def _merge_key(items: list[Any]) -> str | None:
    for key in _MERGE_KEYS:
        if all(isinstance(item, Mapping) and isinstance(item.get(key), str) for item in items):
            return key
    return None
