"""Checks sources, and resolves references to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolbox_mcp import reasons
from toolbox_mcp.catalog import types
from toolbox_mcp.catalog.model import Document, SourceEntry, ToolEntry
from toolbox_mcp.catalog.problems import Finding, InvalidDefinition, parse, suggestion
from toolbox_mcp.catalog.validate.checker import Checker, blank_restrictions, type_name
from toolbox_mcp.plugin import BuildContext, ConfigError, SourceType
from toolbox_mcp.plugin.model import as_text


class SourceIndex:
    """The sound sources, by key. A native source gets a second, delegated entry once a tool needs one."""

    def __init__(self, checker: Checker, documents: Mapping[str, Document]) -> None:
        self._checker = checker
        self._documents = documents
        self.entries: dict[str, SourceEntry] = {}
        for name, document in documents.items():
            self._add(name, document, None)

    def resolve(self, document: Document, *, delegated: bool = False) -> str | Finding:
        """The key of the source that a definition names, or why there is none."""
        name = str(as_text(document.body["source"]))
        if name not in self._documents:
            advice = suggestion(name, self._documents) or "; define it, or name another"
            return Finding(f'source "{name}" does not exist{advice}', ("source",), reasons.MISSING_REFERENCE)
        key = name
        if delegated and name in self.entries and not self.entries[name].type.holds_tools:
            key = f"{name} (delegated)"
            if key not in self.entries:
                self._add(key, self._documents[name], types.delegated_type())
        if key not in self.entries:
            return Finding(
                f'source "{name}" is invalid; mend it first', ("source",), reasons.MISSING_REFERENCE
            )
        return key

    def with_tools(
        self, tools: Iterable[ToolEntry], embedding_models: Mapping[str, Document]
    ) -> dict[str, SourceEntry]:
        """The entries, with their tools handed to the types that hold them."""
        held: dict[str, list[ToolEntry]] = {key: [] for key, e in self.entries.items() if e.type.holds_tools}
        for tool in tools:
            if tool.source in held:
                held[tool.source].append(tool)
        return self.entries | {
            key: replace(
                self.entries[key],
                tools=tuple(tool.config for tool in members),
                embedding_models=_models_used(members, embedding_models),
            )
            for key, members in held.items()
        }

    def _add(self, key: str, document: Document, forced: SourceType[Any] | None) -> None:
        def build(context: BuildContext) -> SourceEntry:
            kind = forced or types.source_type(type_name(document.body))
            config = parse(kind.config, document.body)
            if blanks := list(blank_restrictions(document.body)):
                raise InvalidDefinition(*blanks)
            if config.read_only and not kind.enforces_read_only:
                raise ConfigError(f"a {config.type} source cannot enforce readOnly; remove it", "readOnly")
            if kind.validate:
                kind.validate(config, context)
            return SourceEntry(kind, config, context.sandbox)

        if entry := self._checker.check(document, build, role="delegated source" if forced else ""):
            self.entries[key] = entry


def _models_used(tools: Sequence[ToolEntry], models: Mapping[str, Document]) -> tuple[Mapping[str, Any], ...]:
    used = {parameter.embedded_by for tool in tools for parameter in tool.signature.parameters}
    return tuple(model.body for name, model in models.items() if name in used)
