"""Converts a model to the structural schema that a CRD needs: no references, no unions, no null."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

_ANY_VALUE = "x-kubernetes-preserve-unknown-fields"
_KEPT = (
    *("description", "type", "enum", "pattern", "minimum", "maximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minProperties", "required"),
    *("x-kubernetes-int-or-string", "x-kubernetes-validations"),
)


def structural_schema(model: type[BaseModel]) -> Schema:
    """Defaults are described and not declared: the API server would write them into users' objects."""
    schema = model.model_json_schema()
    return _convert(schema, schema.get("$defs", {}), ())


def _convert(node: Mapping[str, Any], definitions: Mapping[str, Any], within: tuple[str, ...]) -> Schema:
    if reference := node.get("$ref"):
        name = reference.rpartition("/")[2]
        own = {key: value for key, value in node.items() if key != "$ref"}
        # A model that holds itself is spelt out once; below that, only the operator checks it.
        target = {"type": "object"} if name in within else definitions[name]
        return _convert(target | own, definitions, (*within, name))
    if "anyOf" in node:
        own = {key: value for key, value in node.items() if key != "anyOf"}
        return _convert(_one_of(node["anyOf"]) | own, definitions, within)
    schema = {key: node[key] for key in _KEPT if key in node}
    if note := _default_note(node):
        schema["description"] += note
    if "exclusiveMinimum" in node:
        schema |= {"minimum": node["exclusiveMinimum"], "exclusiveMinimum": True}
    values = node.get("additionalProperties")
    if "properties" in node:
        fields = node["properties"].items()
        schema["properties"] = {name: _convert(field, definitions, within) for name, field in fields}
    elif "items" in node:
        schema["items"] = _undescribed(_convert(node["items"], definitions, within))
    elif values and isinstance(values, dict):
        schema["additionalProperties"] = _undescribed(_convert(values, definitions, within))
    elif node.get("type", "object") == "object" and "x-kubernetes-int-or-string" not in node:
        schema[_ANY_VALUE] = True
    return schema


def _one_of(choices: list[Schema]) -> Schema:
    choices = [choice for choice in choices if choice.get("type") != "null"]
    if {choice.get("type") for choice in choices} == {"integer", "number"}:
        return {"type": "number"}
    if len(choices) != 1:
        raise TypeError(f"a structural schema cannot express the union {choices}")
    return choices[0]


def _undescribed(schema: Schema) -> Schema:
    """The list or map carries the description; `kubectl explain` would print both."""
    return {key: value for key, value in schema.items() if key != "description"}


def _default_note(node: Mapping[str, Any]) -> str:
    default = node.get("default")
    if default in (None, "", [], {}) or isinstance(default, dict) or "efault" in node["description"]:
        return ""
    if isinstance(default, bool):
        return f" Default {str(default).lower()}."
    if isinstance(default, list):
        return f" Default {', '.join(default)}."
    is_duration = isinstance(default, float) and node.get("type") == "string"
    return f" Default {default:g}s." if is_duration else f" Default {default}."
