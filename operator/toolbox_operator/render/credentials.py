"""Turns references to Secrets into the values that a pod merges into a definition."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from toolbox_mcp.catalog.problems import FieldPath
from toolbox_mcp.catalog.rendered import Credential, with_credentials
from toolbox_operator.api.references import FieldFromSecret
from toolbox_operator.render.secrets import Vault
from toolbox_operator.render.verdicts import Refusal

_URL = "https://stand-in.invalid"
_STAND_INS = {"port": "1", "baseUrl": _URL, "url": _URL, "endpoint": _URL, "authorizationServer": _URL}
_NO_STAND_IN = ("ca", "cert", "key", "mode", "sslmode", "serviceAccountKey")
"""Optional fields that any made-up value would make invalid."""


def credential(path: FieldPath, value: str | None) -> list[Credential]:
    """None is a value that is not at hand offline."""
    if value is not None:
        return [Credential(path, value)]
    return [] if path[-1] in _NO_STAND_IN else [Credential(path, _STAND_INS.get(str(path[-1]), "stand-in"))]


def from_secrets(
    references: Sequence[FieldFromSecret],
    body: Mapping[str, Any],
    vault: Vault,
    purpose: str,
    only_under: Collection[str] = (),
) -> Iterator[Credential]:
    """Resolve a `configFrom`. What an object is and is called must be readable in its spec."""
    taken: list[Credential] = []
    for index, reference in enumerate(references):
        path = _steps(reference.path, body)
        if path[0] in ("kind", "name", "type") or (only_under and path[0] not in only_under):
            raise Refusal("Invalid", f"configFrom cannot set {reference.path}", "configFrom", index, "path")
        try:
            with_credentials(body, [*taken, Credential(path, "")])
        except (LookupError, TypeError):
            message = f"configFrom: the spec has no place for {reference.path}; a list must have that element"
            raise Refusal("Invalid", message, "configFrom", index, "path") from None
        taken.append(Credential(path, ""))
        secret = reference.secret_key_ref
        yield from credential(path, vault.read(secret.name, secret.key, purpose))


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


def scrubbed(message: str, credentials: Sequence[Credential]) -> str:
    """Shorter values, such as a port, would garble the message and hide nothing."""
    for value in sorted((str(each.value) for each in credentials), key=len, reverse=True):
        if len(value) >= 4:
            message = message.replace(value, "***")
    return message
