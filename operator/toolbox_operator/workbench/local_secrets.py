"""Secrets for a preview, from the environment: the key `password` of `hotels-db` is HOTELS_DB_PASSWORD."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from toolbox_operator.api.kinds import AUTH_SERVICE, SECRET, TOOLBOX
from toolbox_operator.api.names import CREDENTIALS_LABEL
from toolbox_operator.api.objects import Metadata, Object, secret_data
from toolbox_operator.render.secrets import FOR_ADMINS, FOR_AUTHORS


class Need(NamedTuple):
    secret: str
    key: str
    label: str

    @property
    def variable(self) -> str:
        return re.sub(r"[^A-Z0-9]", "_", f"{self.secret}_{self.key}".upper())


def with_secrets(
    objects: Sequence[Object], environment: Mapping[str, str]
) -> tuple[list[Object], list[Need]]:
    """The objects, with variables in place of their Secrets' values; and the values that nothing supplies."""
    by_id = {each.id: each for each in objects}
    lacking = []
    for need in dict.fromkeys(need for each in objects for need in _needs(each)):
        secret = by_id.get(f"{SECRET.name}/{need.secret}")
        if need.variable in environment:
            metadata = Metadata(
                need.secret, objects[0].metadata.namespace, labels={CREDENTIALS_LABEL: need.label}
            )
            secret = secret or Object(metadata, SECRET.name)
            data = secret.data | secret_data({need.key: environment[need.variable]})
            by_id[secret.id] = msgspec.structs.replace(secret, data=data)
        elif secret is None or need.key not in secret.data:
            lacking.append(need)
    return list(by_id.values()), lacking


def _needs(target: Object) -> Iterator[Need]:
    label = FOR_ADMINS if target.kind in (TOOLBOX.name, AUTH_SERVICE.name) else FOR_AUTHORS
    for field, reference in _maps_in(target.spec):
        keys = {
            "secretKeyRef": [reference.get("key")],
            "caSecretRef": [reference.get("key", "ca.crt")],
            "certSecretRef": ["tls.crt", "tls.key"],
            "secretRef": [
                reference.get("passwordKey", "password"),
                *([] if "user" in target.spec else [reference.get("usernameKey", "username")]),
            ],
        }
        yield from (Need(str(reference.get("name")), str(key), label) for key in keys.get(field, ()))


def _maps_in(value: Any, field: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(value, dict):
        yield field, value
        for key, each in value.items():
            yield from _maps_in(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from _maps_in(each, field)
