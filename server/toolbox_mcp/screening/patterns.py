"""Finds sensitive text. Every pattern runs on RE2, so time is linear in the text."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

REDACTED = "[redacted]"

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
_ANCHOR = re.compile(r"(?<!\[)\^|\\\[\^|\$|\\[Az]")
_CARD_LENGTHS = range(13, 20)
_DOUBLED = str.maketrans("0123456789", "0246813579")

Span = tuple[int, int]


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

    def may_match_inside(self, json: bytes) -> bool:
        """False when no value in this JSON text, which has no escapes, can match. Saves parsing it."""
        return self._anchored or next(self._spans(json), None) is not None

    def redact(self, text: str) -> str:
        """`text` itself when nothing matches. Overlapping matches become one."""
        data = text.encode(errors="replace")
        spans = sorted(self._spans(data))
        if not spans:
            return text
        kept, position = [], 0
        for start, end in spans:
            if start >= position:
                kept.append(data[position:start].decode(errors="replace"))
            position = max(position, end)
        return REDACTED.join([*kept, data[position:].decode(errors="replace")])

    def _spans(self, data: bytes) -> Iterator[Span]:
        for pattern in self._patterns:
            yield from (match.span() for match in pattern.finditer(data))
        for run in self._digit_runs.finditer(data) if self._digit_runs else ():
            for start, end in _cards(run.group().decode(), run.start()):
                if not _DECIMAL_POINT.fullmatch(data[max(start - 2, 0) : start]):
                    yield start, end


def _cards(run: str, offset: int) -> Iterator[Span]:
    """Card numbers among groups of digits. An expiry date or a second card may stand right beside one."""
    groups = list(re.finditer("[0-9]+", run))
    for index, first in enumerate(groups):
        # Networks' numbers start with 2 to 6, which leaves out timestamps in milliseconds.
        if not "2" <= first.group()[0] <= "6":
            continue
        digits = ""
        for group in groups[index : index + 5]:
            digits += group.group()
            if len(digits) in _CARD_LENGTHS and _passes_luhn(digits):
                yield offset + first.start(), offset + group.end()
            if len(group.group()) < 4:
                break


def _passes_luhn(digits: str) -> bool:
    return sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0
