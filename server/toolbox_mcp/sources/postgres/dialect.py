"""How PostgreSQL's SQL is written."""

import re

from toolbox_mcp.sources.postgres.analysis import REPORTS, ROW_WRITES, analyze
from toolbox_mcp.sources.postgres.cost import EXPLAIN, read_estimate
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.dialect import Dialect, Planner, TransactionSupport
from toolbox_mcp.sources.sql.lexer import Syntax
from toolbox_mcp.sources.sql.lists import ListSupport


def _literal(text: str) -> str:
    """Escaped, so that neither the session's encoding nor its quoting rules matter."""
    return "E'" + re.sub(r"[^A-Za-z0-9_., /-]", lambda match: f"\\U{ord(match[0]):08x}", text) + "'"


DIALECT = Dialect(
    name="postgres",
    title="PostgreSQL",
    syntax=Syntax(
        escape_strings=True,
        dollar_quotes=True,
        comments=(r"--[^\n\r]*",),
        nested_comments=True,
        placeholder=r"\$[0-9]+",
        operators=("::", "=>", "#>", "#>>", "@>", "<@", "<->", "<#>", "~*", "!~", "!~*", "~=", "<<=", ">>="),
    ),
    kinds={
        "Select": Kind.QUERY,
        **dict.fromkeys(REPORTS, Kind.REPORT),
        **dict.fromkeys(ROW_WRITES, Kind.ROW_WRITE),
        **dict.fromkeys(("Call", "Do"), Kind.CALL),
    },
    placeholder="$1",
    numbered_placeholder="${}",
    infers_types=True,
    escapes=("double-quotes", "single-quotes"),
    literal=_literal,
    folds_case=True,
    length="length(CAST({} AS text))",
    reserved_words="SELECT word FROM pg_get_keywords() WHERE catcode IN ('R', 'T')",
    default_schema="public",
    one_call="name the schema in the statement, use WITH, set_config(..., true) or pg_advisory_xact_lock in "
    "the query that needs it, or put all the steps in one DO block; a setting for every call goes in the "
    "source's queryParams",
    lists=ListSupport("column = ANY($1), or column <> ALL($1)"),
    transaction_support=TransactionSupport(
        now="(extract(epoch FROM pg_catalog.clock_timestamp()) * 1000)::bigint",
        duplicate="23505",
        conflicts=("40001", "40P01"),
    ),
    planner=Planner(EXPLAIN, read_estimate),
    analyzer=analyze,
)
