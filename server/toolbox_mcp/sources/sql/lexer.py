"""The one tokenizer, driven by a dialect's `Syntax`. It takes any text, in time linear in its length."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, compress, pairwise
from typing import NamedTuple

_OPERATORS = ("<=>", "->>", "->", "<=", ">=", "<>", "!=", "==", "||", "<<", ">>", ":=")
# A number ends where its digits do, as in 1e1INTO. But in db.2024_sales the digits begin a name.
_NUMBER_START = r"[0-9]+[eE][-+]?[0-9]+|(?:0[xb][0-9a-fA-F]+|[0-9]+)(?=\.)|(?<![\w$])(?=\.[0-9])"
_NUMBER = rf"(?:{_NUMBER_START})(?:\.[0-9]*(?:[eE][-+]?[0-9]*)?)*"
_ASCII_PUNCTUATION = r"\x00-#%-/:-@\[-^`{-\x7f"
_DOLLAR_TAG = r"\$(?:[A-Za-z_\x80-\U0010ffff][\w\x80-\U0010ffff]*+)?\$"
_COMMENT_MARK = re.compile(r"/\*|\*/")
_POSITIONAL = re.compile(r"\?|[?$][0-9]{1,9}")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Syntax:
    """`comments` and `placeholder` are regular expressions that capture nothing."""

    string_quotes: str = "'"
    name_quotes: str = '"'
    """We write names with the first."""
    backslash_escapes: bool = False
    escape_strings: bool = False
    """A backslash escapes within E'...'."""
    dollar_quotes: bool = False
    spaces: str = " \t\n\v\f\r"
    comments: tuple[str, ...]
    nested_comments: bool = False
    """The lexer then finds the end of a /* itself."""
    placeholder: str
    operators: tuple[str, ...] = ()
    """Those of several characters, beyond the ones that every dialect has."""


class Tokens(NamedTuple):
    texts: list[str]
    words: list[str]
    """The same in capitals. Strings and quoted names keep their quotes, so none passes for a keyword."""
    gaps: list[str]
    """The spaces and comments before each token, and after the last."""
    placeholders: dict[int, int | None]
    """By its place, the number of the value that each binds. None for one that has a name."""
    unclosed: bool
    """The last token is a quote or comment that never ends."""

    def pieces(self, span: range) -> list[str]:
        """Each of these tokens, and then the gap after it."""
        texts, gaps = self.texts[span.start : span.stop], self.gaps[span.start + 1 : span.stop + 1]
        return list(chain.from_iterable(zip(texts, gaps, strict=True)))

    def statements(self) -> list[range]:
        """What lies between semicolons, which may be nothing."""
        ends = places_of(self.words, {";"})
        return [range(before + 1, end) for before, end in pairwise([-1, *ends, len(self.words)])]


class _Patterns(NamedTuple):
    token: re.Pattern[str]
    """Captures a gap, the token after it, and how that token begins if it never ends."""
    opener: re.Pattern[str]
    """Begins a comment or string whose end no regular expression finds."""
    placeholder: re.Pattern[str]


def tokenize(sql: str, syntax: Syntax) -> Tokens:
    patterns = _patterns(syntax)
    if (syntax.nested_comments or syntax.dollar_quotes) and patterns.opener.search(sql):
        gaps, texts, unclosed = _split_in_steps(sql, patterns)
    else:
        parts = patterns.token.split(sql)
        gaps, texts, unclosed = parts[1::4], parts[2::4], any(parts[3::4])
    count = texts.index("")  # The end of the SQL.
    texts, gaps = texts[:count], gaps[: count + 1]
    words = list(map(str.upper, texts))
    placeholders = dict(_numbered(words, patterns.placeholder)) if patterns.placeholder.search(sql) else {}
    return Tokens(texts, words, gaps, placeholders, unclosed)


def places_of(words: Sequence[str], wanted: Collection[str]) -> list[int]:
    return list(compress(range(len(words)), map(wanted.__contains__, words)))


def quoted(text: str, mark: str = "'") -> str:
    return mark + text.replace(mark, mark * 2) + mark


def unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"`[":
        return token
    return token[1:-1].replace(token[-1] * 2, token[-1])


@cache
def _patterns(syntax: Syntax) -> _Patterns:
    spaces = re.escape(syntax.spaces)
    strings = [_enclosed(mark, syntax.backslash_escapes) for mark in syntax.string_quotes]
    names = [_enclosed(mark, backslashes=False) for mark in syntax.name_quotes]
    openers = [r"/\*"] if syntax.nested_comments else []
    never_ends = [rf"[{re.escape(syntax.string_quotes + syntax.name_quotes)}]", r"/\*"]
    if syntax.escape_strings:
        strings.append("[eE]" + _enclosed("'", backslashes=True))
    if syntax.dollar_quotes:
        openers.append(_DOLLAR_TAG)
    operators = map(re.escape, sorted((*_OPERATORS, *syntax.operators), key=len, reverse=True))
    word = f"[^{_ASCII_PUNCTUATION}{spaces}]+"
    kinds = [*strings, *names, *openers, syntax.placeholder, _NUMBER, word, *operators]
    gap = f"[{spaces}]*+(?>(?:(?:{'|'.join(syntax.comments)})[{spaces}]*+)*)"
    # The first two kinds are only a shortcut: they take the commonest tokens before the others are tried.
    token = rf"[,()]|[A-Za-z_][0-9A-Za-z_]*+(?=[ ,.()\n])|{'|'.join(kinds)}|({'|'.join(never_ends)}).*|.|\Z"
    return _Patterns(
        re.compile(f"({gap})({token})", re.DOTALL),
        re.compile("|".join(openers) or "(?!)"),
        re.compile(syntax.placeholder),
    )


def _enclosed(mark: str, backslashes: bool) -> str:
    # Atomic groups, since Python 3.11.2 can lose its place in a possessive repeat of a group.
    if mark == "[":
        return r"\[[^\]]*+\]"
    if backslashes:
        return rf"{mark}(?>(?:[^{mark}\\]++|\\.|{mark}{mark})*){mark}"
    return f"{mark}(?>(?:[^{mark}]++|{mark}{mark})*){mark}"


def _split_in_steps(sql: str, patterns: _Patterns) -> tuple[list[str], list[str], bool]:
    gaps: list[str] = []
    texts: list[str] = []
    gap_start = at = 0
    unclosed = False
    while texts[-1:] != [""] and (match := patterns.token.match(sql, at)):
        start, at = match.span(2)
        unclosed = unclosed or bool(match[3])
        if patterns.opener.fullmatch(match[2]):
            end = _end_of(match[2], sql, at)
            at, unclosed = end or len(sql), end is None
            if end and match[2] == "/*":
                continue
        gaps.append(sql[gap_start:start])
        texts.append(sql[start:at])
        gap_start = at
    return gaps, texts, unclosed


def _end_of(opener: str, sql: str, start: int) -> int | None:
    """Where a nested comment or a dollar-quoted string ends."""
    if opener != "/*":
        found = sql.find(opener, start)
        return None if found < 0 else found + len(opener)
    depth = 1
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return None


def _numbered(words: Sequence[str], placeholder: re.Pattern[str]) -> Iterator[tuple[int, int | None]]:
    """A bare ? takes the number after the highest so far in its statement."""
    highest = 0
    for at in places_of(words, {";", *filter(placeholder.fullmatch, set(words))}):
        if words[at] == ";":
            highest = 0
        elif _POSITIONAL.fullmatch(words[at]):
            number = int(words[at][1:] or highest + 1)
            highest = max(highest, number)
            yield at, number
        else:
            yield at, None
