"""Finds characters that a model reads but that a person reviewing a description does not see."""

import re
import unicodedata

# Control, format (zero-width, direction and tag characters), private-use, surrogate and line separators.
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Co", "Cs", "Zl", "Zp"}
_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0"
_EMOJI_SELECTORS = "\ufe0e\ufe0f"
# One joiner between two emoji, or between letters of a script such as Persian, is part of their spelling.
_ORDINARY_JOINER = re.compile(r"(?<=[^\0-\x7f\u200c\u200d])[\u200c\u200d](?=[^\0-\x7f\u200c\u200d])")


def suspicious_characters(text: str) -> list[str]:
    """Each invisible or control character once, as `U+200B ZERO WIDTH SPACE`."""
    return [
        f"U+{ord(character):04X} {unicodedata.name(character, 'control character')}"
        for character in sorted(set(_ORDINARY_JOINER.sub("", text)) - {"\t", "\n", "\r"})
        if _is_hidden(character)
    ]


def _is_hidden(character: str) -> bool:
    return (
        unicodedata.category(character) in _HIDDEN_CATEGORIES
        or character in _BLANK_LETTERS
        or ("VARIATION SELECTOR" in unicodedata.name(character, "") and character not in _EMOJI_SELECTORS)
    )
