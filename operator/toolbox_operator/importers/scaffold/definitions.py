"""Chooses the tables, names their tools, and gathers them in a toolset."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolbox_mcp.facade.catalog import suggestion
from toolbox_mcp.facade.schema import SchemaError, Table
from toolbox_operator.api.kinds import TOOL, TOOLSET
from toolbox_operator.api.names import API_VERSION
from toolbox_operator.api.objects import Metadata
from toolbox_operator.importers.scaffold.tools import TableTools, identifier
from toolbox_operator.importers.writing import slug, unused

_DEFAULT_SCHEMAS = ("", "public", "main")
_LONGEST_NAME = 56


@dataclass(slots=True)
class Scaffold:
    source: str
    tools: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_tools_yaml(self) -> Iterator[dict[str, Any]]:
        yield from ({"kind": "tool", **each} for each in self.tools)
        yield {"kind": "toolset", "name": self._toolset, "tools": [each["name"] for each in self.tools]}

    def as_manifests(self, source: Metadata) -> Iterator[dict[str, Any]]:
        """They get the Source's namespace and labels, so that a Toolbox which selects it serves them too."""
        shared: dict[str, Any] = {"namespace": source.namespace} if source.namespace != "default" else {}
        shared |= {"labels": source.labels} if source.labels else {}

        def manifest(kind: str, name: str, spec: dict[str, Any]) -> dict[str, Any]:
            metadata = {"name": name, **shared}
            return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}

        names: dict[str, None] = {}
        for tool in self.tools:
            names[name := unused(f"{source.name[:180]}-{slug(tool['name'])}", names)] = None
            yield manifest(TOOL.name, name, tool | {"source": source.name})
        yield manifest(TOOLSET.name, self._toolset, {"tools": list(names)})

    @property
    def _toolset(self) -> str:
        return f"{slug(self.source, 'source')[:50].rstrip('-')}-tables"


def scaffold(
    source: str, engine: str, tables: Sequence[Table], wanted: Sequence[str], prefix: str
) -> Scaffold:
    """Raises SchemaError."""
    result, taken = Scaffold(source), set[str]()
    chosen = [_named(name, tables) for name in wanted] or [each for each in tables if each.kind == "table"]
    if not wanted and (views := [_label(each) for each in tables if each.kind == "view"]):
        result.notes.append(f"views are left out unless --table names them: {_listed(views)}")
    # Every table is named, so that a tool's name does not depend on which are chosen.
    for table in sorted(tables, key=lambda each: _stem(each) != each.name):
        taken.add(stem := unused(_stem(table)[: _LONGEST_NAME - len(prefix)], taken, "_"))
        if table not in chosen:
            continue
        tools = TableTools(table, _label(table), engine)
        if tools.secrets:
            where = _listed([_label(table)])
            result.notes.append(f"left out of {where}, as likely secrets: {_listed(tools.secrets)}")
        result.tools += (
            {"name": f"{prefix}{verb}_{stem}", "type": f"{engine}-sql", "source": source, **body}
            for verb, body in tools.by_verb()
        )
    if not result.tools:
        raise SchemaError("; ".join([f"source {source} has no table to make tools of", *result.notes]))
    return result


def _named(name: str, tables: Sequence[Table]) -> Table:
    found = [each for each in tables if f"{each.schema}.{each.name}" == name]
    found = found or [each for each in tables if each.name == name]
    if not found:
        raise SchemaError(f'the login can read no table "{name}"{suggestion(name, map(_label, tables))}')
    if found[1:]:
        choices = _listed([f"{each.schema}.{each.name}" for each in found])
        raise SchemaError(f'several schemas have a table "{name}"; choose from {choices}')
    return found[0]


def _label(table: Table) -> str:
    return table.name if table.schema in _DEFAULT_SCHEMAS else f"{table.schema}.{table.name}"


def _stem(table: Table) -> str:
    label = _label(table)
    return identifier(label, f"table_{hashlib.sha256(label.encode()).hexdigest()[:6]}").rstrip("_")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(json.dumps(name, ensure_ascii=False) for name in names)
