"""Fits a definition to a CRD. A tools.yaml may quote a port or leave a key blank; the API server may not."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from toolbox_mcp.plugin.model import as_text
from toolbox_operator.api.definitions import spec_schema
from toolbox_operator.api.structural import Schema

_READERS: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(int | float),
    "boolean": TypeAdapter(bool),
}


def fitted(kind: str, body: Mapping[str, Any], modelled: Collection[str] | None = None) -> dict[str, Any]:
    """The spec. Fields that the CRD lacks, or that are not among `modelled`, go under `config`."""
    schema = spec_schema(kind)
    known = schema["properties"].keys() if modelled is None else modelled
    given = {key: value for key, value in body.items() if value is not None}
    if "config" not in schema["properties"]:
        known = given.keys()
    spec: dict[str, Any] = _typed({key: value for key, value in given.items() if key in known}, schema)
    further = {key: value for key, value in given.items() if key not in known}
    return spec | {"config": further} if further else spec


def _typed(value: Any, schema: Schema) -> Any:
    if isinstance(value, dict) and ("properties" in schema or "additionalProperties" in schema):
        inner, other = schema.get("properties", {}), schema.get("additionalProperties", {})
        return {key: _typed(each, inner.get(key, other)) for key, each in value.items() if each is not None}
    if isinstance(value, list) and "items" in schema:
        return [_typed(each, schema["items"]) for each in value]
    if schema.get("type") == "string":
        text = as_text(value)
        return next((choice for choice in schema.get("enum", ()) if choice == str(text).upper()), text)
    if isinstance(value, str) and schema.get("type") in _READERS:
        with contextlib.suppress(ValidationError):
            return _READERS[schema["type"]].validate_python(value)
    return value
