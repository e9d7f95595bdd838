"""Packs entries into the catalog and credentials that pods read, within what Kubernetes can store."""

import bisect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from toolbox_mcp.catalog import rendered
from toolbox_mcp.catalog.access_checks import RESTRICTING_KINDS
from toolbox_operator.render.entries import Entry, keyed_digest
from toolbox_operator.render.judgement import after_sources
from toolbox_operator.render.toolsets import with_served_members
from toolbox_operator.render.verdicts import Verdict

MAX_STORED_BYTES = 1000 * 1024
"""A ConfigMap or Secret holds 1 MiB."""
MAX_UNZIPPED_BYTES = 16 * 1024 * 1024

_TOO_LARGE = Verdict(
    "CatalogTooLarge",
    "the Toolbox's catalog is full, so the newest objects are left out; "
    "shorten or delete some, or share them among several Toolboxes by selector",
)


@dataclass(frozen=True, slots=True)
class Package:
    entries: Mapping[str, Entry]
    catalog: rendered.RenderedCatalog
    credentials: rendered.RenderedCredentials = field(repr=False)
    key: str
    content: bytes = field(repr=False)
    """The encoded catalog, which the ConfigMap holds under `key`."""

    @property
    def fits(self) -> bool:
        stored = max(len(self.content), len(rendered.encode_credentials(self.credentials)))
        return stored <= MAX_STORED_BYTES and len(msgspec.json.encode(self.catalog)) <= MAX_UNZIPPED_BYTES


def pack(
    entries: Mapping[str, Entry], pinned: Collection[str], data_roots: Sequence[str], seed: str
) -> Package:
    """`entries` are oldest first. What restricts access, and the ids in `pinned`, are never left out."""
    whole = _package(entries, data_roots, seed)
    if whole.fits:
        return whole
    shipped = [each for each in entries.values() if each.shipped and each.kind not in RESTRICTING_KINDS]
    # A Source is as old as its oldest Tool, which cannot be served without it.
    ranked = list(
        dict.fromkeys(id for each in shipped for id in (each.source, each.id) if id and id not in pinned)
    )

    def keeping(count: int) -> Package:
        dropped = {id: entries[id].left_out(_TOO_LARGE) for id in ranked[count:]}
        return _package(after_sources({**entries, **dropped}), data_roots, seed)

    first_too_many = bisect.bisect_left(range(len(ranked)), True, key=lambda count: not keeping(count).fits)
    return keeping(max(first_too_many - 1, 0))


def _package(entries: Mapping[str, Entry], data_roots: Sequence[str], seed: str) -> Package:
    toolsets = {
        id: with_served_members(each, entries) for id, each in entries.items() if each.kind == "group"
    }
    entries = {**entries, **toolsets}
    shipped = sorted(
        (each for each in entries.values() if each.shipped),
        key=lambda each: (each.owner.metadata.creation_timestamp, each.id),
    )
    values = {each.id: each.credentials for each in shipped if each.credentials}
    credentials = rendered.RenderedCredentials(keyed_digest(seed, values), values)
    digests = [(each.id, each.digest) for each in shipped]
    catalog = rendered.RenderedCatalog(
        revision=keyed_digest("", digests, data_roots, credentials.revision),
        credentials_revision=credentials.revision,
        data_roots=data_roots,
        documents=[rendered.RenderedDocument(e.id, e.digest, e.kind, dict(e.body)) for e in shipped],
    )
    return Package(entries, catalog, credentials, *rendered.encode_catalog(catalog))
