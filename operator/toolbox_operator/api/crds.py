"""The CustomResourceDefinitions: the files that hold them, and the structural schemas of the models."""

import functools
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import BaseModel

from toolbox_operator.api.kinds import OWN_KIND_BY_NAME, OWN_KINDS, TOOLBOX, OwnKind
from toolbox_operator.api.names import GROUP, OPERATOR, VERSION
from toolbox_operator.api.status import CommonStatus

Schema = dict[str, Any]

_HEADER = "# Generated from operator/toolbox_operator/api by `make crds`.\n"
_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMN_TYPES = {"Tools": "integer", "Pods": "integer", "Read-only": "boolean", "Dry-run": "boolean"}


TOOLBOX_NAME_PATTERN = "^[a-z0-9]([a-z0-9-]{0,53}[a-z0-9])?$"
TOOLBOX_NAME_ADVICE = "a Toolbox's name is part of a Service's, so it has at most 55 characters and no dot"
_TOOLBOX_NAME = {
    "rule": f"self.metadata.name.matches('{TOOLBOX_NAME_PATTERN}')",
    "message": TOOLBOX_NAME_ADVICE,
}

_RULES = ("rules", "rateLimits", "screening", "selector", "approvers")
"""Every key inside these narrows something."""
_RESTRICTIONS = (
    *("toolboxes", "mcpEnabled", "scopesRequired", "refuseIdTokens", "authRequired", "authServices"),
    *("confirm", "allowedValues", "excludedValues", "claimSettings", "schemas", "tables", "exclude"),
    *("readOnly", "maxAffectedRows", "allowedPaths", "managed.rows"),
    *("once", "approval", "journal", "show", "steps.expect"),
)

_ANY_VALUE = "x-kubernetes-preserve-unknown-fields"
_KEPT = (
    *("description", "type", "enum", "pattern", "minimum", "maximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minProperties", "required"),
    *("x-kubernetes-int-or-string", "x-kubernetes-validations"),
)


class PlainDumper(yaml.SafeDumper):
    """A value that stands in two places is written out in both, and not as an alias."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


@functools.cache
def spec_schema(kind: str) -> Schema:
    """Shared among callers, so it must not be changed."""
    return _keeping_blanks(structural_schema(OWN_KIND_BY_NAME[kind].spec))


def _keeping_blanks(schema: Schema, restricts: bool = False, parent: str = "") -> Schema:
    """The API server drops a blank key unless it is nullable, and a restriction would go with it."""
    if "items" in schema:
        return schema | {"items": _keeping_blanks(schema["items"], restricts, parent)}
    properties = {}
    for name, field in schema.get("properties", {}).items():
        properties[name] = _keeping_blanks(field, restricts or name in _RULES, name)
        is_restriction = name in (*_RULES, *_RESTRICTIONS) or f"{parent}.{name}" in _RESTRICTIONS
        if (restricts or is_restriction) and name not in schema.get("required", ()):
            properties[name] |= {"nullable": True}
    return schema | {"properties": properties} if properties else schema


def crd_of(kind: OwnKind) -> dict[str, Any]:
    subresources: dict[str, Any] = {"status": {}}
    if kind is TOOLBOX:
        subresources["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.selector",
        }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": subresources,
        "additionalPrinterColumns": _columns(kind),
        "schema": {"openAPIV3Schema": _object_schema(kind)},
    }
    names = {
        "kind": kind.name,
        "plural": kind.plural,
        "singular": kind.name.lower(),
        "shortNames": [kind.short_name],
        "categories": [OPERATOR],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def _columns(kind: OwnKind) -> list[dict[str, Any]]:
    paths = {"Ready": f"{_READY}.status", "Reason": f"{_READY}.reason", **kind.columns}
    return [
        *(
            {"name": name, "type": _COLUMN_TYPES.get(name, "string"), "jsonPath": at}
            for name, at in paths.items()
        ),
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
    ]


def _object_schema(kind: OwnKind) -> Schema:
    spec, state = spec_schema(kind.name), structural_schema(kind.status)
    state |= {"description": CommonStatus.__doc__, "default": {"observedGeneration": -1}}
    schema = {
        "description": spec["description"],
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
            "status": state,
        },
    }
    if spec.get("required"):
        schema["required"] = ["spec"]
    if kind is TOOLBOX:
        schema["x-kubernetes-validations"] = [dict(_TOOLBOX_NAME)]
    return schema


def crd_files() -> dict[str, str]:
    return {f"{each.plural}.yaml": _HEADER + _dump(crd_of(each)) for each in OWN_KINDS}


def chart_files() -> dict[str, str]:
    """As templates, so that `helm upgrade` updates them, and marked so that `helm uninstall` leaves them."""
    files = {}
    for kind in OWN_KINDS:
        crd = crd_of(kind)
        crd["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
        literal = _dump(crd).replace("{{", '{{ "{{" }}')
        files[f"{kind.plural}.yaml"] = (
            f"{{{{- if .Values.crds.install }}}}\n{_HEADER}{literal}{{{{- end }}}}\n"
        )
    return files


def _dump(crd: Mapping[str, Any]) -> str:
    return yaml.dump(crd, Dumper=PlainDumper, sort_keys=False, width=110, allow_unicode=True)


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
