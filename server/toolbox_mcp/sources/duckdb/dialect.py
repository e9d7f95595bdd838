"""How DuckDB's SQL is written."""

from functools import partial

from toolbox_mcp.sources.duckdb.analysis import judge
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.dialect import Dialect, analyze_tokens
from toolbox_mcp.sources.sql.lexer import Syntax
from toolbox_mcp.sources.sql.lists import ListSupport

DIALECT = Dialect(
    name="duckdb",
    title="DuckDB",
    syntax=Syntax(
        escape_strings=True,
        dollar_quotes=True,
        spaces=" \t\n\v\f\r\xa0\u202f\u205f\u2060\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x2010))),
        comments=(r"--[^\n\r]*",),
        nested_comments=True,
        placeholder=r"\?[0-9]*|\$\w+",
        operators=("::", "=>", "@>", "<@", "<->", "~*", "!~", "!~*"),
    ),
    kinds={
        **dict.fromkeys(("SELECT", "WITH", "VALUES", "TABLE", "FROM", "PIVOT", "UNPIVOT", "("), Kind.QUERY),
        **dict.fromkeys(("EXPLAIN", "SHOW", "DESCRIBE", "SUMMARIZE"), Kind.REPORT),
        **dict.fromkeys(("INSERT", "UPDATE", "DELETE", "MERGE"), Kind.ROW_WRITE),
        "CALL": Kind.CALL,
    },
    placeholder="$1",
    numbered_placeholder="${}",
    escapes=("single-quotes", "double-quotes"),
    as_text="CAST({} AS text)",
    reserved_words="SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'",
    default_schema="main",
    lists=ListSupport("column = ANY($1), or column <> ALL($1)", typed=True),
    analyzer=partial(analyze_tokens, judge),
)
