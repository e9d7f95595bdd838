"""The allow-list for read-only sources, and what else a statement's tokens tell.

The server's own parser has the last word, when the driver checks that a prepared read returns columns.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from toolbox_mcp.sources.sql.analysis import Analysis, Kind, Mentions
from toolbox_mcp.sources.sql.dialect import MOST_TOKENIZED, Dialect, analyze_tokens
from toolbox_mcp.sources.sql.lexer import Tokens, places_of, unquoted
from toolbox_mcp.sources.sql.session import earlier_call, unused_effect

MAX_LENGTH = 64 * 1024

QUERIES = {"SELECT", "WITH", "TABLE", "VALUES", "("}
REPORTS = {"SHOW", "EXPLAIN", "DESCRIBE", "DESC"}
ROW_WRITES = {"INSERT", "REPLACE", "UPDATE", "DELETE"}
_REVERSIBLE = {*QUERIES, *ROW_WRITES, "DO"}
TRANSACTIONAL = {*_REVERSIBLE, "LOAD"}
_DDL = {"CREATE", "ALTER", "RENAME", "TRUNCATE", "DROP", "GRANT", "REVOKE"}
_MAY_CHANGE_SESSION = (Kind.CALL, Kind.OTHER)
_OF_THE_SESSION = {"SET", "USE", "LOCK", "UNLOCK", "PREPARE", "HANDLER"}
_SETS_MORE = {"GLOBAL", "PERSIST", "PERSIST_ONLY", "PASSWORD", "DEFAULT", "STATEMENT", "RESOURCE"}

_ABOUT_THE_LAST = {"LAST_INSERT_ID", "ROW_COUNT", "FOUND_ROWS"}
_NOTHING_TO_UNDO = "each call is a transaction of its own, so {} cannot undo what another call has stored"

_REFUSED_WORDS = {"INTO", "OUTFILE", "DUMPFILE"}
_REFUSED_PHRASES = ("FOR UPDATE", "FOR SHARE", "LOCK IN SHARE MODE", "NEXT VALUE FOR")
_SUSPECT = {*_REFUSED_WORDS, *ROW_WRITES, "FOR", "LOCK", "NEXT", "["}
_REFUSED_FUNCTION = re.compile(
    r"LOAD_FILE|GET_LOCK|NEXTVAL|SETVAL|SYS_EXEC|SYS_EVAL"
    r"|(SERVICE_GET|GROUP_REPLICATION|ASYNCHRONOUS_CONNECTION|AUDIT_LOG|KEYRING|VERSION_TOKENS|SPIDER)_\w+"
)
_SKIPPED = re.compile(
    r"""(?> [ \t-\r]
          | (?: \# | --(?=[\x01- \x7f]|\Z) ) [^\n]*
          | /\*(?![!+]|M!) .*? \*/    # The server runs what is in /*! */ and /*M! */.
          | /\*\+ (?: [^'"`*] | (['"`]) [\w ,=.]* \1 )* \*/    # In a hint, quotes can hide its end.
        )*""",
    re.DOTALL | re.VERBOSE,
)
_SPACE_IN_WORD = re.compile(r"""(?!['"`])\S*+\s""")
# MySQL drops a number whose exponent has no digits, so LOAD_FILE 1.e('...') is a call.
_EMPTY_EXPONENT = re.compile(r"\.[0-9]*[eE](?![-+]?[0-9])")
_DROPPED_NUMBER = re.compile(f"(?=[0-9.]).*{_EMPTY_EXPONENT.pattern}")
_NAME = re.compile(r"[\w$\x80-\uffff]++")
# These are tried at every mark: sql_mode decides which marks quote, and one in a comment has no partner.
_QUOTED = r"""`(?:[^`]|``){1,64}+`|"(?:[^"]|""){1,64}+"|\[(?:[^]]|]]){1,64}+]"""
_QUOTED_NAME = re.compile(f"(?=({_QUOTED}))")
_CALLED = re.compile(rf"(?=((?<![\w$\x80-\uffff]){_NAME.pattern}|{_QUOTED})\s*+\()")
_TOO_LONG = f"it is longer than the {MAX_LENGTH} characters that can be checked"


def analyze(dialect: Dialect, sql: str, lists: Collection[int], tables: bool) -> Analysis:
    if len(sql) > (MOST_TOKENIZED if tables else MAX_LENGTH):
        analysis = _unreadable(sql, _TOO_LONG)
    else:
        analysis = analyze_tokens(_judge, dialect, sql, lists, tables)
    text = sql.lower()
    if "tx_read_only" in text or "transaction_read_only" in text:
        analysis = replace(analysis, asks_if_read_only=True)
    return replace(analysis, ambiguous_quotes=True) if "\\'" in sql or '\\"' in sql else analysis


def names_in(sql: str) -> set[str]:
    """Whatever may be a name, in strings and comments too."""
    return {*_NAME.findall(sql), *map(unquoted, _QUOTED_NAME.findall(sql))}


def mentions_in(tokens: Tokens) -> Mentions:
    """Of a write. Only a limit on its rows needs them, so they are no part of its analysis."""
    targets = set[str]()
    for span in filter(None, tokens.statements):
        words = tokens.words[span.start : span.stop]
        if words[0] in _REVERSIBLE:
            head = tokens.pieces(span[: _end_of_targets(words)] if words[0] in ROW_WRITES else span)
            targets |= {*map(unquoted, head[::2]), *names_in("".join(head))}
    routines = {*_before_brackets(tokens.texts), *map(unquoted, _CALLED.findall(tokens.sql))}
    return Mentions(routines, targets=targets)


def _judge(dialect: Dialect, sql: str, tokens: Tokens) -> Analysis:
    statements = [tokens.words[span.start : span.stop] for span in tokens.statements]
    discarded = dialect.discarding(unused_effect(filter(None, statements), _session_effect))
    if reason := _why_unreadable(sql, tokens):
        return replace(_unreadable(sql, reason), discarded=discarded)
    while statements and not statements[-1]:
        statements.pop()
    if not statements:
        return Analysis.invalid("there is no statement in the SQL")
    keyword, several = tokens.words[0], len(statements) > 1
    if keyword in ("ROLLBACK", "SAVEPOINT") and not several:
        discarded = _NOTHING_TO_UNDO.format(keyword)
    elif statements[0]:
        discarded = discarded or earlier_call(statements[0], _ABOUT_THE_LAST)
    kind = dialect.kinds.get(dialect.verb_of(tokens.words), Kind.OTHER)
    analysis = Analysis(
        kind=kind,
        keyword=keyword,
        several=several,
        placeholders=len(tokens.placeholders),
        writes="it holds more than one statement" if several else _why_no_read(statements[0]),
        # A reset undoes what the other kinds can do to a session, but not USE or SET ROLE.
        changes_session=several or kind in _MAY_CHANGE_SESSION,
        discarded=discarded,
        atomic=keyword in _DDL and not several and _is_atomic_ddl(statements[0]),
    )
    return _with_writes(analysis, tokens.words, statements) if analysis.writes else analysis


def _session_effect(words: Sequence[str]) -> str | None:
    first = words[0]
    if first == "SET":
        scope = next((word for word in words[1:4] if word != "@"), "")
        is_variable = words[1:3] == ["@", scope]
        return "what SET sets" if is_variable or scope not in _SETS_MORE else None
    if first == "HANDLER" and "READ" in words:
        return None
    if first in _OF_THE_SESSION or (first == "FLUSH" and words[-1] in ("LOCK", "EXPORT")):
        return f"what {first} does"
    if first not in QUERIES and first != "DO":
        return None
    if "GET_LOCK" in words and "RELEASE_LOCK" not in words and "FROM" not in words:
        return "the lock"
    if "@" not in words:
        return None
    # A query may count its rows in a variable, and then reads the variable too.
    places = places_of(words[:-1], {"@"})
    uses = Counter(words[at + 1] for at in places)
    for at in places:
        if words[at - 1] == "INTO" or (uses[words[at + 1]] == 1 and ":=" in words[at + 2 : at + 3]):
            return "the variable that it sets"
    return None


def _why_unreadable(sql: str, tokens: Tokens) -> str | None:
    if len(sql) > MAX_LENGTH:
        return _TOO_LONG
    if tokens.unclosed:
        return "it has an unclosed quote or comment"
    if _EMPTY_EXPONENT.search(sql) and any(map(_DROPPED_NUMBER.match, set(tokens.words))):
        return "it has a number whose exponent has no digits"
    # Whether a space beyond ASCII parts two words depends on the character set.
    odd_space = not sql.isascii() and any(map(_SPACE_IN_WORD.match, tokens.texts))
    if odd_space or (("/*" in sql or "*/" in sql) and not all(map(_SKIPPED.fullmatch, set(tokens.gaps)))):
        return "it has a comment or space that the server may read as code, such as /*! */"
    return None


def _unreadable(sql: str, reason: str) -> Analysis:
    first = re.match(r"\s*([A-Za-z]+)\s", sql[:200])
    keyword = first[1].upper() if first else ""
    return replace(Analysis.unreadable(reason), keyword=keyword, several=True, autocommits=True)


def _why_no_read(words: Sequence[str]) -> str | None:
    if words[0] not in QUERIES and words[0] not in REPORTS:
        return f"it begins with {words[0][:40]}, and only SELECT, SHOW, DESCRIBE and EXPLAIN are allowed"
    for at in () if _SUSPECT.isdisjoint(words) else places_of(words, _SUSPECT):
        before, word, text = words[at - 1], words[at], " ".join(words[at : at + 4]) + " "
        if word == "[":
            return "it contains [, which quotes a name under MariaDB's MSSQL mode; use backticks"
        # INSERT() and REPLACE() are string functions, and t.into is a column.
        is_function = text.startswith(("INSERT ( ", "REPLACE ( "))
        writes = words[0] == "WITH" and word in ROW_WRITES and before == ")" and not is_function
        if writes or (word in _REFUSED_WORDS and before != "."):
            return f"it contains {word}"
        for phrase in _REFUSED_PHRASES:
            if text.startswith(f"{phrase} "):
                return f"it contains {phrase}"
    return _refused_call(words)


def _before_brackets(texts: Sequence[str]) -> list[str]:
    return [unquoted(texts[at - 1]) for at in places_of(texts, {"("}) if at]


def _refused_call(words: Sequence[str], allowed: Collection[str] = ()) -> str | None:
    for name in _before_brackets(words) if "(" in words else ():
        if _REFUSED_FUNCTION.fullmatch(name) and name not in allowed:
            return f"it calls {name}()"
    return None


def _with_writes(analysis: Analysis, script: Sequence[str], statements: Sequence[Sequence[str]]) -> Analysis:
    """Adds what must be known to count its rows, or to roll it back."""
    row_counts = []
    uncountable = irreversible = None
    for words in statements:
        first = words[0][:40] if words else "an empty statement"
        row_counts.append(rule := _row_count(words) if first in ROW_WRITES else "SELECT")
        if first not in _REVERSIBLE:
            irreversible = irreversible or f"it contains {first}"
        elif rule == "SELECT":
            uncountable = uncountable or ("it contains DO" if first == "DO" else _why_no_read(words))
        elif rule == "REPLACE" and "RETURNING" in words:
            uncountable = "with RETURNING the server does not say how many rows REPLACE deletes"
    irreversible = _refused_call(script, ("NEXTVAL", "GET_LOCK", "LOAD_FILE")) or irreversible
    if "OUTFILE" in script or "DUMPFILE" in script:
        irreversible = "it writes a file"
    return replace(
        analysis,
        uncountable=irreversible or uncountable,
        irreversible=irreversible,
        row_counts=tuple(row_counts),
        autocommits=analysis.several or analysis.keyword not in TRANSACTIONAL,
    )


def _row_count(words: Sequence[str]) -> str:
    if words[0] != "INSERT" or "DUPLICATE" not in words:
        return words[0]
    phrases = (words[at - 1 : at + 3] for at in places_of(words, {"DUPLICATE"}))
    if ["ON", "DUPLICATE", "KEY", "UPDATE"] not in phrases:
        return "INSERT"
    return "UPSERT IGNORE" if "IGNORE" in words[:3] else "UPSERT"


def _end_of_targets(words: Sequence[str]) -> int:
    depth = 0
    for at, word in enumerate(words):
        ends = word in ("SET", "WHERE", "SELECT", "VALUES") and words[at - 1] not in (".", "@")
        if not depth and (ends or (word == "(" and words[0] in ("INSERT", "REPLACE"))):
            return at
        depth += (word == "(") - (word == ")")
    return len(words)


def _is_atomic_ddl(words: list[str]) -> bool:
    """MariaDB works through a list of tables or accounts one by one, and OR REPLACE drops first."""
    of_accounts = words[0] in ("GRANT", "REVOKE") or words[1:2] in (["USER"], ["ROLE"])
    listed = (of_accounts or words[0] == "DROP") and "," in words
    return not listed and words[1:3] != ["OR", "REPLACE"]
