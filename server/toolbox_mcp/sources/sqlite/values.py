"""SQLite's five storage classes as JSON."""

import math
import sqlite3
from contextlib import suppress
from operator import length_hint

import msgspec

from toolbox_mcp.plugin import Limits, RowCollector, Rows
from toolbox_mcp.sources.sql.row_format import embedded_json, row_encoder

_INFINITIES = {math.inf: "Infinity", -math.inf: "-Infinity"}


def text_value(data: bytes) -> str | bytes | msgspec.Raw:
    """SQLite has no JSON type, so text that holds an object or array stands for one."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return data
    if text.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return embedded_json(data)
    return text


def collect(cursor: sqlite3.Cursor, limits: Limits) -> Rows:
    collector = RowCollector(limits)
    encode = row_encoder(column[0] for column in cursor.description)
    for row in cursor:
        if sum(map(length_hint, row)) > limits.max_bytes:
            collector.overflow()
            break
        item = encode(row)
        if b"null" in item:  # Also how an infinity is encoded.
            item = encode(_INFINITIES.get(each, each) if type(each) is float else each for each in row)
        if not collector.add(item):
            break
    return collector.rows
