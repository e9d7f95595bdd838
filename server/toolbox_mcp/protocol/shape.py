"""Limits on the shape of JSON text, checked before it is decoded.

Nesting could overflow the stack of any later step, and tiny values take twenty times their size in memory.
"""

from itertools import accumulate

MAX_NESTING = 64
MAX_VALUES = 250_000

_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_BRACKETS = bytes(set(range(256)) - _STEPS.keys())
_TOO_MANY = f"the request holds more than {MAX_VALUES} keys and values"


def excess(text: bytes) -> str | None:
    """Which limit the text exceeds."""
    if len(text) <= MAX_VALUES and text.count(b"{") + text.count(b"[") <= MAX_NESTING:
        return None
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 2 * MAX_VALUES:
        return _TOO_MANY
    outside_strings = b"".join(unescaped.split(b'"')[::2])
    brackets = outside_strings.translate(None, _NOT_BRACKETS)
    if outside_strings.count(b",") + outside_strings.count(b":") + len(brackets) // 2 > MAX_VALUES:
        return _TOO_MANY
    if max(accumulate(map(_STEPS.__getitem__, brackets)), default=0) > MAX_NESTING:
        return f"the request is nested more than {MAX_NESTING} levels deep"
    return None
