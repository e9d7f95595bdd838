"""Reads one side of a comparison, manifests or a tools.yaml, into the definitions that a server holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_camel

from toolbox_mcp.facade.catalog import (
    KINDS,
    MEMBER_SECTIONS,
    Catalog,
    Document,
    FieldPath,
    InvalidDefinition,
    Problem,
    check_documents,
    parameter_keys,
    parse,
    with_credentials,
)
from toolbox_mcp.facade.files import YamlError, parse_yaml, read_documents, read_text, variables
from toolbox_mcp.facade.models import GroupConfig
from toolbox_mcp.facade.secrets import is_secret_field
from toolbox_mcp.facade.sources import sql_dialect
from toolbox_mcp.plugin import Model, Parameter, Sandbox
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_operator.api import names
from toolbox_operator.api.kinds import OWN_KIND_BY_NAME, SOURCE, TOOL, TOOLBOX
from toolbox_operator.api.objects import Object
from toolbox_operator.api.source import ManagedLogin, RowRules, SourceSpec
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.changes.values import Opaque, plain, put
from toolbox_operator.manifests.reading import STDIN, files_under, read_manifests
from toolbox_operator.manifests.validation import ANY_DATA_VOLUME, by_namespace, render_offline
from toolbox_operator.render.access_record import AccessRecord
from toolbox_operator.render.catalog import check_entries
from toolbox_operator.render.entries import CatalogEntry, ModelT
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.managed import listed_in
from toolbox_operator.render.toolbox import SETTINGS_KEYS, RenderedToolbox

_STAND_INS: Sequence[Any] = (1, "1s", False, "https://stand-in.invalid", [], {})
"""For a `${VAR}` with no default whose own text does not suit its field. Each is tried in turn."""

_CONNECTING_KINDS = ("source", "embeddingModel", "authService")
"""Any field of these that no model declares may be a credential."""

_GRANT_ANNOTATIONS: Mapping[str, Sequence[Any]] = {
    names.DATABASES_ANNOTATION: [Opaque("dbname", "its own dbname")],
    names.SCHEMAS_ANNOTATION: ["public"],
    names.EXCLUDE_ANNOTATION: [],
    names.WRITABLE_ANNOTATION: [],
    names.ROW_SECURITY_ANNOTATION: [],
    names.NAMESPACES_ANNOTATION: [],
    names.HOSTS_ANNOTATION: [],
}
"""With what holds when the annotation is absent."""


class UnreadableInput(ToolboxError):
    """To compare only the files that can be read would report the rest as removed."""


@dataclass(frozen=True, slots=True)
class Definition:
    id: str
    """What a report calls it."""
    kind: str
    """As in a tools.yaml; or `secret`, `configMap` or `unserved`."""
    fields: dict[str, Any]
    written: Mapping[str, Any] = field(default_factory=dict)
    """The fields with no defaults, for comparing it with a version that is invalid."""
    fault: str = ""
    parameters: Mapping[str, dict[str, Any]] | None = None
    """By name, as the binder sees them. None if they cannot be known."""
    parameter_lists: Sequence[str] = ()
    target: Any = None
    """What policies, rate limits and screening rules select by."""


@dataclass(frozen=True, slots=True)
class Server:
    definitions: Mapping[tuple[str, str], Definition]
    """By kind and the name that clients see."""
    catalog: Catalog | None = None


Side = Mapping[tuple[str, str], Server]
"""By namespace and Toolbox. What is in no Toolbox, such as a Secret, is under the empty name."""


def read_sides(old: str, new: str, namespace: str) -> tuple[Side, Side]:
    """`namespace` is for the objects that name none."""
    if old == new == STDIN:
        raise UnreadableInput("only one of OLD and NEW can be standard input")
    forms = _holds_manifests(old), _holds_manifests(new)
    if forms == (None, None):
        raise UnreadableInput(f"neither {old} nor {new} holds a definition")
    if set(forms) == {True, False}:
        advice = "convert the tools.yaml with `toolbox-operator import`"
        raise UnreadableInput(f"manifests cannot be compared with a tools.yaml; {advice}")
    records: dict[str, AccessRecord] = {}
    before, after = (
        {} if form is None else _read_objects(path, namespace, records) if form else _read_tools_yaml(path)
        for path, form in zip((old, new), forms, strict=True)
    )
    if not (before or after):
        raise UnreadableInput(f"neither {old} nor {new} holds an object of {names.GROUP}")
    return before, after


def _holds_manifests(path: str) -> bool | None:
    """None when the files hold nothing."""
    if path == STDIN:
        return True
    found = None
    for file in files_under([path]):
        try:
            values = [each.value for each in parse_yaml(variables.mask(read_text(Path(file)))) if each.value]
        except YamlError as error:
            raise UnreadableInput(f"{file}:{error.line or 1}: {variables.unmask(str(error))}") from None
        if any(isinstance(value, dict) and {"apiVersion", "spec"} & value.keys() for value in values):
            return True
        found = False if values else found
    return found


def _read_tools_yaml(path: str) -> Side:
    """The environment is not read: it may hold secrets, and is not the one that the server will have."""
    masked, unreadable = read_documents(Path(path))
    _refuse(unreadable)
    masked = [replace(each, id=f"{each.kind}/{each.name}".rstrip("/")) for each in masked]
    if all(each.kind != "settings" for each in masked):
        masked.append(Document("settings", "", {}, id="settings"))
    stand_ins: dict[tuple[str, FieldPath], Any] = {}
    unset: dict[tuple[str, FieldPath], str] = {}

    def filled(document: Document) -> Document:
        def fill(text: str, at: FieldPath) -> Any:
            value, unfilled = variables.fill(text, {}, at)
            if not unfilled:
                return value
            unset[document.id, at] = variables.unmask(text)
            return stand_ins.get((document.id, at), unset[document.id, at])

        body = variables.map_masked(document.body, fill)
        return replace(document, name=document.name and str(body["name"]), body=body)

    catalog = None
    for stand_in in (*_STAND_INS, None):
        documents = list(map(filled, masked))
        problems, catalog = check_documents(documents, Sandbox(Path.cwd()), catalog)
        unsuited = {(e.id, tuple(e.path)) for e in catalog.problems if e.severity == "error"} & unset.keys()
        if not unsuited:
            break
        stand_ins |= dict.fromkeys(unsuited, stand_in)
    assert catalog
    definitions: dict[tuple[str, str], Definition] = {}
    for document in documents:
        errors = [each.message for each in problems.get(document.id, ()) if each.severity == "error"]
        unknown = {at: Opaque(unset[id, at], "a variable") for id, at in stand_ins if id == document.id}
        definition = _definition(document, catalog, "; ".join(errors), unknown)
        definitions.setdefault((definition.kind, document.name), definition)
    return {("", "server"): Server(definitions, catalog)}


def _read_objects(path: str, namespace: str, records: dict[str, AccessRecord]) -> Side:
    """`records` carries what the operator would remember of each namespace from one side to the next."""
    manifests, unreadable = read_manifests([path], namespace)
    _refuse(unreadable)
    side = {}
    for place, group in by_namespace(manifests).items():
        objects = {each.target.id: each.target for each in group}
        held = [_holder(each) for each in objects.values() if each.kind not in OWN_KIND_BY_NAME]
        served = list(objects.values()) if len(held) < len(objects) else []
        environment = Environment(stand_ins=True, access_record=records.get(place, AccessRecord()))
        rendered = render_offline(served, environment)
        records[place] = rendered.access_record
        for toolbox in rendered.toolboxes:
            side[place, toolbox.name] = _toolbox(toolbox, objects)
        unserved = [_unserved(objects[id]) for id in rendered.unserved]
        side[place, ""] = Server({(each.kind, each.id): each for each in (*unserved, *held)})
    return side


def _refuse(problems: Sequence[Problem]) -> None:
    if problems:
        raise UnreadableInput("\n".join(map(str, problems)))


def _definition(
    document: Document, catalog: Catalog, fault: str, unknown: Mapping[FieldPath, Opaque]
) -> Definition:
    """`unknown` are the fields that were checked with a stand-in."""
    kind = KINDS[document.kind].same_as or document.kind
    written = plain(document.body)
    if kind in _CONNECTING_KINDS:
        written = {key: Opaque(value) for key, value in document.body.items()}
    definition = Definition(document.id, kind, dict(written), written, fault)
    group = catalog.groups.get(document.name) if kind == "group" else None
    if group and (config := _if_valid(GroupConfig, document.body)):
        # A group with a faulty member serves the others.
        served = (group.tools, group.prompts, group.resources, group.templates)
        members = dict(zip(MEMBER_SECTIONS, map(list, served), strict=True))
        definition = replace(definition, fields=plain(config) | members, fault="")
    elif not fault:
        definition = _as_served(definition, document.name, catalog)
    for path, value in unknown.items():
        put(definition.fields, path, value)
        put(written, path, value)
    if any(path[0] in definition.parameter_lists for path in unknown):
        return replace(definition, parameters=None)
    return definition


def _if_valid(model: type[ModelT], fields: Mapping[str, Any]) -> ModelT | None:
    try:
        return parse(model, fields)
    except InvalidDefinition:
        return None


def _as_served(definition: Definition, name: str, catalog: Catalog) -> Definition:
    members: Mapping[str, Mapping[str, Any]] = {
        "tool": catalog.tools,
        "prompt": catalog.prompts,
        "resource": catalog.resources,
        "resourceTemplate": catalog.templates,
    }
    if definition.kind not in members:
        config = _config(definition.kind, name, catalog)
        if config is None:
            return definition
        fields = plain(config) | {key: Opaque(value) for key, value in (config.model_extra or {}).items()}
        if definition.kind == "settings":
            fields["closed"] = fields["access"] == "Policy"
        return replace(definition, fields=fields)
    entry = members[definition.kind][name]
    fields = plain(entry.config)
    if definition.kind != "prompt":
        fields["limits"] = {to_camel(key): value for key, value in asdict(entry.limits).items()}
    if definition.kind.startswith("resource"):
        fields["uriTemplate" if entry.config.uri_template else "uri"] = entry.uri
        return replace(definition, fields=fields, target=entry.target)
    fields["readOnly"] = entry.target.read_only
    model: Any = type(entry.config)
    lists = sorted(parameter_keys(model))
    homes = {str(each["name"]): key for key in lists for each in fields[key] or ()}
    parameters = {each.name: _parameter(each, homes.get(each.name)) for each in entry.signature.parameters}
    return replace(
        definition, fields=fields, parameters=parameters, parameter_lists=lists, target=entry.target
    )


def _config(kind: str, name: str, catalog: Catalog) -> Model | None:
    if kind == "settings":
        return catalog.settings
    if kind == "source":
        return catalog.sources[name].config
    named: Mapping[str, Sequence[Any]] = {
        "authService": catalog.access.auth_services,
        "accessPolicy": catalog.access.policies,
    }
    return next((each for each in named.get(kind, ()) if each.name == name), None)


def _parameter(parameter: Parameter, home: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = plain(parameter)
    fields |= {"required": parameter.required and parameter.default is None, "place": home}
    if parameter.secure or is_secret_field((parameter.name,)):
        fields["default"] = None if parameter.default is None else Opaque(parameter.default)
        fields["allowedValues"] = list(map(Opaque, parameter.allowed_values))
    return fields


def _toolbox(toolbox: RenderedToolbox, objects: Mapping[str, Object]) -> Server:
    definitions: dict[tuple[str, str], Definition] = {}
    # Toolsets got their members after the first check.
    _, catalog = check_entries(list(toolbox.entries.values()), ANY_DATA_VOLUME, toolbox.checked)
    invalid = {each.id for each in catalog.problems if each.severity == "error"}
    for entry in sorted(toolbox.entries.values(), key=lambda each: not each.shipped):
        is_own = entry.id == entry.owner.id
        body = with_credentials(entry.body, entry.literals) or {"name": entry.owner.name} | entry.owner.spec
        name = "" if entry.kind == "settings" else str(body["name"])
        id = f"{TOOL.name}/{name}" if entry.kind == "tool" and not is_own else entry.id
        is_faulty = not entry.shipped or entry.broken or entry.id in invalid
        fault = (entry.problem.message if entry.problem else "it is invalid") if is_faulty else ""
        from_secrets = (each for each in entry.credentials if each not in entry.literals)
        unknown = {tuple(each.path): Opaque(None, "a Secret's value") for each in from_secrets}
        definition = _definition(Document(entry.kind, name, body, id=id), catalog, fault, unknown)
        if is_own and (owner := objects.get(entry.id)):
            further = dict(_beyond_the_catalog(owner, entry))
            written = {**definition.written, **further}
            definition = replace(definition, fields=definition.fields | further, written=written)
        elif entry.kind == "settings":
            definition.fields.update(plain(WorkloadSpec()), telemetry={})
        definitions[entry.kind, entry.id if (entry.kind, name) in definitions else name] = definition
    return Server(definitions, catalog)


def _beyond_the_catalog(owner: Object, entry: CatalogEntry) -> Iterator[tuple[str, Any]]:
    """The fields that the operator acts on by itself, whichever they are."""
    further = {key: value for key, value in owner.spec.items() if key not in (*entry.body, "config")}
    if owner.kind == TOOLBOX.name:
        workload = {key: value for key, value in further.items() if key not in SETTINGS_KEYS}
        yield from plain(_if_valid(WorkloadSpec, workload) or workload).items()
        yield "telemetry", plain(owner.spec.get("telemetry", {}))
    elif owner.kind == SOURCE.name:
        if not (spec := _if_valid(SourceSpec, owner.spec)):
            yield from ((key, Opaque(value)) for key, value in further.items())
            return
        fields = plain(spec)
        yield from ((key, fields.get(key)) for key in {*further, "tls"} - {"embeddingModels"})
        if managed := spec.credentials and spec.credentials.managed:
            default_schema = sql_dialect(spec.type).default_schema or str(spec.database)
            fields["credentials"]["managed"] |= _grants(managed, default_schema)
            yield "rowIdentity", None  # It only repeats `rows`.
    else:
        yield from plain({key: each for key, each in further.items() if key not in MEMBER_SECTIONS}).items()


def _grants(managed: ManagedLogin, schema: str) -> dict[str, Any]:
    """Each grant in full, with * for all tables or columns, so that two spellings of one are equal."""

    def table(name: str) -> str:
        return name if "." in name else f"{schema}.{name}"

    whole = [f"{each}.*" for each in managed.schemas or [schema]]
    return {
        "schemas": None,
        "tables": list(map(table, managed.tables)) or whole,
        "exclude": [".".join([schema, *name.split(".")][-3:]) for name in managed.exclude],
        "write": [
            f"{privilege} {table(each.table)}.{column}"
            for each in managed.write
            for privilege in each.privileges
            for column in (each.columns if each.columns and privilege != "DELETE" else ["*"])
        ],
        "rows": _rows(managed.rows, table) if managed.rows else None,
    }


def _rows(rules: RowRules, qualified: Callable[[str], str]) -> dict[str, Any]:
    """For each table that callers can read, what a row must pass. A shared table has nothing."""
    tables: dict[str, list[str]] = {qualified(name): [] for name in rules.shared}
    for each in rules.filters:
        condition = f"through {each.through}" if each.through else f"{each.column} = claim {each.claim}"
        tables.setdefault(qualified(each.table), []).append(condition)
    return {"authService": rules.auth_service, "filters": tables}


def _unserved(target: Object) -> Definition:
    fields = {key: Opaque(value) for key, value in target.spec.items()}
    return Definition(target.id, "unserved", fields | {"labels": dict(target.labels)})


def _holder(target: Object) -> Definition:
    """A Secret or ConfigMap."""
    annotations = target.metadata.annotations
    fields: dict[str, Any] = {
        "label": target.labels.get(names.CREDENTIALS_LABEL),
        "data": {key: Opaque(value) for key, value in target.data.items()},
        **{key: value for key, value in annotations.items() if key.startswith(f"{names.GROUP}/")},
    }
    for key, default in _GRANT_ANNOTATIONS.items():
        fields[key] = sorted(listed_in(target, key)) if key in annotations else default
    return Definition(target.id, "secret" if target.kind == "Secret" else "configMap", fields)
