"""The forms that screened content comes in: how to rewrite each one, and its text for a scanner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import msgspec

from toolbox_mcp.plugin import Content, Rows
from toolbox_mcp.screening.rewriting import Rewriter

T = TypeVar("T")
Blocks = Sequence[Mapping[str, Any]]

_TEXT_FIELDS = ("text", "uri", "name", "title", "description")
_NESTED_FIELDS = ("resource", "content")


@dataclass(frozen=True)
class Form(Generic[T]):
    rewrite: Callable[[Rewriter, T], T]
    as_text: Callable[[T], str]

    def size(self, value: T) -> int:
        return sum(map(len, value.items)) if isinstance(value, Rows) else len(self.as_text(value))


def _rewrite_arguments(rewriter: Rewriter, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    return {name: rewriter.value(value) for name, value in arguments.items()}


def _rewrite_rows(rewriter: Rewriter, rows: Rows) -> Rows:
    return replace(rows, items=rewriter.rows(rows.items, rows.columns, rows.repeat_mark))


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
    return f"[{b','.join(rows.items).decode(errors='replace')}]"


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


ARGUMENTS = Form(_rewrite_arguments, _json)
ROWS = Form(_rewrite_rows, _rows_text)
CONTENT = Form(_rewrite_content, _content_text)
BLOCKS = Form(_rewrite_blocks, _blocks_text)
TEXT: Form[str] = Form(Rewriter.text, str)
ERROR: Form[str] = Form(Rewriter.error, str)
