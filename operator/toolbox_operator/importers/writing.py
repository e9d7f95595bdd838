"""Definitions as manifests that the API server takes, in YAML that kubectl reads as it was meant.

A tools.yaml may quote a port or leave a key blank; a manifest may not.
"""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from toolbox_mcp.plugin.model import as_text
from toolbox_operator.api.crds import PlainDumper, Schema, spec_schema

_READERS: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(int | float),
    "boolean": TypeAdapter(bool),
}

# kubectl reads these as booleans and numbers, though PyYAML does not.
_NEEDS_QUOTES = re.compile(r"[yYnN]|[-+.]?[0-9][0-9a-fA-FxXoO_.+-]*")


def fitted(kind: str, body: Mapping[str, Any], modelled: Collection[str] | None = None) -> dict[str, Any]:
    """The spec. Fields that the CRD lacks, or that are not among `modelled`, go under `config`."""
    schema = spec_schema(kind)
    known = schema["properties"].keys() if modelled is None else modelled
    given = _without_blanks(body, schema["properties"])
    if "config" not in schema["properties"]:
        known = given.keys()
    spec: dict[str, Any] = _typed({key: value for key, value in given.items() if key in known}, schema)
    further = {key: value for key, value in given.items() if key not in known}
    return spec | {"config": further} if further else spec


def _without_blanks(fields: Mapping[str, Any], schemas: Mapping[str, Schema]) -> dict[str, Any]:
    """A blank restriction stays, so that the object is as invalid as the definition was."""
    return {
        key: value
        for key, value in fields.items()
        if value is not None or schemas.get(key, {}).get("nullable")
    }


def _typed(value: Any, schema: Schema) -> Any:
    if value is None:
        return None
    if isinstance(value, dict) and ("properties" in schema or "additionalProperties" in schema):
        inner, other = schema.get("properties", {}), schema.get("additionalProperties", {})
        return {
            key: _typed(each, inner.get(key, other)) for key, each in _without_blanks(value, inner).items()
        }
    if isinstance(value, list) and "items" in schema:
        return [_typed(each, schema["items"]) for each in value]
    if schema.get("type") == "string":
        text = as_text(value)
        return next((choice for choice in schema.get("enum", ()) if choice == str(text).upper()), text)
    if isinstance(value, str) and schema.get("type") in _READERS:
        with contextlib.suppress(ValidationError):
            return _READERS[schema["type"]].validate_python(value)
    return value


class _Dumper(yaml.CSafeDumper):
    """libyaml's, since an import may print thousands of objects."""

    ignore_aliases = PlainDumper.ignore_aliases

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else "'" if _NEEDS_QUOTES.fullmatch(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _Dumper.represent_text)


class _EscapingDumper(_Dumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        node = super().represent_text(text)
        node.style = '"' if "${" in text else node.style
        return node


_EscapingDumper.add_representer(str, _EscapingDumper.represent_text)


def as_yaml(manifests: Iterable[Mapping[str, Any]], *, without_variables: bool = False) -> str:
    """`without_variables` spells each `${` with an escape, so that nothing takes it for a variable."""
    dumper = _EscapingDumper if without_variables else _Dumper
    text = yaml.dump_all(manifests, Dumper=dumper, sort_keys=False, allow_unicode=True, width=110)
    return text.replace("${", r"\x24{") if without_variables else text
