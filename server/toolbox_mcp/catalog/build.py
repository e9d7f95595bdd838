"""Builds a catalog from definitions. A faulty one is reported and left out, and the rest is served."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from toolbox_mcp import reasons
from toolbox_mcp.catalog.model import (
    KIND_BY_SECTION,
    MEMBER_SECTIONS,
    Catalog,
    Document,
    PromptEntry,
    ResourceEntry,
    ToolEntry,
    canonical_kind,
)
from toolbox_mcp.catalog.problems import Finding
from toolbox_mcp.catalog.validate.access import check_access
from toolbox_mcp.catalog.validate.checker import Checker
from toolbox_mcp.catalog.validate.content import TABLE_APP, check_prompt, check_resource, table_app
from toolbox_mcp.catalog.validate.context import ValidationContext
from toolbox_mcp.catalog.validate.groups import check_groups, memberships
from toolbox_mcp.catalog.validate.sources import EmbeddingModels, SourceIndex
from toolbox_mcp.catalog.validate.tools import check_tool
from toolbox_mcp.plugin import Sandbox

EntryT = TypeVar("EntryT", ToolEntry, PromptEntry, ResourceEntry)


def build_catalog(
    documents: Sequence[Document],
    sandbox: Sandbox,
    previous: Catalog | None = None,
    *,
    revision: str = "",
) -> Catalog:
    """The work on definitions that `previous` had unchanged is reused."""
    checker = Checker(sandbox, previous.checked if previous else {})
    defined, clashed = _by_kind_and_name(documents, checker)
    if any(_uses_table_app(document) for document in defined["tool"].values()):
        defined["resource"][TABLE_APP] = table_app()
    settings, access = check_access(checker, defined, clashed, previous.access if previous else None)
    sources = SourceIndex(checker, defined["source"])
    models = EmbeddingModels(checker, defined["embeddingModel"])
    toolsets = [
        *defined["group"].values(),
        *(each for each in clashed if canonical_kind(each.kind) == "group"),
    ]
    validation = ValidationContext(
        checker, settings, sources, defined["authService"], models, memberships(toolsets), access.policies
    )
    resources = _with_distinct_uris(defined["resource"].values(), validation)
    templates = _with_distinct_uris(defined["resourceTemplate"].values(), validation)
    prompts = _by_name(check_prompt(document, validation) for document in defined["prompt"].values())
    tools = _by_name(check_tool(document, validation, resources) for document in defined["tool"].values())
    listed = {name: each for name, each in resources.items() if not each.config.ui}
    groups = check_groups(
        checker,
        defined["group"],
        dict(zip(MEMBER_SECTIONS, (tools, prompts, listed, templates), strict=True)),
        {section: defined[KIND_BY_SECTION[section]] for section in MEMBER_SECTIONS},
    )
    search_model = models.for_search(settings, defined["settings"])
    return Catalog(
        documents=documents,
        settings=settings,
        sources=sources.with_tools(tools.values(), models.delegated),
        tools=tools,
        prompts=prompts,
        resources=resources,
        templates=templates,
        groups=groups,
        access=access,
        problems=sorted(checker.problems, key=lambda problem: (problem.file, problem.line)),
        revision=revision,
        checked=checker.outcomes,
        search_model=search_model,
    )


def _by_kind_and_name(
    documents: Iterable[Document], checker: Checker
) -> tuple[Mapping[str, dict[str, Document]], list[Document]]:
    """The first definition of each name, and the later ones that lost to it."""
    defined: dict[str, dict[str, Document]] = defaultdict(dict)
    clashed = []
    for document in documents:
        if document.refused:
            checker.report(document, *document.findings)
            continue
        namespace = defined[canonical_kind(document.kind)]
        first = namespace.setdefault(document.name, document)
        if first is document or (document.kind == "source" and document.body == first.body):
            continue
        clashed.append(document)
        owner = first.id or f"the {first.kind} at {first.file}:{first.line}"
        message = f'the name "{document.name}" is taken by {owner}' if document.name else f"repeats {owner}"
        checker.report(document, Finding(message, ("name",), reasons.NAME_CLASH))
    return defined, clashed


def _uses_table_app(document: Document) -> bool:
    binding = document.body.get("ui")
    return isinstance(binding, dict) and binding.get("resource") == TABLE_APP


def _by_name(entries: Iterable[EntryT | None]) -> dict[str, EntryT]:
    return {entry.name: entry for entry in entries if entry}


def _with_distinct_uris(
    documents: Iterable[Document], validation: ValidationContext
) -> dict[str, ResourceEntry]:
    by_uri: dict[str, ResourceEntry] = {}
    for document in documents:
        entry = check_resource(document, validation)
        if entry and (first := by_uri.setdefault(entry.uri, entry)) is not entry:
            message = f'the address {entry.uri} is taken by "{first.name}"'
            validation.checker.report(document, Finding(message, ("uri",), reasons.NAME_CLASH))
    return _by_name(by_uri.values())
