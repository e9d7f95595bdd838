"""What can be told of SQL without DuckDB, which the operator lacks: its placeholders, and plain writes.

Nothing here guards anything: `guard.py` judges each statement as DuckDB itself parses it.
"""

import re

from toolbox_mcp.sources.sql.analysis import Statement
from toolbox_mcp.sources.sql.dialect import Dialect, ListSupport
from toolbox_mcp.sources.sql.embedded import check_text
from toolbox_mcp.sources.sql.errors import StatementError
from toolbox_mcp.sources.sql.tables import table_finder

_PIECE = re.compile(
    r"""(?P<blank> \s+ | --[^\n\r]* | /\*.*?(?:\*/|\Z) )
      | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?:(?P=tag)|\Z)
      | (?P<placeholder> \?[0-9]* | \$\w+ )
      | [eE]'(?:[^'\\]|\\.|'')*+'? | '[^']*'? | "[^"]*"? | \w[\w$]* | .""",
    re.DOTALL | re.VERBOSE,
)
_WRITING_KEYWORDS = {
    *("ALTER", "ATTACH", "COPY", "CREATE", "DELETE", "DROP", "EXPORT", "IMPORT"),
    *("INSERT", "INSTALL", "LOAD", "MERGE", "SET", "TRUNCATE", "UPDATE"),
}
_UNCOUNTABLE = {*_WRITING_KEYWORDS, "CALL"} - {"INSERT", "UPDATE", "DELETE", "MERGE"}


def inspect(sql: str) -> Statement:
    check_text(sql)
    keywords: list[str] = []
    most = count = 0
    starts = True
    for match in _PIECE.finditer(sql):
        piece = match[0]
        if match["blank"]:
            if piece.startswith("/*") and "/*" in piece[2:]:
                return Statement()  # Comments nest, so DuckDB must say where this one ends.
        elif piece == ";":
            starts, count = True, 0
        elif starts:
            keywords.append(piece.upper())
            starts = False
        elif match["placeholder"]:
            if not re.fullmatch(r"\?|[?$][0-9]{1,5}", piece):
                raise StatementError(f"{piece} is a named placeholder; values bind in order, to ? or $1")
            count = max(count, int(piece[1:] or count + 1))
            most = max(most, count)
    if not keywords:
        raise StatementError("there is no statement in the SQL")
    writes = (f"it contains {each}" for each in keywords if each in _WRITING_KEYWORDS)
    uncountable = (f"it contains {each}" for each in keywords if each in _UNCOUNTABLE)
    return Statement(most, next(writes, None), uncountable=next(uncountable, None))


_TABLES = table_finder(
    # Python 3.11.2 loses its place after a lookahead in a possessive repeat, but not in an atomic group.
    r"--[^\n\r]*|/\*(?>(?:(?!/\*|\*/).)*)\*/",
    r"""(?:'[^']*+'?)++|(?:"[^"]*+"?)++|[eE]'(?:[^'\\]|\\.|'')*+'?|(\$(?:[^\W\d]\w*)?\$).*?(?:\2|\Z)""",
)
_LISTS = ListSupport("duckdb", "column = ANY($1), or column <> ALL($1)", typed=True)
DIALECT = Dialect(inspect, "$1", ("single-quotes", "double-quotes"), _TABLES, lists=_LISTS)
