"""Finds a list that a statement would compare as one text.

A list binds as one value, so `name NOT IN ($1)` holds for every row. Tokens are enough to see where a value
lands, and unlike a grammar they accept whatever the database does.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from toolbox_mcp.plugin import Parameter
from toolbox_mcp.sources.sql.database import Database, run_own_query
from toolbox_mcp.sources.sql.dialect import Dialect, ListSupport
from toolbox_mcp.sources.sql.errors import QueryError, StatementError
from toolbox_mcp.sources.sql.plan import ExecutionPlan, own_read

LIST_AS_TEXT = "ListAsText"

_MAX_LENGTH = 64 * 1024
_CAST = re.compile(r"\s*(::|AS\s+(VARCHAR|TEXT|CHAR)\b)", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\?[0-9]*|\$[0-9]+")
_EQUALITIES = {"=", "==", "<>", "!=", "<=>", "IS", "DISTINCT FROM"}
_OPERATORS = _EQUALITIES | {
    *("<", "<=", ">", ">=", "BETWEEN", "AND_BETWEEN"),
    *("LIKE", "ILIKE", "GLOB", "REGEXP", "RLIKE", "SIMILAR TO", "~", "~*", "!~", "!~*"),
}
# Text goes in and text comes out, so what matters is where their result lands.
_TEXT_FUNCTIONS = {
    *("CAST", "COALESCE", "CONCAT", "CONCAT_WS", "CONVERT", "IF", "IFNULL", "IIF", "JSON_UNQUOTE"),
    *("LOWER", "NULLIF", "UPPER"),
}
_EDITING_FUNCTIONS = {
    *("BTRIM", "LTRIM", "RTRIM", "TRIM"),
    *("REGEXP_REPLACE", "REPLACE", "SUBSTR", "SUBSTRING", "TRANSLATE"),
}
_SPLITTING_FUNCTIONS = {
    *("FIELD", "FIND_IN_SET", "STRING_TO_ARRAY", "STRING_TO_TABLE"),
    *("REGEXP_SPLIT_TO_ARRAY", "REGEXP_SPLIT_TO_TABLE"),
}
_QUANTIFIERS = {"ALL", "ANY", "SOME"}
_UNPACKERS = {"JSON_CONTAINS", "JSON_EACH", "JSON_TABLE", "UNNEST"}
_EXTRACTORS = {"->", "->>", "#>", "#>>"}
_TEXT_TYPES = {"BINARY", "BPCHAR", "CHAR", "CHARACTER", "CITEXT", "NAME", "TEXT", "VARCHAR"}
_CLAUSES = {"SET", "UPDATE", "WHERE", "FROM", "RETURNING", "SELECT", "ON", "ORDER BY", "WHEN MATCHED"}
_JOINERS = {
    "AND",
    "OR",
    "NOT",
    "WHERE",
    "ON",
    "HAVING",
    "WHEN",
    "THEN",
    "ELSE",
    "SELECT",
    "IN",
    "AND_BETWEEN",
}


class _Token(NamedTuple):
    word: str
    """Upper case. A string keeps its opening quote, and a quoted name begins with a double one."""
    end: int


class ListComparison(NamedTuple):
    parameter: Parameter
    operator: str
    other: str
    """The word on the operator's other side, which may name a column."""
    end: int
    """Where the placeholder ends in the statement."""

    def refusal(self, support: ListSupport) -> str:
        name, items = self.parameter.name, self.parameter.items
        # MySQL compares a text with an integer as floats, which cannot tell large ids apart.
        element = "DECIMAL(65)" if items and items.type == "integer" else "TEXT"
        return (
            f"the list {name} is bound as one value, which {self.operator} would take as one text; "
            f"to match its elements, write {support.membership.format(element=element)}"
        )


def doubtful_comparisons(sql: str, dialect: Dialect, parameters: Sequence[Parameter]) -> list[ListComparison]:
    """Those that are right only for an array or JSON column. Raises StatementError for one that never is."""
    lists = {number: each for number, each in enumerate(parameters, 1) if each.type == "array"}
    if not (lists and (support := dialect.lists)):
        return []
    found = _comparisons(sql, support, lists)
    for each in found:
        if each.operator not in (_EQUALITIES if support.json_columns else _OPERATORS):
            raise StatementError(each.refusal(support))
        if support.typed and _CAST.match(sql, each.end):
            raise StatementError(each.refusal(support))
    return [] if support.typed else found


async def check_comparisons(
    database: Database, plan: ExecutionPlan, dialect: Dialect, doubtful: Sequence[ListComparison]
) -> None:
    """Raise QueryError unless the database has an array or JSON on the other side of each."""
    if not (support := dialect.lists):
        return
    for each in doubtful:
        if support.json_columns:
            lookup = own_read(support.json_columns, dialect.inspect(support.json_columns))
            rows = await run_own_query(database, lookup, [each.other])
            tables = {msgspec.json.decode(row)["name"].upper() for row in rows.items}
            if tables & {token.word.removeprefix('"') for token in _tokens(plan.sql, support.tokens)}:
                continue
        else:
            try:
                await database.verify(
                    replace(plan, sql=f"{plan.sql[: each.end]}::text{plan.sql[each.end :]}")
                )
            except QueryError:
                continue
        raise QueryError(each.refusal(support), LIST_AS_TEXT)


def _comparisons(sql: str, support: ListSupport, lists: Mapping[int, Parameter]) -> list[ListComparison]:
    if len(sql) > _MAX_LENGTH:
        raise StatementError(f"a statement that binds a list can have at most {_MAX_LENGTH} characters")
    tokens = list(_tokens(sql, support.tokens))
    words = _with_roles([token.word for token in tokens])
    found, highest = [], 0
    for place, token in enumerate(tokens):
        if _PLACEHOLDER.fullmatch(token.word):
            number = int(token.word[1:] or highest + 1)
            highest = max(highest, number)
            if number in lists and (use := _use(words, place, place, support)):
                found.append(ListComparison(lists[number], *use, token.end))
    return found


def _tokens(sql: str, dialect: str) -> Iterator[_Token]:
    from sqlglot import tokenize
    from sqlglot.errors import TokenError

    try:
        scanned = tokenize(sql, read=dialect)
    except TokenError:
        return  # An unclosed quote, which the database will refuse.
    done = 0
    for token in scanned:
        kind = token.token_type.name
        if token.start < done:
            continue
        if placeholder := _PLACEHOLDER.match(sql, token.start):
            word, done = placeholder[0], placeholder.end()
        else:
            mark = "'" if kind.endswith("STRING") else '"' if kind == "IDENTIFIER" else ""
            word, done = mark + token.text.upper(), token.end + 1
        yield _Token(word, done)


def _with_roles(words: Sequence[str]) -> list[str]:
    """Marks words that have two meanings: an assignment's =, and the AND and FROM of a comparison."""
    marked, outer = [], []
    clause, assigned, between = "", False, False
    for previous, word in zip(["", *words], words, strict=False):
        if word in ("(", "["):
            outer.append((clause, assigned, between))
            clause, between = "", False
        elif word in (")", "]") and outer:
            clause, assigned, between = outer.pop()
        elif word == "FROM" and previous == "DISTINCT":
            word = "DISTINCT FROM"
        elif word in _CLAUSES or word == ",":
            clause, assigned = clause if word == "," else word, False
        elif word == "=" and clause in ("SET", "UPDATE") and not assigned:
            word, assigned = ":=", True
        elif word == "BETWEEN" or (word == "AND" and between):
            word, between = "BETWEEN" if word == "BETWEEN" else "AND_BETWEEN", word == "BETWEEN"
        marked.append(word)
    return [*marked, *[""] * 6]  # Room to look ahead.


def _use(words: Sequence[str], first: int, last: int, support: ListSupport) -> tuple[str, str] | None:
    """The operator that compares the text from `first` to `last`, and the column on its other side if any."""
    edited = False  # With its brackets and quotes cut out, the text may be fit to split or to match.
    while True:
        before, after = words[first - 1], words[last + 1]
        if after == "::" or (after == "AS" and words[first - 2] == "CAST"):
            if (end := _text_type_end(words, last + 2)) is None:
                return None
            last = end
        elif after in _EXTRACTORS or (words[first - 2], after, words[last + 2]) == ("CONVERT", ",", "JSON"):
            return None
        elif after in ("COLLATE", "USING") or (after == "||" and words[last + 2].startswith("'")):
            last += 2
        elif before == "||" and words[first - 2].startswith("'"):
            first -= 2
        elif before == "BINARY":
            first -= 1
        elif before in ("THEN", "ELSE") and after in ("WHEN", "ELSE", "END"):
            if not (ends := _around(words, first, last, ("CASE",), ("END",))):
                return None
            first, last = ends
        elif (before in ("(", "[", ",", "SELECT") and after in (")", "]", ",")) or (
            before == "SELECT" and after in ("AS", "FROM", "UNION", "WHERE")
        ):
            if not (ends := _around(words, first, last)):
                return None
            alone = ends == (first - 1, last + 1)
            first, last = ends
            name, outer = words[first - 1], words[first - 3]
            if name == "IN" or (name in _QUANTIFIERS and before == "SELECT"):
                return name, ""
            if name in _SPLITTING_FUNCTIONS:
                return None if edited else (name, "")
            if name in ("ARRAY", "JSON_ARRAY") and (outer in _QUANTIFIERS or (alone and outer in _UNPACKERS)):
                return outer, ""
            if name in _TEXT_FUNCTIONS | _EDITING_FUNCTIONS or (name == "VALUES" and outer == "IN"):
                edited |= name in _EDITING_FUNCTIONS and not alone
                first -= 1
            elif name not in _JOINERS | _OPERATORS | {"(", ","}:
                return None
        else:
            return None if edited else _comparison(words, first, last, support)


def _text_type_end(words: Sequence[str], place: int) -> int | None:
    """Where a type such as `varchar(20)` ends. None if it is no text, which an array of text is not."""
    if words[place].partition(" ")[0] not in _TEXT_TYPES:
        return None
    place += 3 * (words[place + 1] == "(" and words[place + 3] == ")")
    return None if words[place + 1] in ("[", "ARRAY") else place


def _around(
    words: Sequence[str],
    first: int,
    last: int,
    opening: Sequence[str] = ("(", "["),
    closing: Sequence[str] = (")", "]"),
) -> tuple[int, int] | None:
    """The places of the brackets that hold the span."""
    ends = []
    for places, step in ((range(first - 1, -1, -1), -1), (range(last + 1, len(words)), 1)):
        depth = 0
        for place in places:
            depth += step * ((words[place] in opening) - (words[place] in closing))
            if depth < 0:
                ends.append(place)
                break
    return (ends[0], ends[1]) if len(ends) == 2 else None


def _comparison(words: Sequence[str], first: int, last: int, support: ListSupport) -> tuple[str, str] | None:
    if words[first - 1] == "NOT" and words[first - 2] == "IS":
        first -= 1
    if words[last + 1] == "NOT":
        last += 1
    before, after = words[first - 1], words[last + 1]
    if after == "IN":
        return after, ""
    # `maker` is the function or operator that gives the other side its value.
    if before in _OPERATORS or (before, after) == ("WHEN", "THEN"):
        operator, end = before, first - 2
        while words[end] in ("IS", "NOT", "DISTINCT"):
            end -= 1
        other, maker = words[end], words[end - 1] if words[end - 1] in _EXTRACTORS else ""
        if other == ")" and (call := _around(words, end, end - 1)):
            maker = words[call[0] - 1]
    elif after in _OPERATORS or (before, after) == ("CASE", "WHEN"):
        operator, start = after, last + 2 + (words[last + 2] == "NOT")
        if operator == "LIKE" and any(word.startswith("'%\"") for word in words[start : start + 3]):
            return None  # The list's text is searched for a quoted element.
        while words[start + 1] == ".":
            start += 2
        other, following = words[start], words[start + 1]
        maker = other if following == "(" else following if following in _EXTRACTORS else ""
    else:
        return None
    # A test for no list or an empty one, or a comparison with JSON that is written as the list is.
    if (not maker and (other == "NULL" or other.startswith(("'[", "'{")))) or maker in support.compact_json:
        return None
    return "=" if operator == "WHEN" else operator.removeprefix("AND_"), other.removeprefix('"')
