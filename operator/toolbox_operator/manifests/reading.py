"""Reads the objects that the operator cares about from files, folders and standard input."""

import sys
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from toolbox_mcp.facade.catalog import FieldPath, Problem, Severity, suggestion
from toolbox_mcp.facade.files import Lines, Parsed, YamlError, file_problem, parse_yaml, read_piped, read_text
from toolbox_operator.api.kinds import OWN_KIND_BY_NAME
from toolbox_operator.api.names import API_VERSION, GROUP
from toolbox_operator.api.objects import Object, secret_data

STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json")
_CORE_KINDS = ("Secret", "ConfigMap", "List")
_CORE_VERSIONS = ("", "v1", "core/v1")
_READ_KINDS = (*_CORE_KINDS, *OWN_KIND_BY_NAME)
_LOOKALIKES = ("Service", "ServiceList", "SecretList", "ConfigMapList", "Config", "PodList")
"""Real kinds of v1, which are no misspelling of one that is read."""
_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")


@dataclass(frozen=True, slots=True)
class Manifest:
    target: Object
    file: str
    lines: Lines

    def problem(self, message: str, path: FieldPath = (), severity: Severity = "error") -> Problem:
        """`path` leads from the top of the manifest."""
        target, line = self.target, self.lines.at(path)
        return Problem(severity, target.kind, target.name, message, path=path, file=self.file, line=line)


def files_under(paths: Iterable[str]) -> Iterator[str]:
    """A folder stands for the YAML and JSON files anywhere below it, apart from hidden ones."""
    for given in paths:
        if given == STDIN or not Path(given).is_dir():
            yield given
            continue
        for path in sorted(Path(given).rglob("*")):
            is_hidden = any(part.startswith(".") for part in path.relative_to(given).parts)
            if path.suffix in _SUFFIXES and path.is_file() and not is_hidden:
                yield str(path)


def read_manifests(paths: Iterable[str], namespace: str = "default") -> tuple[list[Manifest], list[Problem]]:
    """Our kinds, Secrets and ConfigMaps, and no others. `namespace` is for those that name none."""
    manifests: dict[tuple[str, str], Manifest] = {}
    problems: list[Problem] = []
    for path in dict.fromkeys(files_under(paths)):
        file = "<stdin>" if path == STDIN else path
        try:
            documents = parse_yaml(read_piped(sys.stdin.buffer) if path == STDIN else read_text(Path(path)))
        except YamlError as error:
            problems.append(file_problem(file, str(error), error.line))
            continue
        for document in filter(_is_relevant, _flattened(documents)):
            try:
                manifest = Manifest(_object(document, namespace), file, document.lines)
            except YamlError as error:
                problems.append(file_problem(file, str(error), error.line))
                continue
            first = manifests.setdefault((manifest.target.metadata.namespace, manifest.target.id), manifest)
            if first is not manifest:
                advice = "for Kustomize overlays, pipe in the output of `kubectl kustomize`"
                problems.append(
                    manifest.problem(f"is also defined at {first.file}:{first.lines.line}; {advice}")
                )
    return list(manifests.values()), problems


def _flattened(documents: Iterable[Parsed]) -> Iterator[Parsed]:
    for value, lines in documents:
        if isinstance(value, dict) and value.get("kind") == "List" and isinstance(value.get("items"), list):
            listed = lines.under("items")
            yield from _flattened(Parsed(item, listed.under(i)) for i, item in enumerate(value["items"]))
        elif isinstance(value, dict):
            yield Parsed(value, lines)


def _is_relevant(document: Parsed) -> bool:
    version, kind = str(document.value.get("apiVersion", "")), document.value.get("kind")
    if version.lower() in _CORE_VERSIONS:
        # With no version it may be no manifest at all, such as a definition in a tools.yaml.
        if not version:
            return kind in _READ_KINDS and kind != "List"
        return kind not in _LOOKALIKES and bool(_likely_kind(str(kind)))
    # Other projects have kinds of the same names, so ours count only with our group or a near miss.
    return bool(suggestion(version.partition("/")[0], [GROUP]))


def _likely_kind(kind: str) -> str:
    return suggestion(unicodedata.normalize("NFKC", kind), _READ_KINDS)


def _object(document: Parsed, namespace: str) -> Object:
    fields: dict[str, Any] = _without_nulls(document.value)
    _check_envelope(fields, document.lines)
    try:
        metadata = {"namespace": namespace} | _without_nulls(
            msgspec.convert(fields.get("metadata", {}), dict)
        )
        if fields["kind"] == "Secret":
            plain = msgspec.convert(fields.get("stringData", {}), dict[str, str])
            fields["data"] = msgspec.convert(fields.get("data", {}), dict) | secret_data(plain)
        return msgspec.convert(fields | {"metadata": metadata, "status": {}}, Object)
    except msgspec.ValidationError as error:
        raise YamlError(f"this {fields['kind']} is malformed: {error}", document.lines.line) from None


def _check_envelope(fields: dict[str, Any], lines: Lines) -> None:
    kind = str(fields.get("kind", ""))
    if kind not in _READ_KINDS:
        raise YamlError(f'unknown kind "{kind}"{_likely_kind(kind)}', lines.at(["kind"]))
    if kind == "List":
        raise YamlError("a List needs a list under items", lines.at(["kind"]))
    if fields.get("apiVersion") != (version := "v1" if kind in _CORE_KINDS else API_VERSION):
        raise YamlError(f"apiVersion must be {version}", lines.at(["apiVersion"]))
    if kind in _CORE_KINDS:
        return
    for key in fields:
        if key not in _TOP_LEVEL:
            advice = suggestion(str(key), _TOP_LEVEL) or "; should it be indented under spec?"
            raise YamlError(f'unknown field "{key}"{advice}', lines.at([key]))


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
