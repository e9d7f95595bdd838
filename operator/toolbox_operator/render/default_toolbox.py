"""The Toolbox that a namespace gets when nobody has declared one: when it comes, and when it goes."""

from collections.abc import Collection, Mapping, Set
from typing import Any, Literal

from toolbox_operator.api.kinds import ADMIN_KIND_NAMES, CONFIG_MAP, TOOL, TOOLBOX, TOOLSET
from toolbox_operator.api.names import DEFAULT_LABEL, OPERATOR, OWN_LABELS
from toolbox_operator.api.objects import Object

DEFAULT_TOOLBOX: Mapping[str, Any] = {
    "metadata": {"name": "default", "labels": {DEFAULT_LABEL: "true"}},
    "spec": {},
}

NO_DEFAULT_NAME = f"{OPERATOR}.no-default"
NO_DEFAULT_ADVICE = (
    "the namespace has had a Toolbox of its own, and so gets no default one; create a Toolbox, "
    f"or delete the ConfigMap {NO_DEFAULT_NAME} to get the default, which has none of its restrictions"
)
NO_DEFAULT: Mapping[str, Any] = CONFIG_MAP.manifest(
    metadata={"name": NO_DEFAULT_NAME, "labels": OWN_LABELS}, data={"why": NO_DEFAULT_ADVICE}
)
"""Outlives an admin's Toolbox, whose masks and limits a default at the same URL would silently drop."""


def wants_default_toolbox(kinds: Set[str]) -> bool:
    """None is created beside an admin's object, whose own Toolbox may be on its way."""
    return bool(kinds & {TOOL.name, TOOLSET.name}) and not kinds & ADMIN_KIND_NAMES


def is_unadopted(toolbox: Object) -> bool:
    """True until somebody edits, scales, labels or applies the default Toolbox."""
    writers = {entry.manager for entry in toolbox.metadata.managed_fields}
    return DEFAULT_LABEL in toolbox.labels and toolbox.metadata.generation == 1 and writers <= {OPERATOR}


def unadopted_default(objects: Collection[Object]) -> Object | None:
    return next((each for each in objects if each.kind == TOOLBOX.name and is_unadopted(each)), None)


def has_admins_toolbox(objects: Collection[Object]) -> bool:
    return any(each.kind == TOOLBOX.name and not is_unadopted(each) for each in objects)


def forbids_default(objects: Collection[Object]) -> bool:
    return any(each.kind == CONFIG_MAP.name and each.name == NO_DEFAULT_NAME for each in objects)


def next_step(objects: Collection[Object], enabled: bool) -> Literal["create", "remove"] | None:
    """A default outlasts its Tools, so that replacing them restarts no pod, but never an admin's Toolbox."""
    default = unadopted_default(objects)
    kinds = {each.kind for each in objects if each is not default}
    if forbids_default(objects):
        return "remove" if default else None
    if default is None:
        return "create" if enabled and wants_default_toolbox(kinds) else None
    return "remove" if TOOLBOX.name in kinds else None
