"""An OpenAPI document: its references, and each schema as the nearest parameter that takes all it allows.

What an object nests passes as a map.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from toolbox_mcp.facade.files import YamlError, parse_yaml, read_text
from toolbox_mcp.plugin.errors import ToolboxError

Node = Mapping[str, Any]

_MAX_REFERENCE_HOPS = 32

_TYPES = {"number": "float", "object": "map"} | {
    name: name for name in ("string", "integer", "boolean", "array")
}
_VALUE_TYPES = {str: "string", int: "integer", float: "float", bool: "boolean", list: "array", dict: "map"}
_IN_WORDS = {"float": "number", "map": "object"}
_ANY = frozenset(_TYPES.values())
_MAX_DEPTH = 8
_MAX_PARTS = 512
_LONGEST_TEXT = 1000
_MOST_FIELDS_NAMED = 30


class Unsupported(ToolboxError):
    """Says why an operation, or the whole document, cannot be imported."""


class Description:
    def __init__(self, root: Any) -> None:
        if not isinstance(root, dict) or not str(root.get("openapi")).startswith(("3.0", "3.1")):
            is_swagger = isinstance(root, dict) and "swagger" in root
            advice = "; convert Swagger 2.0 to OpenAPI 3 first" if is_swagger else ""
            raise Unsupported(f"is not an OpenAPI 3.0 or 3.1 document{advice}")
        self.root: Node = root

    @classmethod
    def read(cls, path: Path) -> "Description":
        """Raises YamlError and Unsupported."""
        text = read_text(path)
        if path.suffix.lower() != ".json":
            return cls(next((each.value for each in parse_yaml(text)), None))
        try:
            return cls(msgspec.json.decode(text))
        except (msgspec.DecodeError, RecursionError) as error:
            raise YamlError(f"is not valid JSON: {error}") from None

    def resolve(self, node: Any) -> Node:
        """The node that a `$ref` leads to, under any fields that stand beside it."""
        beside: dict[str, Any] = {}
        for _ in range(_MAX_REFERENCE_HOPS):
            if not isinstance(node, dict):
                return beside
            beside = {key: value for key, value in node.items() if key != "$ref"} | beside
            if "$ref" not in node:
                return beside
            node = self._at(str(node["$ref"]))
        raise Unsupported("has references that go round in a circle")

    def _at(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise Unsupported(f"refers to another file ({reference}); bundle the document into one first")
        node: Any = self.root
        try:
            for step in unquote(reference[2:]).split("/"):
                node = node[
                    int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")
                ]
        except (LookupError, TypeError, ValueError):
            raise Unsupported(f"refers to {reference}, which does not exist") from None
        return node


@dataclass(slots=True)
class Shape:
    """A schema with its references, `allOf`, `oneOf` and `anyOf` worked in."""

    keywords: dict[str, Any] = field(default_factory=dict)
    types: frozenset[str] = _ANY
    nullable: bool = False
    properties: dict[str, Any] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    is_open: bool = False
    """It says that an object may have fields besides `properties`."""

    @property
    def type(self) -> str:
        types = self.types - {"integer"} if "float" in self.types else self.types
        return next(iter(types)) if len(types) == 1 else "any"

    @property
    def names_object(self) -> bool:
        """Also as one choice among others."""
        return bool(self.properties) or ("map" in self.types and self.types != _ANY)


def shape_of(api: Description, schema: Any) -> Shape:
    parts = itertools.count(1)

    def read(schema: Any, depth: int) -> Shape:
        if next(parts) > _MAX_PARTS or depth > 4 * _MAX_DEPTH:
            raise Unsupported("has a schema that is made of itself")
        node = api.resolve(schema)
        shape = _own_shape(node)
        for part in node.get("allOf") or ():
            _narrow(shape, read(part, depth + 1))
        for key in ("oneOf", "anyOf"):
            if choices := [read(each, depth + 1) for each in node.get(key) or ()]:
                _narrow(shape, _either(choices))
        return shape

    return read(schema, 0)


def _own_shape(node: Node) -> Shape:
    declared = node.get("type")
    names = declared if isinstance(declared, list) else [declared] if declared else []
    listed = node.get("enum") or ([node["const"]] if "const" in node else [])
    if names:
        types = {_TYPES[name] for name in names if name != "null"}
    elif listed:
        types = {_VALUE_TYPES[type(each)] for each in listed if each is not None}
    else:
        types = {"map"} if "properties" in node else {"array"} if "items" in node else set(_ANY)
    required = node.get("required")
    return Shape(
        dict(node) | ({"enum": listed} if listed else {}),
        frozenset(types | ({"integer"} if "float" in types else set())),
        node.get("nullable") is True or "null" in names or (not names and None in listed),
        dict(node.get("properties") or {}),
        set(required if isinstance(required, list) else ()),
        node.get("additionalProperties", False) is not False or "patternProperties" in node,
    )


def _narrow(shape: Shape, part: Shape) -> None:
    shape.nullable |= part.nullable and shape.types == _ANY
    shape.keywords = part.keywords | shape.keywords
    shape.types &= part.types
    shape.required |= part.required
    shape.is_open |= part.is_open
    for name, schema in part.properties.items():
        known = shape.properties.get(name)
        shape.properties[name] = schema if known is None else {"allOf": [known, schema]}


def _either(choices: Sequence[Shape]) -> Shape:
    nullable = any(each.nullable for each in choices)
    valued = [each for each in choices if each.types] or choices
    if len(valued) == 1:
        valued[0].nullable = nullable
        return valued[0]
    fields: dict[str, list[Any]] = {}
    for each in valued:
        for name, schema in each.properties.items():
            fields.setdefault(name, []).append(schema)
    keywords: dict[str, Any] = {
        "items": {"anyOf": [e.keywords.get("items", {}) for e in valued if "array" in e.types]}
    }
    if all("enum" in each.keywords for each in valued):
        keywords["enum"] = [value for each in valued for value in each.keywords["enum"]]
    return Shape(
        keywords,
        frozenset().union(*(each.types for each in valued)),
        nullable,
        {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in fields.items()},
        set.intersection(*(each.required for each in valued)),
        any(each.is_open for each in valued),
    )


def parameter(api: Description, name: str, shape: Shape, description: Any, required: bool) -> dict[str, Any]:
    """A default is only described: the API applies its own, and sending it could overwrite a value."""
    keywords = shape.keywords
    if keywords.get("format") == "binary":
        raise Unsupported(f"takes a file as {name}")
    text = prose(description or keywords.get("description") or keywords.get("title") or name)
    if shape.type == "any" and shape.types and shape.types != _ANY:
        text += f" One of: {', '.join(sorted(_IN_WORDS.get(each, each) for each in shape.types))}."
    if fields := shape.properties or shape_of(api, keywords.get("items")).properties:
        text += f" Fields: {', '.join(list(fields)[:_MOST_FIELDS_NAMED])}."
    if isinstance(keywords.get("default"), str | int | float):
        text += f" Default: {keywords['default']}."
    named = {"name": name, "type": shape.type, "description": text}
    return named | _rules(api, shape, 0) | ({} if required else {"required": False})


def prose(text: Any) -> str:
    words = " ".join(str(text).split())
    return words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT].rpartition(' ')[0]} …"


def _rules(api: Description, shape: Shape, depth: int) -> dict[str, Any]:
    # A typed element cannot be null.
    kind = "any" if depth and (shape.nullable or depth > _MAX_DEPTH) else shape.type
    rules: dict[str, Any] = {"type": kind}
    if kind == "array":
        rules["items"] = _rules(api, shape_of(api, shape.keywords.get("items")), depth + 1)
    elif kind not in ("map", "any") and (choices := shape.keywords.get("enum")):
        rules["allowedValues"] = list(dict.fromkeys(_literal(each) for each in choices if each is not None))
    if kind in ("integer", "float"):
        bounds = {"minValue": shape.keywords.get("minimum"), "maxValue": shape.keywords.get("maximum")}
        rules |= {key: value for key, value in bounds.items() if value is not None}
    return rules


def _literal(choice: Any) -> Any:
    """An allowed value is also a pattern. A dot is left, so that `v1.2` stays readable."""
    return re.sub(r"[\\^$*+?()\[\]{}|]", r"\\\g<0>", choice) if isinstance(choice, str) else choice
