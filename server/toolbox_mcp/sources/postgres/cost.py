"""The planner's estimate for a statement, in its own units, where reading a page in sequence costs 1."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolbox_mcp.sources.sql.dialect import Estimate

EXPLAIN = "EXPLAIN (FORMAT JSON) "

_Node = Mapping[str, Any]
_MOST_NAMED = 6


def read_estimate(rows: Sequence[Mapping[str, Any]]) -> Estimate:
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
