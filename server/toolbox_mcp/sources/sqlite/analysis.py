"""Splits SQL into statements, so that each binds its own values, and tells what they do.

Nothing here guards anything: the authorizer judges each statement as SQLite itself parses it.
"""

import re
from collections.abc import Iterator, Sequence

from toolbox_mcp.sources.sql.analysis import Analysis, Kind, Step
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.lexer import Tokens, quoted, unquoted
from toolbox_mcp.sources.sql.session import earlier_call, unused_effect
from toolbox_mcp.sources.sqlite.authorizer import pragma_reads

_REVERSIBLE = {"ALTER", "ANALYZE", "CREATE", "DROP", "REINDEX"}
_WRITING = {*_REVERSIBLE, "ATTACH", "VACUUM", "INSERT", "REPLACE", "UPDATE", "DELETE"}
# Given a value, these act on the file. Any other sets something on the connection.
_LASTING_PRAGMAS = {
    *("APPLICATION_ID", "AUTO_VACUUM", "INCREMENTAL_VACUUM", "OPTIMIZE", "SCHEMA_VERSION", "USER_VERSION"),
    "WAL_CHECKPOINT",
}
_ABOUT_THE_LAST = {"LAST_INSERT_ROWID", "CHANGES", "TOTAL_CHANGES"}
_BEFORE_VALUE = {"=", "==", "!=", "<>", "<", "<=", ">", ">=", "LIKE", "GLOB", "BETWEEN"}
_TRIGGER = re.compile(r"(EXPLAIN (QUERY PLAN )?)?CREATE (TEMP(ORARY)? )?TRIGGER ")


def judge(dialect: Dialect, sql: str, tokens: Tokens) -> Analysis:
    if named := [tokens.texts[at] for at, number in tokens.placeholders.items() if number is None]:
        return Analysis.invalid(f"{named[0]} is a named placeholder; values bind in order, to ?, ?1 or $1")
    if not (spans := list(_statements(tokens))):
        return Analysis.invalid("there is no statement in the SQL")
    statements = [tokens.words[span.start : span.stop] for span in spans]
    verbs = list(map(dialect.verb_of, statements))
    steps = tuple(_step(tokens, span) for span in spans)
    discarded = dialect.discarding(unused_effect(statements, _session_effect, "TEMP"))
    discarded = discarded or earlier_call(statements[0], _ABOUT_THE_LAST)
    if verbs[0] == "BEGIN" and verbs[-1] in ("COMMIT", "END"):
        statements = statements[1:-1]
    others = [
        words[0] for words in statements if not (words[0] in dialect.kinds or _is_reading_pragma(words))
    ]
    return Analysis(
        kind=dialect.kinds.get(verbs[0], Kind.OTHER),
        keyword=steps[0].keyword,
        several=len(steps) > 1,
        steps=steps,
        quotes_strings=verbs == ["SELECT"] and '"' in sql and _quotes_only_values(tokens.words),
        placeholders=max(step.placeholders for step in steps),
        writes=next((f"it contains {verb}" for verb in verbs if verb in _WRITING), None),
        discarded=discarded,
        uncountable=f"it contains {others[0]}" if others else None,
        irreversible=next((f"it contains {each}" for each in others if each not in _REVERSIBLE), None),
    )


def _statements(tokens: Tokens) -> Iterator[range]:
    """A trigger is one statement, up to the END that follows a semicolon."""
    words, trigger = tokens.words, None
    for span in filter(None, tokens.statements()):
        if trigger is None and _TRIGGER.match(" ".join(words[at] for at in span[:7])):
            trigger = span.start
        elif trigger is None:
            yield span
        elif len(span) == 1 and words[span.start] == "END":
            yield range(trigger, span.stop)
            trigger = None
    if trigger is not None:
        yield range(trigger, len(words))


def _step(tokens: Tokens, span: range) -> Step:
    places = [at for at in span if at in tokens.placeholders] if tokens.placeholders else ()
    numbers = {at: tokens.placeholders[at] or 0 for at in places}
    pieces = tokens.pieces(span)
    for at, number in numbers.items():
        if tokens.texts[at].startswith("$"):  # SQLite would number $2 by where it first appears.
            pieces[2 * (at - span.start)] = f"?{number}"
    sql = "".join(pieces)
    names = [at for at in span if tokens.texts[at][0] == '"'] if '"' in sql else []
    for at in names:
        pieces[2 * (at - span.start)] = quoted(unquoted(tokens.texts[at]), "`")
    return Step(sql, tokens.words[span.start], max(numbers.values(), default=0), "".join(pieces))


def _quotes_only_values(words: Sequence[str]) -> bool:
    return all(_is_compared_value(words, at) for at, word in enumerate(words) if word[0] == '"')


def _is_compared_value(words: Sequence[str], at: int) -> bool:
    """A query that has double quotes only in such places, as in name = "Ann", writes its strings so."""
    if words[at + 1 : at + 2] == ["."]:
        return False
    if at > 3 and words[at - 2][0] == '"':  # The one before it is judged too.
        in_list = words[at - 1] == "," and words[at - 3] in ("(", ",")
        return in_list or (words[at - 1], words[at - 3]) == ("AND", "BETWEEN")
    return words[at - 1] in _BEFORE_VALUE or words[at - 2 : at] == ["IN", "("]


def _session_effect(words: Sequence[str]) -> str | None:
    if words[0] == "ATTACH":
        return "the attached database"
    if words[0] != "PRAGMA" or len(words) < 2 or _is_reading_pragma(words):
        return None
    name, *value = map(unquoted, _pragma(words))
    lasts = name in _LASTING_PRAGMAS or (name == "JOURNAL_MODE" and value[1:2] in (["WAL"], ["DELETE"]))
    return f"what PRAGMA {name[:40].lower()} sets" if value and not lasts else None


def _pragma(words: Sequence[str]) -> Sequence[str]:
    """From its name on."""
    return words[3:] if len(words) > 3 and words[2] == "." else words[1:]


def _is_reading_pragma(words: Sequence[str]) -> bool:
    if words[0] != "PRAGMA" or len(words) < 2:
        return False
    name, *value = _pragma(words)
    return pragma_reads(name, value[0] if value else None)
