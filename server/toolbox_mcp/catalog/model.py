"""What a catalog is built from, and the checked catalog: what is served, and what is not and why."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec

from toolbox_mcp.access import Target
from toolbox_mcp.access.conditions import CelCondition
from toolbox_mcp.access.config import AccessPolicyConfig, AuthServiceConfig, Subject
from toolbox_mcp.catalog.config import Settings
from toolbox_mcp.catalog.parameters import Signature
from toolbox_mcp.catalog.problems import Finding, Lines, Problem
from toolbox_mcp.catalog.row_types import RowTypes
from toolbox_mcp.catalog.validate.targets import TargetHistory
from toolbox_mcp.plugin import (
    Limits,
    Prompt,
    PromptConfig,
    Resource,
    ResourceConfig,
    Sandbox,
    SourceConfig,
    SourceType,
    Tool,
    ToolConfig,
)
from toolbox_mcp.plugin.call import Embedder
from toolbox_mcp.templates import Template


class DocumentKind(msgspec.Struct, frozen=True):
    section: str | None
    """The key that holds these by name in a nested file. None for a kind that has no names."""
    same_as: str | None = None
    """The kind that this is another word for. The two share their names."""
    restricts: bool = False
    """Leaving out an invalid one would open what it closes."""
    in_groups: bool = False
    """A group lists these, under `section`."""
    selected_by: str | None = None
    """The field of a rule's target that names these."""


KINDS: Mapping[str, DocumentKind] = {
    "source": DocumentKind("sources", selected_by="sources"),
    "authService": DocumentKind("authServices", restricts=True),
    "embeddingModel": DocumentKind("embeddingModels"),
    "tool": DocumentKind("tools", in_groups=True, selected_by="tools"),
    "toolset": DocumentKind("toolsets", same_as="group"),
    "group": DocumentKind("groups", selected_by="toolsets"),
    "prompt": DocumentKind("prompts", in_groups=True, selected_by="prompts"),
    "resource": DocumentKind("resources", in_groups=True, selected_by="resources"),
    "resourceTemplate": DocumentKind("resourceTemplates", in_groups=True, selected_by="resources"),
    "accessPolicy": DocumentKind("accessPolicies", restricts=True),
    "settings": DocumentKind(None, restricts=True),
}

KIND_BY_SECTION = {kind.section: name for name, kind in KINDS.items() if kind.section} | {
    "authSources": "authService"  # An old spelling.
}
RESTRICTING_KINDS = tuple(name for name, kind in KINDS.items() if kind.restricts)
MEMBER_SECTIONS = tuple(kind.section for kind in KINDS.values() if kind.in_groups and kind.section)


def canonical_kind(name: str) -> str:
    return KINDS[name].same_as or name if name in KINDS else name


@dataclass(frozen=True, slots=True)
class Document:
    """`body` is a flat tools.yaml document without its `kind`. `id` and `digest` come from the operator."""

    kind: str
    name: str
    body: Mapping[str, Any]
    file: str = ""
    line: int = 0
    id: str = ""
    digest: str = ""
    lines: Lines | None = None
    findings: tuple[Finding, ...] = ()
    """What reading it already showed."""
    refused: bool = False
    """Its reader refused it. It is there only so that its findings are reported."""

    @property
    def is_object(self) -> bool:
        """The operator made it from a Kubernetes object."""
        return bool(self.id) and not self.file

    @property
    def is_rendered(self) -> bool:
        """It is from a stored catalog, where the operator has already marked what it refuses."""
        return bool(self.digest)

    @property
    def is_prebuilt(self) -> bool:
        """It came with `--prebuilt`, or with a Toolset's `prebuilt`, whose ids are `Source/name#tool`."""
        return self.file.startswith("--prebuilt ") or "#" in self.id

    def problem(self, finding: Finding) -> Problem:
        line = self.lines.at(finding.path) if self.lines else self.line
        found = msgspec.structs.asdict(finding)
        return Problem(**found, kind=self.kind, name=self.name, file=self.file, line=line, id=self.id)


@dataclass(frozen=True, slots=True)
class CatalogInput:
    """Everything that a catalog is built from."""

    documents: Sequence[Document]
    sandbox: Sandbox
    revision: str = ""
    credentials_revision: str = ""
    last_good: Mapping[str, Document] = field(default_factory=dict)
    """What the operator would have served in place of an edited tool, by id."""
    problems: Sequence[Problem] = ()
    """In a preview, what `validate` says of the manifests."""


@dataclass(frozen=True, slots=True)
class SourceEntry:
    """Equal entries can share an open source."""

    type: SourceType[Any]
    config: SourceConfig
    sandbox: Sandbox
    tools: Sequence[ToolConfig] = ()
    embedding_models: Sequence[Mapping[str, Any]] = ()


class WriteGuards(msgspec.Struct, frozen=True):
    """Of a tool with `show`, `once` or `approval`. Empty for one that lists or decides proposals."""

    definition: str = ""
    """A digest of what the tool does. A proposal is good only while this stays the same."""
    condition: CelCondition | None = None
    approvers: Sequence[Subject] = ()
    for_all_rows: Sequence[Subject] = ()
    """Those of them whom no row filter binds."""


@dataclass(frozen=True, slots=True)
class ToolEntry:
    name: str
    config: ToolConfig
    tool: Tool
    signature: Signature
    source: str | None
    """A key of `Catalog.sources`."""
    limits: Limits
    target: Target
    confirmation: Template | None
    app_uri: str | None
    guards: WriteGuards | None = None
    row_types: RowTypes | None = None
    """For `structuredContent`, once the source has told them."""
    is_structured: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_structured", bool(self.config.structured_content or self.app_uri))

    @property
    def description(self) -> str:
        return self.config.description or self.tool.description

    @property
    def annotations(self) -> dict[str, bool]:
        given = self.config.annotations or (None if self.target.read_only else self.tool.annotations)
        if given is not None:
            return given.model_dump(by_alias=True, exclude_none=True)
        return (
            {"readOnlyHint": True}
            if self.target.read_only
            else {"readOnlyHint": False, "destructiveHint": True}
        )

    def with_tool(self, tool: Tool) -> "ToolEntry":
        return replace(self, tool=tool, signature=Signature(tool.parameters, tool.input_schema))


class PromptEntry(msgspec.Struct, frozen=True):
    name: str
    config: PromptConfig
    prompt: Prompt
    signature: Signature
    limits: Limits
    target: Target


class ResourceEntry(msgspec.Struct, frozen=True):
    name: str
    config: ResourceConfig
    resource: Resource
    uri: str
    """The URI template, for a template."""
    mime_type: str
    match: Callable[[str], Mapping[str, str] | None]
    """A template's variables in a URI; None if the URI is not this entry's."""
    limits: Limits
    target: Target


@dataclass(frozen=True, slots=True)
class Group:
    """A toolset or group, with its members in the order that they are listed."""

    name: str
    description: str
    ttl_ms: int
    cache_scope: Literal["public", "private"]
    tools: Mapping[str, ToolEntry]
    prompts: Mapping[str, PromptEntry]
    resources: Mapping[str, ResourceEntry]
    """By name, and without MCP Apps, which are not listed."""
    templates: Mapping[str, ResourceEntry]
    searched: bool = False
    """Its list holds `find_tools`, `call_tool` and the `pinned` tools."""
    pinned: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class AccessRules:
    auth_services: Sequence[AuthServiceConfig]
    policies: Sequence[AccessPolicyConfig]
    broken: Sequence[tuple[str, str, Mapping[str, Any] | None]]
    """The kind, name and body of each invalid one. What they covered is refused."""
    history: TargetHistory = field(compare=False)


@dataclass(frozen=True, slots=True)
class Catalog:
    documents: Sequence[Document]
    settings: Settings
    sources: Mapping[str, SourceEntry]
    tools: Mapping[str, ToolEntry]
    prompts: Mapping[str, PromptEntry]
    resources: Mapping[str, ResourceEntry]
    templates: Mapping[str, ResourceEntry]
    groups: Mapping[str, Group]
    """The group named "" holds everything."""
    access: AccessRules
    problems: Sequence[Problem]
    revision: str
    checked: Mapping[Any, Any]
    """Work that the next build can reuse."""
    search_model: Embedder | None = None
    unsupported: frozenset[str] = frozenset()
    """The prebuilt tools that their database rejects. They are in no group, so nobody is offered them."""
