"""What the API server would refuse about an object before the operator ever saw it."""

import re
from collections.abc import Iterator
from typing import Any

from toolbox_mcp.catalog.checking import Rejected, parse
from toolbox_mcp.catalog.problems import FieldPath, Finding, dotted
from toolbox_operator.api.definitions import (
    DEFINITIONS,
    TOOLBOX_NAME_ADVICE,
    TOOLBOX_NAME_PATTERN,
    spec_schema,
)
from toolbox_operator.api.kinds import TOOLBOX
from toolbox_operator.api.objects import Object
from toolbox_operator.api.structural import Schema

_LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text; put it in quotes"),
    "integer": ((int,), "a whole number, without quotes"),
    "number": ((int, float), "a number, without quotes"),
    "boolean": ((bool,), "true or false, without quotes"),
}


def refusals(target: Object) -> Iterator[Finding]:
    """Paths lead from the top of the manifest."""
    if len(target.name) > 253 or not _OBJECT_NAME.fullmatch(target.name):
        advice = (
            "; put the name that clients see in spec.name"
            if "name" in spec_schema(target.kind)["properties"]
            else ""
        )
        yield Finding(
            f"metadata.name takes lower-case letters, digits, - and .{advice}", ("metadata", "name")
        )
    elif target.kind == TOOLBOX.name and not re.fullmatch(TOOLBOX_NAME_PATTERN, target.name):
        yield Finding(TOOLBOX_NAME_ADVICE, ("metadata", "name"))
    try:
        parse(DEFINITIONS[target.kind].spec, target.spec)
    except Rejected as rejection:
        yield from (Finding(each.message, ("spec", *each.path)) for each in rejection.findings)
    else:
        yield from _leniencies(target.spec, spec_schema(target.kind), ())


def _leniencies(value: Any, schema: Schema, path: FieldPath) -> Iterator[Finding]:
    """The models take `port: "5432"` and `method: get`, as a tools.yaml may have them. The CRD does not."""
    if isinstance(value, dict):
        for key, item in value.items():
            inner = schema.get("properties", {}).get(key) or schema.get("additionalProperties", {})
            yield from _leniencies(item, inner, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leniencies(item, schema.get("items", {}), (*path, index))
    elif value is not None and schema.get("type") in _TYPES:
        types, expected = _TYPES[schema["type"]]
        if type(value) not in types:
            yield Finding(f"{dotted(path)} must be {expected}", ("spec", *path))
        elif value not in schema.get("enum", [value]):
            yield Finding(f"{dotted(path)} must be one of {', '.join(schema['enum'])}", ("spec", *path))
