"""The server's warnings: which of them a caller is shown, and which mean that a value was misread."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

INCORRECT_VALUE = 1292

_MOST_SHOWN = 10
_DATA_TRUNCATED = 1265
# A value that is no number, date, time or address, though one was needed.
_MISREAD = {INCORRECT_VALUE, 1366, 1367, 1525}
_DEPRECATED = {1287, 1681}
# These quote only names, or are a routine's own words. Any other may quote a stored value.
_WITHOUT_VALUES = {1048, 1263, 1264, _DATA_TRUNCATED, 1364, 1406, 1642, *_DEPRECATED}
_QUOTED = re.compile(r"""['"].*""", re.DOTALL)
# The server cuts a long value, and escapes some characters.
_PLAIN_START = re.compile(r"[ -~]{0,32}")
_OTHER_START = re.compile(r" '([^ -~]|[?\\])")


class ServerWarning(NamedTuple):
    """A row of SHOW WARNINGS."""

    level: str
    code: int
    text: str

    def misreads(self, value: Any) -> bool:
        return self.level != "Note" and self.code in _MISREAD and quotes(self.text, value)


def quotes(message: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    if f"'{value}'" in message:
        return True
    start = _PLAIN_START.findall(value)[0]
    return start != value and bool(f"'{start}" in message if start else _OTHER_START.search(message))


def shown(warnings: Sequence[ServerWarning], *, caller_written: bool = False) -> list[str]:
    """A note is left out, unless it says that a value was cut. Only its author can mend deprecated SQL."""
    texts = (
        f"{text if code in _WITHOUT_VALUES else _QUOTED.sub('(hidden)', text)} ({code})"
        for level, code, text in warnings
        if (level != "Note" or code == _DATA_TRUNCATED) and (caller_written or code not in _DEPRECATED)
    )
    return list(dict.fromkeys(texts))[:_MOST_SHOWN]
