"""Keeps known secrets out of messages that a driver or a backend wrote."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec
from pydantic import BaseModel, SecretStr

# Blanking every "a" would ruin a message and hide nothing.
_SHORTEST_CREDENTIAL = 4
# An API that was sent "Bearer abc" quotes only "abc".
_AFTER_SCHEME = re.compile(r"[\w-]+ +(\S{8,})\s*")


def credentials_in(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        if len(secret := value.get_secret_value()) >= _SHORTEST_CREDENTIAL:
            yield secret
        if token := _AFTER_SCHEME.fullmatch(secret):
            yield token[1]
    elif isinstance(value, BaseModel):
        yield from credentials_in(vars(value))
    elif isinstance(value, Mapping | tuple | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from credentials_in(each)


def texts_in(value: Any) -> Iterator[str]:
    """Each string and number in a JSON value."""
    if isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(each)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def redacted(text: str, secrets: Iterable[str]) -> str:
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
    found = sorted((spelling for spelling in spellings if spelling in text), key=len, reverse=True)
    # In one pass, or a short secret would be found again inside each mark.
    return re.sub("|".join(map(re.escape, found)), "[redacted]", text) if found else text


def _spellings(secret: str) -> tuple[str, ...]:
    """As it is, and as an error might quote it from SQL, JSON or a URL."""
    data = secret.encode(errors="replace")
    in_json = msgspec.json.encode(data.decode()).decode()[1:-1]
    in_sql = secret.replace("'", "''"), secret.replace('"', '""')
    return secret, *in_sql, in_json, quote(data, ":@"), quote_plus(data)
