"""What can be told of a statement without running it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Statement:
    """What parsing tells about a statement."""

    placeholders: int | None = None
    """How many values it binds; None when that is not known."""
    refusal: str | None = None
    """Why a read-only source must not run it, such as "it contains INSERT"; None for a plain read."""
    changes_session: bool = False
    """It may leave something on its connection, such as a setting, a lock or a temporary table."""
    syntax_error: str | None = None
    """What our parser holds against it. The database, which may be of another version, has the last word."""
    command: str = ""
    """The parser's name for it, unless it is a query or a change of rows."""
    functions: tuple[str, ...] = ()
    """The functions that it calls, where the engine can tell which of them write."""
    uncountable: str | None = None
    """Why the rows that it changes cannot be counted, or rolled back."""
    irreversible: str | None = None
    """Why it cannot be rolled back."""
    autocommits: bool = False
    """It may commit by itself, so it cannot run inside a transaction of ours."""
