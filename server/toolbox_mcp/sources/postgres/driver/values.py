"""Between PostgreSQL's text for a value and JSON, both ways, with nothing rounded and nothing invented.

A long run of rows is cut up by one regular expression and converted a column at a time, so that almost no
Python runs for each value.
"""

import asyncio
import re
from binascii import a2b_hex, b2a_base64
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import chain, repeat
from operator import call
from typing import Any

import msgspec

from toolbox_mcp.budget import BUDGET
from toolbox_mcp.plugin import ArgumentError, Limits, RowCollector, Rows
from toolbox_mcp.sources.postgres.driver.messages import UTF8, as_utf8, read_rows
from toolbox_mcp.sources.postgres.driver.wire import Reply
from toolbox_mcp.sources.sql.row_format import distinct_names

_as_json = msgspec.json.Encoder(decimal_format="number").encode
_encode = msgspec.json.Encoder().encode
_NEEDS_ESCAPE = bytes(range(1, 32)) + b'"\\'
_MOMENT = re.compile(rb"([0-9-]+) ([0-9:.]+)([+-][0-9]{2})?(:[0-9]{2})?")
_QUOTED = rb'"(?:[^"\\]++|\\.|"")*+"'
_RECORD_FIELD = re.compile(rb"[(,](%b|[^,)]*)" % _QUOTED, re.DOTALL)

_NULL = b"\xff" * 4
_FEW_ROWS = 8
_SHORT_RUN = 4096
_BYTES_BETWEEN_PAUSES = 128 * 1024
# More than one read brings, so it holds a huge row, which has no place to pause in.
_HUGE_RUN = 512 * 1024


class Codec(msgspec.Struct, frozen=True):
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


def as_arguments(values: Sequence[Any], delimiters: Sequence[bytes | None]) -> list[bytes | None]:
    """A list is an array if its placeholder's type has a delimiter, and otherwise JSON."""
    return [
        as_array(value, delimiter) if delimiter and isinstance(value, list | tuple) else as_argument(value)
        for value, delimiter in zip(values, chain(delimiters, repeat(None)), strict=False)
    ]


def as_array(values: Sequence[Any], delimiter: bytes = b",") -> bytes:
    if set(map(type, values)) == {int}:
        return b"{%b}" % _encode(values)[1:-1].replace(b",", delimiter)
    return b"{%b}" % delimiter.join([_as_element(value, delimiter) for value in values])


def _as_element(value: Any, delimiter: bytes) -> bytes:
    if isinstance(value, list | tuple):
        return as_array(value, delimiter)
    text = as_argument(value)
    return b"NULL" if text is None else b'"%b"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


@lru_cache(maxsize=128)
def _row_pattern(width: int, with_nulls: bool) -> re.Pattern[bytes]:
    """Matches a DataRow of less than 16 MiB.

    Each length then begins with 0x00, or with 0xFF for NULL. Neither byte occurs in PostgreSQL's UTF-8
    text, so a value ends where one of them appears. Looking for one byte alone is much faster.
    """
    value = rb"(?:\x00...([^\x00\xff]*%b)|\xff{4})" if with_nulls else rb"\x00...([^\x00]*%b)"
    return re.compile(b"D.{6}" + value % b"+" * (width - 1) + value % b"" + rb"(?=D\x00|\Z)", re.DOTALL)


class RowEncoder:
    """For the results that have one set of columns."""

    def __init__(self, columns: Sequence[tuple[bytes, Codec]], encoding: str = UTF8) -> None:
        self.names = tuple(name.decode(encoding, "replace") for name, _ in columns)
        self._keys = [
            TEXT.one(key.encode()).replace(b"%", b"%%") + b":" for key in distinct_names(self.names)
        ]
        self._encoding = encoding
        self._patterns = [_row_pattern(len(columns), with_nulls) for with_nulls in (False, True)]
        self._codecs = [codec for _, codec in columns]
        self._converters = [codec.one for codec in self._codecs]
        self._template = b"{%b}" % b",".join(key + b"%b" for key in self._keys)

    def encode(self, run: bytes, count: int) -> list[bytes]:
        if self._encoding != UTF8:
            return [self._one_row(as_utf8(row, self._encoding)) for row in read_rows(run)]
        if self._keys and len(run) < 1 << 24:
            pattern = self._patterns[_NULL in run]
            if count == 1 and (row := pattern.fullmatch(run)):
                return [self._one_row(row.groups())]
            if count > _FEW_ROWS:
                stride = len(self._keys) + 1
                parts = pattern.split(run)
                if len(parts) == count * stride + 1 and not any(parts[::stride]):
                    return self._by_column([parts[first::stride] for first in range(1, stride)])
        return list(map(self._one_row, read_rows(run)))

    def _one_row(self, texts: Sequence[Any]) -> bytes:
        if None not in texts:
            return self._template % tuple(map(call, self._converters, texts))
        pairs = zip(self._converters, texts, strict=True)
        return self._template % tuple([b"null" if text is None else one(text) for one, text in pairs])

    def _by_column(self, columns: list[list[Any]]) -> list[bytes]:
        slots = []
        for index, (key, codec, texts) in enumerate(zip(self._keys, self._codecs, columns, strict=True)):
            quote, columns[index] = _convert_column(codec, texts)
            slots.append(key + quote + b"%b" + quote)
        template = b"{%b}" % b",".join(slots)
        return [template % row for row in zip(*columns, strict=True)]


def _convert_column(codec: Codec, texts: list[Any]) -> tuple[bytes, list[bytes]]:
    one = codec.one
    try:
        joined = b"\0".join(texts)
    except TypeError:  # Failing to join is the quickest test for a NULL.
        return b"", [b"null" if text is None else one(text) for text in texts]
    converted = codec.many(joined)
    if converted is None:
        return b"", list(map(one, texts))
    return codec.quote, texts if converted is joined else converted.split(b"\0")


def short_result(reply: Reply, encoder: RowEncoder, limits: Limits) -> Rows | None:
    """The rows, if they came in one short run and are within the limits. Else `collect_rows` is needed."""
    if len(reply.runs) != 1 or reply.room < 0:
        return None
    run, count = reply.runs[0]
    if count > limits.max_rows or len(run) > _SHORT_RUN:
        return None
    items = encoder.encode(run, count)
    return Rows(items, columns=encoder.names) if sum(map(len, items)) <= limits.max_bytes else None


async def collect_rows(reply: Reply, encoder: RowEncoder, limits: Limits) -> Rows:
    """The rows that fit the limits. Other calls get their turn while a large result is encoded."""
    items: list[bytes] = []
    size = paused_at = 0
    runs = reply.runs
    runs.reverse()
    while runs and size <= limits.max_bytes:
        if size - paused_at > _BYTES_BETWEEN_PAUSES:
            paused_at = size
            await asyncio.sleep(0)
            if not await BUDGET.admit_result(size):
                reply.room = -1
                break
        run, count = runs.pop()
        if len(run) > _HUGE_RUN:
            encoded = await asyncio.to_thread(encoder.encode, run, count)
        else:
            encoded = encoder.encode(run, count)
        size += sum(map(len, encoded))
        items += encoded
    runs.clear()
    if size <= limits.max_bytes and len(items) <= limits.max_rows and reply.room >= 0:
        return Rows(items, columns=encoder.names)
    collector = RowCollector(limits)
    collector.rows.columns = encoder.names
    await BUDGET.admit_result(min(size, limits.max_bytes))
    if all(map(collector.add, items)):
        collector.overflow()
    return collector.rows


def rows_affected(reply: Reply) -> int:
    count = reply.tag.rstrip(b"\0").rpartition(b" ")[2]
    return int(count) if count.isdigit() else 0
