"""What a cluster would make of manifests: the API server's rules, the operator's, and what it would apply."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from toolbox_mcp.facade.catalog import (
    CREDENTIALS_KEY,
    FieldPath,
    Finding,
    InvalidDefinition,
    Problem,
    Severity,
    dotted,
    parse,
)
from toolbox_mcp.facade.files import Lines
from toolbox_mcp.plugin import Sandbox
from toolbox_operator.api.crds import TOOLBOX_NAME_ADVICE, TOOLBOX_NAME_PATTERN, Schema, spec_schema
from toolbox_operator.api.kinds import ACCESS_POLICY, AUTH_SERVICE, OWN_KIND_BY_NAME, SECRET, TOOLBOX
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import NOBODY_ALLOWED, NOT_SELECTED, SERVING, SOURCE_NOT_READY, Readiness
from toolbox_operator.manifests.reading import Manifest
from toolbox_operator.render.default_toolbox import DEFAULT_TOOLBOX, wants_default_toolbox
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.namespace import RenderedNamespace, render_namespace, render_standalone

ANY_DATA_VOLUME = Sandbox(Path("/data"), confined=True, data_roots=(Path("/data"),))

_LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text; put it in quotes"),
    "integer": ((int,), "a whole number, without quotes"),
    "number": ((int, float), "a number, without quotes"),
    "boolean": ((bool,), "true or false, without quotes"),
}


def by_namespace(manifests: Iterable[Manifest]) -> Mapping[str, list[Manifest]]:
    grouped = defaultdict(list)
    for manifest in manifests:
        grouped[manifest.target.metadata.namespace].append(manifest)
    return grouped


def secrets_in(manifests: Iterable[Manifest]) -> dict[str, Object]:
    """By `namespace/name`."""
    secrets = (each.target for each in manifests if each.target.kind == SECRET.name)
    return {f"{each.metadata.namespace}/{each.name}": each for each in secrets}


def validate(manifests: Sequence[Manifest], environment: Environment) -> list[Problem]:
    """Every problem, in file order."""
    environment = replace(environment, shared_secrets=secrets_in(manifests))
    found = (
        problem for group in by_namespace(manifests).values() for problem in _problems(group, environment)
    )
    return sorted(dict.fromkeys(found), key=lambda problem: (problem.file, problem.line))


def faults_in(manifests: Sequence[Mapping[str, Any]]) -> Iterator[Problem]:
    """The same for manifests that were made and not read, so that a fault shows before they are applied."""
    objects = [Manifest(msgspec.convert(each, Object), "", Lines(0, {})) for each in manifests]
    yield from validate(objects, Environment(stand_ins=True))


def render_offline(objects: Sequence[Object], environment: Environment) -> RenderedNamespace:
    """A Toolbox that is declared elsewhere may have any data volume."""
    if all(each.kind != TOOLBOX.name for each in objects):
        environment = replace(environment, sandbox=ANY_DATA_VOLUME)
    return render_standalone(objects, environment)


def _problems(manifests: Sequence[Manifest], environment: Environment) -> Iterator[Problem]:
    admitted = {}
    for manifest in manifests:
        findings = (
            list(_admission_faults(manifest.target)) if manifest.target.kind in OWN_KIND_BY_NAME else []
        )
        yield from (manifest.problem(each.message, each.path) for each in findings)
        if not findings:
            admitted[manifest.target.id] = manifest
    for id, fault, severity in _faults(render_offline([each.target for each in manifests], environment)):
        if id in admitted:
            yield admitted[id].problem(fault.message, ("spec", *fault.path), severity)
        elif fault.reason == NOBODY_ALLOWED:
            # The Toolbox is the default one, or is declared elsewhere, perhaps with the rule that is missing.
            causes = [
                e for e in admitted.values() if e.target.kind in (AUTH_SERVICE.name, ACCESS_POLICY.name)
            ]
            yield from (each.problem(fault.message, ("spec",), "warning") for each in causes[:1])


def _faults(rendered: RenderedNamespace) -> Iterator[tuple[str, Readiness, Severity]]:
    """By object id. A Source's fault is reported once, and not again for each of its Tools."""
    for toolbox in rendered.toolboxes:
        if toolbox.problem:
            # Whoever wrote `access: Policy` may keep the policies in other files.
            is_meant = toolbox.problem.reason == NOBODY_ALLOWED and "access" in toolbox.target.spec
            yield toolbox.target.id, toolbox.problem, "warning" if is_meant else "error"
        for text in toolbox.details.get("warnings", ()):
            yield toolbox.target.id, Readiness(SERVING, text), "warning"
        for entry in toolbox.entries.values():
            if entry.problem and entry.problem.reason != SOURCE_NOT_READY:
                yield entry.owner.id, entry.problem, "error"
            if entry.id == entry.owner.id:
                yield from ((entry.id, Readiness(SERVING, text), "warning") for text in entry.warnings)
    for id, why in rendered.unserved.items():
        yield id, why, "warning" if why.reason == NOT_SELECTED else "error"


def _admission_faults(target: Object) -> Iterator[Finding]:
    """What the API server would refuse. Paths lead from the top of the manifest."""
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
        parse(OWN_KIND_BY_NAME[target.kind].spec, target.spec)
    except InvalidDefinition as error:
        yield from (Finding(each.message, ("spec", *each.path)) for each in error.findings)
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


def would_apply(manifests: Sequence[Manifest], environment: Environment) -> Iterator[Mapping[str, Any]]:
    assert environment.stand_ins, "real credentials would be printed"
    for namespace, group in by_namespace(manifests).items():
        objects = [manifest.target for manifest in group]
        if environment.default_toolbox and wants_default_toolbox({each.kind for each in objects}):
            default = TOOLBOX.manifest(**DEFAULT_TOOLBOX)
            default["metadata"] = DEFAULT_TOOLBOX["metadata"] | {"namespace": namespace}
            objects.append(msgspec.convert(default, Object))
            yield default
        for toolbox in render_namespace(objects, environment).toolboxes:
            if not toolbox.suspended:
                yield from map(_readable, toolbox.children)


def _readable(child: Mapping[str, Any]) -> Mapping[str, Any]:
    if child["kind"] != SECRET.name:
        return child
    credentials = base64.b64decode(child["data"][CREDENTIALS_KEY]).decode()
    return {key: value for key, value in child.items() if key != "data"} | {
        "stringData": {CREDENTIALS_KEY: credentials}
    }
