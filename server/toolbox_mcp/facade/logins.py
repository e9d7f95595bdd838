"""What it takes to reach a database as a source does, for the admin of managed logins."""

from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.driver.errors import code_and_text
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire
from toolbox_mcp.sources.postgres.driver.login import connect as connect_postgres
from toolbox_mcp.sources.sql.config import TlsConfig, TlsMode
from toolbox_mcp.sources.sql.errors import PLAIN_PASSWORD
from toolbox_mcp.sources.sql.tls import tls_context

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
