"""How the SQL of one engine differs from that of the others."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from toolbox_mcp.plugin.footprint import Footprint
from toolbox_mcp.sources.sql.analysis import Statement


@dataclass(frozen=True, slots=True)
class ListSupport:
    """What becomes of a list that is bound to one placeholder."""

    tokens: str
    """sqlglot's name for the dialect."""
    membership: str
    """How to test a column against the list's elements, for messages. `{element}` is their type."""
    json_columns: str = ""
    """Where a list is JSON text: selects the `name` of each table with a JSON column so named."""
    compact_json: Collection[str] = ()
    """The functions and operators whose result can equal that text, which has no spaces."""
    typed: bool = False
    """A list is bound as a list, so under `=` and its like the database itself refuses a text."""


@dataclass(frozen=True, slots=True)
class Dialect:
    inspect: Callable[[str], Statement]
    """Parses without a database. Raises StatementError."""
    placeholder: str
    """How a bound value is written, for messages: `$1` or `?`."""
    escapes: Collection[str]
    """The values of a parameter's `escape` that make a string harmless in this dialect."""
    tables: Callable[[str], Footprint]
    """The tables that any text names, as it spells them."""
    lists: ListSupport | None = None
    """None where nothing is known of that."""
    slow_above: int | None = None
    """A caller's SQL of more characters is inspected on a thread, so that the event loop goes on."""
