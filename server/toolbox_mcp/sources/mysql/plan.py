"""The `mysql-get-query-plan` tool type. EXPLAIN takes its statement as text, so it is no catalogue file."""

from toolbox_mcp.plugin import BuildContext, Call, Parameter, Rows, Tool, ToolConfig, ToolError, ToolType
from toolbox_mcp.sources.mysql.documents import as_documents
from toolbox_mcp.sources.mysql.statements import QUERIES, inspect
from toolbox_mcp.sources.sql.database import Database, Query, StatementError
from toolbox_mcp.sources.sql.queries import run_query


async def _run(database: Database, call: Call) -> Rows:
    sql = call.arguments["sql_statement"]
    try:
        statement = inspect(sql)
    except StatementError as error:
        raise ToolError(f"unable to plan the statement: {error}") from None
    if statement.refusal or statement.keyword not in QUERIES:
        reason = statement.refusal or f"it begins with {statement.keyword}"
        raise ToolError(f"unable to plan the statement: give one query that only reads; {reason}")
    query = Query(f"EXPLAIN FORMAT=JSON {sql}", inspect("EXPLAIN"), read_only=True, caller_written=True)
    return as_documents(await run_query(database, query, (), call))


def _build(_config: ToolConfig, _context: BuildContext) -> Tool:
    return Tool(
        _run,
        (Parameter(name="sql_statement", type="string", description="The query to plan."),),
        read_only=True,
        description="Shows how the server would run a query, as JSON, without running it.",
    )


QUERY_PLAN = ToolType(ToolConfig, _build)
