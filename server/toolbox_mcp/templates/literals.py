"""The values of Go's string, character and number literals."""

import math
import re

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
