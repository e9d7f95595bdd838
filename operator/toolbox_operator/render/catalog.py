"""From entries to the catalog that pods read.

`check_entries` applies the server's own rules, so that the operator and its pods never disagree. `pack` then
encodes what is left, within what Kubernetes can store.
"""

import bisect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from toolbox_mcp.facade.catalog import (
    RESTRICTING_KINDS,
    Catalog,
    Document,
    GoodVersion,
    Problem,
    RenderedCatalog,
    RenderedCredentials,
    RenderedDocument,
    check_documents,
    encode_catalog,
    may_stand_in,
    secret_references,
    with_credentials,
    with_refused_rules,
)
from toolbox_mcp.plugin import Sandbox
from toolbox_operator.api.readiness import CATALOG_TOO_LARGE, INVALID, PENDING, SOURCE_NOT_READY, Readiness
from toolbox_operator.render.entries import CatalogEntry, keyed_digest
from toolbox_operator.render.secrets import has_code_in_secret, without_values
from toolbox_operator.render.toolsets import with_served_members

MAX_STORED_BYTES = 1000 * 1024
"""A ConfigMap or Secret holds 1 MiB."""
MAX_UNZIPPED_BYTES = 16 * 1024 * 1024

_USE_A_SECRET = "put the value itself in a Secret, and name that in a Source's configFrom"
_TOO_LARGE = Readiness(
    CATALOG_TOO_LARGE,
    "the Toolbox's catalog is full, so the newest objects are left out; "
    "shorten or delete some, or share them among several Toolboxes by selector",
)


def check_entries(
    entries: Sequence[CatalogEntry], sandbox: Sandbox, previous: Catalog | None
) -> tuple[dict[str, CatalogEntry], Catalog]:
    """`entries` are oldest first, since the first of a name wins. The catalog speeds up the next call."""
    documents = [_document(each) for each in entries if each.shipped]
    problems, catalog = check_documents(documents, sandbox, previous)
    checked = {
        each.id: _with_problems(each, problems[each.id]) if each.id in problems else each for each in entries
    }
    return after_sources(checked), catalog


def _document(entry: CatalogEntry) -> Document:
    body = with_credentials(entry.body, entry.credentials)
    references = secret_references(body, _USE_A_SECRET) if entry.kind not in RESTRICTING_KINDS else ()
    return Document(entry.kind, entry.name, body, id=entry.id, findings=tuple(references))


def _with_problems(entry: CatalogEntry, problems: Sequence[Problem]) -> CatalogEntry:
    def said(severity: str) -> list[str]:
        return [
            without_values(each.message, entry.credentials) for each in problems if each.severity == severity
        ]

    entry = replace(entry, warnings=(*entry.warnings, *said("warning")))
    first = next((each for each in problems if each.severity == "error"), None)
    if first is None or entry.broken:
        return entry
    readiness = Readiness(first.reason, "; ".join(said("error")), first.path)
    if entry.kind not in RESTRICTING_KINDS:
        return entry.left_out(readiness)
    if entry.kind == "authService":
        return entry.as_broken(readiness)
    # Pods check less than the operator does, so the body itself must be invalid.
    body = with_refused_rules(entry.body, [each for each in problems if each.severity == "error"])
    return replace(entry, body=body, digest=keyed_digest("", entry.digest, body)).as_broken(readiness)


def after_sources(entries: Mapping[str, CatalogEntry]) -> dict[str, CatalogEntry]:
    """Leave out what runs on a Source that is left out, and blame the Source unless the fault is its own."""
    result = dict(entries)
    for entry in entries.values():
        source = entries.get(entry.source or "")
        if source and source.problem and not (entry.problem and entry.problem.stalled):
            result[entry.id] = entry.left_out(blocked_by_source(source.id, source.problem))
    return result


def blocked_by_source(source_id: str, cause: Readiness) -> Readiness:
    reason = PENDING if cause.reason == PENDING else SOURCE_NOT_READY
    return Readiness(reason, f"{source_id.replace('/', ' ')} is not ready: {cause.message}", ("source",))


@dataclass(frozen=True, slots=True)
class PackedCatalog:
    entries: Mapping[str, CatalogEntry]
    catalog: RenderedCatalog
    credentials: RenderedCredentials = field(repr=False)
    key: str
    content: bytes = field(repr=False)
    """The encoded catalog, which the ConfigMap holds under `key`."""

    @property
    def fits(self) -> bool:
        stored = max(len(self.content), len(msgspec.json.encode(self.credentials)))
        return stored <= MAX_STORED_BYTES and len(msgspec.json.encode(self.catalog)) <= MAX_UNZIPPED_BYTES


def pack(
    entries: Mapping[str, CatalogEntry], pinned: Collection[str], data_roots: Sequence[str], seed: str
) -> PackedCatalog:
    """`entries` are oldest first. What restricts access, and the ids in `pinned`, are never left out."""
    whole = _package(entries, data_roots, seed)
    if whole.fits:
        return whole
    shipped = [each for each in entries.values() if each.shipped and each.kind not in RESTRICTING_KINDS]
    # A Source is as old as its oldest Tool, which cannot be served without it.
    ranked = list(
        dict.fromkeys(id for each in shipped for id in (each.source, each.id) if id and id not in pinned)
    )

    def keeping(count: int) -> PackedCatalog:
        dropped = {id: entries[id].left_out(_TOO_LARGE) for id in ranked[count:]}
        return _package(after_sources({**entries, **dropped}), data_roots, seed)

    first_too_many = bisect.bisect_left(range(len(ranked)), True, key=lambda count: not keeping(count).fits)
    return keeping(max(first_too_many - 1, 0))


def _package(entries: Mapping[str, CatalogEntry], data_roots: Sequence[str], seed: str) -> PackedCatalog:
    toolsets = {
        id: with_served_members(each, entries) for id, each in entries.items() if each.kind == "group"
    }
    entries = {**entries, **toolsets}
    shipped = sorted(
        (each for each in entries.values() if each.shipped),
        key=lambda each: (each.owner.metadata.creation_timestamp, each.id),
    )
    values = {each.id: each.credentials for each in shipped if each.credentials}
    credentials = RenderedCredentials(keyed_digest(seed, values), values)
    digests = [(each.id, each.digest) for each in shipped]
    catalog = RenderedCatalog(
        revision=keyed_digest("", digests, data_roots, credentials.revision),
        credentials_revision=credentials.revision,
        data_roots=data_roots,
        documents=[RenderedDocument(e.id, e.digest, e.kind, dict(e.body)) for e in shipped],
        last_good={e.id: _stored(e.last_good, e.digest) for e in shipped if e.last_good} or msgspec.UNSET,
    )
    return PackedCatalog(entries, catalog, credentials, *encode_catalog(catalog))


def _stored(version: GoodVersion, shipped_digest: str) -> GoodVersion:
    """It is no part of the revision: a pod needs it only with an edit, which brings a new one."""
    return msgspec.structs.replace(version, body=None) if version.digest == shipped_digest else version


def with_last_good(
    judged: dict[str, CatalogEntry], versions: Mapping[str, GoodVersion], sandbox: Sandbox, checked: Catalog
) -> dict[str, CatalogEntry]:
    """An invalid Tool keeps its problem, and ships as its last good version if that still passes."""
    entries = judged | {
        id: replace(judged[id], last_good=each)
        for id, each in versions.items()
        if id in judged and not has_code_in_secret(judged[id])
    }
    kept = {
        id: replace(entry, body=good.body, digest=good.digest, shipped=True)
        for id, entry in entries.items()
        if (good := entry.last_good) and good.body and entry.problem and entry.problem.reason == INVALID
        if may_stand_in(good.body, entry.body)
    }
    if not kept:
        return entries
    tried = entries | {id: replace(each, problem=None) for id, each in kept.items()}
    again, _ = check_entries(list(tried.values()), sandbox, checked)
    return entries | {id: each for id, each in kept.items() if again[id].shipped}
