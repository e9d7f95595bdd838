"""Judging a statement by its parse tree.

The tree is searched as JSON text, which is several times faster than walking it. A literal or a name cannot
pass for a node there, because the quotes in it are escaped.
"""

import json
import re
from dataclasses import replace
from functools import lru_cache

from toolbox_mcp.sources.postgres.functions import ESCAPING, WRITING
from toolbox_mcp.sources.postgres.parser import MAX_BYTES, parse, too_costly
from toolbox_mcp.sources.postgres.placeholders import RECIPE, untyped_placeholder
from toolbox_mcp.sources.postgres.tables import named_tables
from toolbox_mcp.sources.sql.analysis import Statement
from toolbox_mcp.sources.sql.dialect import Dialect, ListSupport
from toolbox_mcp.sources.sql.errors import StatementError

_READS = {"Select", "Explain", "VariableShow"}
_ROW_CHANGES = {"Insert", "Update", "Delete", "Merge"}
_KEYWORDS = {"VariableSet": "SET", "Transaction": "transaction control", "Create": "CREATE TABLE"}

# Each alternative begins with a quote, which lets the search skip ahead.
_FACTS = re.compile(
    r""" "(?:
      ([A-Z]\w*)Stmt":\{
    | ParamRef":\{"number":(\d+)
    | (intoClause|lockingClause)":
    # Any name but the first of a column reference may be a function: `(1).f` and `t.f` call f.
    | (?<!"fields":\[\{")String":\{"sval":"(\w+)"
    )""",
    re.VERBOSE | re.ASCII,
)
_CALLED = re.compile(r'"funcname":\[(?:\{"String":\{"sval":("(?:[^"\\]++|\\.)*+")\}\},?)+\]')
# No version of PostgreSQL would take these: no known command, a placeholder out of place, an open quote.
_WRONG_EVERYWHERE = re.compile(r'^unterminated|near "\$\d+", at|, at character 1 \(')
_SESSION_ONLY = re.compile(r"set_config|setseed|set_limit|pg_\w*advisory\w+")
_LARGE_OBJECTS = re.compile(r"lo_(creat|from|put|truncate|unlink)\w*|lowrite")
_RUNS_CODE = re.compile(r"\s{0,1000}(do|call)\b", re.IGNORECASE)

# Code, libraries, the random seed and links to other servers. A false match costs only a connection.
_BEYOND_RESET = re.compile(
    r'\b(do|call|load|execute|seed|setseed)\b|dblink|_to_xml|set_config|u&"', re.IGNORECASE
)
# Once a custom setting such as app.tenant has been named, a reset leaves it empty, and not unset.
_SETS = re.compile(r"\b(re)?set\b", re.IGNORECASE)


def inspect(sql: str) -> Statement:
    try:
        encoded = sql.encode()
    except UnicodeEncodeError:
        raise StatementError("the statement is not valid Unicode") from None
    if b"\0" in encoded:
        raise StatementError("the statement holds a NUL character")
    if reason := too_costly(encoded):
        return _not_understood(sql, reason)
    try:
        tree = parse(encoded)
    except StatementError as error:
        if _WRONG_EVERYWHERE.search(str(error)):
            raise
        return _not_understood(sql, "it cannot be parsed", str(error))
    if (count := tree.count('{"stmt":')) != 1:
        raise StatementError(f"expected one statement, but found {count}")
    statement = _judge(tree)
    if statement.placeholders and (name := untyped_placeholder(tree)):
        raise StatementError(f"PostgreSQL cannot tell the type of {name}; {RECIPE.format(name)}")
    if not statement.refusal:
        return statement
    irreversible = _irreversible(sql, tree, statement)
    uncountable = _uncountable(tree, statement) or irreversible
    autocommits = may_commit(sql, statement)
    return replace(statement, uncountable=uncountable, irreversible=irreversible, autocommits=autocommits)


def _not_understood(sql: str, reason: str, syntax_error: str | None = None) -> Statement:
    statement = Statement(None, reason, True, syntax_error, uncountable=reason, irreversible=reason)
    return replace(statement, autocommits=may_commit(sql, statement))


def _judge(tree: str) -> Statement:
    placeholders = 0
    write = escape = None
    for kind, number, clause, name in _FACTS.findall(tree):
        if name:
            escapes, writes = _judge_function(name)
            escape, write = escape or escapes, write or writes
        elif number:
            placeholders = max(placeholders, int(number))
        elif clause == "lockingClause":
            write = write or "it locks rows"
        elif clause:
            escape = escape or "SELECT INTO creates a table"
        elif kind in _ROW_CHANGES:
            write = write or f"it contains {kind.upper()}"
        elif kind == "Copy" and '"filename":' not in tree:
            raise StatementError("COPY cannot use STDIN or STDOUT here; use SELECT or INSERT")
        elif kind not in _READS:
            words = _KEYWORDS.get(kind) or re.sub(r"\B(?=[A-Z])", " ", kind).upper()
            # Here $1 may be a placeholder, or an argument of what is being defined. The server will know.
            functions = _functions(tree) if kind == "Call" else ()
            return Statement(None, f"it contains {words}", True, command=kind, functions=functions)
    return Statement(placeholders, escape or write, escape is not None, functions=_functions(tree))


def _irreversible(sql: str, tree: str, statement: Statement) -> str | None:
    if statement.command == "Transaction" or may_commit(sql, statement):
        return "it may end a transaction"
    if '"CopyStmt":{' in tree and '"is_from":true' not in tree:
        return "it writes a file"
    names = (name for *_, name in _FACTS.findall(tree) if name)
    lasting = (name for name in names if name == "setval" or _judge_function(name)[0])
    return next((f"it calls {name}()" for name in lasting if not _SESSION_ONLY.fullmatch(name)), None)


def _uncountable(tree: str, statement: Statement) -> str | None:
    """The server reports the rows of the outermost statement alone."""
    facts = _FACTS.findall(tree)
    outermost, *inner = (kind for kind, *_ in facts if kind)
    if outermost == "Explain" and '"defname":"analyze"' not in tree and not statement.changes_session:
        return None
    if statement.command:
        return statement.refusal
    if _ROW_CHANGES.intersection(inner):
        return f"it has a write inside {'EXPLAIN ANALYZE' if outermost == 'Explain' else 'a WITH'}"
    if outermost not in _ROW_CHANGES:
        return statement.refusal
    return next((f"it calls {name}()" for *_, name in facts if _LARGE_OBJECTS.fullmatch(name)), None)


def _functions(tree: str) -> tuple[str, ...]:
    return tuple(map(json.loads, dict.fromkeys(_CALLED.findall(tree))))


@lru_cache(maxsize=1024)
def _judge_function(name: str) -> tuple[str | None, str | None]:
    reason = f"it calls {name}()"
    return (reason if ESCAPING.fullmatch(name) else None, reason if WRITING.fullmatch(name) else None)


def outlives_reset(sql: str) -> bool:
    """Whether a statement that changes its session may do so in a way that only a new connection undoes."""
    return bool(len(sql) > MAX_BYTES or _BEYOND_RESET.search(sql) or ("." in sql and _SETS.search(sql)))


def may_commit(sql: str, statement: Statement) -> bool:
    """Whether it is code that may end transactions. The system catalog tells that of a parsed CALL."""
    if statement.command != "Do" and (statement.command or not _RUNS_CODE.match(sql)):
        return False
    text = sql.lower()
    return "commit" in text or "rollback" in text or "call" in text


def controls_transaction(sql: str, statement: Statement) -> bool:
    """BEGIN and its like, and LOCK, which would end with the call. COMMIT PREPARED is complete in itself."""
    if statement.command == "Lock":
        return True
    return statement.command == "Transaction" and "prepared" not in sql.lower().split()


_LISTS = ListSupport("postgres", "column = ANY($1), or column <> ALL($1)")
DIALECT = Dialect(
    inspect, "$1", ("double-quotes", "single-quotes"), named_tables, slow_above=4096, lists=_LISTS
)
