"""What it takes to reach a database as a source does, for the admin of managed logins."""

from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.errors import code_and_text
from toolbox_mcp.sources.mysql.wire import MysqlWire
from toolbox_mcp.sources.postgres.login import connect as connect_postgres
from toolbox_mcp.sources.sql.config import TlsConfig, TlsMode
from toolbox_mcp.sources.sql.failures import PLAIN_PASSWORD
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
