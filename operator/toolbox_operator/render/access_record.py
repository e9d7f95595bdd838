"""What a namespace's access rules have been, so that deleting an object never reopens a Toolbox.

It is stored in a ConfigMap that no object owns, and so outlives them all and the operator too.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from toolbox_mcp.facade.catalog import TargetHistory
from toolbox_operator.api.kinds import CONFIG_MAP
from toolbox_operator.api.names import OPERATOR, OWN_LABELS
from toolbox_operator.api.objects import Object

ACCESS_RECORD_NAME = f"{OPERATOR}.access"
_KEY = "record.json"
_MAX_BYTES = 1_000_000
"""A ConfigMap holds 1 MiB."""


class AccessRecord(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    guarded: bool = False
    """The namespace has had an AuthService or an AccessPolicy."""
    asked_for_token: bool = False
    """It has had an AuthService with mcpEnabled."""
    closed: tuple[str, ...] = ()
    """The names of the Toolboxes that have had `access: Policy`, written out or implied."""
    targets: TargetHistory = msgspec.field(default_factory=TargetHistory)


def storable(record: AccessRecord) -> AccessRecord:
    """What fits into a ConfigMap. Without its history, a target that names nothing covers everything."""
    if len(msgspec.json.encode(record)) <= _MAX_BYTES:
        return record
    return msgspec.structs.replace(record, targets=TargetHistory())


def record_manifest(record: AccessRecord) -> Mapping[str, Any]:
    metadata = {"name": ACCESS_RECORD_NAME, "labels": OWN_LABELS}
    return CONFIG_MAP.manifest(metadata=metadata, data={_KEY: msgspec.json.encode(record).decode()})


def stored_record(config_map: Object | None) -> AccessRecord:
    """A damaged record still shows that there was something to remember."""
    if config_map is None:
        return AccessRecord()
    try:
        return msgspec.json.decode(config_map.data.get(_KEY, ""), type=AccessRecord)
    except msgspec.DecodeError:
        return AccessRecord(guarded=True)
