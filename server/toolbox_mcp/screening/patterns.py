"""Finds sensitive text. Every pattern runs on RE2, so time is linear in the text."""

import heapq
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from operator import is_, methodcaller
from threading import Event
from typing import Any

from toolbox_mcp.plugin.errors import ToolboxError

REDACTED = "[redacted]"
_REDACTED = REDACTED.encode()
_SHORT_TEXT = 4096
_SPAN = methodcaller("span")

_KEY_FORMATS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|$)",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",  # AWS
    r"\bAIza[0-9A-Za-z_-]{35}",  # Google
    r"\bya29\.[0-9A-Za-z._-]{20,}",
    r"\bgh[opsur]_[0-9A-Za-z]{36,}",  # GitHub
    r"\bgithub_pat_\w{22,}",
    r"\bglpat-[0-9A-Za-z_-]{20,}",  # GitLab
    r"\bxox[abeprs]-[0-9A-Za-z-]{10,}",  # Slack
    r"\b[rs]k_(?:live|test)_[0-9A-Za-z]{16,}",  # Stripe
    r"\bsk-[0-9A-Za-z_-]{32,}",  # Anthropic, OpenAI
    r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",  # JSON Web Tokens
)
_BUILT_IN = {
    "email": r"[\pL\pN._%+-]+@[\pL\pN-]+(?:\.[\pL\pN-]+)*\.\pL\pL+",
    "key": "|".join(_KEY_FORMATS),
}
_DIGIT_RUN = r"[0-9](?:[ -]?[0-9]){12,}"
_DECIMAL_POINT = re.compile(rb"[0-9]\.")
# Networks' numbers start with 2 to 6, which leaves out timestamps in milliseconds.
_CARD_START = re.compile(rb"(?<![0-9])[2-6]")
_DIGITS = re.compile(rb"[0-9]+")
_ANCHOR = re.compile(r"(?<!\[)\^|\\\[\^|\$|\\[Az]")
_CARD_LENGTHS = range(13, 20)
_DOUBLED = str.maketrans("0123456789", "0246813579")

Span = tuple[int, int]


class Abandoned(ToolboxError):
    """Nobody waits for this screening any more."""


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Any:
    """An RE2 pattern over UTF-8 bytes. Raises ValueError."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        compiled = re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(f"is not an RE2 pattern: {error.args[0].decode(errors='replace')}") from None
    if compiled.search(b""):
        raise ValueError("matches empty text, and so would match everything")
    return compiled


class Finder:
    """A rule's built-in and custom patterns."""

    def __init__(self, detect: Sequence[str], patterns: Sequence[str]) -> None:
        built_in = [_BUILT_IN[name] for name in detect if name != "card"]
        self._patterns = [compile_pattern(pattern) for pattern in (*built_in, *patterns)]
        self._digit_runs = compile_pattern(_DIGIT_RUN) if "card" in detect else None
        self._anchored = any(map(_ANCHOR.search, patterns))

    def may_match_inside(self, json: bytes, stop: Event | None = None) -> bool:
        """False when no value in this JSON text, which has no escapes, can match. Saves parsing it."""
        return self._anchored or any(next(spans, None) for spans in self._spans(json, stop))

    def redact(self, text: str, stop: Event | None = None) -> str:
        """`text` itself when nothing matches. Overlapping matches become one."""
        data = text.encode(errors="replace")
        each = self._spans(data, stop)
        # A list of all the matches in a long text can take twenty times its size.
        spans = heapq.merge(*each) if len(data) > _SHORT_TEXT else sorted(chain(*each))
        kept, position = bytearray(), 0
        for start, end in spans:
            if stop and stop.is_set():
                raise Abandoned
            if start >= position:
                kept += data[position:start] + _REDACTED
            position = max(position, end)
        return (kept + data[position:]).decode(errors="replace") if kept else text

    def redact_each(self, texts: list[str], stop: Event | None = None) -> list[str]:
        """`texts` itself when nothing matches. One search of them all costs far less than one of each."""
        if not self._anchored:
            lines = "\n".join(texts)
            if (redacted := self.redact(lines, stop)) is lines:
                return texts
            # A match that ran from one text into the next has taken a line break with it.
            if redacted.count("\n") == lines.count("\n") == len(texts) - 1:
                return redacted.split("\n")
        each = [self.redact(text, stop) for text in texts]
        return texts if all(map(is_, each, texts)) else each

    def _spans(self, data: bytes, stop: Event | None) -> list[Iterator[Span]]:
        """Those of each pattern, in order."""
        spans: list[Iterator[Span]] = [map(_SPAN, pattern.finditer(data)) for pattern in self._patterns]
        if self._digit_runs:
            spans.append(_cards(data, map(_SPAN, self._digit_runs.finditer(data)), stop))
        return spans


def _cards(data: bytes, runs: Iterator[Span], stop: Event | None) -> Iterator[Span]:
    """Card numbers among groups of digits. An expiry date or a second card may stand right beside one."""
    for run in runs:
        for start in map(re.Match.start, _CARD_START.finditer(data, *run)):
            if stop and stop.is_set():
                raise Abandoned
            if _DECIMAL_POINT.fullmatch(data[max(start - 2, 0) : start]):
                continue
            digits = b""
            for group in islice(_DIGITS.finditer(data, start, run[1]), 5):
                digits += group[0]
                if len(digits) in _CARD_LENGTHS and _passes_luhn(digits.decode()):
                    yield start, group.end()
                if len(group[0]) < 4:
                    break


def _passes_luhn(digits: str) -> bool:
    return sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0
