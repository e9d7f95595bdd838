"""Splits a template into plain text and the tokens of each action, and reads its literals."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from toolbox_mcp.templates.errors import TemplateError


class Token(NamedTuple):
    kind: str
    text: str
    offset: int


_SPACE = " \t\r\n"
_NAME = r"[^\W\d]\w*"
_OPEN = re.compile(r"\{\{(?P<trim>-[ \t\r\n])?")
_CLOSE = re.compile(r"(?P<trim>[ \t\r\n]-)?\}\}")
_TOKEN = re.compile(
    rf"""(?P<space>[ \t\r\n])
    | (?P<string>"(?:[^"\\\n]|\\.)*+"|`[^`]*`)
    | (?P<character>'(?:[^'\\\n]|\\.)++')
    | (?P<number>[+-]?\.?[0-9](?:[eE][+-]|[\w.])*+)
    | (?P<field>(?:\.{_NAME})++|\.)
    | (?P<variable>\$\w*(?:\.{_NAME})*+)
    | (?P<word>{_NAME})
    | (?P<mark>:=|[=|(,]|\)(?:\.{_NAME})*+)""",
    re.VERBOSE,
)
_ARRAY_TOKEN = re.compile(
    r"""\s*+(?:(?P<mark>[{},])
    | (?P<scalar>"(?:[^"\\]|\\.)*+"|(?:[+-]?[0-9.]*[0-9]|NULL|null)(?=\s*[,}]))
    | (?!\.|-\s|/\*)[^{},"$|()]++)""",
    re.VERBOSE,
)


def error_at(source: str, offset: int, problem: str) -> TemplateError:
    line = source.count("\n", 0, offset) + 1
    return TemplateError(f"template line {line}: {problem}")


def tokenize(source: str) -> Iterator[Token]:
    """Yields `text` tokens, and for each action its tokens followed by a `close`."""
    position = search_from = 0
    while opening := _OPEN.search(source, search_from):
        if array_end := _array_literal_end(source, opening.start()):
            search_from = array_end
            continue
        text = source[position : opening.start()]
        if text := text.rstrip(_SPACE) if opening["trim"] else text:
            yield Token("text", text, position)
        if source.startswith("/*", opening.end()):
            closing = _comment_end(source, opening.end())
        else:
            tokens, closing = _action(source, opening.end())
            yield from tokens
        position = closing.end()
        while closing["trim"] and position < len(source) and source[position] in _SPACE:
            position += 1
        search_from = position
    if position < len(source):
        yield Token("text", source[position:], position)


def _comment_end(source: str, start: int) -> re.Match[str]:
    end = source.find("*/", start + 2)
    closing = _CLOSE.match(source, end + 2) if end >= 0 else None
    if not closing:
        raise error_at(source, start, "a comment must end with */}}")
    return closing


def _action(source: str, start: int) -> tuple[list[Token], re.Match[str]]:
    tokens, position = [], start
    while not (closing := _CLOSE.match(source, position)):
        if position == len(source):
            raise error_at(source, start, "{{ is never closed with }}")
        match = _TOKEN.match(source, position)
        if not match:
            hint = '; write {{index . "a-b"}} for a name with a hyphen' if source[position] == "-" else ""
            raise error_at(source, position, f"unexpected {source[position]!r} between {{{{ and }}}}{hint}")
        if match.lastgroup != "space":
            tokens.append(Token(str(match.lastgroup), match[0], position))
        position = match.end()
    return [*tokens, Token("close", "}}", position)], closing


def _array_literal_end(source: str, start: int) -> int | None:
    """Where a SQL array such as {{1,2},{3,4}} ends, if one starts here.

    With a comma it cannot be an action. Without one, only a quoted '{{1}}' or '{{"a"}}' counts, so that
    a slip such as '{{name}}' is still reported.
    """
    depth, position = 0, start
    has_comma = has_word = after_element = False
    while match := _ARRAY_TOKEN.match(source, position):
        position, mark = match.end(), match["mark"]
        if after_element and mark not in (",", "}"):
            return None
        after_element = mark is None
        has_word |= mark is None and match["scalar"] is None
        has_comma |= mark == ","
        depth += (mark == "{") - (mark == "}")
        if depth == 0:
            quoted = source[start - 1 : start] == source[position : position + 1] == "'"
            return position if has_comma or (quoted and not has_word) else None
    return None


_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.)")
NAMED_ESCAPES = dict(zip("abfnrtv\\\"'", "\a\b\f\n\r\t\v\\\"'", strict=True))


def string_value(literal: str) -> str:
    if literal[0] == "`":
        return literal[1:-1].replace("\r", "")
    # \x and octal escapes are bytes, and several may spell one character.
    return _ESCAPE.sub(_unescape, literal[1:-1]).encode(errors="surrogateescape").decode()


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) == 1:
        if code not in NAMED_ESCAPES:
            raise ValueError("unknown escape")
        return NAMED_ESCAPES[code]
    if code[0] in "uU":
        return chr(min(int(code[1:], 16), 0x110000))
    byte = int(code[1:], 16) if code[0] == "x" else int(code, 8)
    return bytes([byte]).decode(errors="surrogateescape")


def character_value(literal: str) -> int:
    (character,) = list(string_value(literal))
    return ord(character)


def number_value(literal: str) -> int | float:
    if not literal.isascii() or len(literal) > 64:
        raise ValueError("not a number")
    if re.fullmatch(r"[+-]?0[0-9]+", literal):
        return int(literal, 8)
    try:
        return int(literal, 0)
    except ValueError:
        if math.isinf(number := float(literal)):
            raise
        return number
