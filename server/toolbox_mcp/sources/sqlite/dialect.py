"""How SQLite's SQL is written."""

from functools import partial

import apsw

from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.dialect import Dialect, TransactionSupport, analyze_tokens
from toolbox_mcp.sources.sql.lexer import Syntax
from toolbox_mcp.sources.sql.lists import ListSupport
from toolbox_mcp.sources.sqlite.analysis import judge

DIALECT = Dialect(
    name="sqlite",
    title="SQLite",
    syntax=Syntax(
        name_quotes='"`[',
        comments=(r"--[^\n]*", r"/\*.*?(?:\*/|\Z)", "\ufeff"),
        placeholder=r"\?[0-9]*|\$[\w$]+|:[\w$]+|@[\w$]+",
    ),
    kinds={
        **dict.fromkeys(("SELECT", "WITH", "VALUES"), Kind.QUERY),
        "EXPLAIN": Kind.REPORT,
        **dict.fromkeys(("INSERT", "REPLACE", "UPDATE", "DELETE"), Kind.ROW_WRITE),
    },
    placeholder="?",
    numbered_placeholder="?{}",
    escapes=("single-quotes", "double-quotes", "backticks"),
    reserved_words=frozenset(map(str.lower, apsw.keywords)),
    tables_after_in=True,
    default_schema="main",
    lists=ListSupport(
        "column IN (SELECT value FROM json_each(?)); to compare it whole with JSON text, write json(?)",
        json_columns="SELECT t.name FROM sqlite_schema AS t, pragma_table_xinfo(t.name) AS c "
        "WHERE t.type = 'table' AND c.name = ? COLLATE NOCASE AND c.type LIKE 'JSON%'",
        compact_json=(
            *("->", "->>", "JSON", "JSON_ARRAY", "JSON_EXTRACT", "JSON_GROUP_ARRAY"),
            *("JSON_INSERT", "JSON_PATCH", "JSON_REMOVE", "JSON_REPLACE", "JSON_SET"),
        ),
    ),
    transaction_support=TransactionSupport(
        now="CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        duplicate="SQLITE_CONSTRAINT_UNIQUE",
    ),
    analyzer=partial(analyze_tokens, judge),
)
