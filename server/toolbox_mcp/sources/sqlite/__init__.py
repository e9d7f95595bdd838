"""The SQLite source type."""

from toolbox_mcp.plugin import SourceType
from toolbox_mcp.sources.sql.tools import sql_tool_types
from toolbox_mcp.sources.sqlite.config import SqliteConfig, check_location
from toolbox_mcp.sources.sqlite.database import SqliteDatabase
from toolbox_mcp.sources.sqlite.script import DIALECT

SOURCE = SourceType(
    SqliteConfig,
    SqliteDatabase,
    tools=sql_tool_types("sqlite", DIALECT),
    validate=check_location,
    enforces_read_only=True,
)
