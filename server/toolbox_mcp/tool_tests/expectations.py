"""Compares what a call answered with what its test expects. Numbers never pass through a float."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from toolbox_mcp.catalog.load.yaml import typed_scalar
from toolbox_mcp.plugin import Content, Result
from toolbox_mcp.plugin.tools import Expectation

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,9})?")


@dataclass(frozen=True, slots=True)
class Answer:
    rows: Sequence[Any] = ()
    affected: int | None = None
    truncated: str | None = None
    error: str | None = None

    @classmethod
    def of(cls, result: Result) -> "Answer":
        if not isinstance(result, Content):
            return cls(list(map(_decode, result.items)), result.affected, result.truncated)
        blocks = [block.get("text", dict(block)) for block in result.blocks]
        return cls(error="\n".join(map(str, blocks))) if result.is_error else cls(blocks)


@dataclass(frozen=True, slots=True)
class Mismatch:
    field: str
    """The field of `expect` that does not hold."""
    message: str
    expected: Any = None
    actual: Any = None


def compare(expect: Expectation, answer: Answer) -> Mismatch | None:
    rows = list(answer.rows)
    if expect.error is not None:
        if answer.error is None:
            return Mismatch("error", "the call should have failed", expect.error, rows)
        if expect.error not in answer.error:
            return Mismatch("error", "the call failed with another error", expect.error, answer.error)
        return None
    if answer.error is not None:
        return Mismatch("", f"the call failed: {answer.error}")
    if answer.truncated and (expect.rows is not None or expect.row_count is not None):
        return Mismatch("", f"the result was cut by {answer.truncated}, so not all its rows are known")
    if expect.rows is not None and not _equal(list(expect.rows), rows):
        return Mismatch("rows", _first_difference(expect.rows, rows), list(expect.rows), rows)
    if missing := [each for each in expect.contains or () if not any(_within(each, row) for row in rows)]:
        return Mismatch("contains", "these rows are not among those returned", missing, rows)
    if expect.row_count not in (None, len(rows)):
        return Mismatch(
            "rowCount", f"rowCount is {len(rows)}, not {expect.row_count}", expect.row_count, rows
        )
    if expect.rows_affected not in (None, answer.affected):
        message = f"rowsAffected is {answer.affected}, not {expect.rows_affected}"
        if answer.affected is None:
            message = "the call returns rows, and so reports no rowsAffected; expect rowCount"
        return Mismatch("rowsAffected", message, expect.rows_affected, answer.affected)
    return None


def _first_difference(expected: Sequence[Any], actual: Sequence[Any]) -> str:
    if len(expected) != len(actual):
        return f"the number of rows is {len(actual)}, not {len(expected)}"
    return f"row {list(map(_equal, expected, actual)).index(False) + 1} differs"


def _within(expected: Any, row: Any) -> bool:
    if isinstance(expected, Mapping) and isinstance(row, Mapping):
        row = {name: value for name, value in row.items() if name in expected}
    return _equal(expected, row)


def _equal(expected: Any, actual: Any) -> bool:
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        return expected.keys() == actual.keys() and all(_equal(expected[key], actual[key]) for key in actual)
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(_equal, expected, actual))
    if type(actual) in (int, Decimal):
        return bool(_as_number(expected) == actual)
    if type(expected) is float and isinstance(actual, str) and _NUMBER.fullmatch(actual):
        return _as_number(expected) == Decimal(actual)  # A decimal column gives its digits as text.
    return type(expected) is type(actual) and bool(expected == actual)


def _as_number(value: Any) -> Decimal | None:
    # The YAML reader leaves as text a number that a float would alter, such as 1.50.
    is_unread = isinstance(value, str) and _NUMBER.fullmatch(value) and typed_scalar(value) == value
    return Decimal(str(value)) if is_unread or type(value) in (int, float) else None
