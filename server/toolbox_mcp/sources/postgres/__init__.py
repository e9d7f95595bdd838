"""The PostgreSQL source type."""

from pathlib import Path

from toolbox_mcp.plugin import Source, SourceContext, SourceType
from toolbox_mcp.sources.postgres.config import PostgresConfig, check_options
from toolbox_mcp.sources.postgres.dialect import DIALECT
from toolbox_mcp.sources.sql.reports import report_tool_types
from toolbox_mcp.sources.sql.tool_types import sql_tool_types

REPORTS = Path(__file__).parent / "reports"


def _open(config: PostgresConfig, context: SourceContext) -> Source:
    from toolbox_mcp.sources.postgres.database import PostgresDatabase

    return PostgresDatabase(config, context)


SOURCE = SourceType(
    PostgresConfig,
    _open,
    tools=sql_tool_types(DIALECT) | report_tool_types(DIALECT, REPORTS),
    validate=check_options,
    enforces_read_only=True,
)
