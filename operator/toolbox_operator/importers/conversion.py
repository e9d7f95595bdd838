"""Turns a tools.yaml into objects that serve the same catalog, and says what will work differently."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolbox_mcp.facade.catalog import MEMBER_SECTIONS, Document, Finding, Problem, parameters_of
from toolbox_mcp.facade.files import variables
from toolbox_mcp.facade.secrets import code_holds_credential, leaves
from toolbox_mcp.facade.sources import (
    SQL_TYPES,
    file_field,
    is_delegated,
    is_native,
    is_native_model,
    runs_callers_sql,
)
from toolbox_mcp.plugin import Limits, SourceConfig, ToolConfig
from toolbox_mcp.plugin.model import as_text
from toolbox_operator.api.kinds import ACCESS_POLICY, MEMBER_KINDS, SOURCE, TOOL, TOOLBOX, TOOLSET
from toolbox_operator.importers.secret_values import SecretValues, inlined, must_move
from toolbox_operator.importers.writing import KIND_BY_DEFINITION, ObjectNames, fitted
from toolbox_operator.render.secrets import FOR_ADMINS, FOR_AUTHORS
from toolbox_operator.render.served_names import ServedNames

PART_OF_LABEL = "app.kubernetes.io/part-of"

Manifest = dict[str, Any]

_PLAIN_MEMBERS = [each for kind in MEMBER_KINDS.values() if kind is not TOOL for each in kind.documents]
_COMMON_SOURCE_FIELDS = [each.alias or name for name, each in SourceConfig.model_fields.items()]
_COMMON_TOOL_FIELDS = [each.alias or name for name, each in ToolConfig.model_fields.items()]
_SQL_FIELDS = ("statement", "parameters", "templateParameters")
_CODE_FIELDS = ("statement", "steps", "path", "requestBody")
_TLS_FILES = {"sslrootcert": "ca", "sslcert": "cert", "sslkey": "key"}

Body = Mapping[str, Any]

_LOOPBACK = re.compile(r"(^|[/@'\s\[])(localhost|127\.[0-9.]+|0\.0\.0\.0|::1|host\.docker\.internal)\b", re.I)
_ADDRESS_FIELDS = ("host", "baseUrl", "uri", "address", "authorizationServer")
_LIMITS = f"{Limits().max_rows:,} rows, {Limits().max_bytes >> 20} MiB and {Limits().timeout:g} s"
_DATA_VOLUME = "pods read files only under /data/<name>, from the Toolbox's spec.dataVolumes"


class Conversion:
    """`documents` have their `${VAR}`s masked.

    With `private`, the output is not for committing, and `environment` fills those that no Secret can supply.
    """

    def __init__(
        self, documents: Sequence[Document], toolbox: str, environment: Mapping[str, str], *, private: bool
    ) -> None:
        self.secrets = SecretValues(f"{toolbox}-credentials", FOR_AUTHORS)
        self.admin_secrets = SecretValues(f"{toolbox}-admin-credentials", FOR_ADMINS)
        self.otlp_headers = SecretValues(f"{toolbox}-otlp-headers", FOR_ADMINS)
        self.problems: list[Problem] = []
        self._toolbox = toolbox
        self._environment = environment
        self._private = private
        self._documents = list(self._distinct(documents))
        self._names = ObjectNames(self._documents)
        self._references = ServedNames(self._names.by_own_name(["authService", "resource"]))
        self._sources = {each.name: each for each in self._of("source")}
        self._twins: dict[str, list[str]] = {}
        self._delegated_types: set[str] = set()
        self.manifests = list(self._manifests())

    def _manifests(self) -> Iterator[Manifest]:
        sources = [self._source(each, self._names.of("source", each.name)) for each in self._of("source")]
        tools = [manifest for each in self._of("tool") for manifest in self._tool(each)]
        yield self._toolbox_object()
        yield from map(self._auth_service, self._of("authService"))
        yield from map(self._policy, self._of("accessPolicy"))
        yield from (*sources, *tools)
        for each in self._of(*_PLAIN_MEMBERS):
            yield self._object(each, self._with_references(each.body))
        for each in self._of(*TOOLSET.documents):
            if each.name:
                yield self._toolset(each)
            elif given := [key for key, value in each.body.items() if value]:
                self._refuse(each, f"{given[0]} has no place without a name; name the group", given[0])

    def _of(self, *kinds: str) -> list[Document]:
        return [each for each in self._documents if each.kind in kinds]

    def _distinct(self, documents: Sequence[Document]) -> Iterator[Document]:
        seen: dict[tuple[str, str], Document] = {}
        for each in documents:
            first = seen.setdefault(("group" if each.kind == "toolset" else each.kind, each.name), each)
            if first is each:
                yield each
            elif first.body != each.body:
                self.problems.append(each.problem(Finding(f"is also defined at {first.file}:{first.line}")))

    def _refuse(self, document: Document, message: str, *path: str | int) -> None:
        self.problems.append(document.problem(Finding(message, path)))

    def _map(self, document: Document, body: Mapping[str, Any], field: str) -> Mapping[str, Any]:
        if isinstance(value := body.get(field) or {}, dict):
            return value
        self._refuse(document, f"{field} must be written out as a map", field)
        return {}

    def _object(
        self,
        document: Document,
        body: Mapping[str, Any],
        name: str = "",
        modelled: Sequence[str] | None = None,
    ) -> Manifest:
        kind = KIND_BY_DEFINITION.get(document.kind, TOOLBOX)
        name = name or self._names.of(document.kind, document.name)
        fields, findings = inlined(body, self._environment, private=self._private)
        self.problems += map(document.problem, findings)
        labels = {key: str(as_text(value)) for key, value in self._map(document, fields, "labels").items()}
        fields.pop("labels", None)
        if kind in (SOURCE, ACCESS_POLICY, TOOLBOX) or fields.get("name") == name:
            fields.pop("name", None)
        metadata = {"name": name, "labels": labels | {PART_OF_LABEL: self._toolbox}}
        return kind.manifest(metadata=metadata, spec=fitted(kind.name, fields, modelled))

    def _source(self, document: Document, name: str) -> Manifest:
        body, references = self.secrets.take(name, document.body)
        models = {}
        for model in self._models_used_on(document.name):
            fields = {key: value for key, value in model.body.items() if key != "name"}
            models[model.name], more = self.secrets.take(name, fields, ("embeddingModels", model.name))
            references += more
        if not all(map(is_native_model, models.values())) or is_delegated(body):
            self._delegated_types.add(str(body.get("type")))
        if isinstance(params := document.body.get("queryParams"), dict) and body.get("type") == "postgres":
            for key, field in _TLS_FILES.items():
                if params.get(key) not in (None, "", "system"):
                    advice = f"put its PEM text, or a ${{VARIABLE}} that holds it, in tls.{field}"
                    self._refuse(
                        document, f"a Source cannot read the file in {key}; {advice}", "queryParams", key
                    )
        tools = (each.body for each in self._of("tool") if each.body.get("source") == document.name)
        if "readOnly" not in body and any(map(runs_callers_sql, tools)):
            body["readOnly"] = False
        added = {"configFrom": references or None, "embeddingModels": models or None}
        modelled = None if is_native(document.body) else [*_COMMON_SOURCE_FIELDS, *added]
        return self._object(document, body | added, name, modelled)

    def _models_used_on(self, source: str) -> list[Document]:
        declared = (
            each.body.get("parameters") for each in self._of("tool") if each.body.get("source") == source
        )
        parameters = [each for listed in declared if isinstance(listed, list) for each in listed]
        used = [each.get("embeddedBy") for each in parameters if isinstance(each, dict)]
        if source == next(iter(self._sources)):
            # Among objects a model lives on a Source, even the one for searches.
            used += [each.body.get("searchEmbeddings") for each in self._of("settings")]
        return [model for model in self._of("embeddingModel") if model.name in used]

    def _tool(self, document: Document) -> Iterator[Manifest]:
        body = self._with_references(document.body)
        for field in () if self._private else _CODE_FIELDS:
            if code_holds_credential(field, variables.unmask(str(body.get(field)))):
                advice = (
                    "move it to the source's headers or queryParams, or run this with `--secrets include`"
                )
                self._refuse(document, f"{field} holds a credential, which would be printed; {advice}", field)
        source = self._sources.get(str(document.body.get("source")))
        headers = body.get("headers") if isinstance(body.get("headers"), dict) else None
        secret = {
            key: each for key, each in (headers or {}).items() if must_move(("headers", key), str(each))
        }
        if source and headers and secret:
            # Only a Source can read a Secret, so the tool gets a copy of its own.
            name = self._names.claim(
                "Source", f"{body['source']}-for-{self._names.of('tool', document.name)}"
            )
            self._twins.setdefault(source.name, []).append(name)
            merged = {**self._map(source, source.body, "headers"), **secret}
            yield self._source(replace(source, body={**source.body, "headers": merged}), name)
            body |= {
                "source": name,
                "headers": {key: headers[key] for key in headers if key not in secret} or None,
            }
        is_modelled = source is None or is_native(source.body)
        yield self._object(
            document, body, modelled=None if is_modelled else [*_COMMON_TOOL_FIELDS, *_SQL_FIELDS]
        )

    def _with_references(self, body: Mapping[str, Any]) -> dict[str, Any]:
        source = {"source": self._names.of("source", body["source"])} if body.get("source") else {}
        return self._references.in_definition(body) | source

    def _toolset(self, document: Document) -> Manifest:
        body = dict(document.body)
        for section in MEMBER_SECTIONS:
            if not isinstance(body.get(section) or [], list):
                self._refuse(document, f"{section} must be a list", section)
                del body[section]
        templates = [
            self._names.of("resourceTemplate", each) for each in body.pop("resourceTemplates", None) or ()
        ]
        for key, kind in MEMBER_KINDS.items():
            names = [self._names.of(kind.documents[0], each) for each in body.get(key) or ()]
            body[key] = (names + templates if key == "resources" else names) or None
        return self._object(document, body)

    def _auth_service(self, document: Document) -> Manifest:
        caution = Finding("an AuthService applies to every Toolbox in its namespace", severity="warning")
        self.problems.append(document.problem(caution))
        body, references = self.admin_secrets.take(
            self._names.of("authService", document.name), document.body
        )
        return self._object(document, body | {"configFrom": references or None})

    def _check_conditions(self, document: Document) -> None:
        """A condition is not rewritten, so one that knows a source by its old name would stop matching."""
        moved = [
            each for each in self._sources if self._names.of("source", each) != each or each in self._twins
        ]
        for path, text in leaves(document.body):
            if path and path[-1] == "condition" and re.search(r"\bsource\b", str(text)):
                for name in (each for each in moved if each in str(text)):
                    advice = "name it under targets.sources, and not in the condition"
                    self._refuse(document, f"the source {name} gets another name; {advice}", *path)

    def _policy(self, document: Document) -> Manifest:
        self._check_conditions(document)
        return self._object(document, self._with_source_names(document.body) | {"toolboxes": [self._toolbox]})

    def _with_source_names(self, value: Any, key: str = "") -> Any:
        """Rules may name tools as they are served, but a Source is known only by its object's name."""
        if isinstance(value, dict):
            return {name: self._with_source_names(each, name) for name, each in value.items()}
        if not isinstance(value, list):
            return value
        if key != "sources":
            return [self._with_source_names(each) for each in value]
        own = [self._names.of("source", each) if str(each) in self._sources else each for each in value]
        return own + [twin for each in value for twin in self._twins.get(str(each), ())]

    def _telemetry(self, document: Document) -> dict[str, Any]:
        telemetry = dict(self._map(document, document.body, "telemetry"))
        if otlp := dict(self._map(document, telemetry, "otlp")):
            for name, value in self._map(document, otlp, "headers").items():
                self.otlp_headers.written[name] = str(as_text(value))
                otlp["headersSecretRef"] = {"name": self.otlp_headers.name}
            if ca := otlp.get("ca"):
                key = self.admin_secrets.keep("toolbox.telemetry.otlp.ca", str(ca))
                otlp["caSecretRef"] = {"name": self.admin_secrets.name, "key": key}
            telemetry["otlp"] = {key: value for key, value in otlp.items() if key not in ("headers", "ca")}
        return telemetry

    def _toolbox_object(self) -> Manifest:
        [document, *others] = self._of("settings") or [Document("settings", "", {})]
        for each in others:
            self._refuse(each, f"settings are also defined at {document.file}:{document.line}")
        if document.body.get("searchEmbeddings") and not self._sources:
            self._refuse(document, "an embedding model lives on a Source; define one", "searchEmbeddings")
        settings = {key: value for key, value in document.body.items() if key != "stateKey"}
        settings["telemetry"] = self._telemetry(document) or None
        if "access" not in settings and self._of("authService", "accessPolicy"):
            # A file is open unless it says otherwise, and a Toolbox beside these objects is not.
            settings["access"] = "Open"
        with_secrets: dict[str, Any] = {
            key: settings.pop(key) for key in ("screening", "sharedState") if key in settings
        }
        kept, references = self.admin_secrets.take("toolbox", with_secrets)
        added = {
            "selector": {"matchLabels": {PART_OF_LABEL: self._toolbox}},
            "delegatedTypes": sorted(self._delegated_types) or None,
            "configFrom": references or None,
        }
        body = {"resultFormat": "blocks"} | self._with_source_names(settings | kept) | added
        return self._object(document, body, self._toolbox)


def _any_parameter(*fields: str) -> Callable[[Body], bool]:
    return lambda body: any(each.get(field) for each in parameters_of(body) for field in fields)


def _is_sql(body: Body) -> bool:
    return str(body.get("type")).startswith(SQL_TYPES)


_DIFFERENCES: Mapping[str, Callable[[Body], object]] = {
    f"a call is limited to {_LIMITS}, unless `limits` says otherwise": lambda body: not body.get("limits"),
    "dates, times, intervals, ranges and large numbers are given exactly, with no invented zone": _is_sql,
    "every service in authRequired must accept the caller; authMode: any gives Toolbox's behaviour": (
        lambda body: (
            isinstance(body.get("authRequired"), list) and body["authRequired"][1:] and "authMode" not in body
        )
    ),
    "scopesRequired is enforced even without mcpEnabled": lambda body: body.get("scopesRequired"),
    "allowedValues must match the whole value, as RE2 patterns": _any_parameter("allowedValues"),
    "secure and derived parameters cannot be set by URL or argument": _any_parameter(
        "secure", "valueFromParam"
    ),
    "an HTTP source may reach private addresses, and never loopback": lambda body: body.get("type") == "http",
    "values in an HTTP path or body are escaped for where they land": (
        lambda body: body.get("type") == "http" and "{{" in f"{body.get('path')}{body.get('requestBody')}"
    ),
}


def cautions(
    documents: Sequence[Document], environment: Mapping[str, str], *, from_toolbox: bool
) -> Iterator[Problem]:
    for document in documents:
        body, _ = variables.fill(document.body, environment)
        for message, field in _about_place(document.kind, body):
            yield document.problem(Finding(message, (field,), severity="warning"))
    tools = [each for each in documents if from_toolbox and each.kind == "tool"]
    for difference, applies in _DIFFERENCES.items():
        if names := [each.name for each in tools if applies(each.body)]:
            listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
            yield Problem("warning", "file", "", f"unlike in Toolbox, {difference} ({listed})")


def _about_place(kind: str, body: Body) -> Iterator[tuple[str, str]]:
    for field in _ADDRESS_FIELDS if kind in ("source", "authService") else ():
        if _LOOPBACK.search(str(body.get(field))):
            yield f"{field} is a loopback address, which in a pod is the pod itself; name a Service", field
    if kind == "source" and (place := file_field(body)):
        if body.get(place) == ":memory:":
            yield "each pod has its own in-memory database, and loses it at a restart", place
        else:
            yield f"{place} is a local file; {_DATA_VOLUME}", place
    elif kind in ("resource", "resourceTemplate") and body.get("type") == "file":
        yield f"this reads local files; {_DATA_VOLUME}", "type"
