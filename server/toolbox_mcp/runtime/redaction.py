"""Keeps known secrets out of messages that a driver or a backend wrote."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel, SecretStr

# Blanking every "a" would ruin a message and hide nothing.
_SHORTEST_CREDENTIAL = 4


def credentials_in(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        if len(secret := value.get_secret_value()) >= _SHORTEST_CREDENTIAL:
            yield secret
    elif isinstance(value, BaseModel):
        yield from credentials_in(vars(value))
    elif isinstance(value, Mapping | tuple | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from credentials_in(each)


def redacted(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text
