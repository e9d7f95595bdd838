"""What can be told of SQL without a database. It is read once, and every later rule asks the result."""

from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct


class Kind(Enum):
    QUERY = auto()
    REPORT = auto()
    """SHOW, EXPLAIN and their like."""
    ROW_WRITE = auto()
    CALL = auto()
    """It runs a procedure or a block of code."""
    OTHER = auto()


class TableName(NamedTuple):
    schema: str
    """Empty unless the SQL writes it."""
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


class Tables(NamedTuple):
    """The tables and views that SQL names."""

    reads: frozenset[TableName] = frozenset()
    writes: frozenset[TableName] = frozenset()
    partial: bool = True
    """There may be others: the SQL runs code or could not be read, or nobody asked for its tables."""

    def qualified(self, schema_of: Callable[[str], str]) -> "Tables":
        """`schema_of` gives the schema of a name that has none."""

        def qualify(tables: frozenset[TableName]) -> frozenset[TableName]:
            return frozenset(TableName(schema or schema_of(name), name) for schema, name in tables)

        return Tables(qualify(self.reads), qualify(self.writes), self.partial)


class Mentions(NamedTuple):
    """Names for a guard to look up in the database. Unlike `Tables`, they err towards holding too many."""

    routines: Collection[str] = ()
    """Whatever may be a function or an operator."""
    relations: Collection[str] = ()
    targets: Collection[str] = ()
    """Whatever may be a table whose rows it changes."""


class ListUse(NamedTuple):
    """A place where a list, which is bound as one value, is not known to be taken as an array or JSON."""

    placeholder: int
    operator: str
    """What compares it. Empty if the tokens do not tell what becomes of it."""
    other: str
    """The word on the operator's other side, which may name a column."""
    cast: bool
    end: int
    """Where the placeholder ends in the SQL."""


class Step(NamedTuple):
    """One statement of a script. It binds the first `placeholders` values."""

    sql: str
    keyword: str
    placeholders: int
    unambiguous: str = ""
    """The same with its names in quotes that cannot make a string, where the engine's usual quotes can."""


class Analysis(Struct, frozen=True, kw_only=True):
    """The defaults suit a read that the server itself wrote. A reason reads like "it contains INSERT"."""

    error: str | None = None
    """Why no source could run it."""
    syntax_error: str | None = None
    """What our parser holds against it. The database, which may be of another version, has the last word."""

    kind: Kind = Kind.OTHER
    keyword: str = ""
    """The first word, in capitals, where the dialect is read by its tokens."""
    several: bool = False
    """It may hold more than one statement. `kind` and `keyword` are those of the first."""
    steps: tuple[Step, ...] = ()
    """Its statements, where the engine runs them one by one."""
    quotes_strings: bool = False
    """It is one query, and has double quotes only where a string could be meant."""
    placeholders: int | None = None
    """How many values it binds; None when that is not known."""
    bound: frozenset[int] | None = None
    """The numbers of the values that have a placeholder; None when that is not known."""
    list_uses: tuple[ListUse, ...] = ()
    tables: Tables = Tables()
    functions: tuple[str, ...] = ()
    """Those that it calls, where the engine can tell which of them write."""
    mentions: Mentions = Mentions()

    writes: str | None = None
    """Why it is no plain read, and so must not run on a read-only source."""
    uncountable: str | None = None
    """Why the rows that it changes cannot be counted, or rolled back."""
    irreversible: str | None = None
    """Why it cannot be rolled back."""
    row_counts: tuple[str, ...] = ()
    """For each statement, the rule by which the engine counts its rows, where there are several rules."""
    autocommits: bool = False
    """It may commit by itself, so it cannot run inside a transaction of ours."""
    atomic: bool = False
    """It does, but changes nothing if it fails."""
    controls_transaction: bool = False
    """It begins or ends a transaction, or takes a lock for one, where the engine must refuse that."""

    changes_session: bool = False
    """It may leave something on its connection, such as a setting, a lock or a temporary table."""
    discarded: str | None = None
    """Why it is refused, if it changes the session only for later calls, which would not find the change."""
    outlives_reset: bool = False
    """Only a new connection undoes that."""
    asks_if_read_only: bool = False
    """Its answer would be wrong in a session that we had made read-only as a precaution."""
    ambiguous_quotes: bool = False
    """Where one of its strings ends depends on the session's settings."""

    @classmethod
    def unreadable(cls, reason: str) -> "Analysis":
        """Of SQL that may do anything."""
        return cls(writes=reason, uncountable=reason, irreversible=reason, changes_session=True)

    @classmethod
    def invalid(cls, error: str) -> "Analysis":
        return cls(error=error, writes=error, uncountable=error, irreversible=error)
