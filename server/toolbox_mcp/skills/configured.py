"""A configuration, as the scripts and the asset of a skill. Nothing is taken from the environment."""

import logging
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import yaml

from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.load import variables
from toolbox_mcp.catalog.load.documents import masked_documents
from toolbox_mcp.catalog.load.files import ConfigFiles, prebuilt_documents
from toolbox_mcp.catalog.load.yaml import read_text
from toolbox_mcp.catalog.model import Document, ToolEntry
from toolbox_mcp.catalog.problems import FieldPath, suggestion
from toolbox_mcp.catalog.types import declared_parameters
from toolbox_mcp.secrets import credentials_in, credentials_in_code, holds_credential, is_secret_field
from toolbox_mcp.skills.skill import Local, SkillError, SkillScript, variable_name
from toolbox_mcp.sources.registry import NATIVE_SOURCES

logger = logging.getLogger(__name__)

_GROUP_KINDS = ("toolset", "group")
_ALWAYS_CARRIED = ("authService", "embeddingModel")
_SCHEMA_KEYS = {"description": "description", "default": "default", "allowedValues": "enum"}

_AUTH_SCHEME = re.compile(r"(bearer|basic|token)?\s*", re.IGNORECASE)
# A tool's prose and SQL may well say `key=`, and its parameters may be named `token`.
_CODE = {"statement", "requestBody"}
_PROSE = {"description", "parameters", "templateParameters", "labels", "rules"}
# A development password is often the same word as one of these.
_NAMES = {"name", "type", "source", "host", "user", "database"}


class Configuration:
    """Raises UnreadableCatalog and SkillError."""

    def __init__(self, files: ConfigFiles, environment: Mapping[str, str]) -> None:
        self._files = files
        files.read(environment)
        written = [document for choice in files.prebuilt for document in prebuilt_documents(choice)]
        written += [each for path in files.paths() for each in masked_documents(read_text(path), str(path))]
        self._written = {(each.kind, each.name): each for each in reversed(written)}
        # Generating connects to nothing, so an unset host or password only has to look like one.
        stand_ins = dict.fromkeys(_needed_variables(_yaml_text(written)), "1")
        self._catalog = build_catalog(files.read({**stand_ins, **environment}), files.sandbox)
        if errors := [str(problem) for problem in self._catalog.problems if problem.severity == "error"]:
            raise SkillError("\n".join(["the configuration has errors:", *errors]))

    @property
    def toolsets(self) -> list[str]:
        return [name for name, group in self._catalog.groups.items() if name and group.tools]

    def description(self, toolset: str) -> str:
        documents = (self._written.get((kind, toolset)) for kind in _GROUP_KINDS)
        return next((_as_written(each.body.get("description") or "") for each in documents if each), "")

    def scripts(self, toolset: str, served: bool) -> list[SkillScript]:
        if toolset not in self._catalog.groups:
            raise SkillError(f'there is no toolset "{toolset}"{suggestion(toolset, self.toolsets)}')
        scripts = []
        for entry in self._catalog.groups[toolset].tools.values():
            if obstacle := _obstacle(entry, served):
                logger.warning("tool %s is left out: %s", entry.name, obstacle)
            else:
                scripts.append(self._script(entry))
        return scripts

    def local(self, scripts: Sequence[SkillScript], command: Sequence[str]) -> Local:
        """The configuration that these scripts need, with the rules that restrict them."""
        catalog = self._catalog
        configs = [
            catalog.settings,
            catalog.access.auth_services,
            [s.config for s in catalog.sources.values()],
        ]
        known = set(credentials_in(configs))
        text = _yaml_text(
            replace(each, body=without_credentials(each.body, known, (each.name or each.kind,)))
            for each in self._carried({script.tool for script in scripts})
        )
        files = self._files.files
        return Local(
            command, files[0].name if len(files) == 1 else "tools.yaml", text, _needed_variables(text)
        )

    def _script(self, entry: ToolEntry) -> SkillScript:
        document = self._written.get(("tool", entry.name))
        if document is None:
            raise SkillError("a tool's name comes from a variable; write it out")
        schema = entry.signature.input_schema()
        properties = {name: dict(each) for name, each in schema.get("properties", {}).items()}
        for _, parameter in declared_parameters(document.body, type(entry.config)):
            shown = properties.get(parameter.get("name"), {})
            if shown and _as_written(parameter) != parameter:
                # The served description may list allowed values that came from a variable.
                shown["description"] = parameter.get("description", "")
                if choices := entry.signature.choices.get(parameter["name"]):
                    shown["enum"] = choices
            for field, keyword in _SCHEMA_KEYS.items():
                if keyword in shown and (typed := _as_written(parameter.get(field))) != parameter.get(field):
                    shown[keyword] = typed
        return SkillScript.of(
            entry.name,
            _as_written(document.body.get("description") or entry.description),
            {**schema, "properties": properties},
            entry.signature.auth_parameters,
            entry.config.auth_required,
        )

    def _carried(self, tools: Collection[str]) -> Iterator[Document]:
        sources = {self._catalog.tools[name].config.source for name in tools}
        for (kind, name), document in reversed(self._written.items()):
            body = document.body
            if kind in ("settings", "accessPolicy"):
                narrowed = self._narrowed(document, tools)
                if narrowed.get("rules") != []:
                    yield replace(document, body=narrowed)
            elif kind in _ALWAYS_CARRIED:
                yield document
            elif kind == "source" and name in sources:
                yield replace(document, body=self._anchored(body))
            elif kind == "tool" and name in tools:
                yield replace(document, body={key: value for key, value in body.items() if key != "ui"})
            elif kind in _GROUP_KINDS and name:
                # A rule's condition may read a tool's toolsets.
                members = [tool for tool in body.get("tools") or () if tool in tools]
                if members or self._catalog.access.policies:
                    yield replace(document, kind="toolset", body={"name": name, "tools": members})

    def _narrowed(self, document: Document, tools: Collection[str]) -> Mapping[str, Any]:
        """Its rules with the carried tools as targets, since a target that names nothing is an error."""
        catalog, body = self._catalog, dict(document.body)
        lists: dict[str, Sequence[Any]] = {
            "rules": [
                rule for each in catalog.access.policies if each.name == document.name for rule in each.rules
            ],
            "rateLimits": catalog.settings.rate_limits,
            "screening": catalog.settings.screening,
        }
        for key in lists.keys() & body.keys():
            kept = []
            for written, rule in zip(body[key], lists[key], strict=True):
                covered = sorted(name for name in tools if catalog.tools[name].target.is_among(rule.targets))
                if covered:
                    kept.append(written | {"targets": [{"tools": covered}]} if rule.targets else written)
            body[key] = kept
        return body

    def _anchored(self, source: Mapping[str, Any]) -> Mapping[str, Any]:
        """Scripts run in any folder, so a database's file is named by its whole path."""
        native = NATIVE_SOURCES.get(source["type"])
        if native and native.file_field:
            path = self._files.sandbox.folder / str(source.get(native.file_field))
            if path.is_file():
                return {**source, native.file_field: str(path)}
        return source


def _obstacle(entry: ToolEntry, served: bool) -> str:
    config, signature = entry.config, entry.signature
    if signature.secure_names:
        return "its secure parameters must come from an application, and not from the agent"
    if config.confirm:
        return "a script cannot ask a person to confirm it"
    if not served and (config.auth_required or config.scopes_required or signature.auth_parameters):
        return "it needs a token, which only a server can verify; use --url"
    if entry.tool.provisional and not entry.description:
        return "only its source can describe it; use --url with no configuration"
    return ""


def _as_written(value: Any) -> Any:
    return variables.map_masked(value, lambda text, _path: variables.unmask(text))


def _yaml_text(documents: Iterable[Document]) -> str:
    flat = [{"kind": document.kind, **document.body} for document in documents]
    return variables.unmask(yaml.safe_dump_all(flat, sort_keys=False, allow_unicode=True, width=math.inf))


def _needed_variables(text: str) -> list[str]:
    return sorted({match[1] for match in variables.REFERENCE.finditer(text) if match[2] is None})


def without_credentials(value: Any, known: Collection[str], path: FieldPath) -> Any:
    """`value` has its references masked. `known` are the values of the fields that are typed as secret.

    `path` begins with the definition's name, which goes into the names of its variables.
    """
    if isinstance(value, dict):
        return {
            key: item if key in _PROSE else without_credentials(item, known, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [without_credentials(item, known, (*path, index)) for index, item in enumerate(value)]
    if value is None or isinstance(value, bool):
        return value
    written = variables.unmask(str(value))
    if path[-1] in _CODE:
        for index, key in enumerate(credentials_in_code(variables.REFERENCE.sub("", written)), 1):
            value = value.replace(key, variables.mask(f"${{{variable_name(*path, index)}}}"))
        return value
    with_defaults = variables.REFERENCE.sub(r"\2", written)
    whole = is_secret_field(path[1:]) or (with_defaults in known and path[-1] not in _NAMES)
    if not with_defaults or not (whole or holds_credential(path, with_defaults)):
        return value
    literal = variables.REFERENCE.sub("", written)
    if not _AUTH_SCHEME.fullmatch(literal) if whole else holds_credential(path, literal):
        return variables.mask(f"${{{variable_name(*path)}}}")
    return variables.mask(variables.REFERENCE.sub(r"${\1}", written))
