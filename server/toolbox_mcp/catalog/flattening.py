"""Rewrites a file in the flat form. It moves YAML nodes, so quoting and `${VAR}`s stay as typed."""

import itertools
from collections.abc import Iterator
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from toolbox_mcp.catalog import variables
from toolbox_mcp.catalog.documents import KIND_BY_SECTION, UNREADABLE
from toolbox_mcp.catalog.files import masked_documents
from toolbox_mcp.catalog.yaml_text import YamlError

_UNWRAPPED = 1_000_000


def flattened(text: str) -> str:
    """Comments are lost, except those at the top. Raises YamlError."""
    before = _meaning(text)
    heading = itertools.takewhile(lambda line: line.lstrip()[:1] in ("#", ""), text.splitlines())
    documents = [
        flat for node in yaml.compose_all(variables.mask(text), yaml.SafeLoader) for flat in _flat(node)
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
    kind = KIND_BY_SECTION.get(kind, kind)
    return "group" if kind == "toolset" else kind


def _flat(node: Node) -> Iterator[MappingNode]:
    fields = _fields(node)
    if "kind" in fields:
        yield _document(fields.pop("kind").value, fields)
        return
    for section, entries in fields.items():
        if section == "settings":
            yield _document(section, _fields(entries))
        elif section in KIND_BY_SECTION:
            for name, entry in _fields(entries).items():
                own = {"tools": entry} if section == "toolsets" and not _fields(entry) else _fields(entry)
                own.pop("name", None)
                yield _document(section, {"name": _word(name)} | _renamed(own, "kind", "type"))


def _document(kind: str, fields: dict[str, Node]) -> MappingNode:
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
