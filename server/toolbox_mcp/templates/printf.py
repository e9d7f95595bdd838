"""Go's printf, for the verbs that suit JSON values."""

import re
from typing import Any

from toolbox_mcp.templates.errors import RenderError, check_size
from toolbox_mcp.templates.formatting import kind_of, shortest_float, to_text
from toolbox_mcp.templates.literals import NAMED_ESCAPES

_DIRECTIVE = re.compile(r"%([-+ 0]*)([0-9]{0,3})(?:\.([0-9]{0,3}))?(.?)", re.DOTALL)
_VERBS = {"string": "vsqxX", "boolean": "vt", "integer": "vdboxX", "float": "veEfFgG"}
_QUOTED = {character: f"\\{name}" for name, character in NAMED_ESCAPES.items() if character != "'"}


def printf(layout: Any, *values: Any) -> str:
    """Where Go would print a complaint such as %!d(string=a) into the statement, this fails."""
    if not isinstance(layout, str):
        raise RenderError("printf needs a string first")
    waiting = list(reversed(values))
    size = 0

    def expand(directive: re.Match[str]) -> str:
        nonlocal size
        flags, width, precision, verb = directive.groups()
        if verb == "%":
            return "%"
        if not waiting:
            raise RenderError("printf has more verbs than values")
        digits = None if precision is None else int(precision or 0)
        text = _format(waiting.pop(), flags, int(width or 0), digits, verb)
        size += len(text)
        check_size(size)
        return text

    result = _DIRECTIVE.sub(expand, layout)
    if waiting:
        raise RenderError("printf has more values than verbs")
    return result


def _format(value: Any, flags: str, width: int, precision: int | None, verb: str) -> str:
    kind = kind_of(value)
    if kind == "array":
        return f"[{' '.join(_format(element, flags, width, precision, verb) for element in value)}]"
    if not verb or verb not in _VERBS.get(kind, "v"):
        raise RenderError(f"a printf verb does not suit its value, of type {kind}")
    sign = ""
    if kind in ("integer", "float"):
        text = _number(value, precision, verb)
        sign = "-" if text[0] == "-" else "+" if "+" in flags and verb != "v" else " " * (" " in flags)
        text = text.removeprefix("-")
    else:
        text = _string(value[:precision], verb) if kind == "string" else to_text(value)
    if "-" in flags:
        return (sign + text).ljust(width)
    return sign + text.rjust(width - len(sign), "0") if "0" in flags else (sign + text).rjust(width)


def _number(value: Any, precision: int | None, verb: str) -> str:
    if isinstance(value, int):
        digits = format(abs(value), "d" if verb == "v" else verb).zfill(precision or 0)
        return "-" * (value < 0) + digits
    if precision is None and verb in "vgG":
        return shortest_float(value).upper() if verb == "G" else shortest_float(value)
    return format(float(value), f".{6 if precision is None else precision}{'g' if verb == 'v' else verb}")


def _string(value: str, verb: str) -> str:
    if verb == "q":
        return f'"{"".join(map(_quote_character, value))}"'
    if verb in "xX":
        digits = value.encode(errors="replace").hex()
        return digits.upper() if verb == "X" else digits
    return value


def _quote_character(character: str) -> str:
    if character in _QUOTED or character.isprintable():
        return _QUOTED.get(character, character)
    code = ord(character)
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
