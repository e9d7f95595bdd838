"""Finds a list that is not known to be taken as an array, as JSON, or as a value to store or return.

A list binds as one value, so `name NOT IN ($1)` holds for every row. Tokens are enough to see where a value
lands, and unlike a grammar they accept whatever the database does.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from toolbox_mcp.sources.sql.analysis import ListUse
from toolbox_mcp.sources.sql.lexer import Syntax, Tokens, unquoted

LIST_AS_TEXT = "ListAsText"

EQUALITIES = {"=", "==", "<>", "!=", "<=>", "IS", "DISTINCT FROM"}
OPERATORS = EQUALITIES | {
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
_CLAUSES = {"SET", "UPDATE", "WHERE", "FROM", "RETURNING", "SELECT", "ON", "ORDER"}
_JOINERS = {"AND", "OR", "NOT", "WHERE", "ON", "HAVING", "WHEN", "THEN", "ELSE", "SELECT", "IN"}
_TAKES_JSON = re.compile(r"JSON\w*|VEC_\w+|\w+_VECTOR|OF")
_BEFORE_RESULT = {"SELECT", "VALUES", "VALUE", "RETURNING", ","}
_AFTER_RESULT = {"", ";", ",", "AS", "FROM", "WHERE", "UNION", "ON", "RETURNING", "ORDER", "LIMIT"}
_STRING_START = re.compile(r"E'|\$\w*\$")


class ListSupport(NamedTuple):
    """What becomes of a list that is bound to one placeholder."""

    membership: str
    """How to test a column against the list's elements, for messages. `{element}` is their type."""
    json_columns: str = ""
    """Where a list is JSON text: selects the `name` of each table with a JSON column so named."""
    compact_json: Collection[str] = ()
    """The functions and operators whose result can equal that text, which has no spaces."""
    json_types: Collection[str] = ()
    """CAST reads that text as JSON for these."""
    typed: bool = False
    """A list is bound as a list, so under `=` and its like the database itself refuses a text."""


class _Span(NamedTuple):
    """The tokens of an expression whose value is the list's text."""

    first: int
    last: int
    edited: bool = False
    """With its brackets and quotes cut out, the text may be fit to split or to match."""


_Use = tuple[str, str] | None
"""The operator that compares the text, and the word on its other side. None for a use that is right."""
_UNKNOWN = ("", "")


def find_list_uses(
    tokens: Tokens, lists: Collection[int], syntax: Syntax, support: ListSupport
) -> tuple[ListUse, ...]:
    words = _with_roles(list(_plain(tokens.words, syntax)))
    expressions, found = _Expressions(words, support), []
    ends = tokens.ends()[1::2]
    for at, number in tokens.placeholders.items():
        if number and number in lists and (use := expressions.use_of(at)):
            cast = words[at + 1] == "::" or (words[at + 1] == "AS" and words[at + 2] in _TEXT_TYPES)
            found.append(ListUse(number, *use, cast, ends[at]))
    return tuple(found)


def _plain(words: Sequence[str], syntax: Syntax) -> Iterator[str]:
    """However they were quoted, a string begins with a single quote and a name with a double one."""
    for word in words:
        if word[0] in syntax.string_quotes + syntax.name_quotes:
            yield ("'" if word[0] in syntax.string_quotes else '"') + unquoted(word)
        else:
            yield f"'{word[start.end() :]}" if (start := _STRING_START.match(word)) else word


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
        elif word == "SIMILAR" or (previous, word) == ("SIMILAR", "TO"):
            word = "SIMILAR TO"
        elif word in _CLAUSES or word == ",":
            clause, assigned = clause if word == "," else word, False
        elif word == "=" and clause in ("SET", "UPDATE") and not assigned:
            word, assigned = ":=", True
        elif word == "BETWEEN" or (word == "AND" and between):
            word, between = "BETWEEN" if word == "BETWEEN" else "AND_BETWEEN", word == "BETWEEN"
        marked.append(word)
    return [*marked, *[""] * 6]  # Room to look ahead.


def _enclosing(
    words: Sequence[str], opening: Collection[str], closing: Collection[str]
) -> dict[int, tuple[int, int]]:
    """For each place, those of the nearest brackets around it. A closing bracket gets its own pair."""
    pairs = {}
    inside: list[list[int]] = [[]]
    for at, word in enumerate(words):
        inside[-1].append(at)
        if word in opening:
            inside.append([])
        elif word in closing and len(inside) > 1:
            pairs.update(dict.fromkeys(inside.pop(), (inside[-1][-1], at)))
    return pairs


class _Expressions:
    def __init__(self, words: Sequence[str], support: ListSupport) -> None:
        self._words = words
        self._support = support
        self._brackets = _enclosing(words, ("(", "["), (")", "]"))
        self._cases = _enclosing(words, ("CASE",), ("END",))
        self._compares_results = "EXCEPT" in words or "INTERSECT" in words
        self._uses: dict[_Span, _Use] = {}

    def use_of(self, place: int) -> _Use:
        """Follows a value outwards. Each expression is followed once, however many lists it holds."""
        path = []
        found: _Span | _Use = _Span(place, place)
        while isinstance(found, _Span):
            path.append(found)
            found = self._uses[found] if found in self._uses else self._outward(found)
        self._uses.update(dict.fromkeys(path, found))
        return found

    def _outward(self, span: _Span) -> _Span | _Use:
        """The next larger expression that is still the list's text, or else what is done with this one."""
        words, (first, last, edited) = self._words, span
        before, after = words[first - 1], words[last + 1]
        if after == "::" or (after == "AS" and words[first - 2] == "CAST"):
            end = _text_type_end(words, last + 2)
            if end is not None:
                return _Span(first, end, edited)
            return None if after == "::" or words[last + 2] in self._support.json_types else _UNKNOWN
        if after in _EXTRACTORS or (words[first - 2], after, words[last + 2]) == ("CONVERT", ",", "JSON"):
            return None
        if after in ("COLLATE", "USING") or (after == "||" and words[last + 2].startswith("'")):
            return _Span(first, last + 2, edited) if words[last + 2] else _UNKNOWN
        if before == "||" and words[first - 2].startswith("'"):
            return _Span(first - 2, last, edited)
        if before == "BINARY" or (before == "N" and words[first].startswith("'")):
            return _Span(first - 1, last, edited)
        if before in ("THEN", "ELSE") and after in ("WHEN", "ELSE", "END"):
            return _Span(*self._cases[first], edited) if first in self._cases else _UNKNOWN
        if first not in self._brackets and after in _AFTER_RESULT and before in (*_BEFORE_RESULT, ":="):
            return _UNKNOWN if self._compares_results and before != ":=" else None
        is_selected = before == "SELECT" and after in ("AS", "FROM", "UNION", "WHERE")
        if is_selected or (before in ("(", "[", ",", "SELECT") and after in (")", "]", ",")):
            return self._out_of_brackets(span) if first in self._brackets else _UNKNOWN
        use = self._comparison(first, last)
        return None if edited and use != _UNKNOWN else use

    def _out_of_brackets(self, span: _Span) -> _Span | _Use:
        words, (first, last) = self._words, self._brackets[span.first]
        if last <= span.last:
            return _UNKNOWN  # The brackets do not balance.
        alone = (first, last) == (span.first - 1, span.last + 1)
        name, outer = words[first - 1], words[first - 3]
        if name == "IN" or (name in _QUANTIFIERS and words[span.first - 1] == "SELECT"):
            return name, ""
        if name in _SPLITTING_FUNCTIONS:
            return None if span.edited else (name, "")
        if name in ("ARRAY", "JSON_ARRAY") and (outer in _QUANTIFIERS or (alone and outer in _UNPACKERS)):
            return outer, ""
        if name in _TEXT_FUNCTIONS | _EDITING_FUNCTIONS or (name == "VALUES" and outer == "IN"):
            return _Span(first - 1, last, span.edited or (name in _EDITING_FUNCTIONS and not alone))
        if name in _JOINERS | OPERATORS | {"(", ",", ":=", "VALUES", "VALUE"}:
            return _Span(first, last, span.edited)
        return None if _TAKES_JSON.fullmatch(name) else _UNKNOWN

    def _comparison(self, first: int, last: int) -> _Use:
        words = self._words
        if words[first - 1] == "NOT" and words[first - 2] == "IS":
            first -= 1
        if words[last + 1] == "NOT":
            last += 1
        before, after = words[first - 1], words[last + 1]
        if after == "IN":
            return after, ""
        # `maker` is the function or operator that gives the other side its value.
        if before in OPERATORS or (before, after) == ("WHEN", "THEN"):
            operator, end = before, first - 2
            while words[end] in ("IS", "NOT", "DISTINCT"):
                end -= 1
            other, maker = words[end], words[end - 1] if words[end - 1] in _EXTRACTORS else ""
            if other == ")" and (call := self._brackets.get(end)):
                maker = words[call[0] - 1]
        elif after in OPERATORS or (before, after) == ("CASE", "WHEN"):
            operator, start = after, last + 2 + (words[last + 2] == "NOT")
            if operator == "LIKE" and any(word.startswith("'%\"") for word in words[start : start + 3]):
                return None  # The list's text is searched for a quoted element.
            while words[start + 1] == ".":
                start += 2
            other, following = words[start], words[start + 1]
            maker = other if following == "(" else following if following in _EXTRACTORS else ""
        else:
            return _UNKNOWN
        # A test for no list or an empty one, or a comparison with JSON that is written as the list is.
        is_constant = not maker and (other == "NULL" or other.startswith(("'[", "'{")))
        if is_constant or maker in self._support.compact_json:
            return None
        return "=" if operator == "WHEN" else operator.removeprefix("AND_"), other.removeprefix('"')


def _text_type_end(words: Sequence[str], place: int) -> int | None:
    """Where a type such as `varchar(20)` ends. None if it is no text, which an array of text is not."""
    if words[place] not in _TEXT_TYPES:
        return None
    if words[place + 1] == "VARYING":
        place += 1
    if words[place + 1] == "(" and words[place + 3] == ")":
        place += 3
    return None if words[place + 1] in ("[", "ARRAY") else place
