"""Running a query with its comment, metric and span."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, cast

from toolbox_mcp import telemetry
from toolbox_mcp.plugin import Call, Client, Limits, Rows
from toolbox_mcp.sources.sql.commenter import comment_for
from toolbox_mcp.sources.sql.database import Database, Query, QueryError, query_fault, terms_of
from toolbox_mcp.sources.sql.pool import TURN
from toolbox_mcp.telemetry.instruments import QUERY_DURATION


def run_query(database: Database, query: Query, values: Sequence[Any], call: Call) -> Awaitable[Rows]:
    if call.write.refusal:
        if query.statement.refusal:
            raise call.write.refusal
        query = replace(query, read_only=True)
    if (terms := terms_of(query, call)) and (
        reason := query.statement.uncountable if terms.counted else query.statement.irreversible
    ):
        raise query_fault(terms.refusal(reason))
    return (_run_in_span if telemetry.exports_traces() else _run)(database, query, values, call)


async def _run_in_span(database: Database, query: Query, values: Sequence[Any], call: Call) -> Rows:
    with telemetry.QuerySpan(database.labels, "" if query.caller_written else query.sql) as span:
        try:
            rows = await _run(database, query, values, call)
        except QueryError as error:
            span.code = error.code
            raise
        finally:
            # Only a connection tells MariaDB from MySQL, and this query may have made the first.
            span.labels = database.labels
        span.rows = len(rows.items)
        return rows


async def _run(database: Database, query: Query, values: Sequence[Any], call: Call) -> Rows:
    TURN.set(call.name)
    comment = ""
    if database.sql_commenter:
        comment = comment_for(database.labels.system, call, telemetry.trace_carrier().get("traceparent"))
    began, failure = perf_counter(), ("", "")
    try:
        return await database.execute(query, values, call, comment)
    except BaseException as error:
        failure = error.code if isinstance(error, QueryError) else "", type(error).__name__
        raise
    finally:
        QUERY_DURATION.observe(perf_counter() - began, database.labels + failure)


async def run_own_query(database: Database, query: Query, values: Sequence[Any] = ()) -> Rows:
    """A read that the server makes for itself, and so has no caller or client."""
    return await database.execute(query, values, Call("", {}, {}, Limits(), cast(Client, None), {}))
