"""A JSON Schema as the nearest parameter. What is nested in an object passes through as a map."""

import re
from typing import Any

from toolbox_operator.importers.openapi.description import Description, Node, Unsupported

_TYPES = {"string": "string", "integer": "integer", "number": "float", "boolean": "boolean"}
_MAX_DEPTH = 8
_MAX_PARTS = 256
_LONGEST_TEXT = 1000
_MOST_FIELDS_NAMED = 30


def flattened(api: Description, schema: Any) -> Node:
    """One schema in place of `allOf`, or of a choice between something and null."""
    merged: dict[str, Any] = {"properties": {}, "required": []}
    parts = [schema]
    for count, part in enumerate(parts):
        if count > _MAX_PARTS:
            raise Unsupported("has a schema that is made of itself")
        node = api.resolve(part)
        choices = [each for each in node.get("anyOf") or node.get("oneOf") or () if each != {"type": "null"}]
        parts += [*(node.get("allOf") or ()), *(choices if len(choices) == 1 else ())]
        if len(choices) > 1:
            merged.setdefault("choices", choices)
        required = node.get("required")
        merged = dict(node) | merged
        merged["properties"] = dict(node.get("properties") or {}) | merged["properties"]
        merged["required"] = merged["required"] + (required if isinstance(required, list) else [])
    return merged


def type_of(api: Description, schema: Node, depth: int = 0) -> str:
    """Of several types the first is offered, since a parameter has one."""
    declared = schema.get("type")
    name = (
        next((each for each in declared if each != "null"), None) if isinstance(declared, list) else declared
    )
    if name in _TYPES:
        return _TYPES[str(name)]
    if name == "array" or "items" in schema:
        return "array"
    if name is None and schema.get("choices") and depth < _MAX_DEPTH:
        return type_of(api, flattened(api, schema["choices"][0]), depth + 1)
    return "map" if name == "object" or schema["properties"] else "string"


def parameter(api: Description, name: str, declared: Any, description: Any, required: bool) -> dict[str, Any]:
    """A default is only described: the API applies its own, and sending it could overwrite a value."""
    schema = flattened(api, declared)
    if schema.get("format") == "binary":
        raise Unsupported(f"takes a file as {name}")
    text = prose(description or schema.get("description") or schema.get("title") or name)
    fields = schema["properties"] or flattened(api, schema.get("items"))["properties"]
    if fields:
        text += f" Fields: {', '.join(list(fields)[:_MOST_FIELDS_NAMED])}."
    if isinstance(schema.get("default"), str | int | float):
        text += f" Default: {schema['default']}."
    rules = _rules(api, schema, 0)
    return (
        {"name": name, "type": rules["type"], "description": text}
        | rules
        | ({} if required else {"required": False})
    )


def prose(text: Any) -> str:
    words = " ".join(str(text).split())
    return words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT].rpartition(' ')[0]} …"


def _rules(api: Description, schema: Node, depth: int) -> dict[str, Any]:
    if depth > _MAX_DEPTH:
        raise Unsupported("has arrays nested without end")
    kind = type_of(api, schema)
    rules: dict[str, Any] = {"type": kind}
    if kind == "array":
        rules["items"] = _rules(api, flattened(api, schema.get("items")), depth + 1)
    elif kind != "map" and (choices := schema.get("enum") or ("const" in schema and [schema["const"]])):
        rules["allowedValues"] = [_literal(each) for each in choices if each is not None]
    if kind in ("integer", "float"):
        bounds = {"minValue": schema.get("minimum"), "maxValue": schema.get("maximum")}
        rules |= {key: value for key, value in bounds.items() if value is not None}
    return rules


def _literal(choice: Any) -> Any:
    """An allowed value is also a pattern. A dot is left, so that `v1.2` stays readable."""
    return re.sub(r"[\\^$*+?()\[\]{}|]", r"\\\g<0>", choice) if isinstance(choice, str) else choice
