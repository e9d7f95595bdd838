"""What it takes to reach a database as a source does, for the admin of managed logins."""

from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire, code_and_text
from toolbox_mcp.sources.mysql.grants import Grants, parse_grants
from toolbox_mcp.sources.postgres.driver.login import connect as connect_postgres
from toolbox_mcp.sources.postgres.driver.messages import NOT_IN_FORCE, WRONG_CLAIM
from toolbox_mcp.sources.postgres.identity import IDENTITY_SETTING, key_bytes
from toolbox_mcp.sources.sql.config import TlsConfig, TlsMode, tls_context
from toolbox_mcp.sources.sql.errors import PLAIN_PASSWORD
