"""What can be told of SQL without DuckDB, which the operator lacks: its placeholders, and plain writes.

Nothing here guards anything: `guard.py` judges each statement as DuckDB itself parses it.
"""

from collections.abc import Sequence

from toolbox_mcp.sources.sql.analysis import Analysis, Kind
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.lexer import Tokens
from toolbox_mcp.sources.sql.session import unused_effect

_COMMANDS = {
    "ALTER",
    "ATTACH",
    "COPY",
    "CREATE",
    "DROP",
    "EXPORT",
    "IMPORT",
    "INSTALL",
    "LOAD",
    "SET",
    "TRUNCATE",
}


def judge(dialect: Dialect, _sql: str, tokens: Tokens) -> Analysis:
    if not (statements := [tokens.words[span.start : span.stop] for span in tokens.statements if span]):
        return Analysis.invalid("there is no statement in the SQL")
    verbs = list(map(dialect.verb_of, statements))
    writing = (verb for verb in verbs if verb in _COMMANDS or dialect.kinds.get(verb) is Kind.ROW_WRITE)
    return Analysis(
        kind=dialect.kinds.get(verbs[0], Kind.OTHER),
        keyword=statements[0][0],
        several=len(statements) > 1,
        placeholders=max(filter(None, tokens.placeholders.values()), default=0),
        writes=next((f"it contains {verb}" for verb in writing), None),
        discarded=dialect.discarding(unused_effect(statements, _session_effect, "TEMP")),
        uncountable=next(
            (f"it contains {verb}" for verb in verbs if verb in _COMMANDS or verb == "CALL"), None
        ),
    )


def _session_effect(words: Sequence[str]) -> str | None:
    sets = words[0] in ("SET", "RESET", "USE") or (words[0] == "PRAGMA" and "=" in words[:3])
    return f"what {words[0]} sets" if sets else None
