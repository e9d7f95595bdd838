"""Running a tool's statement for a caller from whom columns are masked, or who wrote the SQL."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Any

from toolbox_mcp.plugin import Call, Rows, ToolError
from toolbox_mcp.sources.sql.database import Database, run_query
from toolbox_mcp.sources.sql.errors import StatementError
from toolbox_mcp.sources.sql.origins import Definitions, masked_names, names_in
from toolbox_mcp.sources.sql.plan import ExecutionPlan
from toolbox_mcp.sources.sql.schema_search import current_tables


def run_authors_sql(
    database: Database, plan: ExecutionPlan, values: Sequence[Any], call: Call
) -> Awaitable[Rows]:
    return (_run_masked if call.privacy.masked else run_query)(database, plan, values, call)


def run_callers_sql(
    database: Database, plan: ExecutionPlan, values: Sequence[Any], call: Call, *, explores: bool = False
) -> Awaitable[Rows]:
    refuse_private(database, plan, call, explores=explores)
    return (_run_unless_readable if call.privacy.masked else run_query)(database, plan, values, call)


async def _run_unless_readable(
    database: Database, plan: ExecutionPlan, values: Sequence[Any], call: Call
) -> Rows:
    if place := await _readable(database, call):
        raise ToolError(
            f"unable to execute query: columns are masked for you, and your SQL could read {place} "
            "under another name; use a tool with a fixed statement, or have the column taken from the "
            "source's login, which `exclude` does for a managed one"
        )
    # What is left to mask are fields inside JSON.
    names_one = any(name in plan.sql.casefold() for name in call.privacy.masked)
    return await (_run_masked if names_one else run_query)(database, plan, values, call)


def refuse_private(
    database: Database, plan: ExecutionPlan, call: Call, *, explores: bool = False, authored: str = ""
) -> None:
    """`explores` is for a tool that is meant for the data alone. A tool may read what is `authored`."""
    if (name := database.shows_passwords(plan)) and name not in authored:
        raise ToolError(f"unable to execute query: {name} holds passwords or their hashes")
    hides_sessions = explores or call.privacy.among_others
    if hides_sessions and (name := database.shows_sessions(plan)) and name not in authored:
        raise ToolError(
            f"unable to execute query: {name} shows the SQL of other callers; "
            "use a monitoring tool, or one with a fixed statement"
        )


async def _readable(database: Database, call: Call) -> str | None:
    """A masked column that the login can read."""
    if database.opens_files:
        return "those of a file"
    for table in (await current_tables(database, call)).tables:
        for column in table.columns:
            if column.name.casefold() in call.privacy.masked:
                return f"{table.name}.{column.name}"
    return None


async def _run_masked(database: Database, plan: ExecutionPlan, values: Sequence[Any], call: Call) -> Rows:
    names = await masked_in(database, plan.sql, call)
    rows = await run_query(database, plan, values, call)
    rows.masked = names
    return rows


async def masked_in(database: Database, sql: str, call: Call) -> frozenset[str]:
    """The names under which the SQL gives columns that are masked in this call. Raises ToolError."""
    if not (masked := call.privacy.masked):
        return masked

    async def trace() -> frozenset[str]:
        known = await _definitions(database, sql, call)
        return await asyncio.to_thread(masked_names, sql, masked, known, database.dialect.syntax)

    try:
        return await database.remembered(("masked", sql, masked), trace)
    except StatementError as error:
        raise ToolError(
            "unable to execute query: columns are masked for you, and the tool's statement "
            f"could show them under another name: {error}"
        ) from None


async def _definitions(database: Database, sql: str, call: Call) -> Definitions:
    """Of all that the SQL names, and all that those name in turn."""
    syntax, objects = database.dialect.syntax, await database.objects()
    views, routines = list[tuple[str, str]](), list[tuple[str, str]]()
    seen, names = set[str](), names_in(sql, syntax)
    while names:
        seen |= names
        found = {each.name for name in names for each in objects.get(name, ()) if each.kind != "table"}
        names = set()
        for name in sorted(found):
            for kind, text in await database.definitions(name):
                if kind == "view" and not text:
                    raise StatementError(
                        f"the login may not see how the view {name} is defined; grant it that"
                    )
                (views if kind == "view" else routines).append((name.casefold(), text))
                names |= names_in(text, syntax) - seen
    columns: dict[str, list[str]] = {}
    for table in (await current_tables(database, call)).tables:
        if (name := table.name.casefold()) in seen:
            columns.setdefault(name, []).extend(column.name.casefold() for column in table.columns)
    return Definitions(columns, views, routines)
