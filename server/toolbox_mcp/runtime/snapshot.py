"""One catalog with what serves it. A request uses one snapshot from start to end."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from toolbox_mcp.access import Guard
from toolbox_mcp.catalog.model import Catalog, ToolEntry
from toolbox_mcp.catalog.row_types import RowTypes
from toolbox_mcp.plugin import ToolError
from toolbox_mcp.plugin.call import Privacy
from toolbox_mcp.runtime.deadlines import Deadlines
from toolbox_mcp.runtime.last_good import Edit
from toolbox_mcp.runtime.live_source import LiveSource, Verification
from toolbox_mcp.screening import Screen
from toolbox_mcp.sources.registry import native_names

_SERVER_TYPES = native_names(lambda each: each.prebuilt and not each.file_field)


@dataclass(slots=True, eq=False)
class Snapshot:
    """Hold it with `with`, so that its sources stay open after a reload."""

    catalog: Catalog
    guard: Guard
    screen: Screen | None
    """None when there is nothing to screen for."""
    sources: Mapping[str, LiveSource]
    credentials_revision: str = ""
    edits: Mapping[str, Edit] = field(default_factory=dict)
    """By tool name. Empty without `keepLastGood`."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """For replies that depend on the catalog alone."""
    deadlines: Deadlines = field(default_factory=Deadlines)
    reads_arguments: bool = field(init=False)
    """Screening or the audit log has a step to take before each call."""
    privacy: Privacy = field(init=False)
    """That of a caller for whom no column is masked."""
    optional: Collection[str] = field(init=False)
    """The tools that are left out while their source rejects them."""
    _holders: int = 0
    _when_idle: Callable[["Snapshot"], None] | None = None

    def __post_init__(self) -> None:
        self.optional = _optional_tools(self.catalog).keys()
        audit = self.catalog.settings.audit
        self.reads_arguments = self.screen is not None or audit.arguments or audit.required
        self.privacy = Privacy(among_others=bool(self.catalog.access.auth_services))

    def __enter__(self) -> Self:
        self._holders += 1
        return self

    def __exit__(self, *_exception: object) -> None:
        self._holders -= 1
        if self._when_idle is not None:
            self.retire(self._when_idle)

    def retire(self, when_idle: Callable[["Snapshot"], None]) -> None:
        self._when_idle = when_idle if self._holders else None
        if not self._holders:
            when_idle(self)

    async def final_tool(self, entry: ToolEntry) -> ToolEntry:
        """For a call that comes before a provisional tool was swapped for its final one. Raises ToolError."""
        live = self.sources[entry.source or ""]
        verification = await live.verification_of(entry.name)
        if verification and verification.final:
            return entry.with_tool(verification.final)
        raise ToolError(
            live.failure.message if live.failure else "the tool's source does not accept its definition"
        )


def row_types_of(entry: ToolEntry, verification: Verification, catalog: Catalog) -> RowTypes | None:
    info = verification.statement_info
    if not (entry.config.structured_content and info and info.columns):
        return None
    rules = catalog.settings.screening
    screened = any("results" in rule.apply_to and entry.target.is_among(rule.targets) for rule in rules)
    return RowTypes(info.columns, screened)


def _optional_tools(catalog: Catalog) -> dict[str, ToolEntry]:
    """Prebuilt tools, which nobody chose one by one. Some need an extension or a right that is not there."""
    # A file has neither, and one that is missing now may be made by the next call.
    servers = {key for key, each in catalog.sources.items() if each.config.type in _SERVER_TYPES}
    # Of two with one name, the first is served.
    documents = {each.name: each for each in reversed(catalog.documents) if each.kind == "tool"}
    return {
        name: entry
        for name, entry in catalog.tools.items()
        if entry.tool.verify and entry.source in servers and documents[name].is_prebuilt
    }


def without_unsupported(catalog: Catalog, verifications: Mapping[str, Verification]) -> Catalog:
    unsupported = frozenset(
        name
        for name, entry in _optional_tools(catalog).items()
        if (found := verifications.get(name)) and found.tool is entry.tool and found.is_rejected
    )
    if not unsupported:
        return catalog
    groups = {
        key: replace(group, tools={name: it for name, it in group.tools.items() if name not in unsupported})
        for key, group in catalog.groups.items()
    }
    return replace(catalog, groups=groups, unsupported=unsupported)


def with_final_tools(catalog: Catalog, verifications: Mapping[str, Verification]) -> Catalog:
    """The catalog as it is served: a tool that its source has completed stands in for the one as built."""
    finals = {}
    for name, verification in verifications.items():
        if (entry := catalog.tools.get(name)) and entry.tool is verification.tool:
            if verification.final:
                finals[name] = entry.with_tool(verification.final)
            elif row_types := row_types_of(entry, verification, catalog):
                finals[name] = replace(entry, row_types=row_types)
    if not finals:
        return catalog

    def served(tools: Mapping[str, ToolEntry]) -> dict[str, ToolEntry]:
        return {name: finals.get(name, entry) for name, entry in tools.items()}

    groups = {name: replace(group, tools=served(group.tools)) for name, group in catalog.groups.items()}
    return replace(catalog, tools=served(catalog.tools), groups=groups)
