"""The functions that a template may call."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from toolbox_mcp.templates.errors import RenderError, check_size
from toolbox_mcp.templates.formatting import UrlText, kind_of, printf, to_json, to_markup, to_text

_MANY = 100
_NUMBERS = {"integer", "float"}


class Function(NamedTuple):
    apply: Callable[..., Any]
    fewest: int = 1
    most: int = 1
    prints: bool = False
    """It turns its arguments into text."""


def _check_comparable(left: Any, right: Any, *kinds: str) -> None:
    found = {kind_of(left), kind_of(right)}
    if not (found <= _NUMBERS or (len(found) == 1 and found <= set(kinds))):
        raise RenderError(f"values of type {kind_of(left)} and {kind_of(right)} cannot be compared")


def _equal(left: Any, *candidates: Any) -> bool:
    for right in candidates:
        if left is not None and right is not None:
            _check_comparable(left, right, "string", "boolean")
        if left == right:
            return True
    return False


def _ordered(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    _check_comparable(left, right, "string")
    return compare(left, right)


def _sequence(function: str, value: Any) -> Any:
    """Go counts and indexes the bytes of a string."""
    if isinstance(value, str):
        return value.encode(errors="replace")
    if kind_of(value) != "array":
        raise RenderError(f"{function} cannot take a value of type {kind_of(value)}")
    return value


def _length(value: Any) -> int:
    return len(value if kind_of(value) == "map" else _sequence("len", value))


def _index(value: Any, *keys: Any) -> Any:
    for key in keys:
        if kind_of(value) == "map" and isinstance(key, str):
            value = value.get(key)
            continue
        elements = _sequence("index", value)
        if kind_of(key) != "integer" or not 0 <= key < len(elements):
            raise RenderError("an index is out of range")
        value = elements[key]
    return value


def _slice(value: Any, start: Any = 0, stop: Any = None) -> Any:
    elements = _sequence("slice", value)
    stop = len(elements) if stop is None else stop
    if {kind_of(start), kind_of(stop)} != {"integer"} or not 0 <= start <= stop <= len(elements):
        raise RenderError("a slice is out of range")
    part = elements[start:stop]
    return part.decode(errors="replace") if isinstance(part, bytes) else list(part)


def _print(*values: Any, always_spaced: bool = False) -> str:
    """Go's print adds a space between two values when neither is a string."""
    text = ""
    for place, value in enumerate(values):
        if place and (always_spaced or not (isinstance(value, str) or isinstance(values[place - 1], str))):
            text += " "
        text += to_text(value)
        check_size(len(text))
    return text


def _array(values: Any) -> str:
    if kind_of(values) != "array":
        raise RenderError(f"array cannot take a value of type {kind_of(values)}")
    return ", ".join(map(to_text, values))


def _path_escape(value: Any) -> UrlText:
    return UrlText("" if value is None else quote(to_text(value), safe="$&+=:@", errors="replace"))


def _query_escape(value: Any) -> UrlText:
    return UrlText("" if value is None else quote_plus(to_text(value), errors="replace"))


FUNCTIONS = {
    # The parser gives `and` and `or` their own node, since they do not evaluate every argument.
    "and": Function(all, 1, _MANY),
    "or": Function(any, 1, _MANY),
    "not": Function(operator.not_),
    "eq": Function(_equal, 2, _MANY),
    "ne": Function(lambda left, right: not _equal(left, right), 2, 2),
    "lt": Function(partial(_ordered, operator.lt), 2, 2),
    "le": Function(partial(_ordered, operator.le), 2, 2),
    "gt": Function(partial(_ordered, operator.gt), 2, 2),
    "ge": Function(partial(_ordered, operator.ge), 2, 2),
    "len": Function(_length),
    "index": Function(_index, 1, _MANY),
    "slice": Function(_slice, 1, 3),
    "print": Function(_print, 1, _MANY, prints=True),
    "println": Function(lambda *values: _print(*values, always_spaced=True) + "\n", 0, _MANY, prints=True),
    "printf": Function(printf, 1, _MANY, prints=True),
    "html": Function(lambda *values: to_markup(_print(*values)), 1, _MANY, prints=True),
    "urlquery": Function(lambda *values: _query_escape(_print(*values)), 1, _MANY, prints=True),
    "array": Function(_array),
    "json": Function(to_json, prints=True),
    "pathEscape": Function(_path_escape, prints=True),
    "queryEscape": Function(_query_escape, prints=True),
}
