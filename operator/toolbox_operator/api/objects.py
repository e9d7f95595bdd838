"""A Kubernetes object of any kind, with only the parts that the operator reads."""

import base64
from collections.abc import Mapping
from typing import Any

import msgspec


class Owner(msgspec.Struct, frozen=True):
    kind: str
    name: str
    uid: str


class FieldManager(msgspec.Struct, frozen=True):
    manager: str = ""


class Metadata(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = "0"
    generation: int = 0
    creation_timestamp: str = ""
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    managed_fields: tuple[FieldManager, ...] = ()


class Object(msgspec.Struct, frozen=True, rename="camel"):
    metadata: Metadata
    kind: str = ""
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}
    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}

    def __repr__(self) -> str:
        return self.id

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def id(self) -> str:
        return f"{self.kind}/{self.metadata.name}"

    @property
    def labels(self) -> Mapping[str, str]:
        return self.metadata.labels

    @property
    def version(self) -> int:
        return int(self.metadata.resource_version)

    def text(self, key: str) -> str:
        """One value of a Secret or ConfigMap. Raises KeyError, or ValueError if it is not UTF-8."""
        return base64.b64decode(self.data[key]).decode() if self.kind == "Secret" else self.data[key]


def secret_data(values: Mapping[str, str]) -> dict[str, str]:
    return {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
