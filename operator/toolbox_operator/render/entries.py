"""One definition on its way into a Toolbox's catalog, and reading an object's spec into one."""

import hashlib
import hmac
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel

from toolbox_mcp.facade.catalog import (
    MAX_DEPTH,
    Credential,
    FieldPath,
    GoodVersion,
    InvalidDefinition,
    dotted,
    parse,
)
from toolbox_operator.api.crds import Schema, spec_schema
from toolbox_operator.api.names import LAST_APPLIED_ANNOTATION
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import INVALID, NotReady, Readiness

ModelT = TypeVar("ModelT", bound=BaseModel)

_SET_ELSEWHERE = {
    "name": "spec.name",
    "kind": "spec.type",
    "type": "spec.type",
    "source": "spec.source",
    "labels": "metadata.labels",
    "password": "a Secret, with credentials.secretRef or configFrom",
}


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    id: str
    """The object's `Kind/name`. A definition that an object only brings along adds `#` and its own name."""
    kind: str
    """As in a tools.yaml."""
    owner: Object
    body: Mapping[str, Any] = field(default_factory=dict)
    credentials: tuple[Credential, ...] = ()
    source: str | None = None
    """The id of the Source that it runs on."""
    members: tuple[str, ...] = ()
    """The ids of a Toolset's members, served or not."""
    problem: Readiness | None = None
    warnings: tuple[str, ...] = ()
    shipped: bool = True
    """It goes into the catalog. What restricts access does so even with a problem."""
    broken: bool = False
    """It ships invalid, so the server refuses whatever it covers."""
    digest: str = ""
    last_good: GoodVersion | None = None
    """For a Tool in a Toolbox with `keepLastGood`."""
    literals: tuple[Credential, ...] = ()
    """Those of its credentials that the spec writes out."""

    @property
    def name(self) -> str:
        return str(self.body.get("name", ""))

    def left_out(self, problem: Readiness) -> "CatalogEntry":
        return replace(self, problem=problem, shipped=False)

    def as_broken(self, problem: Readiness) -> "CatalogEntry":
        told = replace(problem, message=f"{problem.message}. Until it is mended, what it covers is refused")
        return replace(self, problem=told, broken=True)

    def mark_invalid(self, problem: Readiness) -> "CatalogEntry":
        """Broken by a fault that the server cannot see, so it gets a field that the server refuses."""
        return replace(self, body={**self.body, "refusedByOperator": True}).as_broken(problem)

    def with_digest(self, seed: str) -> "CatalogEntry":
        """The digest is keyed, because it covers the credentials."""
        return replace(
            self, digest=keyed_digest(seed if self.credentials else "", self.body, self.credentials)
        )


def keyed_digest(key: str, *content: Any) -> str:
    encoded = msgspec.json.encode(content, order="deterministic")
    return hmac.new(key.encode(), encoded, hashlib.sha256).hexdigest()[:20]


def spec_of(model: type[ModelT], target: Object) -> ModelT:
    """Raises NotReady."""
    if blank := blank_restriction(target):
        raise NotReady(blank.reason, blank.message, *blank.path)
    return parse_spec(model, target.spec)


def parse_spec(model: type[ModelT], spec: Mapping[str, Any]) -> ModelT:
    if _is_too_deep(spec):
        raise NotReady(INVALID, f"the spec is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        return parse(model, spec)
    except InvalidDefinition as error:
        message = "; ".join(finding.message for finding in error.findings)
        raise NotReady(INVALID, message, *error.findings[0].path) from None


def _is_too_deep(spec: Mapping[str, Any]) -> bool:
    level: list[Any] = [[spec]]
    for _ in range(MAX_DEPTH + 1):
        inner = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return False
    return True


def body_of(target: Object, *, without: Collection[str] = ()) -> dict[str, Any]:
    """The spec as a tools.yaml document. It is copied as written, so that the server's defaults apply."""
    body = {"name": target.name} | {
        key: value
        for key, value in target.spec.items()
        if value is not None and key not in (*without, "config")
    }
    further = target.spec.get("config") or {}
    for key in further:
        if key in body or key in without or key in _SET_ELSEWHERE:
            place = _SET_ELSEWHERE.get(key, f"spec.{key}")
            raise NotReady(INVALID, f"config cannot hold {key}; it belongs in {place}", "config", key)
    return body | further


def blank_restriction(target: Object) -> Readiness | None:
    """One that was left blank, such as `authRequired:` with nothing after it."""
    path = next(_blanks(target.spec, _last_applied(target), spec_schema(target.kind), ()), None)
    if path is None:
        return None
    return Readiness(INVALID, f"{dotted(path)} is blank; give it a value, or remove the key", path)


def _last_applied(target: Object) -> Any:
    """`kubectl apply` drops blank keys before it sends an object, but its annotation still has them."""
    text = target.metadata.annotations.get(LAST_APPLIED_ANNOTATION, "")
    try:
        return json.loads(text)["spec"] if ":null" in text else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _blanks(stored: Any, applied: Any, schema: Schema, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(stored, list) and "items" in schema:
        is_same_list = isinstance(applied, list) and len(applied) == len(stored)
        for index, item in enumerate(stored):
            yield from _blanks(
                item, applied[index] if is_same_list else None, schema["items"], (*path, index)
            )
    elif isinstance(stored, dict):
        written = applied if isinstance(applied, dict) else {}
        for key, value in ({key: None for key in written if written[key] is None} | stored).items():
            field = schema.get("properties", {}).get(key, {})
            if value is None and field.get("nullable"):
                yield (*path, key)
            elif field:
                yield from _blanks(value, written.get(key), field, (*path, key))
