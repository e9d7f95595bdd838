"""How PostgreSQL's SQL is written, and how its planner's estimates are read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolbox_mcp.sources.postgres.analysis import REPORTS, ROW_WRITES, analyze
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.dialect import Dialect, Estimate, Planner, TransactionSupport
from toolbox_mcp.sources.sql.lexer import Syntax
from toolbox_mcp.sources.sql.lists import ListSupport

_Node = Mapping[str, Any]
_MOST_NAMED = 6


def _literal(text: str) -> str:
    """Escaped, so that neither the session's encoding nor its quoting rules matter."""
    return "E'" + re.sub(r"[^A-Za-z0-9_., /-]", lambda match: f"\\U{ord(match[0]):08x}", text) + "'"


def _read_estimate(rows: Sequence[_Node]) -> Estimate:
    """In the planner's own units, where reading a page in sequence costs 1."""
    # A rule can turn one statement into several, or into none.
    plans = [each["Plan"] for each in rows[0]["QUERY PLAN"] if "Plan" in each]
    nodes = [node for plan in plans for node in _nodes(plan)]
    if not nodes:
        return Estimate(0, "")
    costliest = max(nodes, key=_own_cost)
    names = (node.get("Relation Name") or node.get("Function Name") for node in _nodes(costliest))
    tables = ", ".join(list(dict.fromkeys(filter(None, names)))[:_MOST_NAMED])
    part = f"the {costliest['Node Type']}{f' over {tables}' if tables else ''}"
    cost = sum(plan["Total Cost"] for plan in plans)
    return Estimate(cost, f"{part}, which gives about {costliest['Plan Rows']:,.0f} rows")


def _nodes(top: _Node) -> Iterator[_Node]:
    waiting = [top]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.get("Plans", ()))


def _own_cost(node: _Node) -> float:
    return float(node["Total Cost"] - sum(each["Total Cost"] for each in node.get("Plans", ())))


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
    as_text="CAST({} AS text)",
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
    planner=Planner("EXPLAIN (FORMAT JSON) ", _read_estimate),
    analyzer=analyze,
)
