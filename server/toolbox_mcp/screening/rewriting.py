"""Masks and redacts each form of content. In JSON, numbers keep their digits and repeated keys stay."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from threading import Event
from typing import Any, Generic, TypeVar

import msgspec

from toolbox_mcp.plugin import Content, Rows
from toolbox_mcp.screening.patterns import Abandoned, Finder
from toolbox_mcp.sources.sql.row_format import distinct_names

MASKED = "[masked]"

_STRING = r'"(?:[^"\\]++|\\.)*+"'
# One match holds the interpreter, so it passes over only so much that is no string or number.
_SCALAR = re.compile(
    rf'[^"0-9-]{{1,65536}}+|(?P<string>{_STRING})(?P<colon>\s*+:\s*+)?|(?P<number>[0-9-][0-9.eE+-]*+)'
)
_STRUCTURE = re.compile(rf"{_STRING}|(?P<open>[\[{{])|(?P<close>[\]}}])|[^\s,:\[\]{{}}\"]++")
_STRING_OR_SPACE = re.compile(rf"{_STRING}|(?P<space>\s++)")
_OPENING = re.compile(r'\s*+[{\["]')
# It has no escapes, and holds no JSON of its own.
_PLAIN_STRING = re.compile(r'"(?!\s*+[{\[])([^\\]*)"')
_MOST_REMEMBERED = 10_000
_LONGEST_REMEMBERED = 256
_BATCH_BYTES = 128 * 1024
_MOST_COLUMNS = 2000
_MOST_PARSED_BYTES = 512 * 1024

_quote = json.JSONEncoder(ensure_ascii=False).encode
_skip = msgspec.json.Decoder(msgspec.Raw).decode
_cells = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode_lines = msgspec.json.Encoder().encode_lines

_Edit = tuple[int, int, str]
"""A span, and what replaces it."""


class Rewriter:
    """One rule's pass over one value. `matched` then says whether a pattern was found.

    JSON text is edited token by token: parsed, it can take a hundred times its size. Once another thread
    sets `stop`, the pass raises Abandoned.
    """

    def __init__(self, columns: frozenset[str], finder: Finder, stop: Event | None = None) -> None:
        self._columns = columns
        self._finder = finder
        self._stop = stop
        self._clean: set[str] = set()
        """Column names and many values repeat in every row."""
        self.matched = False

    def also_mask(self, columns: frozenset[str]) -> None:
        """A rule that masks nothing goes on so."""
        if self._columns:
            self._columns |= columns

    def rows(self, items: list[bytes], columns: Sequence[str] = (), repeat_mark: str = "") -> list[bytes]:
        # A repeated column goes by another key, and is masked all the same.
        keys = zip(columns, distinct_names(columns), strict=True)
        self._columns |= {key.casefold() for name, key in keys if self._masks(name, repeat_mark)}
        step = _BATCH_BYTES * len(items) // max(1, sum(map(len, items))) + 1
        batches = (items[at : at + step] for at in range(0, len(items), step))
        return list(chain.from_iterable(map(self._batch, batches)))

    def _batch(self, items: list[bytes]) -> Iterable[bytes]:
        """A table is rewritten by column, since most columns need no work and a masked one needs no look."""
        self._check_wanted()
        lines = b"\n".join(items)
        if not self._may_change(lines):
            return items
        keys, rows = _as_table(items, lines)
        if not rows or self._redact_each(keys) != keys:
            return map(self._encoded, items)
        for key, field in zip(keys, rows[0].__struct_fields__, strict=True):
            cells: Iterable[str | msgspec.Raw]
            if key.casefold() in self._columns:
                cells = repeat(MASKED)
            elif self._may_change(column := b"\n".join(map(attrgetter(field), rows))):
                cells = self._column(column.decode(errors="replace").split("\n"))
            else:
                continue
            for row, cell in zip(rows, cells, strict=False):
                setattr(row, field, cell)
        return _encode_lines(rows).splitlines()

    def _column(self, cells: list[str]) -> list[str | msgspec.Raw]:
        plain = list(map(_PLAIN_STRING.fullmatch, cells))
        texts = iter(self._redact_each([match[1] for match in plain if match]))
        return [
            next(texts) if match else msgspec.Raw(self._encoded(cell.encode()))
            for cell, match in zip(cells, plain, strict=True)
        ]

    def _masks(self, column: str, repeat_mark: str) -> bool:
        name = column.casefold()
        while name not in self._columns:
            name, _, number = name.rpartition(repeat_mark) if repeat_mark else ("", "", "")
            if not number.isdigit():
                return False
        return True

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {
                self._redact(name): MASKED if name.casefold() in self._columns else self.value(member)
                for name, member in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.value(element) for element in value]
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            redacted = self._redact(digits := str(value))
            return value if redacted is digits else redacted
        return value

    def text(self, text: str) -> str:
        """Text that holds JSON, as MySQL's columns and most text blocks do, is opened too."""
        is_document = _OPENING.match(text) and _is_json(text)
        return self._redact(self._document(text) if is_document else self._mask_fragments(text))

    def _document(self, text: str) -> str:
        """`text` itself if nothing is hidden in it, and otherwise compact."""
        changed = _edited(text, self._edits(text))
        if changed is text or not any(space in changed for space in " \n\r\t"):
            return changed
        spaces = (token for token in self._tokens(_STRING_OR_SPACE, changed) if token["space"])
        return _edited(changed, ((*space.span(), "") for space in spaces))

    def _edits(self, text: str) -> Iterator[_Edit]:
        position = 0
        while token := _SCALAR.search(text, position):
            self._check_wanted()
            position, string = token.end(), token["string"]
            if not string:
                if (number := token["number"]) and (changed := self._redact(number)) != number:
                    yield token.start(), position, _quote(changed)
                continue
            value = json.loads(string) if "\\" in string else string[1:-1]
            changed = self._redact(value) if token["colon"] else self.text(value)
            is_masked = token["colon"] and value.casefold() in self._columns
            if changed != value or is_masked:
                yield *token.span("string"), _quote(changed)
            if is_masked:
                start, position = position, self._end_of_value(text, position)
                yield start, position, f'"{MASKED}"'

    def _end_of_value(self, text: str, start: int) -> int:
        depth = 0
        for token in self._tokens(_STRUCTURE, text, start):
            depth += (token.lastgroup == "open") - (token.lastgroup == "close")
            if not depth:
                return token.end()
        return len(text)

    def _tokens(self, pattern: re.Pattern[str], text: str, start: int = 0) -> Iterator[re.Match[str]]:
        for token in pattern.finditer(text, start):
            self._check_wanted()
            yield token

    def _check_wanted(self) -> None:
        if self._stop and self._stop.is_set():
            raise Abandoned

    def _mask_fragments(self, text: str) -> str:
        """For JSON that is cut short, one of several lines, or quoted in an error."""
        if not self._columns or '"' not in text:
            return text
        members = self._tokens(_member_pattern(self._columns), text)
        return _edited(text, ((member.end(1), member.end(), f'"{MASKED}"') for member in members))

    def _may_change(self, encoded: bytes) -> bool:
        if b"\\" in encoded:  # An escape can hide anything.
            return True
        if self._columns:
            folded = encoded.decode(errors="replace").casefold()
            if any(f'"{column}"' in folded for column in self._columns):
                return True
        return self._finder.may_match_inside(encoded, self._stop)

    def _encoded(self, item: bytes) -> bytes:
        if not self._may_change(item):
            return item
        row = item.decode(errors="replace")
        if not _is_json(row):
            raise ValueError("a row is not JSON")
        changed = self._document(row)
        return item if changed is row else changed.encode(errors="backslashreplace")

    def _redact(self, text: str) -> str:
        if text in self._clean:
            return text
        self._check_wanted()
        redacted = self._finder.redact(text, self._stop)
        if redacted is not text:
            self.matched = True
        elif len(text) <= _LONGEST_REMEMBERED and len(self._clean) < _MOST_REMEMBERED:
            self._clean.add(text)
        return redacted

    def _redact_each(self, texts: list[str]) -> list[str]:
        redacted = self._finder.redact_each(texts, self._stop)
        self.matched |= redacted is not texts
        return redacted


def _as_table(items: list[bytes], lines: bytes) -> tuple[list[str], list[msgspec.Struct]]:
    """No rows unless they are small objects with the same keys, which parsing leaves exactly as they are."""
    with suppress(ValueError, RecursionError):
        if len(lines) <= _MOST_PARSED_BYTES and len(keys := list(_cells(items[0]))) <= _MOST_COLUMNS:
            rows = _row_decoder(*keys).decode_lines(lines)
            if _encode_lines(rows).splitlines() == items:
                return keys, rows
    return [], []


@lru_cache(maxsize=16)
def _row_decoder(*keys: str) -> msgspec.json.Decoder[Any]:
    """Raises ValueError for a key that JSON must escape."""
    names = {f"column_{place}": key for place, key in enumerate(keys)}
    row = msgspec.defstruct("Row", [(name, msgspec.Raw) for name in names], rename=names, gc=False)
    return msgspec.json.Decoder(row)


def _is_json(text: str) -> bool:
    """As lenient readers have it, with NaN and halves of surrogate pairs. Raises RecursionError."""
    data = text.encode(errors="replace")
    for lenient, strict in (b"NaN", b"0"), (b"Infinity", b"0"), (b"\\ud", b"\\u0"), (b"\\uD", b"\\u0"):
        data = data.replace(lenient, strict)
    try:
        _skip(data)
    except msgspec.DecodeError:
        return False
    return True


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    """`text` itself when there are no edits."""
    output, position = io.StringIO(newline=""), 0
    for start, end, replacement in edits:
        output.write(text[position:start] + replacement)
        position = end
    return output.getvalue() + text[position:] if position else text


@lru_cache(maxsize=256)
def _member_pattern(columns: frozenset[str]) -> re.Pattern[str]:
    """The end of an object or array cannot be found in a fragment, so such a value takes all that follows."""
    names = "|".join(map(re.escape, columns))
    value = r""""(?:[^"\\]++|\\.)*+"?|[\[{].*|[^\s,\]}]*"""
    return re.compile(rf'("(?:{names})"\s*+:\s*+)(?:{value})', re.IGNORECASE | re.DOTALL)


T = TypeVar("T")
Blocks = Sequence[Mapping[str, Any]]

_TEXT_FIELDS = ("text", "uri", "name", "title", "description")
_NESTED_FIELDS = ("resource", "content")


class Form(msgspec.Struct, Generic[T], frozen=True):
    rewrite: Callable[[Rewriter, T], T]
    as_text: Callable[[T], str]

    def size(self, value: T) -> int:
        return sum(map(len, value.items)) if isinstance(value, Rows) else len(self.as_text(value))


def _rewrite_arguments(rewriter: Rewriter, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    return {name: rewriter.value(value) for name, value in arguments.items()}


def _rewrite_rows(rewriter: Rewriter, rows: Rows) -> Rows:
    rewriter.also_mask(rows.masked)
    items = rewriter.rows(rows.items, rows.columns, rows.repeat_mark)
    return msgspec.structs.replace(rows, items=items, warnings=list(map(rewriter.text, rows.warnings)))


def _rewrite_content(rewriter: Rewriter, content: Content) -> Content:
    blocks = _rewrite_blocks(rewriter, content.blocks)
    return replace(content, blocks=blocks, structured=rewriter.value(content.structured))


def _rewrite_blocks(rewriter: Rewriter, blocks: Blocks) -> Blocks:
    return [_map_text(block, rewriter.text) for block in blocks]


def _map_text(block: Mapping[str, Any], change: Callable[[str], Any]) -> Mapping[str, Any]:
    """A content block or prompt message, with `change` applied to all that a model reads as text."""
    texts = {name: change(block[name]) for name in _TEXT_FIELDS if isinstance(block.get(name), str)}
    nested = {name: _map_text(block[name], change) for name in _NESTED_FIELDS if name in block}
    return {**block, **texts, **nested}


def _blocks_text(blocks: Blocks) -> str:
    texts: list[str] = []
    for block in blocks:
        _map_text(block, texts.append)
    return "\n".join(texts)


def _content_text(content: Content) -> str:
    text = _blocks_text(content.blocks)
    return f"{text}\n{_json(content.structured)}" if content.structured else text


def _rows_text(rows: Rows) -> str:
    return "\n".join([f"[{b','.join(rows.items).decode(errors='replace')}]", *rows.warnings])


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


ARGUMENTS = Form(_rewrite_arguments, _json)
ROWS = Form(_rewrite_rows, _rows_text)
CONTENT = Form(_rewrite_content, _content_text)
BLOCKS = Form(_rewrite_blocks, _blocks_text)
TEXT: Form[str] = Form(Rewriter.text, str)
