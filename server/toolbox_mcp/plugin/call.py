"""What a running tool is given: its arguments, claims, limits and client."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

from msgspec import Struct, field, structs
from pydantic import Field

from toolbox_mcp.plugin.errors import ToolError
from toolbox_mcp.plugin.model import ByteSize, Duration, Model
from toolbox_mcp.plugin.writes import Write


class LimitsConfig(Model):
    """Limits on one call."""

    max_rows: int | None = Field(None, ge=1, description="Most rows in a result. Default 10000.")
    max_bytes: ByteSize | None = Field(None, description="Most bytes in a result. Default 8MiB.")
    timeout: Duration | None = Field(None, description="Longest a call may run. Default 30s.")
    max_affected_rows: int | None = Field(
        None, ge=1, description="Most rows that a call may change; past it the call is rolled back."
    )
    max_cost: int | None = Field(
        None, ge=1, description="On PostgreSQL and MySQL, refuse a caller's SQL whose estimate is higher."
    )


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits in force for a call. The server enforces `timeout` by cancelling the call's task."""

    max_rows: int = 10_000
    max_bytes: int = 8 * 1024 * 1024
    timeout: float = 30.0
    max_affected_rows: int | None = None
    max_cost: int | None = None


class InputRequest(Struct, frozen=True):
    """A question for the client, as an MCP method and its parameters."""

    method: Literal["elicitation/create", "sampling/createMessage", "roots/list"]
    params: Mapping[str, Any]


class Client(Protocol):
    """The other end of a request, whatever its protocol version and transport."""

    @property
    def capabilities(self) -> Mapping[str, Any]:
        """The MCP capabilities that the client declared."""

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress, if the client asked for it."""

    async def log(self, level: str, data: Any) -> None:
        """Send a log message, if the client asked for that level."""

    async def ask(self, requests: Mapping[str, InputRequest]) -> Mapping[str, Mapping[str, Any]]:
        """Return the client's answers under the same keys.

        On MCP 2026-07-28 this ends the request, and the tool runs again from its start when the answers
        come. So ask before doing anything that must not happen twice, and let exceptions pass.
        """


class SilentClient:
    """For a call that no MCP client made."""

    @property
    def capabilities(self) -> Mapping[str, Any]:
        return {}

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        pass

    async def log(self, level: str, data: Any) -> None:
        pass

    async def ask(self, requests: Mapping[str, InputRequest]) -> Mapping[str, Mapping[str, Any]]:
        raise ToolError("this tool asks for input, which only an MCP client can give")


class Embedder(Protocol):
    """An embedding model."""

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """A vector for each text, in order. Raises SourceError."""


JsonType = Literal["integer", "number", "string", "boolean", "array", "object", "any"]
"""Each may also be null, and a number may be the text NaN or Infinity."""


class Column(NamedTuple):
    name: str
    type: str
    """In the database's words."""
    json: JsonType = "any"


@dataclass(frozen=True, slots=True)
class StatementInfo:
    """What a tool's SQL names and returns, for its status and the audit log.

    A tool's `verify` may return this. It is no part of the public interface.
    """

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    """Empty if it returns none, or they cannot be known without running it."""
    partial: bool = False
    """The SQL could not be read, or runs code, so it may touch other tables."""
    reads_files: bool = False
    """No fingerprint covers those, so the tool is checked in every round."""
    placeholders: tuple[Column, ...] = ()
    """Where the database gives them types."""
    names: tuple[str, ...] = ()
    """Whatever in the SQL may name something, to tell whether a change to the schema can reach it."""

    @classmethod
    def of(cls, reads: Iterable[object], writes: Iterable[object], partial: bool = False) -> Self:
        """From tables that print as their names."""
        return cls(tuple(sorted(set(map(str, reads)))), tuple(sorted(set(map(str, writes)))), partial=partial)


class AuditDetails(Struct):
    """What a SQL tool adds to its call's audit record. This is no part of the public interface."""

    caller: str = ""
    audited: bool = False
    statement_info: StatementInfo | None = None
    tables: tuple[Iterable[object], Iterable[object], bool] | None = None
    """What `StatementInfo.of` takes, for a call that ends before it has a `statement_info`."""
    statement: str | None = None
    """SQL that the caller wrote, or chose a part of."""
    claims: Mapping[str, Any] | None = None
    """Those that chose the caller's rows."""


class Privacy(Struct, frozen=True):
    """What a SQL tool must keep from the caller. This is no part of the public interface."""

    masked: frozenset[str] = frozenset()
    """The names of the columns that screening masks in this call's result, in lower case."""
    among_others: bool = False
    """The server tells its callers apart, so one must not see what another has asked."""


class Call(Struct):
    """One use of a tool, prompt or resource, after identity, policy and argument checks."""

    name: str
    arguments: Mapping[str, Any]
    """Every declared parameter, with defaults, claims and secure values in place; None when absent."""
    claims: Mapping[str, Any]
    """The caller's verified claims; empty for an anonymous caller."""
    limits: Limits
    client: Client
    trace: Mapping[str, str]
    """`traceparent` and `tracestate` to pass on to the backend; empty when there is no trace."""
    write: Write = field(default_factory=Write)
    """Where a tool with `marks_writes` says what became of its write."""
    audit: AuditDetails = field(default_factory=AuditDetails)
    search_model: Embedder | None = None
    """The model that the settings name as `searchEmbeddings`."""
    privacy: Privacy = Privacy()

    def with_limits(self, limits: Limits) -> "Call":
        return structs.replace(self, limits=limits)


def own_call(limits: Limits, write: Write | None = None) -> Call:
    """One that the server makes for itself, and so has no caller."""
    return Call("", {}, {}, limits, SilentClient(), {}, write or Write())


def find_claim(claims: Mapping[str, Any], name: str) -> Any:
    """None if it is absent. Dots reach inside, and may be part of a key: `kubernetes.io.namespace`."""
    if (value := claims.get(name)) is not None:
        return value
    for key, inner in claims.items():
        if isinstance(inner, Mapping) and name.startswith(f"{key}."):
            value = find_claim(inner, name[len(key) + 1 :])
            if value is not None:
                return value
    return None
