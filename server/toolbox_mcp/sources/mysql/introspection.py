"""What the server tells of itself beyond the catalogue's files: plans, the schema and the login's rights."""

import re
from collections.abc import Sequence

import msgspec

from toolbox_mcp.plugin import BuildContext, Call, Parameter, Rows, Tool, ToolConfig, ToolError, ToolType
from toolbox_mcp.sources.mysql.column_grants import has_column_grants
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.database import Database, run_query
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode
from toolbox_mcp.sources.sql.row_format import embedded_json
from toolbox_mcp.sources.sql.tools import analyze_for_call

_GRANT = re.compile(r"GRANT (.+?) ON (?:FUNCTION |PROCEDURE |PACKAGE )?(.+?) TO ")
_WRITE = re.compile(r"\b(ALL PRIVILEGES|INSERT|UPDATE|DELETE|DROP|ALTER|FILE|CREATE(?! TEMPORARY))\b(?!`)")


def login_warnings(grants: Sequence[str], *, read_only: bool) -> list[str]:
    """`grants` are the lines of SHOW GRANTS, which covers the active roles too."""
    held = [match.groups() for line in grants if (match := _GRANT.match(line))]
    if any(scope == "*.*" and re.search(r"ALL PRIVILEGES|\bSUPER\b", rights) for rights, scope in held):
        return ["the login is a superuser; use one that has only the rights that the tools need"]
    writable = [scope for rights, scope in held if _WRITE.search(rights)]
    if read_only and writable:
        return [f"the login can write to {writable[0]}; a login that can only read is the stronger guard"]
    if has_column_grants(grants):
        return ["on this engine column grants hold for tools, but not for someone with the login's password"]
    return []


async def _plan(database: Database, call: Call) -> Rows:
    sql = call.arguments["sql_statement"]
    analysis = await analyze_for_call(sql, DIALECT, call)
    if analysis.error:
        raise ToolError(f"unable to plan the statement: {analysis.error}")
    if analysis.writes or analysis.kind is not Kind.QUERY:
        reason = analysis.writes or f"it begins with {analysis.keyword}"
        raise ToolError(f"unable to plan the statement: give one query that only reads; {reason}")
    explaining = msgspec.structs.replace(analysis, kind=Kind.REPORT, keyword="EXPLAIN")
    plan = ExecutionPlan(f"EXPLAIN FORMAT=JSON {sql}", explaining, Mode.READ_ONLY, caller_written=True)
    return _as_documents(await run_query(database, plan, (), call))


def _build_plan_tool(_config: ToolConfig, _context: BuildContext) -> Tool:
    return Tool(
        _plan,
        (Parameter(name="sql_statement", type="string", description="The query to plan."),),
        read_only=True,
        description="Shows how the server would run a query, as JSON, without running it.",
    )


QUERY_PLAN = ToolType(ToolConfig, _build_plan_tool)


def _as_documents(rows: Rows) -> Rows:
    """Replace each row with its one column, a JSON document that the server may type as text."""
    return Rows(list(map(_document, rows.items)), truncated=rows.truncated)


def _document(row: bytes) -> bytes:
    [text] = msgspec.json.decode(row, type=dict[str, str]).values()
    try:
        return bytes(embedded_json(text.encode()))
    except msgspec.DecodeError:
        # MariaDB writes conditions into a plan without escaping them.
        return msgspec.json.encode(text)
