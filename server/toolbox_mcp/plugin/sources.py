"""Source types: a backend's settings, and the connection to it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import Field

from toolbox_mcp.plugin.call import LimitsConfig
from toolbox_mcp.plugin.model import Model
from toolbox_mcp.plugin.tools import BuildContext, Sandbox, ToolConfig, ToolType


class SourceConfig(Model):
    """The fields of every source. A type subclasses this to add its own."""

    name: str = Field(min_length=1, description="The name that tools refer to.")
    type: str = Field(description="The source type, such as postgres.")
    read_only: bool = Field(False, description="Refuse every write, even through a login that may write.")
    limits: LimitsConfig | None = Field(None, description="Limits for this source's tools.")


class Source(Protocol):
    """An open source. Its tools know what else it offers."""

    async def check(self) -> Sequence[str]:
        """Reach the backend, and return warnings for its status. Raises SourceError.

        The server calls this at once and then every few seconds. A busy source is not a failed one.
        """

    async def close(self) -> None:
        """Release everything. No call is running, and none follows."""


class Changes(NamedTuple):
    reached: Collection[str]
    """The tools that reach something that has changed."""
    unknown: Collection[str]
    """Those that reach something whose inside cannot be seen."""


class WatchedSource(Source):
    """A source that notices changes to its schema, so its tools are checked again only after one."""

    fingerprint: str | None = None
    """Of the schema and the login's rights, as the last `check` found them. None if it is not known."""
    reads_files = False
    """Its tools may read files, so a rejected one can heal while the fingerprint stands still."""
    fingerprint_took = 0.0
    """The seconds that the backend needed for it."""
    server: str | None = None
    """Where its connections are a scarce thing, their address."""

    async def changes(self, tools: Mapping[str, Collection[str]]) -> Changes | None:
        """Since the last time, for tools with these names in their SQL. None if it cannot tell.

        Unlike the fingerprint's, its cost does not grow with the schema. Raises SourceError.
        """
        return None

    def rest(self) -> None:
        """A round of checks has ended: give back what only they have used."""


@dataclass(frozen=True, slots=True)
class SourceContext:
    sandbox: Sandbox
    user_agent: str = "toolbox-mcp"
    sql_commenter: bool = False
    tools: Sequence[ToolConfig] = ()
    """The source's tools, for a type with `holds_tools`."""
    embedding_models: Sequence[Mapping[str, Any]] = ()
    """The embedding models that those tools use, as written."""
    kept: dict[str, Any] = field(default_factory=dict)
    """Passed on to the source that replaces this one when its definition is edited."""


SourceConfigT = TypeVar("SourceConfigT", bound=SourceConfig)


@dataclass(frozen=True)  # With slots, early Python 3.11 cannot call SourceType[Config].
class SourceType(Generic[SourceConfigT]):
    """`open` returns at once and connects later, so that a dead backend holds nothing up."""

    config: type[SourceConfigT]
    open: Callable[[SourceConfigT, SourceContext], Source]
    tools: Mapping[str, ToolType[Any]] = field(default_factory=dict)
    validate: Callable[[SourceConfigT, BuildContext], None] | None = None
    """Further checks that connect to nothing. Raises ConfigError."""
    enforces_read_only: bool = False
    """Without this, `readOnly: true` is an error."""
    holds_tools: bool = False
    """The source is given its tools, and is opened anew when they change."""
