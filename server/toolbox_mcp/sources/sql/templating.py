"""Writes a template's values into SQL, so that none changes the tokens around it.

Text of the caller's is a name or a number, or stays within the quotes that the author put around it. Only
where the author asks for SQL does it go in as it is, and the tool then counts as running a caller's SQL.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from toolbox_mcp.plugin import Parameter
from toolbox_mcp.plugin.parameters import Item
from toolbox_mcp.plugin.values import escaped, is_broken_pattern
from toolbox_mcp.sources.sql.dialect import MOST_TOKENIZED, Dialect
from toolbox_mcp.sources.sql.lexer import Syntax, Tokens, tokenize
from toolbox_mcp.templates import Output, RenderError, Template

_FILLER = "x"
_NAME = r"[^\W\d][\w$]*+"
_NUMBER = r"[-+]?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
_PLAIN = re.compile(rf"{_NAME}(?:\.{_NAME})*|{_NUMBER}")
_PART_OF_NAME = re.compile(rf"\w+(?:\.{_NAME})*")
_WORD_CHARACTER = re.compile(r"[\w$]")
_OPENING = re.compile(r"""[eE]?'|["`\[]|\$[^$]*\$""")
# Two characters that would begin a comment, join two strings, or take a sign into an operator.
_RUNS_TOGETHER = re.compile(r"""/\*|(['"`])\1|[-+*/<>=~!@#%^&|][-+]""")
_ONLY_A_STATEMENT = re.compile(rf"(SELECT |EXPLAIN (\( [\w ,]* \) |\w+ |= )*)?{_FILLER.upper()}( ;)?")
_BEFORE_CODE = {"DO", "EXECUTE", "IMMEDIATE"}
_ARITHMETIC = {"+", "-", "*", "/"}
_DIRECTION = r"(?i:\s+(?:ASC|DESC))?(?i:\s+NULLS\s+(?:FIRST|LAST))?"

_NAMES_PATTERN = re.compile(r"(?:[\w^$|()?*+]|\(\?[i:]|\\[wd.]|\{[\d,]+\}|\[(?:\w-\w|\w|\\[wd.]|\.)+\])*")
_OPEN_ENDED = re.compile(r"[*+{\[]|\.\W*\.|\\[A-Za-z0-9]")
_ESCAPED_MARK = re.compile(r"\\\W")

_HOW_TO_ALLOW = "the tool's author can bind it, quote it, or admit more with allowedValues"


class _Place(NamedTuple):
    """Where a value lands in the author's text."""

    quote: str = ""
    """What opened the string or name around it."""
    in_comment: bool = False
    in_code: bool = False
    """The string around it is itself run as SQL."""
    takes_list: bool = False
    sorts: bool = False
    is_operand: bool = False
    """Of arithmetic, in a statement that divides."""

    @property
    def is_bare(self) -> bool:
        return not (self.quote or self.in_comment)


class SqlTemplate:
    """`callers_sql` names the parameters through which a caller writes SQL."""

    def __init__(self, template: Template, parameters: Sequence[Parameter], dialect: Dialect) -> None:
        self._template = template
        self._dialect = dialect
        self._parameters = {each.name: each for each in parameters}
        self._unit = _unit_pattern(dialect.syntax)
        outline = template.outline()
        self.sketch = "".join(part if isinstance(part, str) else _FILLER for part in outline)
        """The text of every branch, with a name in place of each value."""
        self.tokens, places = _places(outline, dialect.syntax)
        actions = [self._read_by(part) for part in outline if not isinstance(part, str)]
        # A name or a number would make no statement there.
        is_whole = len(actions) == 1 and bool(_ONLY_A_STATEMENT.fullmatch(" ".join(self.tokens.words)))
        self.callers_sql = {
            parameter.name
            for read, place in zip(actions, places, strict=True)
            for parameter in read
            if (place.is_bare or place.in_code) and _admits_sql(parameter, is_whole)
        }

    def render(self, values: Mapping[str, Any]) -> str:
        """Raises RenderError."""
        parts = self._template.parts(values, "refuse")
        places = iter(_places(parts, self._dialect.syntax)[1])
        harmless = {name for name, each in self._parameters.items() if self._is_harmless(each, values[name])}
        pieces, place = [" "], _Place()
        for at, part in enumerate(parts):
            if isinstance(part, str):
                text = part
            else:
                place, after = next(places), parts[at + 1] if at + 1 < len(parts) else ""
                neighbours = pieces[-1][-1] + (after if isinstance(after, str) else after.text)[:1]
                text = self._written(part, place, neighbours, harmless)
            follows_value = at > 0 and not isinstance(parts[at - 1], str)
            meets_value = (follows_value or not isinstance(part, str)) and place.is_bare
            if meets_value and _RUNS_TOGETHER.fullmatch(pieces[-1][-1] + text[:1]):
                pieces.append(" ")
            if text:
                pieces.append(text)
        return "".join(pieces[1:])

    def _read_by(self, names: Collection[str] | None) -> list[Parameter]:
        return [each for name, each in self._parameters.items() if names is None or name in names]

    def _is_harmless(self, parameter: Parameter, value: Any) -> bool:
        """Whether the value may stand outside quotes."""
        if parameter.name in self.callers_sql or value == escaped(parameter, parameter.default):
            return True
        rules = list(_levels(parameter))
        if rules[-1].escape:
            return rules[-1].escape in self._dialect.escapes
        if any(each.allowed_values and not _is_open(each) for each in rules) and parameter.type != "map":
            return True
        return all(map(_PLAIN.fullmatch, _texts(value)))

    def _written(self, output: Output, place: _Place, neighbours: str, harmless: Collection[str]) -> str:
        """`neighbours` are the characters before and after it."""
        text, read = output.text, self._read_by(self._template.origin(output))
        names = " or ".join(each.name for each in read) or "a value"
        if output.value is None:
            raise RenderError(f"{names} holds a null, which cannot be printed")
        is_harmless = all(each.name in harmless for each in read)
        if place.in_comment:
            if not re.fullmatch(r"[\w .,:@-]*", text):
                raise RenderError(f"{names} is printed in a comment, so it may hold only words")
            return text
        if place.quote and not place.in_code:
            return self._in_quotes(output, place.quote, neighbours[0], read, names)
        if is_harmless and any(each.name in self.callers_sql for each in read):
            return text
        if place.in_code:
            runs_together = _RUNS_TOGETHER.fullmatch(neighbours[0] + text[:1])
            fits = is_harmless and place.quote[-1] not in text and not runs_together
        elif _WORD_CHARACTER.search(neighbours) and _PART_OF_NAME.fullmatch(text):
            fits = True
        elif text.startswith(("-", "+")) and re.match(r"[\w$.]", neighbours):
            raise RenderError(f"{names} is printed as part of a name or number, so it cannot have a sign")
        elif is_harmless:
            # After E or U&, a backslash escapes the quote that `escape` has doubled.
            fits = self._is_closed(output) and not (neighbours[0] in "eE&" and "\\" in text)
        else:
            fits = not _WORD_CHARACTER.search(neighbours) and self._is_units(text, place, read)
        if not fits:
            raise RenderError(f"{names} is printed as SQL, so it must be a name or a number; {_HOW_TO_ALLOW}")
        is_float = output.name in self._parameters and self._parameters[output.name].type == "float"
        if is_float and place.is_operand and not re.search(r"[\w$.]", neighbours):
            return re.sub(r"^-?[0-9]+$", r"\g<0>.0", text)  # Or 10 / 100 would be 0.
        return text

    def _in_quotes(self, output: Output, quote: str, before: str, read: list[Parameter], names: str) -> str:
        text, mark, syntax = output.text, quote[-1], self._dialect.syntax
        if any(text in each.allowed_values for each in read) and text.count(mark) % 2 == 0:
            return text  # The author wrote it for this place.
        if text.startswith(mark) and any(level.escape for each in read for level in _levels(each)):
            raise RenderError(f"{names} is quoted twice; remove its escape, or the quotes around it")
        if mark in "[$":
            if (closing := mark.replace("[", "]")) in text:
                raise RenderError(f"{names} cannot hold {closing}, which could end the quotes around it")
            return text
        is_escape_string = quote in ("e'", "E'")
        by_session = syntax.backslash_escapes and mark in syntax.string_quotes
        if (by_session and "\\" in text) or ((by_session or is_escape_string) and before == "\\"):
            raise RenderError(
                f"{names} holds or follows a backslash, which the database may read as an escape; "
                "the tool's author can move it to parameters, where any text is bound"
            )
        return (text.replace("\\", "\\\\") if is_escape_string else text).replace(mark, mark * 2)

    def _is_closed(self, output: Output) -> bool:
        """It leaves no quote or comment open, and no function has made a comment of a sign."""
        if _PLAIN.fullmatch(output.text) or len(output.text) > MOST_TOKENIZED:
            return len(output.text) <= MOST_TOKENIZED
        tokens = tokenize(f"{output.text} {_FILLER}", self._dialect.syntax)
        has_comment = bool("".join(tokens.gaps).strip())
        return tokens.texts[-1:] == [_FILLER] and (output.name is not None or not has_comment)

    def _is_units(self, text: str, place: _Place, read: Sequence[Parameter]) -> bool:
        """One name, number or string, or a list of them where a list belongs."""
        is_escaped = all(any(level.escape for level in _levels(each)) for each in read)
        if "''" in text[1:-1] and not is_escaped:
            return False  # Nobody can tell whether that is one quote or two.
        if place.takes_list or any(each.type == "array" for each in read):
            each = f"(?:{self._unit}){_DIRECTION if place.sorts else ''}"
            return bool(re.fullmatch(rf"\*|{each}(?:\s*,\s*{each})*", text))
        return bool(re.fullmatch(self._unit, text))


def _unit_pattern(syntax: Syntax) -> str:
    def enclosed(mark: str) -> str:
        return r"\[[^\]]*\]" if mark == "[" else rf"{mark}(?>(?:[^{mark}\\]|{mark}{mark})*){mark}"

    name = "|".join([_NAME, *map(enclosed, syntax.name_quotes)])
    return "|".join([rf"(?:{name})(?:\.(?:{name}))*", _NUMBER, *map(enclosed, syntax.string_quotes)])


def _places(parts: Sequence[object], syntax: Syntax) -> tuple[Tokens, list[_Place]]:
    """Reads the author's text, with a name in place of each part that is not text."""
    texts = [part if isinstance(part, str) else _FILLER for part in parts]
    if len(sql := "".join(texts)) > MOST_TOKENIZED:
        raise RenderError(f"its own text passes the limit of {MOST_TOKENIZED} characters")
    tokens = tokenize(sql, syntax)
    ends, places = tokens.ends(), []
    for part, end in zip(parts, accumulate(map(len, texts)), strict=True):
        if not isinstance(part, str):
            at, in_token = divmod(bisect_right(ends, end - 1), 2)
            places.append(_place_in(tokens, at) if in_token else _Place(in_comment=True))
    return tokens, places


def _place_in(tokens: Tokens, at: int) -> _Place:
    before = ["", "", *tokens.words[max(at - 2, 0) : at]][-2:]
    if not (opening := _OPENING.match(tokens.texts[at])):
        after = "".join(tokens.words[at + 1 : at + 2])
        is_row = before == ["VALUES", "("] and after == ")"
        return _Place(
            takes_list=before[1] in ("SELECT", "DISTINCT", "BY") or before == ["IN", "("] or is_row,
            sorts=before == ["ORDER", "BY"],
            is_operand=not _ARITHMETIC.isdisjoint((before[1], after)) and "/" in tokens.words,
        )
    quote = opening[0]
    is_body = quote.endswith("$") and (before[1] == "AS" or tokens.words[0] == "DO")
    return _Place(quote, in_code=is_body or before[1] in _BEFORE_CODE)


def _levels(item: Item | None) -> Iterator[Item]:
    """A parameter's own rules, and those of its elements."""
    while item:
        yield item
        item = item.items


def _texts(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        each = pending.pop()
        if isinstance(each, str):
            yield each
        elif isinstance(each, Mapping):
            pending += [*each, *each.values()]
        elif isinstance(each, list | tuple):
            pending += each


def _is_open(item: Item) -> bool:
    """Whether a pattern admits more than names, numbers and what its author spelled out."""
    return any(
        _OPEN_ENDED.search(_ESCAPED_MARK.sub("x", entry)) and not _NAMES_PATTERN.fullmatch(entry)
        for entry in item.allowed_values
        if isinstance(entry, str) and not is_broken_pattern(entry)
    )


def _admits_sql(parameter: Parameter, is_whole: bool) -> bool:
    rules = list(_levels(parameter))
    if rules[-1].type not in ("string", "map") or rules[-1].escape:
        return False
    listed = [each for each in rules if each.allowed_values]
    return all(map(_is_open, listed)) if listed else is_whole


def is_restricted(parameter: Parameter) -> bool:
    """Whether its own rules keep SQL out, in a template that we do not fill in ourselves."""
    return parameter.type != "map" and not _admits_sql(parameter, is_whole=True)
