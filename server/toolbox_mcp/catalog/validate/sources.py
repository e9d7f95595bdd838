"""Checks sources and embedding models, and resolves references to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from toolbox_mcp import reasons
from toolbox_mcp.catalog import types
from toolbox_mcp.catalog.config import Settings
from toolbox_mcp.catalog.model import Document, SourceEntry, ToolEntry
from toolbox_mcp.catalog.problems import Finding, InvalidDefinition, parse, suggestion
from toolbox_mcp.catalog.types import declared_parameters
from toolbox_mcp.catalog.validate.checker import Checker, blank_restrictions, type_name
from toolbox_mcp.embeddings import NATIVE_MODEL_TYPE, OpenAIModel, OpenAIModelConfig, with_embedded_arguments
from toolbox_mcp.plugin import BuildContext, ConfigError, SourceType, Tool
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


class EmbeddingModels:
    """The sound ones. Those of any type but ours are for Toolbox's binary to judge and to call."""

    def __init__(self, checker: Checker, documents: Mapping[str, Document]) -> None:
        self._checker = checker
        self._defined = documents
        self.native: dict[str, OpenAIModel] = {}
        self.delegated: dict[str, Document] = {}
        for name, document in documents.items():
            if document.body.get("type") != NATIVE_MODEL_TYPE:
                if checker.check(document, bool):
                    self.delegated[name] = document
            elif model := checker.check(document, partial(_open_model, document.body)):
                self.native[name] = model

    def named_in(self, tool: Mapping[str, Any]) -> tuple[dict[str, OpenAIModel], bool]:
        """The native models that a tool's parameters name, and whether they name a delegated one."""
        names = (
            [str(each.get("embeddedBy")) for _, each in declared_parameters(tool)] if self._defined else []
        )
        native = {name: self.native[name] for name in names if name in self.native}
        return native, any(name in self.delegated for name in names)

    def absence(self, name: str) -> str | None:
        if name in self.native or name in self.delegated:
            return None
        if name in self._defined:
            return f'embedding model "{name}" is invalid; mend it first'
        return f'embedding model "{name}" does not exist{suggestion(name, self._defined)}'

    def for_search(self, settings: Settings, documents: Mapping[str, Document]) -> OpenAIModel | None:
        """A fault is only a warning, since invalid settings would refuse every call."""
        name = settings.search_embeddings
        if name and name not in self.native:
            why = self.absence(name) or f'embedding model "{name}" is not of the type {NATIVE_MODEL_TYPE}'
            message = f"searches go by words alone: {why}"
            for document in documents.values():
                self._checker.report(
                    document, Finding(message, ("searchEmbeddings",), reasons.MISSING_REFERENCE, "warning")
                )
        return self.native.get(name or "")


def _open_model(body: Mapping[str, Any], context: BuildContext) -> OpenAIModel:
    return OpenAIModel(parse(OpenAIModelConfig, body), context.sandbox)


def embedding_natively(tool: Tool, models: Mapping[str, OpenAIModel], source: SourceEntry | None) -> Tool:
    """`models` are the native ones that the tool's parameters name. Raises ConfigError."""
    if tool.provisional or (source and source.type.holds_tools):
        raise ConfigError(
            f"a delegated tool cannot use an embedding model of the type {NATIVE_MODEL_TYPE}; "
            "use a native source, and no model of another type",
            "parameters",
        )
    embedded = {}
    for each in tool.parameters:
        if each.embedded_by and each.embedded_by in models:
            if each.type != "string" or each.escape:
                raise ConfigError(
                    f'parameter "{each.name}" has embeddedBy, so it must be a string without escape',
                    "parameters",
                )
            embedded[each.name] = models[each.embedded_by]
    return with_embedded_arguments(tool, embedded)
