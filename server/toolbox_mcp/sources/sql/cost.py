"""`limits.maxCost`: a caller's SQL is refused before it runs if the planner expects too much work."""

from toolbox_mcp.plugin import ToolError
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.dialect import Dialect, Estimate
from toolbox_mcp.sources.sql.lexer import tokenize
from toolbox_mcp.sources.sql.plan import ExecutionPlan

_QUERY_WORDS = {"SELECT", "UPDATE", "DELETE", "INSERT", "MERGE", "VALUES", "WITH"}
_ANALYZE = {"ANALYZE", "ANALYSE"}
_RUNS_CODE = {"DO", "EXECUTE", "REFRESH"}
# These store a query, or name it as a right or an event, and do not run it.
_STORED = {"VIEW", "FUNCTION", "PROCEDURE", "TRIGGER", "POLICY", "RULE"}
_BEFORE_DERIVED = {"FROM", "JOIN", "STRAIGHT_JOIN", "AS", ","}
_GIVES_ONE_ROW = {"COUNT", "SUM", "AVG", "MIN", "MAX", "GROUP_CONCAT", "JSON_ARRAYAGG", "LIMIT"}
_MOST_DERIVED = 16


def check_estimate(estimate: Estimate, most: int, *, hides_figures: bool) -> None:
    if estimate.cost <= most:
        return
    cost = f"{estimate.cost:,.0f}, and maxCost is {most:,}. The costliest part is {estimate.costliest}"
    raise ToolError(
        f"the query was not run: its estimated cost is {'above maxCost' if hides_figures else cost}. "
        "Give each join a condition, filter on indexed columns, or ask for less"
    )


def needs_estimate(plan: ExecutionPlan, dialect: Dialect) -> bool:
    """Raises ToolError for SQL that may run a query of which the planner can say nothing beforehand."""
    analysis = plan.analysis
    if analysis.kind in (Kind.QUERY, Kind.ROW_WRITE) and not analysis.several:
        return True
    if analysis.syntax_error:
        raise ToolError(f"unable to execute query: {analysis.syntax_error}")
    if (
        analysis.several
        or analysis.kind is Kind.CALL
        or _runs_a_query(tokenize(plan.sql, dialect.syntax).words)
    ):
        raise ToolError(
            "the statement was not run: maxCost is set, and its cost cannot be estimated; "
            "send one plain SELECT, INSERT, UPDATE or DELETE"
        )
    return False


def one_row_subqueries(sql: str, dialect: Dialect) -> list[str]:
    """The derived tables that may give one row, each before any that holds it."""
    tokens = tokenize(sql, dialect.syntax)
    words, found = tokens.words, list[str]()
    opened: list[tuple[int, set[str]]] = []
    for at, word in enumerate(words):
        if word == "(":
            opened.append((at, set()))
        elif word == ")" and opened:
            start, own = opened.pop()
            is_derived = "SELECT" in own and words[start - 1] in _BEFORE_DERIVED
            if is_derived and own & _GIVES_ONE_ROW and ("GROUP" not in own or "LIMIT" in own):
                found.append("".join(tokens.pieces(range(start + 1, at))))
                if len(found) == _MOST_DERIVED:
                    break
        elif opened:
            opened[-1][1].add(word)
    return found


def _runs_a_query(words: list[str]) -> bool:
    first, among = "".join(words[:1]), set(words)
    if first in ("EXPLAIN", "DESCRIBE", "DESC"):
        return any(word.strip('"`') in _ANALYZE for word in words)
    if first in _ANALYZE:
        return bool(among & _QUERY_WORDS)
    if first in ("GRANT", "REVOKE"):
        return False
    if first in ("CREATE", "ALTER") and _STORED & set(words[1:4]) and "MATERIALIZED" not in words[1:4]:
        return False
    return (
        first in _RUNS_CODE or "SELECT" in among or (first == "COPY" and bool(among & {"UPDATE", "DELETE"}))
    )
