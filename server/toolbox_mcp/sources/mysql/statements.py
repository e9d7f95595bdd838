"""The allow-list for read-only sources, and what else a statement's tokens tell.

sqlglot supplies only the tokens: its grammar rejects reads that the server accepts. The server's own parser
has the last word, when `session` checks that a prepared read returns columns.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

from toolbox_mcp.sources.sql.analysis import Statement
from toolbox_mcp.sources.sql.dialect import Dialect, ListSupport
from toolbox_mcp.sources.sql.errors import StatementError
from toolbox_mcp.sources.sql.plan import ExecutionPlan
from toolbox_mcp.sources.sql.tables import table_finder

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token
    from sqlglot.tokens import Tokenizer

# Tokenizing takes up to 5 microseconds a character.
MAX_LENGTH = 64 * 1024

QUERIES = {"SELECT", "WITH", "TABLE", "VALUES", "("}
REPORTS = {"SHOW", "EXPLAIN", "DESCRIBE", "DESC"}
ROW_WRITES = {"INSERT", "REPLACE", "UPDATE", "DELETE"}
TRANSACTIONAL = {*QUERIES, *ROW_WRITES, "DO", "LOAD"}
_DDL = {"CREATE", "ALTER", "RENAME", "TRUNCATE", "DROP", "GRANT", "REVOKE"}

_REFUSED_WORDS = {"INTO", "OUTFILE", "DUMPFILE"}
_REFUSED_PHRASES = ("FOR UPDATE", "FOR SHARE", "LOCK IN SHARE MODE", "NEXT VALUE FOR")
_REFUSED_FUNCTION = re.compile(
    r"LOAD_FILE|GET_LOCK|NEXTVAL|SETVAL|SYS_EXEC|SYS_EVAL"
    r"|(SERVICE_GET|GROUP_REPLICATION|ASYNCHRONOUS_CONNECTION|AUDIT_LOG|KEYRING|VERSION_TOKENS|SPIDER)_\w+"
)
_SKIPPED = re.compile(
    r"""(?> [ \t-\r]
          | (?: \# | --(?=[\x01- ]|\Z) ) [^\n]*
          | /\*(?![!+]|M!) .*? \*/    # The server runs what is in /*! */ and /*M! */.
          | /\*\+ (?: [^'"`*] | (['"`]) [\w ,=.]* \1 )* \*/    # In a hint, quotes can hide its end.
        )*""",
    re.DOTALL | re.VERBOSE,
)
_DATA = "''"
_NAME = re.compile(r"[\w$\x80-\uffff]++")
_QUOTED_NAME = re.compile(r"`((?:[^`]|``)++)`")
_CALLED = re.compile(rf"(?<![\w$\x80-\uffff])({_NAME.pattern})\s*+\(")


@dataclass(frozen=True, slots=True)
class MysqlStatement(Statement):
    keyword: str = ""
    """The first word; empty when it is not known."""
    several: bool = False
    """It may hold more than one statement."""
    atomic: bool = False
    """It is DDL that changes nothing if it fails."""
    kinds: tuple[str, ...] = ()
    """For each statement that may write: how its rows are counted."""
    targets: frozenset[str] = frozenset()
    """Names among which are those of the tables that it writes."""


def parsed(plan: ExecutionPlan) -> MysqlStatement:
    """Our own statements are never parsed."""
    return plan.analysis if isinstance(plan.analysis, MysqlStatement) else MysqlStatement()


def inspect(sql: str) -> MysqlStatement:
    from sqlglot.errors import TokenError

    if "\0" in sql or (not sql.isascii() and re.search("[\ud800-\udfff]", sql)):
        raise StatementError("the SQL holds a NUL character or half of a surrogate pair")
    if len(sql) > MAX_LENGTH:
        return _not_understood(sql, f"it is longer than the {MAX_LENGTH} characters that can be checked")
    try:
        scanned = _tokenizer()(dialect="mysql").tokenize(sql)
    except TokenError:
        return _not_understood(sql, "it has an unclosed quote or comment")
    tokens = [token for token in scanned if token.token_type.name != "HINT"]
    if _hides_code(sql, tokens):
        return _not_understood(
            sql, "it has a comment or space that the server may read as code, such as /*! */"
        )
    words = [_word(token) for token in tokens]
    while words[-1:] == [";"]:
        words.pop()
    if not words:
        raise StatementError("there is no statement in the SQL")
    keyword, several = words[0], ";" in words
    statement = MysqlStatement(
        placeholders=words.count("?"),
        refusal="it holds more than one statement" if several else _refusal(words, tokens),
        # A reset undoes what these can do to a session, but not USE or SET ROLE.
        changes_session=several or keyword not in QUERIES | REPORTS | ROW_WRITES,
        keyword=keyword,
        several=several,
        atomic=not several and _is_atomic_ddl(words),
    )
    return _with_writes(statement, sql, words, tokens) if statement.refusal else statement


def _with_writes(
    statement: MysqlStatement, sql: str, words: Sequence[str], tokens: Sequence["Token"]
) -> MysqlStatement:
    """Adds what must be known to count its rows, or to roll it back."""
    ends = [at for at, word in enumerate([*words, ";"]) if word == ";"]
    kinds, targets = [], set()
    uncountable = irreversible = None
    for before, end in pairwise([-1, *ends]):
        own, scanned = words[before + 1 : end], tokens[before + 1 : end]
        first = own[0][:40] if own else "an empty statement"
        kinds.append(kind := _kind(own) if first in ROW_WRITES else "SELECT")
        if first not in {*QUERIES, *ROW_WRITES, "DO"}:
            irreversible = irreversible or f"it contains {first}"
            continue
        if kind == "SELECT":
            uncountable = uncountable or ("it contains DO" if first == "DO" else _refusal(own, scanned))
        elif kind == "REPLACE" and "RETURNING" in own:
            uncountable = "with RETURNING the server does not say how many rows REPLACE deletes"
        head = scanned[: _end_of_targets(own)] if first in ROW_WRITES else scanned
        targets |= {token.text for token in head} | names_in(sql[head[0].start : head[-1].end + 1])
    functions = {token.text for token, following in pairwise(tokens) if following.text == "("}
    lasting = (name for name in map(str.upper, functions) if name not in ("NEXTVAL", "GET_LOCK", "LOAD_FILE"))
    if name := next(filter(_REFUSED_FUNCTION.fullmatch, lasting), None):
        irreversible = f"it calls {name}()"
    if "OUTFILE" in words or "DUMPFILE" in words:
        irreversible = "it writes a file"
    return replace(
        statement,
        functions=tuple(functions | set(_CALLED.findall(sql))),
        uncountable=irreversible or uncountable,
        irreversible=irreversible,
        autocommits=statement.several or statement.keyword not in TRANSACTIONAL,
        kinds=tuple(kinds),
        targets=frozenset(targets),
    )


def _kind(words: Sequence[str]) -> str:
    if words[0] != "INSERT" or " ON DUPLICATE KEY UPDATE " not in " ".join(words):
        return words[0]
    return "UPSERT IGNORE" if "IGNORE" in words[:3] else "UPSERT"


def _end_of_targets(words: Sequence[str]) -> int:
    depth = 0
    for at, word in enumerate(words):
        ends = word in ("SET", "WHERE", "SELECT", "VALUES") and words[at - 1] not in (".", "@")
        if not depth and (ends or (word == "(" and words[0] in ("INSERT", "REPLACE"))):
            return at
        depth += (word == "(") - (word == ")")
    return len(words)


def names_in(sql: str) -> set[str]:
    """Whatever may be a name, in strings and comments too."""
    return {*_NAME.findall(sql), *(name.replace("``", "`") for name in _QUOTED_NAME.findall(sql))}


def _not_understood(sql: str, reason: str) -> MysqlStatement:
    first = re.match(r"\s*([A-Za-z]+)\s", sql[:200])
    keyword = first[1].upper() if first else ""
    return MysqlStatement(
        refusal=reason,
        changes_session=True,
        uncountable=reason,
        irreversible=reason,
        autocommits=True,
        keyword=keyword,
        several=True,
    )


def _is_atomic_ddl(words: Sequence[str]) -> bool:
    """MariaDB works through a list of tables or accounts one by one, and OR REPLACE drops first."""
    of_accounts = words[0] in ("GRANT", "REVOKE") or words[1:2] in (["USER"], ["ROLE"])
    listed = "," in words and (of_accounts or words[0] == "DROP")
    return words[0] in _DDL and not listed and words[1:3] != ["OR", "REPLACE"]


@cache
def _tokenizer() -> "type[Tokenizer]":
    from sqlglot.dialects.mysql import MySQL

    class Complete(MySQL.Tokenizer):
        COMMANDS: ClassVar = set()  # Otherwise all that follows SHOW becomes one string.

    return Complete


def _word(token: "Token") -> str:
    kind = token.token_type.name
    return _DATA if kind == "IDENTIFIER" or kind.endswith("STRING") else token.text.upper()


def _hides_code(sql: str, tokens: Sequence["Token"]) -> bool:
    """Whether sqlglot skipped anything that the server would not, such as a Jinja comment."""
    spans = [(-1, -1), *((token.start, token.end) for token in tokens), (len(sql), 0)]
    return not all(_SKIPPED.fullmatch(sql[end + 1 : start]) for (_, end), (start, _) in pairwise(spans))


def _refusal(words: Sequence[str], tokens: Sequence["Token"]) -> str | None:
    if words[0] not in QUERIES | REPORTS:
        return f"it begins with {words[0][:40]}, and only SELECT, SHOW, DESCRIBE and EXPLAIN are allowed"
    if "[" in words:
        return "it contains [, which quotes a name under MariaDB's MSSQL mode; use backticks"
    for index, (word, following) in enumerate(pairwise([*words, ""])):
        # INSERT() and REPLACE() are string functions, and t.update is a column.
        writes = words[0] == "WITH" and word in ROW_WRITES and words[index - 1] == ")" and following != "("
        if writes or (word in _REFUSED_WORDS and words[index - 1] != "."):
            return f"it contains {word}"
        if following == "(" and _REFUSED_FUNCTION.fullmatch(name := tokens[index].text.upper()):
            return f"it calls {name}()"
    text = f" {' '.join(words)} "
    return next((f"it contains {phrase}" for phrase in _REFUSED_PHRASES if f" {phrase} " in text), None)


_LISTS = ListSupport(
    "mysql",
    "column IN (SELECT item FROM JSON_TABLE(?, '$[*]' COLUMNS (item {element} PATH '$')) AS list); "
    "to compare it whole with JSON, write JSON_EXTRACT(?, '$')",
    # MariaDB's JSON is text with this collation. MySQL's own type never equals a bound text.
    "SELECT table_name AS name FROM information_schema.columns WHERE table_schema = DATABASE() "
    "AND column_name = ? AND data_type = 'longtext' AND collation_name = 'utf8mb4_bin'",
    # Only MariaDB has these. JSON_EXTRACT gives it text with spaces, and gives MySQL its own type.
    ("JSON_COMPACT", "JSON_QUERY"),
)
# The server runs what is in /*! */.
_TABLES = table_finder(
    r"(?:#|--(?=[\x01- ]|\Z))[^\n]*|/\*M?![0-9]*|\*/(?!\*)|/\*.*?(?:\*/|\Z)",
    r"""'(?:[^'\\]|\\.|'')*+'?|"(?:[^"\\]|\\.|"")*+"?|`(?:[^`]|``)*+`?""",
)
DIALECT = Dialect(inspect, "?", ("backticks",), _TABLES, slow_above=1024, lists=_LISTS)
