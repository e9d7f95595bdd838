"""The MySQL source type, which serves MariaDB too."""

from pathlib import Path

import msgspec

from toolbox_mcp.plugin import (
    BuildContext,
    Call,
    Parameter,
    Rows,
    Source,
    SourceContext,
    SourceType,
    Tool,
    ToolConfig,
    ToolError,
    ToolType,
)
from toolbox_mcp.sources.mysql.config import MysqlConfig, check_options
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.database import Database
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode
from toolbox_mcp.sources.sql.privacy import run_callers_sql
from toolbox_mcp.sources.sql.reports import report_tool_types
from toolbox_mcp.sources.sql.row_format import embedded_json
from toolbox_mcp.sources.sql.tool_types import sql_tool_types
from toolbox_mcp.sources.sql.tools import analyze_for_call, refuse_forgeable

REPORTS = Path(__file__).parent / "reports"


def _open(config: MysqlConfig, context: SourceContext) -> Source:
    from toolbox_mcp.sources.mysql.database import MysqlDatabase

    return MysqlDatabase(config, context)


async def _query_plan(database: Database, call: Call) -> Rows:
    sql = call.arguments["sql_statement"]
    analysis = await analyze_for_call(sql, DIALECT, call)
    if analysis.error:
        raise ToolError(f"unable to plan the statement: {analysis.error}")
    if analysis.writes or analysis.kind is not Kind.QUERY:
        reason = analysis.writes or f"it begins with {analysis.keyword}"
        raise ToolError(f"unable to plan the statement: give one query that only reads; {reason}")
    explaining = msgspec.structs.replace(analysis, kind=Kind.REPORT, keyword="EXPLAIN")
    plan = ExecutionPlan(f"EXPLAIN FORMAT=JSON {sql}", explaining, Mode.READ_ONLY, caller_written=True)
    rows = await run_callers_sql(database, plan, (), call)
    return Rows(list(map(_document, rows.items)), truncated=rows.truncated)


def _build_plan_tool(_config: ToolConfig, context: BuildContext) -> Tool:
    refuse_forgeable(context.source)
    return Tool(
        _query_plan,
        (Parameter(name="sql_statement", type="string", description="The query to plan."),),
        read_only=True,
        description="Shows how the server would run a query, as JSON, without running it.",
    )


def _document(row: bytes) -> bytes:
    """A row's one column, which is JSON that the server may type as text."""
    [text] = msgspec.json.decode(row, type=dict[str, str]).values()
    try:
        return bytes(embedded_json(text.encode()))
    except msgspec.DecodeError:
        # MariaDB writes conditions into a plan without escaping them.
        return msgspec.json.encode(text)


SOURCE = SourceType(
    MysqlConfig,
    _open,
    tools={
        **sql_tool_types(DIALECT),
        **report_tool_types(DIALECT, REPORTS),
        "mysql-get-query-plan": ToolType(ToolConfig, _build_plan_tool),
    },
    validate=check_options,
    enforces_read_only=True,
)
