"""Results whose one column is a JSON document, which the server may type as text."""

import msgspec

from toolbox_mcp.plugin import Rows
from toolbox_mcp.sources.sql.row_format import embedded_json


def as_documents(rows: Rows) -> Rows:
    """Replace each row with its document."""
    return Rows(list(map(_document, rows.items)), truncated=rows.truncated)


def _document(row: bytes) -> bytes:
    [text] = msgspec.json.decode(row, type=dict[str, str]).values()
    try:
        return bytes(embedded_json(text.encode()))
    except msgspec.DecodeError:
        # MariaDB writes conditions into a plan without escaping them.
        return msgspec.json.encode(text)
