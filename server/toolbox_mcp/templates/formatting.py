"""Spells values as Go's fmt and encoding/json do."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec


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
    return next((kind for types, kind in _KINDS if isinstance(value, types)), "null")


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
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return int(Decimal(repr(value)))
    if isinstance(value, list | tuple):
        return [_whole_floats_as_integers(element) for element in value]
    if isinstance(value, Mapping):
        return {str(key): _whole_floats_as_integers(element) for key, element in value.items()}
    return str(value) if isinstance(value, str) else value
