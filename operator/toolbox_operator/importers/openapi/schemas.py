"""A JSON Schema as the nearest parameter that takes all it allows. What an object nests passes as a map."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from toolbox_operator.importers.openapi.description import Description, Node, Unsupported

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
