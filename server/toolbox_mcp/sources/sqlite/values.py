"""SQLite's rows as JSON. This runs in the worker process."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf
from operator import length_hint
from typing import Any

import apsw
import msgspec

from toolbox_mcp.sources.sql.lexer import quoted
from toolbox_mcp.sources.sql.row_format import embedded_json, row_encoder

Description = Sequence[tuple[str, str, str, str, str]]
"""Of each column: its name and declared type, and the schema, table and column that it comes from."""

_INFINITIES = {inf: "Infinity", -inf: "-Infinity"}
# In a row that was encoded as it came, a document is a string and an infinity is null.
_DOCUMENT = re.compile(rb':"[\[{]')
_DOCUMENT_OR_NULL = re.compile(rb':(?:"[\[{]|null)')


class Keys:
    """Knows the columns that identify a row. `[1]` must stay text there, for the caller to send it back."""

    def __init__(self, handle: apsw.Connection) -> None:
        self._handle = handle
        self._known: dict[tuple[str, ...], tuple[object, bool]] = {}

    def places(self, description: Description) -> list[int]:
        schemas = {schema for _, _, schema, table, _ in description if table}
        versions = {schema: self._pragma(schema, "schema_version") for schema in schemas}
        places = []
        for place, (_, declared, schema, table, column) in enumerate(description):
            if not table:
                continue
            origin = schema, table, column
            version, is_key = self._known.get(origin, (None, False))
            if version != versions[schema]:
                is_key = self._is_key(declared or "", *origin)
                self._known[origin] = versions[schema], is_key
            if is_key:
                places.append(place)
        return places

    def _is_key(self, declared: str, schema: str, table: str, column: str) -> bool:
        with suppress(apsw.SQLError):  # A table-valued function has no such record.
            if self._handle.column_metadata(schema, table, column)[3]:
                return True
        if any(name == column for _, _, _, name, *_ in self._pragma(schema, "foreign_key_list", table)):
            return True
        unique = [name for _, name, is_unique, *_ in self._pragma(schema, "index_list", table) if is_unique]
        return "json" not in declared.lower() and any(
            [name for _, _, name in self._pragma(schema, "index_info", index)] == [column] for index in unique
        )

    def _pragma(self, schema: str, name: str, subject: str | None = None) -> list[Any]:
        argument = "" if subject is None else f"({quoted(subject, '`')})"
        return self._handle.execute(f"PRAGMA {quoted(schema, '`')}.{name}{argument}").fetchall()


def encoded_rows(
    columns: Sequence[str],
    description: Description,
    rows: Iterable[Sequence[Any]],
    keys: Keys,
    max_bytes: int,
) -> Iterator[bytes | None]:
    """None stands for a row that is too large."""
    encode = row_encoder(columns)
    places: list[int] | None = None
    for row in rows:
        if sum(map(length_hint, row)) > max_bytes:
            yield None
            continue
        item = encode(row)
        if _DOCUMENT_OR_NULL.search(item) and (_DOCUMENT.search(item) or inf in row or -inf in row):
            del item  # It may be large.
            places = keys.places(description) if places is None else places
            values = list(map(_json_value, row))
            for place in places:
                if type(row[place]) is str:
                    values[place] = row[place]
            item = encode(values)
        yield item


def _json_value(value: Any) -> Any:
    if type(value) is not str:
        return _INFINITIES.get(value, value) if type(value) is float else value
    # SQLite has no JSON type, so text that holds an object or array stands for one.
    if value.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return embedded_json(value.encode())
    return value
