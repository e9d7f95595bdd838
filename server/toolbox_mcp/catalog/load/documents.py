"""Toolbox's two file forms, flat and nested: reading either into documents, and rewriting one as flat.

The rewrite moves YAML nodes, so quoting and `${VAR}`s stay as typed.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from toolbox_mcp.catalog.load import variables
from toolbox_mcp.catalog.load.yaml import Parsed, YamlError, parse_yaml
from toolbox_mcp.catalog.model import KIND_BY_SECTION, KINDS, Document, canonical_kind
from toolbox_mcp.catalog.problems import Finding, Lines, suggestion
from toolbox_mcp.plugin.model import as_text

UNREADABLE = "unreadable"
"""The kind of an entry whose own kind is unknown. It might have been meant to restrict access, so it
makes its whole file unreadable."""

_UNWRAPPED = 1_000_000


def masked_documents(text: str, file: str) -> Iterator[Document]:
    """The definitions in a file's text, with `${VAR}`s masked. Raises YamlError."""
    for parsed in parse_yaml(variables.mask(text)):
        yield from documents_in(parsed, file)


def documents_in(parsed: Parsed, file: str) -> Iterator[Document]:
    value, lines = parsed
    if not isinstance(value, dict):
        yield _unreadable("expected a map with kind and name, or with sections such as tools", file, lines)
    elif "apiVersion" in value:
        advice = "apply it with kubectl, or serve it with `toolbox-operator preview`"
        yield _unreadable(f"this is a Kubernetes manifest; {advice}", file, lines)
    elif "openapi" in value and "kind" not in value:
        advice = "make tools of it with `toolbox-operator import --openapi`"
        yield _unreadable(f"this is an OpenAPI document; {advice}", file, lines)
    elif "kind" in value:
        yield _flat(value, file, lines)
    elif "name" in value:
        yield _unreadable(f"kind is required; it is one of {', '.join(KINDS)}", file, lines)
    else:
        for section, entries in value.items():
            yield from _section(section, entries, file, lines.under(section))


def _flat(value: dict[str, Any], file: str, lines: Lines) -> Document:
    body = dict(value)
    kind = str(body.pop("kind"))
    findings = []
    if kind in KIND_BY_SECTION:
        findings.append(_old_spelling(kind, KIND_BY_SECTION[kind], "kind"))
        kind = KIND_BY_SECTION[kind]
    if kind not in KINDS:
        return _unreadable(f'unknown kind "{kind}"{suggestion(kind, KINDS)}', file, lines.under("kind"))
    return _document(kind, body, file, lines, findings)


def _section(section: str, entries: Any, file: str, lines: Lines) -> Iterator[Document]:
    if entries is None or section.startswith("x-"):
        return
    if section not in KIND_BY_SECTION and section != "settings":
        hint = suggestion(section, [*KIND_BY_SECTION, "settings"])
        yield _unreadable(f'unknown section "{section}"{hint}', file, lines)
    elif not isinstance(entries, dict):
        yield _unreadable(f"{section} must be a map from names to definitions", file, lines)
    elif section == "settings":
        yield _document(section, entries, file, lines, [])
    else:
        for name, entry in entries.items():
            findings = [_old_spelling(section, "authServices")] if section == "authSources" else []
            yield _nested(KIND_BY_SECTION[section], name, entry, file, lines.under(name), findings)


def _nested(kind: str, name: str, entry: Any, file: str, lines: Lines, findings: list[Finding]) -> Document:
    if kind == "toolset" and not isinstance(entry, dict):
        entry, lines = {"tools": entry}, Lines(lines.line, {"tools": lines})
    if not isinstance(entry, dict):
        entry = {}
        findings.append(Finding("must be a map of fields; check the indentation of the lines under it"))
    body = {"name": name} | {key: value for key, value in entry.items() if key != "name"}
    if "kind" in body and "type" not in body:
        body = {"type" if key == "kind" else key: value for key, value in body.items()}
        lines = Lines(lines.line, lines.children | {"type": lines.under("kind")})
    return _document(kind, body, file, lines, findings)


def _document(kind: str, body: dict[str, Any], file: str, lines: Lines, findings: list[Finding]) -> Document:
    if kind == "tool" and isinstance(body.get("parameters"), list):
        body["parameters"] = [
            _current_parameter(parameter, index, findings)
            for index, parameter in enumerate(body["parameters"])
        ]
    name = as_text(body.get("name"))
    name = name if isinstance(name, str) else ""
    return Document(kind, name, body, file, lines.line, lines=lines, findings=tuple(findings))


def _current_parameter(parameter: Any, index: int, findings: list[Finding]) -> Any:
    if not isinstance(parameter, dict) or "authSources" not in parameter or "authServices" in parameter:
        return parameter
    findings.append(_old_spelling("authSources", "authServices", "parameters", index, "authSources"))
    return {"authServices" if key == "authSources" else key: value for key, value in parameter.items()}


def _old_spelling(old: str, new: str, *path: str | int) -> Finding:
    return Finding(f"{old} is an old spelling; write {new}", path, severity="warning")


def _unreadable(message: str, file: str, lines: Lines) -> Document:
    return Document(UNREADABLE, "", {}, file, lines.line, findings=(Finding(message),))


def flattened(text: str) -> str:
    """Comments are lost, except those at the top. Raises YamlError."""
    before = _meaning(text)
    heading = itertools.takewhile(lambda line: line.lstrip()[:1] in ("#", ""), text.splitlines())
    documents = [
        flat for node in yaml.compose_all(variables.mask(text), yaml.SafeLoader) for flat in _flat_nodes(node)
    ]
    body = yaml.serialize_all(documents, Dumper=yaml.SafeDumper, allow_unicode=True, width=_UNWRAPPED)
    result = "".join(f"{line}\n" for line in heading) + variables.unmask(body)
    if _meaning(result) != before:
        raise YamlError("cannot be rewritten without changing its meaning, and was left alone")
    return result


def _meaning(text: str) -> list[tuple[str, Any]]:
    documents = list(masked_documents(text, ""))
    for document in documents:
        if document.kind == UNREADABLE:
            raise YamlError(document.findings[0].message, document.line)
    return [(_current(document.kind), document.body) for document in documents]


def _current(kind: str) -> str:
    return canonical_kind(KIND_BY_SECTION.get(kind, kind))


def _flat_nodes(node: Node) -> Iterator[MappingNode]:
    fields = _fields(node)
    if "kind" in fields:
        yield _document_node(fields.pop("kind").value, fields)
        return
    for section, entries in fields.items():
        if section == "settings":
            yield _document_node(section, _fields(entries))
        elif section in KIND_BY_SECTION:
            for name, entry in _fields(entries).items():
                own = {"tools": entry} if section == "toolsets" and not _fields(entry) else _fields(entry)
                own.pop("name", None)
                yield _document_node(section, {"name": _word(name)} | _renamed(own, "kind", "type"))


def _document_node(kind: str, fields: dict[str, Node]) -> MappingNode:
    if isinstance(parameters := fields.get("parameters"), SequenceNode):
        renamed = [
            _mapping(_renamed(_fields(each), "authSources", "authServices")) for each in parameters.value
        ]
        fields["parameters"] = SequenceNode(parameters.tag, renamed)
    return _mapping({"kind": _word(_current(kind))} | fields)


def _fields(node: Node) -> dict[str, Node]:
    if not isinstance(node, MappingNode):
        return {}
    yaml.SafeLoader("").flatten_mapping(node)
    return {key.value: value for key, value in node.value}


def _renamed(fields: dict[str, Node], old: str, new: str) -> dict[str, Node]:
    return fields if new in fields else {new if key == old else key: value for key, value in fields.items()}


def _mapping(fields: dict[str, Node]) -> MappingNode:
    return MappingNode("tag:yaml.org,2002:map", [(_word(key), value) for key, value in fields.items()])


def _word(text: str) -> ScalarNode:
    return ScalarNode("tag:yaml.org,2002:str", text)
