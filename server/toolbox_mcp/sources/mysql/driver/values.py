"""How each column type is read, so that values reach JSON exactly.

The driver turns a zero date into NULL and a negative TIME into days, so temporal values are decoded here.
"""

import re
import struct
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from asyncmy.constants import FIELD_TYPE as TYPE
from asyncmy.protocol import FieldDescriptorPacket
from msgspec import Struct
from msgspec.structs import replace

from toolbox_mcp.sources.mysql.driver.time_zone import TimeZone
from toolbox_mcp.sources.mysql.grants import ACCOUNT_COLUMNS, without_hash
from toolbox_mcp.sources.sql.row_format import bindable, embedded_json, row_encoder

_BINARY_CHARSET = 63
_UNSIGNED, _BINARY = 32, 128
_AS_BYTES, _AS_TEXT = 0, 1
_INTEGERS = {TYPE.TINY, TYPE.SHORT, TYPE.INT24, TYPE.LONG, TYPE.LONGLONG, TYPE.YEAR}
_ESCAPED_IN_SIX = bytes(set(range(32)) - set(b"\b\t\n\f\r"))
_FLOAT = struct.Struct("<f")
_LONGEST_KEPT = 16 * 1024
_WINDOW = re.compile(r"\bover\b", re.IGNORECASE)
# MySQL sends MIN, MAX and a subquery as bits. Of CASE and any other function, that is not known.
_MAY_GIVE_DIGITS = re.compile(
    r"\bcase\b|/\*|\b(?!(min|max|count|select|from|in)\b)\w++`?\s*+\(", re.IGNORECASE
)


class Reader(NamedTuple):
    """A column as the driver's row parsers want it. The parser of text rows takes the last three fields."""

    wire_type: int
    unsigned: bool
    form: int
    encoding: str | None
    convert: Callable[[Any], Any] | None


class Layout(Struct, frozen=True):
    """How the rows of a result are read, and written as JSON."""

    names: tuple[str, ...]
    binary: bool
    specs: tuple[tuple[Any, ...], ...]
    """Each `Reader`, as the parser of this protocol takes it."""
    encode: Callable[[Sequence[Any]], bytes]

    def undecoded(self) -> "Layout":
        return replace(self, specs=tuple((*each[:-3], _AS_BYTES, None, None) for each in self.specs))


def least_json_size(layout: Layout, undecoded: Sequence[Any]) -> int:
    """What a row's text will take at least. A control character grows to six bytes."""
    pairs = zip(layout.specs, undecoded, strict=True)
    texts = (value for (*_, form, _, _), value in pairs if form == _AS_TEXT and value)
    return sum(6 * len(text) - 5 * len(text.translate(None, _ESCAPED_IN_SIX)) for text in texts)


def _date(data: bytes) -> str:
    return "{:04}-{:02}-{:02}".format(*struct.unpack_from("<HBB", data.ljust(4, b"\0")))


def _clock(hours: int, minutes: int, seconds: int, microseconds: int) -> str:
    fraction = f".{microseconds:06}".rstrip("0") if microseconds else ""
    return f"{hours:02}:{minutes:02}:{seconds:02}{fraction}"


def _datetime(data: bytes) -> str:
    return _date(data) + "T" + _clock(*struct.unpack_from("<BBBI", data.ljust(11, b"\0"), 4))


def _time(data: bytes) -> str:
    negative, days, hours, *rest = struct.unpack("<BIBBBI", data.ljust(12, b"\0"))
    return ("-" if negative else "") + _clock(days * 24 + hours, *rest)


def _spelt_time(data: bytes) -> str:
    whole, _, fraction = data.decode().replace(" ", "T").partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")


def _instant(zone: TimeZone, read: Callable[[bytes], str], data: bytes) -> str:
    return zone.with_offset(read(data))


class UnreadableValue(Exception):
    """Its message is for the caller."""


def _bits(column: Any, form: Literal["bits", "digits", "either"], data: bytes) -> int:
    """The server sends some expressions of type BIT, such as IFNULL(b, b), as decimal digits."""
    number = int.from_bytes(data)
    if not data.isdigit():
        return number
    if form == "digits" or number >> column.length or len(data) < (column.length + 7) // 8:
        return int(data)
    if form == "either":
        raise UnreadableValue(
            f"the server does not say whether it sent the BIT expression {column.name} as bits or as digits; "
            "add 0 to it, as in b + 0"
        )
    return number


def _bit_form(column: Any, mariadb: bool, sql: str) -> Literal["bits", "digits", "either"]:
    if mariadb:
        # It marks an expression, and sends it as digits unless a window function made it.
        if not column.flags & _BINARY:
            return "bits"
        return "either" if _WINDOW.search(sql) else "digits"
    if column.org_table:
        # A view's expression names no schema. The driver skips that field, whose length follows "def".
        return "bits" if column.get_all_data()[4] else "either"
    return "either" if not column.org_name and _MAY_GIVE_DIGITS.search(sql) else "bits"


def _shortest_float(value: float | None) -> float | None:
    """The shortest decimal that gives the same 32-bit float, so that 0.1 is not 0.10000000149011612."""
    if value is None:
        return None
    for digits in range(6, 9):
        short = float(f"{value:.{digits}g}")
        if abs(short) < 3.4028235677973366e38 and _FLOAT.pack(short) == _FLOAT.pack(value):
            return short
    return float(f"{value:.9g}")


_EITHER_PROTOCOL: dict[int, Callable[[bytes], Any]] = {
    TYPE.DECIMAL: bytes.decode,
    TYPE.NEWDECIMAL: bytes.decode,
    TYPE.JSON: embedded_json,
}
_BINARY_PROTOCOL = _EITHER_PROTOCOL | {
    TYPE.DATE: _date,
    TYPE.NEWDATE: _date,
    TYPE.DATETIME: _datetime,
    TYPE.TIMESTAMP: _datetime,
    TYPE.TIME: _time,
}
_TEXT_PROTOCOL = {
    **dict.fromkeys(_BINARY_PROTOCOL, _spelt_time),
    **dict.fromkeys(_INTEGERS, int),
    **dict.fromkeys((TYPE.FLOAT, TYPE.DOUBLE), float),
    **_EITHER_PROTOCOL,
}


def parse_definitions(packets: bytes) -> list[Any]:
    columns, end = [], 0
    while end < len(packets):
        start, end = end + 4, end + 4 + int.from_bytes(packets[end : end + 3], "little")
        columns.append(FieldDescriptorPacket(packets[start:end], "utf8"))
    return columns


def layout_of(definitions: bytes, binary: bool, mariadb: bool, zone: TimeZone | None, sql: str) -> Layout:
    kept = len(definitions) <= _LONGEST_KEPT and _kept_layout(definitions, binary, mariadb, zone)
    return kept or _layout(parse_definitions(definitions), binary, mariadb, zone, sql)


@lru_cache(maxsize=256)
def _kept_layout(definitions: bytes, binary: bool, mariadb: bool, zone: TimeZone | None) -> Layout | None:
    """The same columns come again and again. Only how a BIT is read depends on the SQL too."""
    columns = parse_definitions(definitions)
    if any(column.type_code == TYPE.BIT for column in columns):
        return None
    return _layout(columns, binary, mariadb, zone, "")


def _layout(columns: Sequence[Any], binary: bool, mariadb: bool, zone: TimeZone | None, sql: str) -> Layout:
    names = tuple(column.name for column in columns)
    readers = (_reader(column, binary, mariadb, zone, sql) for column in columns)
    specs = tuple(tuple(each) if binary else each[2:] for each in readers)
    return Layout(names, binary, specs, _encoder(columns, binary))


def _encoder(columns: Sequence[Any], binary: bool) -> Callable[[Sequence[Any]], bytes]:
    encode = row_encoder(column.name for column in columns)
    if any(column.name.startswith(ACCOUNT_COLUMNS) for column in columns):
        return lambda row: without_hash(encode(row))
    narrow = [binary and column.type_code == TYPE.FLOAT for column in columns]
    if not any(narrow):
        return encode
    return lambda row: encode(
        _shortest_float(value) if is_narrow else value for value, is_narrow in zip(row, narrow, strict=True)
    )


def _reader(column: Any, binary: bool, mariadb: bool, zone: TimeZone | None, sql: str) -> Reader:
    kind = column.type_code
    if kind == TYPE.BIT:
        form = _bit_form(column, mariadb, sql)
        return Reader(TYPE.VAR_STRING, False, _AS_BYTES, None, partial(_bits, column, form))
    if binary and (kind in _INTEGERS or kind in (TYPE.FLOAT, TYPE.DOUBLE)):
        return Reader(kind, bool(column.flags & _UNSIGNED), _AS_BYTES, None, None)
    convert = (_BINARY_PROTOCOL if binary else _TEXT_PROTOCOL).get(kind)
    if kind == TYPE.TIMESTAMP and zone:
        convert = partial(_instant, zone, _datetime if binary else _spelt_time)
    # A binary date starts with its length, as a string does, so the parser can be told that it is one.
    if convert or column.charsetnr == _BINARY_CHARSET:
        return Reader(TYPE.VAR_STRING, False, _AS_BYTES, None, convert)
    return Reader(TYPE.VAR_STRING, False, _AS_TEXT, "utf8", None)


def as_argument(value: Any) -> Any:
    """The protocol has 64-bit integers, and the server reads a longer one from its digits."""
    if type(value) is int:
        return value if -(2**63) <= value < 2**64 else str(value)
    if type(value) is Decimal and not -30 <= value.adjusted() < 65:
        return float(value)  # No DECIMAL holds it.
    return bindable(value)
