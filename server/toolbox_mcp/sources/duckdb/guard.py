"""Decides what a statement may do, from DuckDB's own parse of it.

DuckDB's settings keep out the network, extensions and other folders, and a read-only file keeps out writes
to tables. They still let a statement write files where it may read them, and change what all calls share.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import duckdb

from toolbox_mcp.sources.sql.transaction import WriteLimits
from toolbox_mcp.sources.sql.worker import StatementFailed

_QUERIES = {"SELECT", "CALL", "PRAGMA", "EXPLAIN"}
_ROW_WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE_INTO"}
_OTHER_WRITES = {"CREATE", "ALTER", "DROP", "ANALYZE", "VACUUM", "TRANSACTION", "SET"}
_FILE_WRITES = {"COPY", "EXPORT"}
# A PIVOT makes a statement of any kind MULTI, and EXPLAIN ANALYZE runs one of any kind.
_QUERY_STARTS = {"select", "from", "with", "values", "table", "(", "pivot", "unpivot", "pivot_wider"}
_ROW_WRITE_WORDS = {"insert", "update", "delete", "merge", "truncate"}
_PRAGMAS = {
    *("collations", "database_list", "database_size", "functions", "metadata_info", "platform", "show"),
    *("show_databases", "show_tables", "show_tables_expanded", "storage_info", "table_info", "version"),
}
# These run SQL that is not judged here, take addresses in memory, or change what all calls share.
_DENIED_FUNCTIONS = re.compile(
    r"query|json_execute_serialized_sql|(python|arrow|pandas)_\w*(scan|function)\w*|arrow_scan\w*"
    r"|\w+_(external_resource(_type)?|grammar_extension)|(en|dis)able_(logging|profiling)"
)
_WORD = re.compile(rb'"(?:[^"]|"")*"|[\w\x80-\xff$]+|.', re.DOTALL)


@dataclass(frozen=True, slots=True)
class ClearedStep:
    """A statement that may run."""

    sql: str
    parsed: duckdb.Statement | str
    """What to run in place of `sql`, which saves parsing a query again."""
    kind: str
    keyword: str
    placeholders: tuple[str, ...]
    returns_rows: bool
    writes: bool
    writes_files: bool
    """No transaction undoes that."""
    uncountable: str | None
    """Why the rows that it changes cannot be counted."""

    @property
    def changes_rows(self) -> bool:
        return self.kind in _ROW_WRITES


def admit(
    cursor: duckdb.DuckDBPyConnection, sql: str, *, read_only: bool, confined: bool
) -> list[ClearedStep]:
    """The statements of `sql`. Raises StatementFailed if any of them is not allowed."""
    return [_admit(each, read_only, confined) for each in cursor.extract_statements(sql)]


def _admit(statement: duckdb.Statement, read_only: bool, confined: bool) -> ClearedStep:
    words = _words(statement.query)
    try:
        kind = statement.type.name
    except ValueError:  # The client has no name for the newest kinds.
        kind = ""
    for name, following in pairwise(words):
        if following == "(" and _DENIED_FUNCTIONS.fullmatch(name.strip('"')):
            raise _refusal(f"{name}() is not allowed")
    inner = _explained(words) if kind == "EXPLAIN" else words
    keyword = inner[0] if inner else ""
    if kind in ("MULTI", "EXPLAIN"):
        known = keyword in _QUERY_STARTS or keyword in _ROW_WRITE_WORDS or keyword == "create"
    elif kind == "PRAGMA":
        known = keyword == "pragma" and words[1] in _PRAGMAS
    else:
        known = kind in _QUERIES | _ROW_WRITES | _OTHER_WRITES | _FILE_WRITES
    # A statement can also stand in a WITH clause.
    starts = {keyword, *(word for before, word in pairwise(inner) if before in "()")}
    nested_copy = any(a in ("as", "materialized") and (b, c) == ("(", "copy") for a, b, c in _threes(words))
    writes_files = kind == "EXPORT" or nested_copy or (kind == "COPY" and _copies_out(words))
    writes = writes_files or kind not in _QUERIES | {"MULTI"} or keyword == "create"
    writes = writes or bool(starts & _ROW_WRITE_WORDS)
    if read_only and (writes or not known):
        raise _refusal("the source is read-only: it runs only queries, EXPLAIN and PRAGMAs that read")
    if not known:
        raise _refusal(f"{' '.join(words[:2]).upper()} is not allowed, because it would outlast the call")
    if writes_files and confined:
        raise _refusal("COPY TO and EXPORT are not allowed, because they write other files")
    sql = _unterminated(statement.query)
    return ClearedStep(
        sql,
        statement if kind == "SELECT" and sql == statement.query.removesuffix(";") else sql,
        kind,
        keyword,
        tuple(statement.named_parameters),
        returns_rows=kind in _QUERIES or _has_returning(words) or (kind == "MULTI" and not writes),
        writes=(writes and kind not in ("SET", "TRANSACTION")) or bool({"nextval", "setval"} & set(words)),
        writes_files=writes_files,
        uncountable=_uncountable(kind, keyword, words, writes),
    )


def check_write_limits(limits: WriteLimits, steps: Sequence[ClearedStep]) -> None:
    """Raises StatementFailed unless they can keep within the limits. BEGIN and COMMIT may enclose them."""
    if steps and steps[0].keyword in ("begin", "start") and steps[-1].keyword in ("commit", "end"):
        steps = steps[1:-1]
    for step in steps:
        if step.kind == "TRANSACTION" or step.writes_files:
            what = "writes a file" if step.writes_files else "begins or ends a transaction on its way"
            raise StatementFailed(*limits.refusal(f"it {what}"))
        if limits.counted and step.uncountable:
            raise StatementFailed(*limits.refusal(step.uncountable))


def _uncountable(kind: str, keyword: str, words: list[str], writes: bool) -> str | None:
    if kind == "EXPLAIN":
        runs = writes and {"analyze", "analyse"} & set(words)
        return "it has a write inside EXPLAIN ANALYZE" if runs else None
    is_change = _ROW_WRITE_WORDS.__contains__
    if writes and sum(map(is_change, words)) > sum(map(is_change, _outermost(words))):
        return "it has a write inside a WITH"
    counted = kind in _ROW_WRITES and "truncate" not in _outermost(words)
    return f"it contains {keyword.upper()}" if keyword == "call" or (writes and not counted) else None


def _has_returning(words: list[str]) -> bool:
    outer = pairwise(_outermost(words))
    return any(word == "returning" and before not in ("as", ".") for before, word in outer)


def _outermost(words: list[str]) -> Iterator[str]:
    depth = 0
    for word in words:
        depth += (word in "([{") - (word in ")]}")
        if not depth:
            yield word


def _unterminated(sql: str) -> str:
    """A query is run inside another, where DuckDB keeps a semicolon that a comment follows."""
    if ";" not in sql:
        return sql
    text = sql.encode()
    for start, kind in reversed(duckdb.tokenize(sql)):
        if kind != duckdb.token_type.comment and text[start : start + 1] != b";":
            break
        text = text[:start]
    return text.decode()


def _words(sql: str) -> list[str]:
    """The start of each token, in lower case, without comments."""
    text = sql.encode()
    starts = (start for start, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment)
    return [match[0].decode().lower() for start in starts if (match := _WORD.match(text, start))]


def _threes(words: list[str]) -> Iterator[tuple[str, str, str]]:
    return zip(words, words[1:], words[2:], strict=False)


def _explained(words: list[str]) -> list[str]:
    """What follows EXPLAIN and its options."""
    words = words[2:] if words[1] in ("analyze", "analyse") else words[1:]
    if words[0] == "(" and words[1] not in _QUERY_STARTS:
        return words[words.index(")") + 1 :]
    return words


def _copies_out(words: list[str]) -> bool:
    return "to" in words or "from" not in words


def _refusal(reason: str) -> StatementFailed:
    return StatementFailed(reason, "PermissionException")
