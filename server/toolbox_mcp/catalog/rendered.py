"""The catalog as the operator stores it: a ConfigMap's definitions, and a Secret's values for them.
Also the status that a pod reports back.

The two stored parts reach a pod separately. The catalog names the credentials that it was rendered with, so
a pod never pairs a new host with an old password.
"""

import copy
import gzip
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from toolbox_mcp.catalog.model import CatalogInput, Document
from toolbox_mcp.catalog.problems import UnreadableCatalog, file_problem
from toolbox_mcp.plugin import Sandbox

FORMAT_VERSION = 1
CATALOG_KEY = "catalog.json"
GZIPPED_CATALOG_KEY = "catalog.json.gz"
CREDENTIALS_KEY = "credentials.json"
GZIP_ABOVE_BYTES = 256 * 1024
DATA_FOLDER = Path("/data")
UNDECODABLE = (OSError, EOFError, ValueError, zlib.error, msgspec.DecodeError)


class RenderedDocument(msgspec.Struct, frozen=True):
    id: str
    digest: str
    kind: str
    body: dict[str, Any]


class GoodVersion(msgspec.Struct, frozen=True, omit_defaults=True):
    """The version of a tool that last worked, for `keepLastGood`."""

    uid: str
    generation: int
    digest: str
    body: dict[str, Any] | None = None
    """Left out of a catalog whose document is this version."""


class RenderedCatalog(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    format_version: int = FORMAT_VERSION
    revision: str
    credentials_revision: str
    data_roots: Sequence[str] = ()
    documents: Sequence[RenderedDocument]
    last_good: Mapping[str, GoodVersion] | msgspec.UnsetType = msgspec.UNSET


class Credential(msgspec.Struct, frozen=True):
    path: Sequence[str | int]
    value: Any

    def __repr__(self) -> str:
        return f"Credential({self.path})"


class RenderedCredentials(msgspec.Struct, frozen=True):
    revision: str
    values: Mapping[str, Sequence[Credential]]


class ColumnStatus(msgspec.Struct):
    name: str
    type: str


class StatementStatus(msgspec.Struct):
    reads: Sequence[str]
    writes: Sequence[str]
    columns: Sequence[ColumnStatus]


class DefinitionStatus(msgspec.Struct):
    digest: str
    state: Literal["ready", "pending", "failed"] = "ready"
    reason: str = ""
    message: str = ""
    warnings: list[str] = []
    login: str = ""
    touches: StatementStatus | msgspec.UnsetType = msgspec.UNSET
    kept: str | msgspec.UnsetType = msgspec.UNSET
    """The digest of the last good version, while that is served in this one's place and works."""
    omitted: bool | msgspec.UnsetType = msgspec.UNSET
    """A prebuilt tool that its database rejects, and that is therefore in no list."""


class ServerStatus(msgspec.Struct, rename="camel", kw_only=True):
    """What a pod says of the catalog that it serves. An older pod may answer a newer operator."""

    revision: str
    credentials_revision: str = ""
    objects: dict[str, DefinitionStatus]
    """By the operator's id, or else by `kind/name`."""


def encode_catalog(catalog: RenderedCatalog) -> tuple[str, bytes]:
    """The ConfigMap key and its content. The same catalog always gives the same bytes."""
    content = msgspec.json.encode(catalog)
    if len(content) <= GZIP_ABOVE_BYTES:
        return CATALOG_KEY, content
    return GZIPPED_CATALOG_KEY, gzip.compress(content, compresslevel=6, mtime=0)


def decode_catalog(key: str, content: bytes) -> RenderedCatalog:
    """Raises one of UNDECODABLE."""
    text = gzip.decompress(content) if key == GZIPPED_CATALOG_KEY else content
    return msgspec.json.decode(text, type=RenderedCatalog)


def with_credentials(body: Mapping[str, Any], credentials: Sequence[Credential]) -> Mapping[str, Any]:
    """A copy of the body with each value at its path. Raises LookupError or TypeError if it has no place."""
    if not credentials:
        return body
    merged = copy.deepcopy(dict(body))
    for credential in credentials:
        parent: Any = merged
        *steps, last = credential.path
        for step in steps:
            parent = parent.setdefault(step, {}) if isinstance(parent, dict) else parent[step]
        parent[last] = credential.value
    return merged


def input_of(catalog: RenderedCatalog, credentials: RenderedCredentials) -> CatalogInput:
    documents = [
        Document(
            each.kind,
            str(each.body.get("name", "")),
            with_credentials(each.body, credentials.values.get(each.id, ())),
            id=each.id,
            digest=each.digest,
        )
        for each in catalog.documents
    ]
    roots = tuple(map(Path, catalog.data_roots))
    sandbox = Sandbox(DATA_FOLDER, confined=True, data_roots=roots)
    last_good = {
        id: Document("tool", str(each.body.get("name", "")), body, id=id, digest=each.digest)
        for id, each in (catalog.last_good or {}).items()
        if each.body and (body := with_credentials(each.body, credentials.values.get(id, ())))
    }
    return CatalogInput(documents, sandbox, catalog.revision, credentials.revision, last_good)


def read_rendered(folder: Path) -> CatalogInput:
    """Raises UnreadableCatalog."""
    try:
        key = GZIPPED_CATALOG_KEY if (folder / GZIPPED_CATALOG_KEY).exists() else CATALOG_KEY
        catalog = decode_catalog(key, (folder / key).read_bytes())
        credentials = msgspec.json.decode((folder / CREDENTIALS_KEY).read_bytes(), type=RenderedCredentials)
        if catalog.format_version > FORMAT_VERSION:
            raise ValueError(
                f"it has format {catalog.format_version}, and this server reads {FORMAT_VERSION}"
            )
        if catalog.credentials_revision != credentials.revision:
            raise ValueError("its credentials have another revision; waiting for the two to match")
        return input_of(catalog, credentials)
    except (*UNDECODABLE, LookupError, TypeError) as error:
        raise UnreadableCatalog(
            file_problem(folder, f"the rendered catalog cannot be used: {error}")
        ) from None
