"""The fields of a PostgreSQL source."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from toolbox_mcp.plugin import Model, Secret, Text
from toolbox_mcp.sources.sql.config import SqlSourceConfig, TlsConfig


class ClaimSetting(Model):
    """A claim that row-level security policies read with current_setting()."""

    setting: str = Field(
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)+$",
        description="The setting's name, with a dot in it, such as app.tenant.",
    )
    claim: str = Field(min_length=1, description="The claim. A caller who lacks it is refused.")
    auth_service: str | None = Field(
        None, description="The auth service whose tokens supply the claim. Needed when there are several."
    )


class PostgresConfig(SqlSourceConfig):
    """A PostgreSQL database."""

    host: str = Field(min_length=1, description="The server's name or address.")
    port: int = Field(5432, ge=1, le=65535, description="The server's port.")
    database: Text = Field(min_length=1, description="The database to connect to.")
    user: Text = Field(min_length=1, description="The login.")
    password: Secret | None = Field(None, description="The login's password.")
    tls: TlsConfig = Field(default_factory=TlsConfig, description="Encryption of the connection.")
    query_params: Mapping[str, Text] = Field(
        {}, description="Connection options such as sslmode, and server settings such as search_path."
    )
    query_exec_mode: Literal[
        "cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"
    ] = Field(
        "cache_statement",
        description="Only cache_statement prepares named statements. Values are always bound.",
    )
    connect_timeout: int = Field(10, ge=1, description="Seconds to wait for a new connection.")
    claim_settings: tuple[ClaimSetting, ...] = Field(
        (), description="Claims to set in each call's transaction, for row-level security."
    )

    @property
    def carries_identity(self) -> bool:
        return bool(self.claim_settings)
