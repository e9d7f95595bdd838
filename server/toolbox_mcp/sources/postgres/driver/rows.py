"""Turning the rows of a reply into JSON objects.

A long run of rows is cut up by one regular expression and converted a column at a time, so that almost no
Python runs for each value.
"""

import asyncio
import re
from collections.abc import Sequence
from functools import lru_cache
from operator import call
from typing import Any

from toolbox_mcp.budget import BUDGET
from toolbox_mcp.plugin import Limits, RowCollector, Rows
from toolbox_mcp.sources.postgres.driver.messages import UTF8, as_utf8, read_rows
from toolbox_mcp.sources.postgres.driver.values import TEXT, Codec
from toolbox_mcp.sources.postgres.driver.wire import Reply
from toolbox_mcp.sources.sql.row_format import distinct_names

_NULL = b"\xff" * 4
_FEW_ROWS = 8
_SHORT_RUN = 4096
_BYTES_BETWEEN_PAUSES = 128 * 1024
# More than one read brings, so it holds a huge row, which has no place to pause in.
_HUGE_RUN = 512 * 1024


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
