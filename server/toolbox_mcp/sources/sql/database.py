"""What an engine provides so that the shared tools can run on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from toolbox_mcp.plugin import Call, Rows, Source
from toolbox_mcp.plugin.footprint import Footprint
from toolbox_mcp.sources.sql.analysis import Statement
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.rollback import Fault, Terms
from toolbox_mcp.telemetry import DatabaseLabels

if TYPE_CHECKING:
    from toolbox_mcp.sources.sql.schema import Table


def query_fault(fault: Fault) -> QueryError:
    return QueryError(f"unable to execute query: {fault.message}", fault.code)


@dataclass(frozen=True, slots=True)
class Query:
    sql: str
    statement: Statement
    read_only: bool
    """Run it with every read-only guard. Its statement has been accepted already."""
    caller_written: bool = False
    """The caller chose some of the text: cache nothing for it, and reset the session afterwards."""


def terms_of(query: Query, call: Call) -> Terms | None:
    """None when a write is committed whatever it changes."""
    if query.read_only or not (call.limits.max_affected_rows or call.write.trial):
        return None
    return Terms(call.limits.max_affected_rows, call.write.trial)


class Database(Source, Protocol):
    """An open SQL source."""

    labels: DatabaseLabels
    sql_commenter: bool

    @property
    def fingerprint(self) -> str | None:
        """Of the schema and the login's rights, as the last `check` found them. None if it is not known."""

    async def execute(self, query: Query, values: Sequence[Any], call: Call, comment: str = "") -> Rows:
        """Run `comment + query.sql` within `call.limits`. When cancelled, end the query in the database.

        Hold a write to `terms_of` the call, mark `call.write`, and set the result's `columns`.
        """

    async def verify(self, query: Query) -> Footprint:
        """Raise ToolError if the database would reject the query, or Inconclusive. Nothing is run."""

    async def verify_terms(self, query: Query, terms: Terms) -> None:
        """Raise ToolError if only the database can tell that the query cannot be held to the terms."""

    async def describe_schema(self, call: Call) -> Rows:
        """The tables and views that the login can see, with their columns."""

    async def read_tables(self, call: Call) -> "list[Table]":
        """What the login may read now."""
