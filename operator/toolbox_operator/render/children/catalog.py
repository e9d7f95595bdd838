"""The ConfigMap with a Toolbox's catalog, and the Secret with its credentials."""

import base64
import re

import msgspec

from toolbox_mcp.facade.catalog import (
    CATALOG_KEY,
    CREDENTIALS_KEY,
    UNDECODABLE,
    GoodVersion,
    RenderedCatalog,
    decode_catalog,
)
from toolbox_operator.api.kinds import CONFIG_MAP, SECRET
from toolbox_operator.api.objects import Object, secret_data
from toolbox_operator.render.catalog import PackedCatalog
from toolbox_operator.render.children.metadata import Manifest, child

_SEED_KEY = "seed"


def config_map(toolbox: Object, package: PackedCatalog) -> Manifest:
    if package.key == CATALOG_KEY:
        return child(CONFIG_MAP, toolbox, data={package.key: package.content.decode()})
    return child(CONFIG_MAP, toolbox, binaryData={package.key: base64.b64encode(package.content).decode()})


def secret(toolbox: Object, package: PackedCatalog, seed: str) -> Manifest:
    values = {CREDENTIALS_KEY: msgspec.json.encode(package.credentials).decode(), _SEED_KEY: seed}
    return child(SECRET, toolbox, type="Opaque", data=secret_data(values))


def stored_seed(live: Object | None, toolbox: Object) -> str | None:
    """The seed in the Toolbox's Secret, unless the Secret was another Toolbox's or has been damaged."""
    if live is None or not _belongs_to(live, toolbox):
        return None
    seed = base64.b64decode(live.data.get(_SEED_KEY, ""))
    return seed.decode() if re.fullmatch(b"[0-9a-f]{64}", seed) else None


def stored_catalog(live: Object | None, toolbox: Object) -> RenderedCatalog | None:
    """The catalog in the Toolbox's ConfigMap, on the same terms."""
    if live is None or not _belongs_to(live, toolbox):
        return None
    try:
        stored = {key: text.encode() for key, text in live.data.items()}
        stored |= {key: base64.b64decode(text) for key, text in live.binary_data.items()}
        ((key, content),) = stored.items()
        return decode_catalog(key, content)
    except UNDECODABLE:
        return None


def stored_versions(live: Object | None, toolbox: Object) -> dict[str, GoodVersion]:
    """The last good versions in that catalog."""
    catalog = stored_catalog(live, toolbox)
    if catalog is None:
        return {}
    bodies = {each.id: each.body for each in catalog.documents}
    return {
        id: msgspec.structs.replace(each, body=each.body or bodies.get(id))
        for id, each in (catalog.last_good or {}).items()
    }


def _belongs_to(live: Object, toolbox: Object) -> bool:
    return any(owner.uid == toolbox.metadata.uid for owner in live.metadata.owner_references)
