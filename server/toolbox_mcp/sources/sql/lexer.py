"""The one tokenizer, driven by a dialect's `Syntax`. It takes any text, in time linear in its length."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate, chain, compress

from msgspec import Struct

_OPERATORS = ("<=>", "->>", "->", "<=", ">=", "<>", "!=", "==", "||", "<<", ">>", ":=")
# A number ends where its digits do, as in 1e1INTO. But in db.2024_sales the digits begin a name.
_NUMBER_START = r"[0-9]+[eE][-+]?[0-9]+|(?:0[xb][0-9a-fA-F]+|[0-9]+)(?=\.)|(?<![\w$])(?=\.[0-9])"
_NUMBER = rf"(?:{_NUMBER_START})(?:\.[0-9]*(?:[eE][-+]?[0-9]*)?)*"
_ASCII_PUNCTUATION = r"\x00-#%-/:-@\[-^`{-\x7f"
_DOLLAR_TAG = r"\$(?:(?![0-9])[^\x00-/:-@\[-^`{-\x7f]++)?\$"
_COMMENT_MARK = re.compile(r"/\*|\*/")
_POSITIONAL = re.compile(r"\?|[?$][0-9]{1,9}")


class Syntax(Struct, frozen=True, kw_only=True, eq=False):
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


class _Patterns(Struct, frozen=True):
    token: re.Pattern[str]
    """Captures a token, or nothing where it matches a comment."""
    gap_and_token: str
    """Most SQL never needs its gaps, so this is compiled when first used."""
    opener: re.Pattern[str] | None
    """Begins a comment or string whose end no regular expression finds."""
    unclosed: re.Pattern[str]
    placeholder: re.Pattern[str]


class Tokens(Struct, dict=True):
    sql: str
    texts: list[str]
    words: list[str]
    """The same in capitals. Strings and quoted names keep their quotes, so none passes for a keyword."""
    statements: list[range]
    """What lies between semicolons, which may be nothing."""
    placeholders: dict[int, int | None]
    """By its place, the number of the value that each binds. None for one that has a name."""
    unclosed: bool
    """The last token is a quote or comment that never ends."""
    _patterns: _Patterns

    @cached_property
    def gaps(self) -> list[str]:
        """The spaces and comments before each token, and after the last."""
        sql, patterns = self.sql, self._patterns
        if patterns.opener and patterns.opener.search(sql):
            return _split_in_steps(sql, patterns.gap_and_token, patterns.opener)[0]
        return re.split(patterns.gap_and_token, sql)[1::3][: len(self.texts) + 1]

    def ends(self) -> list[int]:
        """Where in the SQL each gap ends, and then the token after it."""
        return list(accumulate(map(len, [self.gaps[0], *self.pieces(range(len(self.texts)))])))

    def pieces(self, span: range) -> list[str]:
        """Each of these tokens, and then the gap after it."""
        texts, gaps = self.texts[span.start : span.stop], self.gaps[span.start + 1 : span.stop + 1]
        return list(chain.from_iterable(zip(texts, gaps, strict=True)))


def tokenize(sql: str, syntax: Syntax) -> Tokens:
    patterns = _patterns(syntax)
    if patterns.opener and patterns.opener.search(sql):
        _, texts, unclosed = _split_in_steps(sql, patterns.gap_and_token, patterns.opener)
    else:
        texts, unclosed = list(filter(None, patterns.token.findall(sql))), False
    unclosed = unclosed or bool(texts and patterns.unclosed.match(texts[-1]))
    words = list(map(str.upper, texts))
    statements, start = [], 0
    for _ in range(words.count(";") if ";" in sql else 0):
        statements.append(range(start, end := words.index(";", start)))
        start = end + 1
    statements.append(range(start, len(words)))
    placeholders = dict(_numbered(words, patterns.placeholder)) if patterns.placeholder.search(sql) else {}
    return Tokens(sql, texts, words, statements, placeholders, unclosed, patterns)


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
    if syntax.dollar_quotes:
        openers.append(_DOLLAR_TAG)
    enclosed = "|".join([*strings, *names, *openers])
    never_ends = rf"[{re.escape(syntax.string_quotes + syntax.name_quotes)}]|/\*"
    letter = f"[^{_ASCII_PUNCTUATION}{spaces}]"
    # A kind that begins with one fixed character, or one of a set, is ruled out fastest.
    kinds = [
        *(["[eE]" + _enclosed("'", backslashes=True)] if syntax.escape_strings else []),
        rf"[A-Za-z_]{letter}*+|[,()]|\.(?![0-9])|[0-9][0-9]*+(?=[ ,)]|\Z)|'[^'\\]*+'(?!')",  # The commonest.
        enclosed,
        syntax.placeholder,
        *map(re.escape, sorted((*_OPERATORS, *syntax.operators), key=len, reverse=True)),
        rf"[-+*=<>;]|(?:{never_ends}).*|{_NUMBER}|{letter}+|[^{spaces}]",
    ]
    token, comment = "|".join(kinds), "|".join(syntax.comments)
    return _Patterns(
        re.compile(f"(?s)(?:{comment}|({token}))[{spaces}]*+"),
        rf"(?s)([{spaces}]*+(?>(?:(?:{comment})[{spaces}]*+)*))({token}|\Z)",
        re.compile("|".join(openers)) if openers else None,
        re.compile(f"(?s)(?={never_ends})(?!{enclosed})"),
        re.compile(syntax.placeholder),
    )


def _enclosed(mark: str, backslashes: bool) -> str:
    # Atomic groups, since Python 3.11.2 can lose its place in a possessive repeat of a group.
    if mark == "[":
        return r"\[[^\]]*+\]"
    if backslashes:
        return rf"{mark}(?>(?:[^{mark}\\]++|\\.|{mark}{mark})*){mark}"
    return f"{mark}(?>(?:[^{mark}]++|{mark}{mark})*){mark}"


def _split_in_steps(sql: str, pattern: str, opener: re.Pattern[str]) -> tuple[list[str], list[str], bool]:
    """The gaps, the tokens, and whether the last is something that `opener` begins and nothing ends."""
    gaps: list[str] = []
    texts: list[str] = []
    gap_start = at = 0
    unclosed, gap_and_token = False, re.compile(pattern)
    while texts[-1:] != [""] and (match := gap_and_token.match(sql, at)):
        start, at = match.span(2)
        if opener.fullmatch(match[2]):
            end = _end_of(match[2], sql, at)
            at, unclosed = end or len(sql), end is None
            if end and match[2] == "/*":
                continue
        gaps.append(sql[gap_start:start])
        texts.append(sql[start:at])
        gap_start = at
    return gaps, texts[:-1], unclosed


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
