"""How the SQL of one engine differs from that of the others. Each fills in this table in its `dialect.py`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from toolbox_mcp.sources.sql.analysis import Analysis, Kind, Tables
from toolbox_mcp.sources.sql.lexer import Syntax, Tokens, quoted, tokenize
from toolbox_mcp.sources.sql.lists import ListSupport, find_list_uses
from toolbox_mcp.sources.sql.tables import find_tables

MOST_TOKENIZED = 256 * 1024
_LONGEST_WITH_LISTS = 64 * 1024
_SURROGATE = re.compile("[\ud800-\udfff]")


class TransactionSupport(NamedTuple):
    """What steps and the journal need to know, of an engine that has them."""

    now: str = ""
    """SQL for the database's own time, in milliseconds since 1970."""
    duplicate: str = ""
    """The code of an error about a unique key."""
    conflicts: Collection[str] = ()
    """The codes of errors that end a transaction for another one's sake, so that it can be tried again."""
    long_text: str = "text"
    table_options: str = ""


class Estimate(NamedTuple):
    cost: float
    costliest: str
    """The step that adds most to it."""


class Planner(NamedTuple):
    explain: str
    """Put before a statement, it gives the rows to `read`."""
    read: Callable[[Sequence[Mapping[str, Any]]], Estimate]
    runs_subqueries: bool = False
    """Explaining a query runs those of its derived tables that give one row."""


class Dialect(Struct, frozen=True, kw_only=True, eq=False):
    name: str
    """As in the types of its source and tools."""
    title: str
    syntax: Syntax
    kinds: Mapping[str, Kind]
    """By a statement's first word, or by the parser's name for it."""
    placeholder: str
    """How a bound value is written, for messages: `$1` or `?`."""
    numbered_placeholder: str
    """With `{}` for the number. Where there is none, each use binds a value of its own."""
    infers_types: bool = False
    """A placeholder takes its type from the SQL around it, and not from its value."""
    escapes: Collection[str]
    """The values of a parameter's `escape` that make a string harmless."""
    literal: Callable[[str], str] = quoted
    """Text as a string that reads the same under any settings of the session."""
    folds_case: bool = False
    """A name with capitals needs quotes."""
    charset_introducers: bool = False
    """A bare name that begins with _ may be read as the character set of a string, as _binary is."""
    reserved_words: frozenset[str] | str
    """Those that cannot be a bare name, in lower case. Or a query for them, as each version has others."""
    tables_after_in: bool = False
    """`x IN name` reads a table."""
    as_text: str = "{}"
    """A value of any type, in a form that `length` and `substr` take."""
    default_schema: str
    """Empty where a schema is a database, so that the source names the default."""
    one_call: str = "send it in one call with the statements that need it, separated by semicolons"
    """How to use a setting or a temporary table within one call, for messages."""
    lists: ListSupport
    planner: Planner | None = None
    """None if the engine gives no estimates."""
    transaction_support: TransactionSupport = TransactionSupport()
    analyzer: Callable[["Dialect", str, Collection[int], bool], Analysis]

    def analyze(self, sql: str, *, lists: Collection[int] = (), tables: bool = True) -> Analysis:
        """Takes any text. `lists` are the numbers of the placeholders that bind one.

        Finding the tables can cost as much as all the rest, so a call with no use for them does without.
        """
        if "\0" in sql or (not sql.isascii() and _SURROGATE.search(sql)):
            return Analysis.invalid("the SQL holds a NUL character or half of a surrogate pair")
        if lists and len(sql) > _LONGEST_WITH_LISTS:
            return Analysis.invalid(
                f"a statement that binds a list can have at most {_LONGEST_WITH_LISTS} characters"
            )
        return self.analyzer(self, sql, lists, tables or bool(lists))

    def discarding(self, effect: str | None) -> str | None:
        """The refusal of SQL that has this effect on its session."""
        return effect and (
            f"each call has a fresh session, so the next call would not find {effect}; {self.one_call}"
        )

    def quote(self, *names: str) -> str:
        """A name, or a dotted one."""
        return ".".join(quoted(name, self.syntax.name_quotes[0]) for name in names)

    def verb_of(self, words: Sequence[str]) -> str:
        """The word that tells a statement's kind: the first, or the first after a WITH clause."""
        if words[0] == "WITH":
            depth = 0
            for at, word in enumerate(words):
                if word in ("(", ")"):
                    if not depth and words[at - 1] == ")":
                        break  # A query in brackets.
                    depth += 1 if word == "(" else -1
                elif not depth and word in self.kinds and words[at - 1] == ")" and at:
                    return word
        return words[0]


def analyze_tokens(
    judge: Callable[[Dialect, str, Tokens], Analysis],
    dialect: Dialect,
    sql: str,
    lists: Collection[int],
    tables: bool,
) -> Analysis:
    """The analyzer of an engine that lends us no parser."""
    if len(sql) > MOST_TOKENIZED:
        return Analysis.invalid(f"the SQL is longer than the limit of {MOST_TOKENIZED} characters")
    tokens = tokenize(sql, dialect.syntax)
    if None in tokens.placeholders.values():
        name = next(tokens.texts[at] for at, number in tokens.placeholders.items() if number is None)
        analysis = Analysis.invalid(f"{name} is a named placeholder; values bind in order, to ? or $1")
    else:
        analysis = judge(dialect, sql, tokens)
    if analysis.several and dialect.numbered_placeholder != "?" and _restarts_unevenly(tokens):
        first, second = map(dialect.numbered_placeholder.format, (1, 2))
        return Analysis.invalid(
            "each statement counts its ? from the first parameter again, so a value would land in the wrong "
            f"place; number the placeholders, as {first}, {second} and so on"
        )
    bound = frozenset(filter(None, tokens.placeholders.values()))
    return replace(
        analysis,
        bound=None if analysis.placeholders is None else bound,
        tables=find_tables(tokens, dialect.tables_after_in) if tables else Tables(),
        list_uses=find_list_uses(tokens, lists, dialect.syntax, dialect.lists) if lists else (),
    )


def _restarts_unevenly(tokens: Tokens) -> bool:
    """A script may bind all its values again in each statement. With a bare ?, anything else is a guess."""
    numbers = tokens.placeholders
    highest = max(filter(None, numbers.values()), default=0)
    for span in tokens.statements if numbers else ():
        places = [at for at in span if at in numbers]
        if any(tokens.texts[at] == "?" for at in places) and highest not in map(numbers.get, places):
            return True
    return False
