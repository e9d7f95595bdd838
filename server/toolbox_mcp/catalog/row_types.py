"""The types that a tool with `structuredContent` publishes for its rows, and holding results to them."""

import asyncio
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from toolbox_mcp.plugin import Rows, ToolError
from toolbox_mcp.plugin.call import Column, JsonType
from toolbox_mcp.sources.sql.row_format import distinct_names

_NOT_FINITE = "NaN|-?Infinity"
_VALUES: dict[JsonType, str] = {
    "integer": r"-?[0-9]+\Z",
    "number": rf'[-0-9]|"(?:{_NOT_FINITE})"',
    "string": '"',
    "boolean": "[tf]",
    "array": r"\[",
    "object": r"\{",
}
_VALUES_BETWEEN_PAUSES = 5000
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class TypesChanged(ToolError):
    suggests_drift = True


@dataclass(frozen=True)
class RowTypes:
    """No column is required and others are allowed, so a row fits even as columns come and go."""

    columns: tuple[Column, ...]
    screened: bool
    """A mask or a redaction may put text in the place of any value."""

    @cached_property
    def _by_key(self) -> dict[str, Column]:
        return dict(zip(distinct_names(each.name for each in self.columns), self.columns, strict=True))

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[bytes]]:
        return {
            key: re.compile(f"null|{_VALUES[column.json]}".encode())
            for key, column in self._by_key.items()
            if column.json != "any"
        }

    def schema(self) -> dict[str, Any]:
        """Of one row."""
        return {"type": "object", "properties": {key: self._schema(it) for key, it in self._by_key.items()}}

    def _schema(self, column: Column) -> dict[str, Any]:
        schema: dict[str, Any] = {"description": column.type}
        if column.json != "any":
            text = ["string"] if self.screened or column.json == "number" else []
            schema["type"] = list(dict.fromkeys([column.json, *text, "null"]))
        if column.json == "number" and not self.screened:
            schema["pattern"] = f"^({_NOT_FINITE})$"
        return schema

    async def check(self, rows: Rows) -> None:
        """Raises TypesChanged, for a migration that came after the last check of the source."""
        patterns = self._patterns
        step = 1 + _VALUES_BETWEEN_PAUSES // len(self.columns)
        for count, item in enumerate(rows.items if patterns else (), 1):
            for key, value in _members(item).items():
                if (pattern := patterns.get(key)) and not pattern.match(value):
                    raise TypesChanged(
                        f'the column "{key}" is no longer {self._by_key[key].type}, so the result does not '
                        "fit this tool's outputSchema; list the tools again in a moment"
                    )
            if not count % step:
                await asyncio.sleep(0)
