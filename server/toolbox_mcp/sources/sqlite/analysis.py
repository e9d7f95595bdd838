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
    statements, verbs, steps = [], [], []
    writes, placeholders = None, 0
    for span in _statements(tokens) if "TRIGGER" in tokens.words else filter(None, tokens.statements):
        statements.append(words := tokens.words[span.start : span.stop])
        verbs.append(verb := dialect.verb_of(words))
        steps.append(step := _step(tokens, span))
        if verb in _WRITING and not writes:
            writes = f"it contains {verb}"
        if step.placeholders > placeholders:
            placeholders = step.placeholders
    if not steps:
        return Analysis.invalid("there is no statement in the SQL")
    effect = unused_effect(statements, _session_effect, "TEMP")
    is_enclosed = verbs[0] == "BEGIN" and verbs[-1] in ("COMMIT", "END")
    uncountable = irreversible = None
    for words in statements[1:-1] if is_enclosed else statements:
        if not (words[0] in dialect.kinds or _is_reading_pragma(words)):
            uncountable = uncountable or f"it contains {words[0]}"
            if words[0] not in _REVERSIBLE:
                irreversible = irreversible or f"it contains {words[0]}"
    return Analysis(
        kind=dialect.kinds.get(verbs[0], Kind.OTHER),
        keyword=steps[0].keyword,
        several=len(steps) > 1,
        steps=tuple(steps),
        quotes_strings='"' in sql and verbs == ["SELECT"] and _quotes_only_values(tokens.words),
        placeholders=placeholders,
        writes=writes,
        discarded=dialect.discarding(effect) if effect else earlier_call(statements[0], _ABOUT_THE_LAST),
        uncountable=uncountable,
        irreversible=irreversible,
    )


def _statements(tokens: Tokens) -> Iterator[range]:
    """A trigger is one statement, up to the END that follows a semicolon."""
    words, trigger = tokens.words, None
    for span in filter(None, tokens.statements):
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
    sql, keyword = tokens.sql, tokens.words[span.start]
    # With nothing to rewrite, the first statement is cut from the SQL, unless a quote holds a semicolon.
    is_plain = span == tokens.statements[0] and not tokens.placeholders and '"' not in sql
    if is_plain and sql.count(";") == len(tokens.statements) - 1:
        sql = sql.partition(";")[0]
        return Step(sql, keyword, 0, sql)
    numbers = {at: tokens.placeholders[at] or 0 for at in span if at in tokens.placeholders}
    pieces = tokens.pieces(span)
    for at, number in numbers.items():
        if tokens.texts[at].startswith("$"):  # SQLite would number $2 by where it first appears.
            pieces[2 * (at - span.start)] = f"?{number}"
    sql = "".join(pieces)
    names = [at for at in span if tokens.texts[at][0] == '"'] if '"' in sql else []
    for at in names:
        pieces[2 * (at - span.start)] = quoted(unquoted(tokens.texts[at]), "`")
    return Step(sql, keyword, max(numbers.values(), default=0), "".join(pieces))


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
