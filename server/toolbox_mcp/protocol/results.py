"""Results as bytes. Prepared lists and rows are spliced into a response, never decoded again."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from toolbox_mcp import __version__
from toolbox_mcp.plugin import Content, Rows
from toolbox_mcp.plugin.results import ResultFormat
from toolbox_mcp.protocol.jsonrpc import RequestId, encode
from toolbox_mcp.protocol.versions import Version
from toolbox_mcp.sources.sql.row_format import distinct_names

SERVER_INFO = {"name": "Toolbox", "version": __version__}
TRUNCATED_KEY = "toolbox-operator.dev/truncated"
WARNINGS_KEY = "toolbox-operator.dev/warnings"
FORMAT_KEY = "toolbox-operator.dev/format"
PROPOSAL_KEY = "toolbox-operator.dev/proposal"
REPLAYED_KEY = "toolbox-operator.dev/replayed"
REPLAY_NOTICE = "The same call was already made, so nothing was written again. This is its result."

_SERVER_META = {"io.modelcontextprotocol/serverInfo": SERVER_INFO}
_COMPLETE = b'"resultType":"complete","_meta":' + encode(_SERVER_META)
_SLICE_BYTES = 256 * 1024
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def rows_schema(row: Mapping[str, Any]) -> dict[str, Any]:
    """The `outputSchema` of a tool whose rows each fit `row`."""
    properties = {
        "rows": {"type": "array", "items": row, "description": "The rows, usually objects keyed by column."},
        "rowsAffected": {"type": "integer", "description": "How many rows a write changed."},
        "truncated": {"type": "string", "description": "Present when a limit cut the rows short."},
        "warnings": {
            "type": "array",
            "items": {"type": "string"},
            "description": "What the source warned of.",
        },
    }
    return {"type": "object", "properties": properties, "required": ["rows"]}


class RpcResult(msgspec.Struct):
    """`members` join to the inside of a JSON object, without its braces."""

    members: Sequence[bytes] = ()
    meta: Mapping[str, Any] | None = None
    type: str = "complete"

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "RpcResult":
        return cls([members_of(fields)])

    def response(self, request_id: RequestId, version: Version) -> bytes:
        if not version.stateless:
            head = members_of({"_meta": self.meta}) if self.meta else b""
        elif self.meta or self.type != "complete":
            head = members_of({"resultType": self.type, "_meta": {**_SERVER_META, **(self.meta or {})}})
        else:
            head = _COMPLETE
        comma = b"," if head and self.members else b""
        return b"".join(
            (b'{"jsonrpc":"2.0","id":', encode(request_id), b',"result":{', head, comma, *self.members, b"}}")
        )


def members_of(fields: Mapping[str, Any]) -> bytes:
    return encode(fields)[1:-1]


class _Text(msgspec.Struct, tag="text", gc=False):
    text: str


def error_result(message: str, proposal: str | None = None) -> RpcResult:
    members = members_of({"content": [_Text(message)], "isError": True})
    return RpcResult([members], {PROPOSAL_KEY: proposal} if proposal else None)


def content_result(content: Content, version: Version) -> RpcResult:
    fields: dict[str, Any] = {"content": [block_for(version, block) for block in content.blocks]}
    if content.structured is not None and version.structured_content:
        fields["structuredContent"] = dict(content.structured)
    if content.is_error:
        fields["isError"] = True
    return RpcResult.of(fields)


def block_for(version: Version, block: Mapping[str, Any]) -> Any:
    """The block, or text in its place if the version has no such type: clients reject the whole result."""
    if block["type"] in version.content_types:
        return dict(block)
    return _Text(block.get("uri") or f"({block['type']} content, which MCP {version.name} cannot carry)")


def truncation_notice(rows: Rows) -> str:
    return f"The result was truncated after {len(rows.items)} rows by {rows.truncated}. {rows.advice}"


async def rows_result(rows: Rows, result_format: ResultFormat, structured: bool) -> RpcResult:
    items = rows.items
    meta: dict[str, str | bool] = {}
    if result_format == "blocks" and not rows.changed_nothing:
        has_more = structured or rows.truncated or rows.warnings or rows.replayed
        if not has_more and sum(map(len, items)) <= _SLICE_BYTES:
            return RpcResult((b'"content":[', _as_blocks(items), b"]"))
        members = [b'"content":[', *await _encode_sliced(items, _as_blocks)]
    elif rows.affected is not None and not items:
        members = [b'"content":[', encode(_Text(f'{{"rowsAffected":{rows.affected}}}'))]
    elif result_format == "table" and (table := await _table_text(rows)):
        members = [b'"content":[{"type":"text","text":"', *table, b'"}']
        meta[FORMAT_KEY] = "table"  # A row of another format could look the same.
    else:
        members = [b'"content":[', *await array_text(items, b'{"type":"text","text":', b"}")]

    # Objects, because Google's SDKs join the blocks into a JSON array only if each holds one.
    remarks: list[dict[str, Any]] = []
    if rows.warnings:
        meta[WARNINGS_KEY] = "\n".join(rows.warnings)  # A row could look like the block.
        remarks.append({"warnings": rows.warnings})
    if rows.replayed:
        meta[REPLAYED_KEY] = True
        remarks.append({"replayed": True, "notice": REPLAY_NOTICE})
    notice = truncation_notice(rows) if rows.truncated else None
    if notice:
        meta[TRUNCATED_KEY] = notice
        remarks.append({"truncated": True, "notice": notice})
    if remarks:
        blocks = _as_blocks(list(map(encode, remarks)))
        members.append(b"," + blocks if len(members) > 1 else blocks)
    members.append(b"]")

    if structured:
        members += [b',"structuredContent":{"rows":[', *await _encode_sliced(items, b",".join), b"]"]
        if rows.affected is not None:
            members.append(b',"rowsAffected":%d' % rows.affected)
        if rows.replayed:
            members.append(b',"replayed":true')
        if rows.warnings:
            members.append(b',"warnings":' + encode(rows.warnings))
        members.append(b',"truncated":' + encode(notice) + b"}" if notice else b"}")
    return RpcResult(members, meta or None)


async def array_text(items: list[bytes], before: bytes, after: bytes) -> list[bytes]:
    """The parts of a JSON string that holds the items as a JSON array."""
    return [before, b'"[', *await _encode_sliced(items, _as_escaped), b']"', after]


async def _table_text(rows: Rows) -> list[bytes] | None:
    """The inside of a JSON string. None unless the items are objects with the same keys, in one order."""
    keys = distinct_names(rows.columns)

    def values(item: bytes) -> list[msgspec.Raw]:
        members = _members(item)
        # Only a source that names its columns is sure to repeat no key.
        if list(members) != keys or not (
            rows.columns or encode(members) == msgspec.json.format(item, indent=-1)
        ):
            raise ValueError
        return list(members.values())

    if rows.single:
        return None
    try:
        names = rows.columns
        if rows.items and (first := list(_members(rows.items[0]))) != keys:
            names = keys = first
        body = await _encode_sliced(
            rows.items, lambda some: _as_escaped([encode(list(map(values, some)))[1:-1]])
        )
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return [_as_escaped([b'{"columns":%b,"rows":[' % encode(list(names))]), *body, b"]}"]


def _as_blocks(items: list[bytes]) -> bytes:
    return encode(list(map(_Text, map(bytes.decode, items))))[1:-1]


def _as_escaped(items: list[bytes]) -> bytes:
    return encode(b",".join(items).decode())[1:-1]


async def _encode_sliced(items: list[bytes], encode_items: Callable[[list[bytes]], bytes]) -> list[bytes]:
    """Encode a comma-separated list, letting other calls run between the slices of a large one."""
    size = sum(map(len, items))
    if size <= _SLICE_BYTES:
        return [encode_items(items)] if items else []
    parts: list[bytes] = []
    step = max(1, len(items) * _SLICE_BYTES // size)
    for start in range(0, len(items), step):
        parts += (encode_items(items[start : start + step]), b",")
        await asyncio.sleep(0)
    return parts[:-1]
