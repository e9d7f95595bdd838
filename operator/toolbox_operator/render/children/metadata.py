"""The name, labels and owner that all of a Toolbox's children have."""

from collections.abc import Mapping
from typing import Any

from toolbox_operator.api import names
from toolbox_operator.api.kinds import TOOLBOX, Kind
from toolbox_operator.api.objects import Object

Manifest = dict[str, Any]


def pod_selector(toolbox: Object) -> dict[str, str]:
    return {names.NAME_LABEL: "toolbox-mcp", names.TOOLBOX_LABEL: toolbox.name}


def labels(toolbox: Object) -> dict[str, str]:
    return pod_selector(toolbox) | {names.MANAGED_BY_LABEL: names.OPERATOR}


def child(
    kind: Kind, toolbox: Object, annotations: Mapping[str, str] | None = None, **fields: Any
) -> Manifest:
    watched = names.OWN_LABELS if kind.label == names.CREDENTIALS_LABEL else {}
    owner = TOOLBOX.manifest(
        name=toolbox.name, uid=toolbox.metadata.uid, controller=True, blockOwnerDeletion=True
    )
    metadata = without_empty(
        name=names.child_name(toolbox.name),
        namespace=toolbox.metadata.namespace,
        labels=labels(toolbox) | watched,
        annotations=dict(annotations or {}),
        ownerReferences=[owner] if toolbox.metadata.uid else None,
    )
    return kind.manifest(metadata=metadata, **fields)


def without_empty(**fields: Any) -> Manifest:
    """A field that is left out of an apply is free for others to own."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
