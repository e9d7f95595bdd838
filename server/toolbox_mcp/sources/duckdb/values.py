"""DuckDB's values as JSON, and arguments as its values, exactly.

The client's own conversions round nanoseconds, months and dates far from ours. So DuckDB casts such values to
text, also inside lists, structs and maps, and the text is read here.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import duckdb
import msgspec
from duckdb.sqltypes import DuckDBPyType

from toolbox_mcp.sources.sql.lexer import quoted
from toolbox_mcp.sources.sql.row_format import embedded_json, has_offset, lost_offset
from toolbox_mcp.sources.sql.worker import StatementFailed

Reader = Callable[[Any], Any]

_AS_THEY_ARE = re.compile(r"boolean|varchar|blob|u?(tinyint|smallint|integer|bigint|hugeint)")
_NOT_NUMBERS = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d) ([\d:.]+)([+-]\d\d)?(:\d\d)?")
_WITHOUT_ZONE = re.compile(r"TIME(STAMP)?(_(S|MS|NS))?")


def selection(types: Sequence[DuckDBPyType]) -> tuple[str, Reader]:
    """What to select from columns of these types, and what makes such a row fit for `row_encoder`."""
    selected, readers = [], []
    for at, of in enumerate(types):
        target, read = _conversion(of)
        selected.append(f"#{at + 1}" if target == of.id else f"CAST(#{at + 1} AS {target})")
        if read is not _as_it_is:
            readers.append((at, read))

    def read_row(row: Sequence[Any]) -> Sequence[Any]:
        values = list(row)
        for at, read in readers:
            if values[at] is not None:
                values[at] = read(values[at])
        return values

    return ", ".join(selected), read_row


def _nested_conversion(of: DuckDBPyType) -> tuple[str, Reader]:
    target, read = _conversion(of)
    return target, lambda value: None if value is None else read(value)


def _conversion(of: DuckDBPyType) -> tuple[str, Reader]:
    """The type to cast to, and what reads a value of it that is not null."""
    kind = of.id
    if kind in ("union", "variant") or str(of) == "JSON":
        return "JSON", _document
    if _AS_THEY_ARE.fullmatch(kind):
        return kind, _as_it_is
    if kind == "double":
        return kind, _double
    if kind in ("float", "decimal", "bignum"):
        return "VARCHAR", _number
    if kind.startswith("timestamp"):
        return "VARCHAR", _timestamp
    if kind not in ("list", "array", "map", "struct", "tuple"):
        return "VARCHAR", str
    children = [
        (name, *_nested_conversion(child)) for name, child in of.children if isinstance(child, DuckDBPyType)
    ]
    if not children:
        return "JSON", _document
    names, targets, readers = zip(*children, strict=True)
    if kind in ("list", "array"):
        return f"{targets[0]}[]", lambda items: list(map(readers[0], items))
    if kind == "map":
        return f"MAP(VARCHAR, {targets[1]})", lambda pairs: {k: readers[1](v) for k, v in pairs.items()}
    if kind == "tuple":
        return f"TUPLE({', '.join(targets)})", lambda items: [
            r(v) for r, v in zip(readers, items, strict=True)
        ]
    fields = ", ".join(quoted(name, '"') + f" {to}" for name, to in zip(names, targets, strict=True))
    return f"STRUCT({fields})", lambda item: {
        n: read(item[n]) for n, read in zip(names, readers, strict=True)
    }


def _as_it_is(value: Any) -> Any:
    return value


def _double(value: float) -> float | str:
    return value if math.isfinite(value) else _NOT_NUMBERS[str(value)]


def _number(text: str) -> str | msgspec.Raw:
    # A DECIMAL with no whole digits is written as .5
    return _NOT_NUMBERS.get(text) or msgspec.Raw(
        text.replace(".", "0.") if text.startswith((".", "-.")) else text
    )


def _timestamp(text: str) -> str:
    """RFC 3339. Infinite, BC and far dates stay as DuckDB writes them."""
    if not (match := _TIMESTAMP.fullmatch(text)):
        return text
    date, time, hours, minutes = match.groups()
    zone = f"{hours}{minutes or ':00'}".replace("+00:00", "Z") if hours else ""
    return f"{date}T{time}{zone}"


def _document(text: str) -> Any:
    """DuckDB's JSON may hold NaN. What else strict JSON forbids comes as a string of its text."""
    try:
        return embedded_json(text.encode())
    except (msgspec.DecodeError, RecursionError):
        try:
            return json.loads(text, parse_float=msgspec.Raw, parse_int=msgspec.Raw, parse_constant=str)
        except (ValueError, RecursionError):
            return text


def fitted(cursor: duckdb.DuckDBPyConnection, sql: str, bound: dict[str, Any]) -> dict[str, Any]:
    """DuckDB casts a value to its placeholder's type in silence, though that drops an offset or digits."""
    if not any(map(_may_be_altered, bound.values())):
        return bound
    [(plan,)] = cursor.execute("SELECT json_serialize_plan($1)", [sql]).fetchall()
    types: dict[str, set[str]] = {name: set() for name in bound}
    for name, kind in _placeholder_types(json.loads(plan), multiplied=False):
        types.setdefault(name, set()).add(kind)
    return {name: _fitted(name, value, types[name]) for name, value in bound.items()}


def _may_be_altered(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_may_be_altered, value))
    return has_offset(value, in_utc=True) if isinstance(value, str) else isinstance(value, float | Decimal)


def _fitted(name: str, value: Any, types: set[str]) -> Any:
    if isinstance(value, list):
        return [_fitted(name, each, types) for each in value]
    if isinstance(value, float | Decimal):
        return Decimal(str(value)) if "DECIMAL" in types else float(value) if "DOUBLE" in types else value
    if _may_be_altered(value) and any(map(_WITHOUT_ZONE.fullmatch, types)):
        raise StatementFailed(lost_offset(f"${name}"), "ConversionException")
    return value


def _placeholder_types(node: Any, *, multiplied: bool) -> Iterator[tuple[str, str]]:
    """A factor counts as DOUBLE, since a product of decimals soon has too many digits."""
    if isinstance(node, dict):
        if "parameter_data" in node:
            of = node["return_type"]
            while of["id"] in ("LIST", "ARRAY"):
                of = of["type_info"]["child_type"]
            yield node["identifier"], "DOUBLE" if multiplied and of["id"] == "DECIMAL" else of["id"]
        multiplied = multiplied or node.get("name") == "*"
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _placeholder_types(child, multiplied=multiplied)
