"""The MySQL source type, which serves MariaDB too."""

from pathlib import Path

from toolbox_mcp.plugin import Source, SourceContext, SourceType
from toolbox_mcp.sources.mysql.config import MysqlConfig, check_options
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.mysql.introspection import QUERY_PLAN
from toolbox_mcp.sources.sql.explore import explore_tool_types
from toolbox_mcp.sources.sql.reports import report_tool_types
from toolbox_mcp.sources.sql.tools import sql_tool_types

REPORTS = Path(__file__).parent / "reports"


def _open(config: MysqlConfig, context: SourceContext) -> Source:
    from toolbox_mcp.sources.mysql.database import MysqlDatabase

    return MysqlDatabase(config, context)


SOURCE = SourceType(
    MysqlConfig,
    _open,
    tools={
        **sql_tool_types(DIALECT),
        **report_tool_types(DIALECT, REPORTS),
        **explore_tool_types(DIALECT),
        "mysql-get-query-plan": QUERY_PLAN,
    },
    validate=check_options,
    enforces_read_only=True,
)
