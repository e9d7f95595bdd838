"""Arguments as the text that PostgreSQL parses for a placeholder."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from toolbox_mcp.plugin import ArgumentError, ToolError
from toolbox_mcp.plugin.claims import find_claim
from toolbox_mcp.sources.postgres.config import ClaimSetting

_as_json = msgspec.json.Encoder(decimal_format="number").encode


def as_text(value: Any) -> bytes | None:
    """Numbers, booleans, maps and lists are spelt as in JSON."""
    if value is None:
        return None
    try:
        return value.encode() if isinstance(value, str) else _as_json(value)
    except UnicodeEncodeError:
        raise ArgumentError("an argument is not valid Unicode") from None


def as_argument(value: Any) -> bytes | None:
    # An integer placeholder would refuse 2.0.
    if type(value) is float and value and value.is_integer() and abs(value) < 2**53:
        return b"%d" % value
    return as_text(value)


def as_array(values: Sequence[Any]) -> bytes:
    return b"{%b}" % b",".join(map(_as_element, values))


def _as_element(value: Any) -> bytes:
    if isinstance(value, list | tuple):
        return as_array(value)
    text = as_argument(value)
    return b"NULL" if text is None else b'"%b"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def claim_values(settings: Sequence[ClaimSetting], claims: Mapping[str, Any]) -> list[bytes]:
    """An empty claim counts as missing, because that is also how PostgreSQL shows a setting that is unset."""
    values = []
    for each in settings:
        if not (value := as_text(find_claim(claims, each.claim))):
            raise ToolError(f"this tool needs a verified token with the claim {each.claim!r}")
        values.append(value)
    return values
