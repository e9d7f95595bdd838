"""Rows of Python values as JSON objects, for drivers that decode values themselves."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode


def row_encoder(columns: Iterable[str]) -> Callable[[Iterable[Any]], bytes]:
    """Repeated column names are kept, which a dict would not do. Bytes become base64."""
    template = b"{%b}" % b",".join(_encode(name).replace(b"%", b"%%") + b":%b" for name in columns)
    return lambda row: template % tuple(map(_encode, row))


def embedded_json(text: bytes) -> msgspec.Raw:
    """JSON text as a compact value whose numbers stay as written. Raises msgspec.DecodeError."""
    return msgspec.Raw(msgspec.json.format(text, indent=-1))


def bindable(value: Any) -> Any:
    """An array or map as JSON text, for engines that have no such types."""
    return _encode(value).decode() if isinstance(value, list | tuple | dict) else value
