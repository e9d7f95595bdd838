"""Between PostgreSQL's text for a value and JSON, both ways, with nothing rounded and nothing invented."""

import re
from binascii import a2b_hex, b2a_base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from toolbox_mcp.plugin import ArgumentError, ToolError
from toolbox_mcp.plugin.claims import find_claim
from toolbox_mcp.sources.postgres.config import ClaimSetting

_as_json = msgspec.json.Encoder(decimal_format="number").encode
_encode = msgspec.json.Encoder().encode
_NEEDS_ESCAPE = bytes(range(1, 32)) + b'"\\'
_MOMENT = re.compile(rb"([0-9-]+) ([0-9:.]+)([+-][0-9]{2})?(:[0-9]{2})?")
_QUOTED = rb'"(?:[^"\\]++|\\.|"")*+"'
_RECORD_FIELD = re.compile(rb"[(,](%b|[^,)]*)" % _QUOTED, re.DOTALL)


@dataclass(frozen=True, slots=True)
class Codec:
    one: Callable[[bytes], bytes]
    many: Callable[[bytes], bytes | None] = lambda _: None
    """A shortcut for a whole column, joined by NULs. None means that some value needs `one`."""
    quote: bytes = b""
    """What surrounds each value that `many` returns."""


def _string(text: bytes) -> bytes:
    return _encode(text.decode("utf-8", "replace"))


def _plain_strings(column: bytes) -> bytes | None:
    if len(column.translate(None, _NEEDS_ESCAPE)) != len(column):
        return None
    return column if column.isascii() else column.decode("utf-8", "replace").encode()


def _number(text: bytes) -> bytes:
    """JSON has no NaN or Infinity, so those become strings."""
    return text if text[-1] < 58 else b'"%b"' % text


def _finite_numbers(column: bytes) -> bytes | None:
    return None if b"N" in column or b"I" in column else column


def _moment(text: bytes) -> bytes:
    """RFC 3339 where it can say the same. That leaves infinity, BC and offsets with seconds as they are."""
    match = _MOMENT.fullmatch(text)
    if not match:
        return _string(text)
    date, time, hours, minutes = match.groups()
    offset = hours + (minutes or b":00") if hours else b""
    return b'"%bT%b%b"' % (date, time, b"Z" if offset == b"+00:00" else offset)


def _local_moments(column: bytes) -> bytes | None:
    return None if column.translate(None, b"0123456789-:. \0") else column.replace(b" ", b"T")


def _utc_moments(column: bytes) -> bytes | None:
    marked = (column + b"\0").replace(b"+00\0", b"Z\0")
    if marked.count(b"Z\0") != marked.count(b"\0") or marked.translate(None, b"0123456789-:. Z\0"):
        return None
    return marked[:-1].replace(b" ", b"T")


def _json(text: bytes) -> bytes:
    try:
        return msgspec.json.format(text.decode("utf-8", "replace").encode(), indent=-1)
    except (msgspec.DecodeError, RecursionError):
        # Half a surrogate pair, or nesting that no client could read: its text is still exact.
        return _string(text)


def _bytes(text: bytes) -> bytes:
    raw = a2b_hex(text[2:]) if text.startswith(b"\\x") else text.decode("unicode_escape").encode("latin-1")
    return b'"%b"' % b2a_base64(raw, newline=False)


def _unquote(text: bytes) -> bytes:
    """Arrays escape a quote with a backslash, and records double it."""
    if not text.startswith(b'"'):
        return text
    return text[1:-1].replace(b"\\\\", b"\0").replace(b'""', b'"').replace(b"\\", b"").replace(b"\0", b"\\")


def _record(text: bytes) -> bytes:
    fields = _RECORD_FIELD.findall(text)
    return b"[%b]" % b",".join([_string(_unquote(field)) if field else b"null" for field in fields])


def _array(element: Codec, tokens: re.Pattern[bytes], delimiter: bytes, text: bytes) -> bytes:
    text = text[text.find(b"{") :]  # Bounds come first when they do not start at 1.
    if text.count(b"{") == 1 and len(text) > 2 and b'"' not in text and b"NULL" not in text:
        column = element.many(text[1:-1].replace(delimiter, b"\0"))
        if column is not None:
            quote = element.quote
            return b"[%b%b%b]" % (quote, column.replace(b"\0", quote + b"," + quote), quote)
    marks = {b"{": b"[", b"}": b"]", delimiter: b",", b"NULL": b"null"}
    # A list of millions of tokens would take many times the memory of their text.
    converted = bytearray()
    for token in tokens.finditer(text):
        converted += marks.get(token[0]) or element.one(_unquote(token[0]))
    return bytes(converted)


def array_of(element: Codec, delimiter: bytes) -> Codec:
    marks = b"{}" + re.escape(delimiter)
    tokens = re.compile(b"%b|[%b]|[^%b]+" % (_QUOTED, marks, marks), re.DOTALL)
    return Codec(partial(_array, element, tokens, delimiter))


TEXT = Codec(_string, _plain_strings, b'"')
_INTEGER = Codec(bytes, bytes)
_NUMBER = Codec(_number, _finite_numbers)
_JSON = Codec(_json)

# By type OID. Any other type is looked up, and is text unless it is an array or a domain.
BUILT_IN = {
    16: Codec({b"t": b"true", b"f": b"false"}.__getitem__),
    17: Codec(_bytes),
    114: _JSON,
    3802: _JSON,
    1114: Codec(_moment, _local_moments, b'"'),
    1184: Codec(_moment, _utc_moments, b'"'),
    2249: Codec(_record),
    **dict.fromkeys((20, 21, 23, 26, 28, 29, 5069), _INTEGER),  # int8 int2 int4 oid xid cid xid8
    **dict.fromkeys((700, 701, 1700), _NUMBER),  # float4 float8 numeric
    **dict.fromkeys((19, 25, 1042, 1043, 1082, 2950), TEXT),  # name text char varchar date uuid
}


def as_text(value: Any) -> bytes | None:
    """Numbers, booleans, maps and lists are spelt as in JSON."""
    if value is None:
        return None
    try:
        return value.encode() if isinstance(value, str) else _as_json(value)
    except UnicodeEncodeError:
        raise ArgumentError("an argument is not valid Unicode") from None


def as_argument(value: Any) -> bytes | None:
    # An integer placeholder would refuse 2.0.
    if type(value) is float and value and value.is_integer() and abs(value) < 2**53:
        return b"%d" % value
    return as_text(value)


def as_array(values: Sequence[Any], delimiter: bytes = b",") -> bytes:
    return b"{%b}" % delimiter.join([_as_element(value, delimiter) for value in values])


def _as_element(value: Any, delimiter: bytes) -> bytes:
    if isinstance(value, list | tuple):
        return as_array(value, delimiter)
    text = as_argument(value)
    return b"NULL" if text is None else b'"%b"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def claim_values(settings: Sequence[ClaimSetting], claims: Mapping[str, Any]) -> list[bytes]:
    """An empty claim counts as missing, because that is also how PostgreSQL shows a setting that is unset."""
    values = []
    for each in settings:
        if not (value := as_text(find_claim(claims, each.claim))):
            raise ToolError(f"this tool needs a verified token with the claim {each.claim!r}")
        values.append(value)
    return values
