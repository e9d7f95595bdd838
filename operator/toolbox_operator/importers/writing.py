"""Definitions as manifests: names that the API server takes, and YAML that kubectl reads as it was meant."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from toolbox_mcp.facade.catalog import Document
from toolbox_mcp.plugin.model import as_text
from toolbox_operator.api.crds import PlainDumper, Schema, spec_schema
from toolbox_operator.api.kinds import OWN_KINDS, TOOLBOX

_READERS: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(int | float),
    "boolean": TypeAdapter(bool),
}

# kubectl reads these as booleans and numbers, though PyYAML does not.
_NEEDS_QUOTES = re.compile(r"[yYnN]|[-+.]?[0-9][0-9a-fA-FxXoO_.+-]*")

KIND_BY_DEFINITION = {
    document: kind for kind in OWN_KINDS if kind is not TOOLBOX for document in kind.documents
}
"""The Toolbox is named by the user, and not after the settings that it holds."""
_LONGEST = 58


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


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_text(text))


class _EscapingDumper(_Dumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        node = super().represent_text(text)
        node.style = '"' if "${" in text else node.style
        return node


def as_yaml(manifests: Iterable[Mapping[str, Any]], *, without_variables: bool = False) -> str:
    """`without_variables` spells each `${` with an escape, so that nothing takes it for a variable."""
    dumper = _EscapingDumper if without_variables else _Dumper
    text = yaml.dump_all(manifests, Dumper=dumper, sort_keys=False, allow_unicode=True, width=110)
    return text.replace("${", r"\x24{") if without_variables else text


def slug(name: str, fallback: str = "item") -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", plain).lower())
    return "-".join(words)[:_LONGEST].rstrip("-") or fallback


def unused(wanted: str, taken: Container[str], separator: str = "-") -> str:
    numbered = (f"{wanted}{separator}{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)


class ObjectNames:
    """A name that is already valid keeps itself, so `a-b` never loses its name to `a_b`."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._taken: dict[str, set[str]] = {}
        named = [each for each in documents if each.kind in KIND_BY_DEFINITION]
        for document in sorted(named, key=lambda each: slug(each.name) != each.name):
            kind = KIND_BY_DEFINITION[document.kind].name
            self._names[document.kind, document.name] = self.claim(kind, slug(document.name, kind.lower()))

    def claim(self, kind: str, wanted: str) -> str:
        taken = self._taken.setdefault(kind, set())
        taken.add(name := unused(wanted, taken))
        return name

    def of(self, kind: str, name: object) -> str:
        """A reference to nothing stays one, under a name that no other object has."""
        key = (kind, str(name))
        if key not in self._names:
            self._names[key] = self.claim(KIND_BY_DEFINITION[kind].name, slug(str(name)))
        return self._names[key]

    def by_own_name(self, kinds: Sequence[str]) -> dict[str, dict[str, str]]:
        return {
            KIND_BY_DEFINITION[wanted].name: {
                own: new for (kind, own), new in self._names.items() if kind == wanted
            }
            for wanted in kinds
        }
