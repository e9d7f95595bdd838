"""Builds a catalog from definitions. A faulty one is reported and left out, and the rest is served."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from toolbox_mcp.catalog.access_checks import check_access
from toolbox_mcp.catalog.checking import Checker
from toolbox_mcp.catalog.documents import Document
from toolbox_mcp.catalog.entries import Catalog, PromptEntry, ResourceEntry, ToolEntry
from toolbox_mcp.catalog.groups import SECTIONS, check_groups, memberships
from toolbox_mcp.catalog.problems import Finding
from toolbox_mcp.catalog.prompt_checks import check_prompt
from toolbox_mcp.catalog.resource_checks import TABLE_APP, check_resource, table_app
from toolbox_mcp.catalog.source_checks import Sources
from toolbox_mcp.catalog.surroundings import Surroundings
from toolbox_mcp.catalog.tool_checks import check_tool, with_tool
from toolbox_mcp.plugin import Sandbox, Tool

EntryT = TypeVar("EntryT", ToolEntry, PromptEntry, ResourceEntry)


def build_catalog(
    documents: Sequence[Document],
    sandbox: Sandbox,
    previous: Catalog | None = None,
    *,
    revision: str = "",
    final_tools: Sequence[tuple[Tool, Tool]] = (),
) -> Catalog:
    """`final_tools` pairs provisional tools with what their sources made of them."""
    checker = Checker(sandbox, previous.checked if previous else {})
    defined, clashed = _by_kind_and_name(documents, checker)
    if any(_uses_table_app(document) for document in defined["tool"].values()):
        defined["resource"][TABLE_APP] = table_app()
    settings, access = check_access(checker, defined, clashed)
    sources = Sources(checker, defined["source"])
    models = {name: each for name, each in defined["embeddingModel"].items() if checker.check(each, bool)}
    toolsets = [*defined["group"].values(), *(each for each in clashed if each.kind in ("toolset", "group"))]
    around = Surroundings(checker, settings, sources, defined["authService"], models, memberships(toolsets))
    resources = _with_distinct_uris(defined["resource"].values(), around)
    templates = _with_distinct_uris(defined["resourceTemplate"].values(), around)
    prompts = _by_name(check_prompt(document, around) for document in defined["prompt"].values())
    tools = _by_name(check_tool(document, around, resources) for document in defined["tool"].values())
    held_sources = sources.with_tools(tools.values(), models)
    if finals := {id(provisional): final for provisional, final in final_tools}:
        tools |= {name: with_tool(e, finals[id(e.tool)]) for name, e in tools.items() if id(e.tool) in finals}
    listed = {name: each for name, each in resources.items() if not each.config.ui}
    groups = check_groups(
        checker,
        defined["group"],
        dict(zip(SECTIONS, (tools, prompts, listed, templates), strict=True)),
        {section: defined[section.removesuffix("s")] for section in SECTIONS},
    )
    return Catalog(
        documents=documents,
        settings=settings,
        sources=held_sources,
        tools=tools,
        prompts=prompts,
        resources=resources,
        templates=templates,
        groups=groups,
        access=access,
        problems=sorted(checker.problems, key=lambda problem: (problem.file, problem.line)),
        revision=revision,
        checked=checker.outcomes,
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
        namespace = defined["group" if document.kind == "toolset" else document.kind]
        first = namespace.setdefault(document.name, document)
        if first is document or (document.kind == "source" and document.body == first.body):
            continue
        clashed.append(document)
        owner = first.id or f"the {first.kind} at {first.file}:{first.line}"
        message = f'the name "{document.name}" is taken by {owner}' if document.name else f"repeats {owner}"
        checker.report(document, Finding(message, ("name",), "NameClash"))
    return defined, clashed


def _uses_table_app(document: Document) -> bool:
    binding = document.body.get("ui")
    return isinstance(binding, dict) and binding.get("resource") == TABLE_APP


def _by_name(entries: Iterable[EntryT | None]) -> dict[str, EntryT]:
    return {entry.name: entry for entry in entries if entry}


def _with_distinct_uris(documents: Iterable[Document], around: Surroundings) -> dict[str, ResourceEntry]:
    by_uri: dict[str, ResourceEntry] = {}
    for document in documents:
        entry = check_resource(document, around)
        if entry and (first := by_uri.setdefault(entry.uri, entry)) is not entry:
            message = f'the address {entry.uri} is taken by "{first.name}"'
            around.checker.report(document, Finding(message, ("uri",), "NameClash"))
    return _by_name(by_uri.values())
