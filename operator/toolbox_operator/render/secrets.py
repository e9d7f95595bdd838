"""The only way from an object to the value of a Secret or ConfigMap.

`SecretResolver` enforces their labels. What it reads becomes credentials, which travel apart from the catalog
and which a pod merges into a definition.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolbox_mcp.facade.catalog import Credential, FieldPath, with_credentials
from toolbox_mcp.facade.secrets import code_holds_credential, is_credential, leaves, redacted
from toolbox_operator.api import names
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import INVALID, MISSING_SECRET, NOT_ALLOWED, NotReady
from toolbox_operator.api.references import FieldFromSecret
from toolbox_operator.render.entries import CatalogEntry, keyed_digest

FOR_AUTHORS = "source"
FOR_ADMINS = "toolbox"
FOR_LOGINS = "admin"
_CA_ONLY = "ca"
_CA_KEY = "ca.crt"

_URL = "https://stand-in.invalid"
_STAND_INS = {"port": "1", "baseUrl": _URL, "url": _URL, "endpoint": _URL, "authorizationServer": _URL}
_NO_STAND_IN = ("ca", "cert", "key", "mode", "sslmode", "serviceAccountKey")
"""Optional fields that any made-up value would make invalid."""
_FIELDS_WITH_CREDENTIALS: Mapping[str, Collection[str] | None] = {
    "source": None,
    "embeddingModel": None,
    "tool": ("headers",),
    "settings": ("screening", "sharedState", "telemetry"),
}
"""By kind of definition. None is any field."""
_CODE_FIELDS = ("path", "requestBody", "statement")
_HOLD_STATEMENTS = ("steps", "confirm", "approval")


class SecretResolver:
    """With `stand_ins`, what is not there is assumed to exist, and `read` gives None for any Secret."""

    def __init__(self, objects: Iterable[Object], stand_ins: bool = False) -> None:
        self._objects = {each.id: each for each in objects if each.kind in ("Secret", "ConfigMap")}
        self.stand_ins = stand_ins

    def find(self, name: str, purpose: str, kind: str = "Secret", key: str | None = None) -> Object | None:
        """The object, if its label allows `purpose`. The operator cannot tell unlabelled from absent."""
        found = self._objects.get(f"{kind}/{name}")
        if found is None and self.stand_ins:
            return None
        label = found.labels.get(names.CREDENTIALS_LABEL) if found else None
        if found is None or label is None:
            value = _CA_ONLY if key == _CA_KEY else purpose
            command = f"kubectl label {kind.lower()} {name} {names.CREDENTIALS_LABEL}={value}"
            raise NotReady(
                MISSING_SECRET, f"{kind} {name} does not exist or has no label; if it exists: {command}"
            )
        if label == names.OWN_CREDENTIALS or found.labels.get(names.MANAGED_BY_LABEL) == names.OPERATOR:
            raise NotReady(NOT_ALLOWED, f"{kind} {name} is the operator's own, which no object may use")
        if label == _CA_ONLY and key != _CA_KEY:
            raise NotReady(
                MISSING_SECRET, f"{kind} {name} is labelled {_CA_ONLY}, so only {_CA_KEY} can be read"
            )
        if label not in (purpose, _CA_ONLY):
            needed = f"{names.CREDENTIALS_LABEL}={purpose}"
            raise NotReady(
                MISSING_SECRET, f"{kind} {name} is labelled {label}; this field needs one with {needed}"
            )
        return found

    def read(self, name: str, key: str, purpose: str, kind: str = "Secret") -> str | None:
        found = self.find(name, purpose, kind, key)
        if found is None:
            return None
        value = text_of(found, key)
        return None if self.stand_ins and kind == "Secret" else value

    def login_record(self, source: Object) -> dict[str, str]:
        """What the operator keeps of the Source's managed login. Empty until it has made one."""
        record = self._objects.get(f"Secret/{names.LOGIN_SECRET_PREFIX}{source.name}")
        return (
            {key: text_of(record, key) for key in record.data} if record and is_login_record(record) else {}
        )

    def read_all(self, name: str, purpose: str) -> Mapping[str, str | None]:
        found = self.find(name, purpose)
        return {key: self.read(name, key, purpose) for key in sorted(found.data if found else ())}


def text_of(holder: Object, key: str) -> str:
    try:
        return holder.text(key)
    except KeyError:
        keys = ", ".join(sorted(holder.data)) or "none"
        raise NotReady(
            MISSING_SECRET, f"{holder.kind} {holder.name} has no key {key}; it has {keys}"
        ) from None
    except ValueError:
        raise NotReady(
            MISSING_SECRET, f"the key {key} of {holder.kind} {holder.name} is not UTF-8 text"
        ) from None


def is_login_record(secret: Object) -> bool:
    is_own = secret.labels.get(names.MANAGED_BY_LABEL) == names.OPERATOR
    return is_own and secret.kind == "Secret" and secret.name.startswith(names.LOGIN_SECRET_PREFIX)


def credential(path: FieldPath, value: str | None) -> list[Credential]:
    """None is a value that is not at hand offline."""
    if value is not None:
        return [Credential(path, value)]
    return [] if path[-1] in _NO_STAND_IN else [Credential(path, _STAND_INS.get(str(path[-1]), "stand-in"))]


def from_secrets(
    references: Sequence[FieldFromSecret],
    body: Mapping[str, Any],
    resolver: SecretResolver,
    purpose: str,
    only_under: Collection[str] = (),
) -> Iterator[Credential]:
    """Resolve a `configFrom`. What an object is and is called must be readable in its spec."""
    taken: list[Credential] = []
    for index, reference in enumerate(references):
        path = _steps(reference.path, body)
        if path[0] in ("kind", "name", "type") or (only_under and path[0] not in only_under):
            raise NotReady(INVALID, f"configFrom cannot set {reference.path}", "configFrom", index, "path")
        try:
            with_credentials(body, [*taken, Credential(path, "")])
        except (LookupError, TypeError):
            message = f"configFrom: the spec has no place for {reference.path}; a list must have that element"
            raise NotReady(INVALID, message, "configFrom", index, "path") from None
        taken.append(Credential(path, ""))
        secret = reference.secret_key_ref
        yield from credential(path, resolver.read(secret.name, secret.key, purpose))


def _steps(path: str, body: Any) -> FieldPath:
    """`a.0.b` or `a[0].b`. Digits are an index where the body has a list, and otherwise a key."""
    steps: list[str | int] = []
    for part in re.split(r"(?<!\\)\.", re.sub(r"\[([0-9]+)\]", r".\1", path)):
        key = part.replace("\\.", ".")
        if isinstance(body, list) and key.isascii() and key.isdigit():
            steps.append(int(key))
            body = body[int(key)] if int(key) < len(body) else None
        else:
            steps.append(key)
            body = body.get(key) if isinstance(body, dict) else None
    return tuple(steps)


def without_values(message: str, credentials: Sequence[Credential]) -> str:
    """Whatever came from a Secret stays out of a status, even a host."""
    return redacted(message, (str(each.value) for each in credentials))


def with_literals_moved(entry: CatalogEntry, seed: str) -> CatalogEntry:
    """The entry with the credentials that its spec writes out on their way to the Secret, like the others."""
    moved = tuple(Credential(path, value) for path, value in _literals(entry.kind, entry.body))
    if not moved:
        return entry
    # A digest takes each one's place, so that `keepLastGood` sees an edit of it.
    digests = [Credential(each.path, keyed_digest(seed, each.value)) for each in moved]
    body = with_credentials(entry.body, digests)
    # configFrom comes last, because it replaces what the spec says.
    return replace(entry, body=body, credentials=(*moved, *entry.credentials), literals=moved, digest="")


def _literals(kind: str, body: Mapping[str, Any]) -> Iterator[tuple[FieldPath, Any]]:
    fields = _FIELDS_WITH_CREDENTIALS.get(kind, ())
    for path, value in leaves({key: body[key] for key in body if fields is None or key in fields}):
        is_value = type(value) in (str, int) and value != "" and path[0] not in ("name", "type", "labels")
        if is_value and is_credential(path, str(value), str(body.get("type"))):
            yield path, value
    for key in _CODE_FIELDS if kind == "tool" else ():
        if isinstance(body.get(key), str) and code_holds_credential(key, body[key]):
            yield (key,), body[key]
    for path, value in leaves({key: body[key] for key in _HOLD_STATEMENTS if key in body}):
        if path[-1:] == ("statement",) and code_holds_credential("statement", str(value)):
            yield path, value


def has_code_in_secret(entry: CatalogEntry) -> bool:
    """Then its body is not a whole version: another edit's request or statement would be merged into it."""
    return any(each.path[0] in (*_CODE_FIELDS, *_HOLD_STATEMENTS) for each in entry.literals)
