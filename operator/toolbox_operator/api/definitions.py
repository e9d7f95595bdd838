"""The CustomResourceDefinitions, and the files that hold them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml
from pydantic import BaseModel

from toolbox_operator.api import kinds, status
from toolbox_operator.api.access import AccessPolicySpec, AuthServiceSpec
from toolbox_operator.api.catalog import PromptSpec, ResourceSpec, ToolsetSpec, ToolSpec
from toolbox_operator.api.dumping import PlainDumper
from toolbox_operator.api.names import GROUP, VERSION
from toolbox_operator.api.source import SourceSpec
from toolbox_operator.api.structural import Schema, structural_schema
from toolbox_operator.api.toolbox import ToolboxSpec

_HEADER = "# Generated from operator/toolbox_operator/api by `make crds`.\n"
_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMN_TYPES = {"Tools": "integer", "Pods": "integer", "Read-only": "boolean", "Dry-run": "boolean"}


@dataclass(frozen=True, slots=True)
class Definition:
    kind: kinds.Kind
    short_name: str
    spec: type[BaseModel]
    columns: Mapping[str, str]
    status: type[BaseModel] = status.ServedStatus
    name_rule: Mapping[str, str] = field(default_factory=dict)


_TYPE = {"Type": ".spec.type"}
_SERVED = {"Tools": ".status.tools", "URL": ".status.url"}
TOOLBOX_NAME_PATTERN = "^[a-z0-9]([a-z0-9-]{0,53}[a-z0-9])?$"
TOOLBOX_NAME_ADVICE = "a Toolbox's name is part of a Service's, so it has at most 55 characters and no dot"
_TOOLBOX_NAME = {
    "rule": f"self.metadata.name.matches('{TOOLBOX_NAME_PATTERN}')",
    "message": TOOLBOX_NAME_ADVICE,
}

DEFINITIONS = {
    each.kind.name: each
    for each in (
        Definition(
            kinds.SOURCE, "tbsrc", SourceSpec, _TYPE | {"Read-only": ".spec.readOnly"}, status.SourceStatus
        ),
        Definition(kinds.TOOL, "tbtool", ToolSpec, _TYPE | {"Source": ".spec.source"}),
        Definition(kinds.TOOLSET, "tbset", ToolsetSpec, _SERVED, status.ToolsetStatus),
        Definition(kinds.PROMPT, "tbprompt", PromptSpec, {}),
        Definition(kinds.RESOURCE, "tbres", ResourceSpec, _TYPE | {"URI": ".spec.uri"}),
        Definition(kinds.AUTH_SERVICE, "tbauth", AuthServiceSpec, _TYPE),
        Definition(kinds.ACCESS_POLICY, "tbpol", AccessPolicySpec, {"Dry-run": ".spec.dryRun"}),
        Definition(
            kinds.TOOLBOX,
            "tb",
            ToolboxSpec,
            {"Pods": ".status.readyReplicas"} | _SERVED,
            status.ToolboxStatus,
            _TOOLBOX_NAME,
        ),
    )
}


@functools.cache
def spec_schema(kind: str) -> Schema:
    """Shared among callers, so it must not be changed."""
    return structural_schema(DEFINITIONS[kind].spec)


def crd_of(definition: Definition) -> dict[str, Any]:
    kind = definition.kind
    subresources: dict[str, Any] = {"status": {}}
    if kind is kinds.TOOLBOX:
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
        "additionalPrinterColumns": _columns(definition),
        "schema": {"openAPIV3Schema": _object_schema(definition)},
    }
    names = {
        "kind": kind.name,
        "plural": kind.plural,
        "singular": kind.name.lower(),
        "shortNames": [definition.short_name],
        "categories": ["toolbox"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def _columns(definition: Definition) -> list[dict[str, Any]]:
    paths = {"Ready": f"{_READY}.status", "Reason": f"{_READY}.reason", **definition.columns}
    return [
        *(
            {"name": name, "type": _COLUMN_TYPES.get(name, "string"), "jsonPath": at}
            for name, at in paths.items()
        ),
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
    ]


def _object_schema(definition: Definition) -> Schema:
    spec, state = structural_schema(definition.spec), structural_schema(definition.status)
    state |= {"description": status.Status.__doc__, "default": {"observedGeneration": -1}}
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
    if definition.name_rule:
        schema["x-kubernetes-validations"] = [dict(definition.name_rule)]
    return schema


def crd_files() -> dict[str, str]:
    return {f"{each.kind.plural}.yaml": _HEADER + _dump(crd_of(each)) for each in DEFINITIONS.values()}


def chart_files() -> dict[str, str]:
    """As templates, so that `helm upgrade` updates them, and marked so that `helm uninstall` leaves them."""
    files = {}
    for definition in DEFINITIONS.values():
        crd = crd_of(definition)
        crd["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
        literal = _dump(crd).replace("{{", '{{ "{{" }}')
        files[f"{definition.kind.plural}.yaml"] = (
            f"{{{{- if .Values.crds.install }}}}\n{_HEADER}{literal}{{{{- end }}}}\n"
        )
    return files


def _dump(crd: Mapping[str, Any]) -> str:
    return yaml.dump(crd, Dumper=PlainDumper, sort_keys=False, width=110, allow_unicode=True)
