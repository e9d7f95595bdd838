"""What it takes to reach a database as a source does, for the admin of managed logins."""

from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire, code_and_text
from toolbox_mcp.sources.postgres.driver.login import connect as connect_postgres
from toolbox_mcp.sources.sql.config import TlsConfig, TlsMode, tls_context
from toolbox_mcp.sources.sql.errors import PLAIN_PASSWORD

__all__ = [
    "PLAIN_PASSWORD",
    "MysqlOptions",
    "MysqlWire",
    "TlsConfig",
    "TlsMode",
    "code_and_text",
    "connect_postgres",
    "tls_context",
]
