"""The planner's estimate for a statement, as the number of rows that it examines.

MariaDB before 11 shows no cost of its own, and MySQL's leaves out subqueries.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from toolbox_mcp.sources.sql.dialect import Estimate

# Each server takes the other's form for a comment.
EXPLAIN = "EXPLAIN /*M! EXTENDED */ /*!80000 FORMAT=TRADITIONAL */ "


def read_estimate(rows: Sequence[Mapping[str, Any]]) -> Estimate:
    """The rows with one id are the tables of a join, each read once for each row of those before it."""
    steps: list[tuple[float, str]] = [(0, "")]
    outer_rows = 1.0
    for _, group in groupby(rows, itemgetter("id")):
        tables = list(group)
        is_dependent = tables[0]["select_type"].startswith(("DEPENDENT", "UNCACHEABLE"))
        times = outer_rows if is_dependent else 1.0
        for table in tables:
            count = float(table["rows"] or 1)
            how = "without an index" if table["type"] in ("ALL", "index") else "by an index"
            part = f"reading about {count:,.0f} rows of {table['table']} {how}, {times:,.0f} times"
            steps.append((times * count, part))
            times *= max(1, count * float(table["filtered"] or 100) / 100)
        if not is_dependent:
            outer_rows = times
    return Estimate(sum(cost for cost, _ in steps), max(steps)[1])
