"""The fields of a MySQL or MariaDB source."""

from collections.abc import Mapping

from pydantic import Field

from toolbox_mcp.plugin import Duration, Secret, Text
from toolbox_mcp.sources.sql.config import SqlSourceConfig, TlsConfig


class MysqlConfig(SqlSourceConfig):
    """A MySQL or MariaDB server."""

    host: str = Field(min_length=1, description="The server's name or address.")
    port: int = Field(3306, ge=1, le=65535, description="The server's port.")
    database: Text = Field("", description="The database that unqualified names refer to.")
    user: Text = Field("", description="The login.")
    password: Secret | None = Field(None, description="The login's password.")
    tls: TlsConfig = Field(default_factory=TlsConfig, description="Encryption of the connection.")
    query_params: Mapping[str, Text] = Field(
        {}, description="Connection options such as tls, and session variables such as time_zone."
    )
    query_timeout: Duration | None = Field(
        None, description="Longest a query may run, within limits.timeout if that is set."
    )
