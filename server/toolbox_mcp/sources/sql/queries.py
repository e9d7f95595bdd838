"""Running a query under its span and comment."""

from collections.abc import Sequence
from typing import Any

from toolbox_mcp.plugin import Call, Rows
from toolbox_mcp.sources.sql.commenter import comment_for
from toolbox_mcp.sources.sql.database import Database, Query


async def run_query(database: Database, query: Query, values: Sequence[Any], call: Call) -> Rows:
    comment = ""
    if database.sql_commenter:
        comment = comment_for(
            str(database.span_attributes["db.system.name"]), call, call.trace.get("traceparent")
        )
    return await database.execute(query, values, call, comment)
