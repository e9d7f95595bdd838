"""The rules for one value: its type, bounds and value lists, and how it is read from text and escaped."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.plugin.model import as_text
from toolbox_mcp.plugin.parameters import Item

Check = Callable[[Any], Any]
"""Returns the value to bind, or raises BadValue."""

_JSON_NAMES = {str: "a string", int: "an integer", float: "a number", bool: "a boolean"} | {
    Decimal: "a number",
    list: "an array",
    dict: "an object",
    type(None): "null",
}
_PYTHON_TYPES = {"string": str, "integer": int, "float": float, "boolean": bool, "array": list, "map": dict}
_MARKS = {"single-quotes": "''", "double-quotes": '""', "backticks": "``", "square-brackets": "[]"}
_PATTERN_CHARACTERS = frozenset(r"\.^$*+?()[]{}|")
_INTEGER = re.compile(r"[-+]?(?:[0-9](?:_?[0-9]){0,40}|(0x[0-9a-fA-F]{1,32}))")
_FRACTION = re.compile(r"[-+]?[0-9]{0,40}\.?[0-9]{1,40}(?:[eE][-+]?[0-9]{1,2})?")
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,39})(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,3})?")
_JSON_BOOLEANS = {"true": True, "false": False}
# JSON inside a string has passed none of the request's limits on shape.
_MOST_VALUES_IN_TEXT = 50_000
_DEEPEST_IN_TEXT = 32
# A float keeps any 15 digits.
_SHORT_FRACTION = 16

GO_BOOLEANS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)


class BadValue(ToolboxError):
    """Says why, without the value: it may be a secure one."""


def read_fraction(text: str) -> float | Decimal:
    """A JSON number that is no integer. It is a Decimal if a float would lose some of its digits."""
    number = float(text)
    if math.isinf(number) or (not number and re.match("[-+0.]*[1-9]", text)):
        raise ValueError("a number is out of range")
    if not number or (len(text) <= _SHORT_FRACTION and "e" not in text.lower()) or repr(number) == text:
        return number
    exact = Decimal(text)
    return number if exact == Decimal(repr(number)) else exact


def rounded(value: Any) -> Any:
    """With a float for each Decimal in it."""
    return float(value) if type(value) is Decimal else _each(value, rounded)


def value_check(item: Item) -> Check:
    checks = [_type_check(item.type)]
    if inner := element_rules(item):
        checks.append(_element_check(value_check(inner)))
    if item.min_value is not None or item.max_value is not None:
        checks.append(_bounds_check(item))
    if item.allowed_values:
        checks.append(_allowed_check(item))
    if item.excluded_values:
        checks.append(_excluded_check(item))
    if len(checks) == 1:
        return checks[0]

    def check_all(value: Any) -> Any:
        for check in checks:
            value = check(value)
        return value

    return check_all


def element_rules(item: Item) -> Item | None:
    return Item(type=item.value_type) if item.value_type else item.items


def from_text(item: Item, value: Any) -> Any:
    """Reads a value that could only travel as text, as in a URL, a prompt or a variable."""
    if item.type == "string":
        return as_text(value)
    if isinstance(value, str):
        value = _read(item.type, value)
    inner = element_rules(item)
    return _each(value, lambda element: from_text(inner, element)) if inner else value


def _read(type_name: str, text: str) -> Any:
    """JSON, and the further spellings that Toolbox takes. Anything else stays text."""
    if type_name == "boolean":
        return GO_BOOLEANS.get(text.lower(), text)
    if integer := _INTEGER.fullmatch(text):
        return int(text, 16 if integer[1] else 10)
    if type_name == "float" and _FRACTION.fullmatch(text):
        return read_fraction(text)
    return _json(text)


def _json(text: str) -> Any:
    """What the text holds, or the text itself if it is no JSON or is past the limits."""
    if sum(map(text.count, ",:[{")) > _MOST_VALUES_IN_TEXT:
        return text
    try:
        value = msgspec.json.Decoder(float_hook=read_fraction).decode(text)
    except (ValueError, RecursionError):
        return text
    level = [value]
    for _ in range(_DEEPEST_IN_TEXT + 1):
        level = [inner for each in level for inner in _elements(each)]
    return text if level else value


def unquoted(item: Item, value: Any) -> Any:
    """Reads what a client sent as a string, if that is the JSON of exactly one value of the declared type.

    Anything else stays as it is, for the type's check to refuse.
    """
    if isinstance(value, str) and item.type in ("array", "map"):
        read = _json(value)
        value = read if type(read) is _PYTHON_TYPES[item.type] else value
    return _with_scalars_unquoted(item, value)


def _with_scalars_unquoted(item: Item, value: Any) -> Any:
    if inner := element_rules(item):
        return _each(value, lambda element: _with_scalars_unquoted(inner, element))
    if not isinstance(value, str):
        return value
    if item.type == "boolean":
        return _JSON_BOOLEANS.get(value, value)
    if item.type not in ("integer", "float") or not (number := _JSON_NUMBER.fullmatch(value)):
        return value
    if not (number[1] or number[2]):
        return int(value)
    read = float(value)
    if item.type == "integer" and read.is_integer() and Decimal(read) == Decimal(value):
        return int(read)
    return read if item.type == "float" and Decimal(repr(read)) == Decimal(value) else value


def default_error(item: Item, rules: Item) -> str | None:
    """Why the item's default does not pass `rules`."""
    try:
        if item.default is not None:
            value_check(rules)(from_text(item, item.default))
    except BadValue as error:
        return str(error)
    return None


def escaped(item: Item, value: Any) -> Any:
    if (inner := item.items) and value is not None:
        return [escaped(inner, element) for element in value]
    if item.escape is None or value is None:
        return value
    opening, closing = _MARKS[item.escape][0], _MARKS[item.escape][1]
    return opening + value.replace(closing, closing * 2) + closing


def choices_of(item: Item) -> list[Any] | None:
    """The allowed values of a scalar, or of each element, if they are all plain values and no patterns."""
    rules = element_rules(item) or item
    if rules.type in ("array", "map") or not item.allowed_values:
        return None
    allowed = [from_text(rules, entry) for entry in item.allowed_values]
    if any(isinstance(value, str) and (rules.type != "string" or _is_pattern(value)) for value in allowed):
        return None
    return allowed


def _elements(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _each(value: Any, change: Check) -> Any:
    if isinstance(value, dict):
        return {key: change(element) for key, element in value.items()}
    return [change(element) for element in value] if isinstance(value, list) else value


def _type_check(type_name: str) -> Check:
    if type_name == "any":
        return lambda value: value
    expected = _PYTHON_TYPES[type_name]

    def check(value: Any) -> Any:
        found = type(value)
        if found is expected or (expected is float and found in (int, Decimal)):
            return value
        if expected is int and found in (float, Decimal) and math.isfinite(value) and value == int(value):
            return int(Decimal(str(value)))  # As it was written: the float 1e23 is a little less.
        raise BadValue(f"must be {_JSON_NAMES[expected]}, not {_JSON_NAMES.get(found, 'that')}")

    return check


def _element_check(check_element: Check) -> Check:
    def check(value: Any) -> Any:
        try:
            return _each(value, check_element)
        except BadValue as error:
            raise BadValue(f"has an element that {error}") from None

    return check


def _bounds_check(item: Item) -> Check:
    def check(value: Any) -> Any:
        if item.min_value is not None and value < item.min_value:
            raise BadValue(f"must be at least {item.min_value}")
        if item.max_value is not None and value > item.max_value:
            raise BadValue(f"must be at most {item.max_value}")
        return value

    return check


def _allowed_check(item: Item) -> Check:
    matches = _matcher(item, item.allowed_values, anywhere=False)
    choices = ", ".join(str(as_text(entry)) for entry in item.allowed_values[:20])
    more = ", …" if len(item.allowed_values) > 20 else ""

    def check(value: Any) -> Any:
        if value in item.allowed_values or all(map(matches, _leaves(value))):
            return value
        raise BadValue(f"is not an allowed value (allowed: {choices}{more})")

    return check


def _excluded_check(item: Item) -> Check:
    matches = _matcher(item, item.excluded_values, anywhere=True)

    def check(value: Any) -> Any:
        if value in item.excluded_values or any(map(matches, _leaves(value))):
            raise BadValue("is an excluded value")
        return value

    return check


def _leaves(value: Any) -> list[Any]:
    if not isinstance(value, dict | list):
        return [value]
    return [leaf for each in _elements(value) for leaf in _leaves(each)]


def _is_pattern(text: str) -> bool:
    return not _PATTERN_CHARACTERS.isdisjoint(text)


def _matcher(item: Item, entries: Sequence[Any], *, anywhere: bool) -> Callable[[Any], bool]:
    literals = [from_text(element_rules(item) or item, entry) for entry in entries]
    texts = [entry for entry in entries if isinstance(entry, str)]
    words = [text for text in texts if anywhere and not _is_pattern(text)]
    patterns = [found for text in texts if _is_pattern(text) and (found := _compiled(text, anywhere))]

    def matches(value: Any) -> bool:
        text = str(as_text(value))
        return value in literals or any(word in text for word in words) or any(f(text) for f in patterns)

    return matches


def _compiled(pattern: str, anywhere: bool) -> Callable[[str], Any] | None:
    """None for text such as `C++(`, which is no pattern and so matches only itself."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error:
        return None
    match: Callable[[str], Any] = compiled.search if anywhere else compiled.fullmatch
    return match


def is_broken_pattern(entry: Any) -> bool:
    return isinstance(entry, str) and _is_pattern(entry) and _compiled(entry, False) is None
