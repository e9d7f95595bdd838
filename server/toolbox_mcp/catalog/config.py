"""The fields of the two kinds that belong to no type: the settings, and a toolset or group."""

from typing import Literal

from pydantic import Field

from toolbox_mcp.access.config import AuditConfig, RateLimitConfig, SharedStateConfig
from toolbox_mcp.plugin import Model, Secret, Text
from toolbox_mcp.plugin.call import LimitsConfig
from toolbox_mcp.plugin.results import ResultFormat
from toolbox_mcp.screening.config import ScreeningRule
from toolbox_mcp.telemetry.config import TelemetryConfig


class Settings(Model):
    """The `settings` document."""

    result_format: ResultFormat = Field(
        "blocks",
        description="blocks: one content block for each row. array: one block with a JSON array. "
        "table: one block with columns and rows, in fewer tokens.",
    )
    unknown_arguments: Literal["ignore", "refuse"] = Field(
        "refuse",
        description="What to do with an unknown argument. A likely typo is always refused, "
        "and the extras that known clients add never are.",
    )
    limits: LimitsConfig | None = Field(None, description="Caps on the limits of every source and tool.")
    access: Literal["Open", "Policy"] = Field(
        "Open",
        description="Open allows what no rule matches, and Policy refuses it. Allow rules need Policy.",
    )
    rate_limits: tuple[RateLimitConfig, ...] = Field((), description="Limits on how often calls are made.")
    shared_state: SharedStateConfig | None = Field(
        None, description="A Valkey or Redis server, so that rate limits and confirmations span replicas."
    )
    screening: tuple[ScreeningRule, ...] = Field((), description="Checks on arguments and results.")
    audit: AuditConfig = Field(default_factory=AuditConfig, description="The record of calls and refusals.")
    telemetry: TelemetryConfig | None = Field(None, description="Where traces, metrics and logs go.")
    state_key: Secret | None = Field(
        None, description="Signs the state of requests that ask for input. Replicas must share it."
    )
    public_url: str | None = Field(
        None, pattern=r"^https?://[^\s\"\\]+$", description="The address at which clients reach the server."
    )
    keep_last_good: bool = Field(
        False, description="Go on serving a tool's last good version while an edit is unchecked or faulty."
    )
    search_embeddings: str | None = Field(
        None, description="An embedding model of the type openai, for searches of tools and schemas."
    )
    ui: bool = Field(False, description="Serve the web UI at /ui.")
    allowed_origins: tuple[str, ...] = Field((), description="Browser origins that may call the server.")


class GroupConfig(Model):
    """A named selection of the catalog."""

    name: str = Field("", pattern=r"^[A-Za-z0-9_-]{0,128}$", description="It is served at /mcp/<name>.")
    description: Text = Field("", description="What the group is for.")
    tools: tuple[str, ...] = Field((), description="Its tools, in the order that they are listed.")
    prompts: tuple[str, ...] = Field((), description="Its prompts.")
    resources: tuple[str, ...] = Field((), description="Its resources.")
    resource_templates: tuple[str, ...] = Field((), description="Its resource templates.")
    discovery: Literal["list", "search"] = Field(
        "list", description="With search, clients see only find_tools, call_tool and the pinned tools."
    )
    pinned: tuple[str, ...] = Field((), description="Tools that stay listed with discovery: search.")
    ttl_ms: int = Field(300_000, ge=0, description="How long clients may cache its lists, in milliseconds.")
    cache_scope: Literal["public", "private"] = Field(
        "public", description="Whether callers may share cached lists. Always private with authentication."
    )

    @property
    def members(self) -> tuple[tuple[str, ...], ...]:
        return self.tools, self.prompts, self.resources, self.resource_templates
