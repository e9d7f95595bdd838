"""Spells values as Go's fmt and encoding/json do."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from toolbox_mcp.templates.errors import RenderError, check_size
from toolbox_mcp.templates.lexer import NAMED_ESCAPES


class JsonText(str):
    """Text that is already JSON."""

    __slots__ = ()


class UrlText(str):
    """Text that is already percent-encoded."""

    __slots__ = ()


class MarkupText(str):
    """Text that is already escaped for HTML or XML."""

    __slots__ = ()


_KINDS: tuple[tuple[Any, str], ...] = (
    (str, "string"),
    (bool, "boolean"),
    (int, "integer"),
    (float | Decimal, "float"),
    (list | tuple, "array"),
    (Mapping, "map"),
)
_JSON = msgspec.json.Encoder(decimal_format="number", order="sorted")
_HTML_SAFE = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_ENTITIES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;", "\0": "\ufffd"}
)


def kind_of(value: Any) -> str:
    """The value's type, in the words that parameters use."""
    for types, kind in _KINDS:
        if isinstance(value, types):
            return kind
    return "null"


def to_text(value: Any) -> str:
    """The value as Go's %v prints it."""
    match kind_of(value):
        case "boolean":
            return "true" if value else "false"
        case "float":
            return shortest_float(value)
        case "array":
            return f"[{' '.join(map(to_text, value))}]"
        case "map":
            return f"map[{' '.join(f'{key}:{to_text(value[key])}' for key in sorted(value, key=str))}]"
    return "<nil>" if value is None else str(value)


def shortest_float(value: float | Decimal) -> str:
    """The fewest digits that give the value back, with an exponent below 1e-4 and from 1e+06."""
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value:+}".title()
    number = Decimal(str(value))
    sign = "-" if number.is_signed() else ""
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    exponent = number.adjusted()
    if not digits:
        return f"{sign}0"
    if -4 <= exponent < 6:
        return f"{Decimal(f'{sign}0.{digits}e{exponent + 1}'):f}"
    return f"{sign}{digits[0]}{'.' if digits[1:] else ''}{digits[1:]}e{exponent:+03d}"


def to_markup(text: str) -> MarkupText:
    return MarkupText(text.translate(_ENTITIES))


def to_json(value: Any) -> JsonText:
    """Compact JSON with sorted keys and exact numbers."""
    return JsonText(_JSON.encode(_whole_floats_as_integers(value)).decode().translate(_HTML_SAFE))


def _whole_floats_as_integers(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)  # The encoder takes no subclass.
    if isinstance(value, int):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return int(Decimal(repr(value)))
    if isinstance(value, list | tuple):
        return [_whole_floats_as_integers(element) for element in value]
    if isinstance(value, Mapping):
        return {str(key): _whole_floats_as_integers(element) for key, element in value.items()}
    return value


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
        sign = "-" if text[0] == "-" else _sign_of_positive(flags, verb)
        text = text.removeprefix("-")
    else:
        text = _string(value[:precision], verb) if kind == "string" else to_text(value)
    if "-" in flags:
        return (sign + text).ljust(width)
    return sign + text.rjust(width - len(sign), "0") if "0" in flags else (sign + text).rjust(width)


def _sign_of_positive(flags: str, verb: str) -> str:
    if "+" in flags and verb != "v":
        return "+"
    return " " if " " in flags else ""


def _number(value: Any, precision: int | None, verb: str) -> str:
    if isinstance(value, int):
        digits = format(abs(value), "d" if verb == "v" else verb).zfill(precision or 0)
        return f"-{digits}" if value < 0 else digits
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
