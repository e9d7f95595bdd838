"""Splits SQL text into statements, so that each binds its own values, and counts their placeholders.

Nothing here guards anything: the authorizer judges each statement as SQLite itself parses it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import apsw

from toolbox_mcp.sources.sql.analysis import Statement
from toolbox_mcp.sources.sql.dialect import Dialect, ListSupport
from toolbox_mcp.sources.sql.embedded import check_text
from toolbox_mcp.sources.sql.errors import StatementError
from toolbox_mcp.sources.sql.tables import table_finder
from toolbox_mcp.sources.sqlite.authorizer import pragma_reads

_PIECE = re.compile(
    r"""(?P<blank> \s+ | --[^\n]* | /\*.*?(?:\*/|\Z) )
      | (?P<placeholder> \?[0-9]{0,5} | [$:@]\w+ )
      | '[^']*'? | "[^"]*"? | `[^`]*`? | \[[^\]]*\]? | \w[\w$]* | .""",
    re.DOTALL | re.VERBOSE,
)
_WRITING_KEYWORDS = {
    *("ALTER", "ANALYZE", "ATTACH", "CREATE", "DELETE", "DROP"),
    *("INSERT", "REINDEX", "REPLACE", "UPDATE", "VACUUM"),
}
_COUNTABLE = {"SELECT", "WITH", "VALUES", "EXPLAIN", "INSERT", "REPLACE", "UPDATE", "DELETE"}
_REVERSIBLE = {"ALTER", "ANALYZE", "CREATE", "DROP", "REINDEX"}
_PRAGMA = re.compile(r"PRAGMA\s++(?:\w++\.)?(\w++)\s*+([(=].*)?;?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True, slots=True)
class Step:
    """One statement, which binds the first `placeholders` arguments."""

    sql: str
    keyword: str
    placeholders: int


@dataclass(frozen=True, slots=True)
class Script(Statement):
    steps: tuple[Step, ...] = ()


def inspect(sql: str) -> Script:
    check_text(sql)
    steps = tuple(_steps(sql))
    if not steps:
        raise StatementError("there is no statement in the SQL")
    writes = (f"it contains {step.keyword}" for step in steps if step.keyword in _WRITING_KEYWORDS)
    enclosed = steps[0].keyword == "BEGIN" and steps[-1].keyword in ("COMMIT", "END")
    others = [step.keyword for step in (steps[1:-1] if enclosed else steps) if not _is_countable(step)]
    lasting = (f"it contains {keyword}" for keyword in others if keyword not in _REVERSIBLE)
    return Script(
        max(step.placeholders for step in steps),
        next(writes, None),
        uncountable=f"it contains {others[0]}" if others else None,
        irreversible=next(lasting, None),
        steps=steps,
    )


def _is_countable(step: Step) -> bool:
    if pragma := _PRAGMA.fullmatch(step.sql):
        return pragma_reads(*pragma.groups())
    return step.keyword in _COUNTABLE


def _steps(script: str) -> Iterator[Step]:
    pieces: list[str] = []
    words: list[str] = []
    placeholders, in_trigger = 0, False
    for match in _PIECE.finditer(script):
        piece, kind = match[0], match.lastgroup
        if not words and (kind == "blank" or piece == ";"):
            continue
        if kind == "placeholder":
            piece = _positional(piece)
            placeholders = max(placeholders, int(piece[1:] or placeholders + 1))
        pieces.append(piece)
        if kind != "blank":
            words.append(piece.upper())
        if piece == ";":
            in_trigger = in_trigger or not apsw.complete("".join(pieces))
            if not in_trigger or words[-3:] == [";", "END", ";"]:
                yield Step("".join(pieces), words[0], placeholders)
                pieces, words, placeholders, in_trigger = [], [], 0, False
    if words:
        yield Step("".join(pieces), words[0], placeholders)


def _positional(placeholder: str) -> str:
    """SQLite numbers `$2` by where it first appears, so it is respelt as `?2`."""
    if not re.fullmatch(r"\?[0-9]*|\$[0-9]{1,5}", placeholder):
        raise StatementError(f"{placeholder} is a named placeholder; values bind in order, to ?, ?1 or $1")
    return "?" + placeholder[1:]


_LISTS = ListSupport(
    "sqlite",
    "column IN (SELECT value FROM json_each(?)); to compare it whole with JSON text, write json(?)",
    "SELECT t.name FROM sqlite_schema AS t, pragma_table_xinfo(t.name) AS c "
    "WHERE t.type = 'table' AND c.name = ? COLLATE NOCASE AND c.type LIKE 'JSON%'",
    (
        *("->", "->>", "JSON", "JSON_ARRAY", "JSON_EXTRACT", "JSON_GROUP_ARRAY"),
        *("JSON_INSERT", "JSON_PATCH", "JSON_REMOVE", "JSON_REPLACE", "JSON_SET"),
    ),
)
_TABLES = table_finder(
    r"--[^\n]*|/\*.*?(?:\*/|\Z)", r"""(?:'[^']*+'?)++|(?:"[^"]*+"?)++|(?:`[^`]*+`?)++|\[[^\]]*+\]?"""
)
DIALECT = Dialect(inspect, "?", ("single-quotes", "double-quotes", "backticks"), _TABLES, lists=_LISTS)
