"""Rows of Python values as JSON objects, and what several drivers do to an argument."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode
_encode_argument = msgspec.json.Encoder(decimal_format="number").encode
# What follows a time of day, at the end of a text or of an element of an array or range.
_ZONE = re.compile(r"""\d:\d\d(?:\.\d+)?\s?([zZ]|[+-]\d[\d:]{0,7}|[A-Za-z][\w/+-]{2,40})\s?(?:$|[",)\]}])""")
_UTC = re.compile(r"[+-][0:]+|z|(etc/)?(utc|gmt)", re.IGNORECASE)
# A caller chooses the names, and must not fill the memory with them.
_MOST_KEPT_NAMES, _LONGEST_KEPT_NAMES = 100, 4096


def distinct_names(columns: Iterable[str]) -> list[str]:
    """A key for each column, since a JSON parser keeps only one of two: `count`, `count_2`.

    Whoever uses these sets `Rows.columns` to the names as they were, which is how a mask finds both.
    """
    names = list(columns)
    taken, uses = set(names), dict.fromkeys(names, 0)
    for place, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            while (key := f"{name}_{uses[name]}") in taken:
                uses[name] += 1
            names[place] = key
    return names


def row_encoder(columns: Iterable[str]) -> Callable[[Iterable[Any]], bytes]:
    """The keys are `distinct_names`, so set `Rows.columns` too. Bytes become base64."""
    names = tuple(columns)
    is_small = len(names) <= _MOST_KEPT_NAMES and len("".join(names)) <= _LONGEST_KEPT_NAMES
    return (_kept_encoder if is_small else _new_encoder)(names)


def _new_encoder(names: tuple[str, ...]) -> Callable[[Iterable[Any]], bytes]:
    keys = {f"c{place}": key for place, key in enumerate(distinct_names(names))}
    try:
        record = msgspec.defstruct("Row", list(keys), rename=keys, gc=False)
    except ValueError:  # A Struct is twice as fast, but takes no key that JSON must escape.
        return lambda row: _encode(dict(zip(keys.values(), row, strict=True)))
    return lambda row: _encode(record(*row))


_kept_encoder = lru_cache(maxsize=128)(_new_encoder)


def embedded_json(text: bytes) -> msgspec.Raw:
    """JSON text as a compact value whose numbers stay as written. Raises msgspec.DecodeError."""
    return msgspec.Raw(msgspec.json.format(text, indent=-1))


def bindable(value: Any) -> Any:
    """An array or map as JSON text, for engines that have no such types."""
    return _encode_argument(value).decode() if isinstance(value, list | tuple | dict) else value


def is_utc(zone: str) -> bool:
    return bool(_UTC.fullmatch(zone))


def has_offset(text: str, *, in_utc: bool) -> bool:
    """Whether a time in it has an offset or a zone. In a session that is in UTC, UTC does not count."""
    return any(not (in_utc and is_utc(zone)) for zone in _ZONE.findall(text))


def lost_offset(placeholder: str) -> str:
    return (
        f"the value of {placeholder} has an offset, which a type without a time zone would drop; "
        "send the time without one, or cast the placeholder to timestamptz"
    )
