"""The fields of a MySQL or MariaDB source, and the connection options that they and `queryParams` give."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import Field

from toolbox_mcp.plugin import BuildContext, ConfigError, Duration, Secret, Text
from toolbox_mcp.plugin.model import parse_duration
from toolbox_mcp.sources.sql.config import SqlSourceConfig, TlsConfig, TlsMode, tls_context

_TLS_MODES: Mapping[str, TlsMode] = {
    "true": "verify-full",
    "false": "disable",
    "skip-verify": "require",
    "preferred": "prefer",
}
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}
_HANDLED = {
    *("allowAllFiles", "allowCleartextPasswords", "clientFoundRows"),
    *("collation", "multiStatements", "timeout", "tls"),
}
# These tune how the Go driver converts and sends values, which here is always exact and in UTF-8.
_WITHOUT_EFFECT = {
    *("allowFallbackToPlaintext", "allowNativePasswords", "allowOldPasswords", "charset"),
    *("checkConnLiveness", "columnsWithAlias", "compress", "connectionAttributes", "interpolateParams"),
    *("loc", "maxAllowedPacket", "parseTime", "readTimeout", "rejectReadOnly", "serverPubKey"),
    *("timeTruncate", "writeTimeout"),
}
_RESERVED_VARIABLE = re.compile(r"autocommit|character_set_\w+|\w+_read_only|sql_select_limit", re.IGNORECASE)
_LITERAL = re.compile(r"""-?[\w.]+|'[^'\\]*'|"[^"\\]*\"""", re.ASCII)


class MysqlConfig(SqlSourceConfig):
    """A MySQL or MariaDB server."""

    host: str = Field(min_length=1, description="The server's name or address, or its socket's path.")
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


@dataclass(frozen=True, slots=True)
class MysqlOptions:
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    tls: TlsConfig
    database: str = ""
    connect_timeout: float = 10.0
    cleartext_password: bool = False
    found_rows: bool = False
    multi_statements: bool = False
    session: str = "NAMES utf8mb4"
    """The assignments of a SET statement that starts each call."""


def read_options(config: MysqlConfig) -> MysqlOptions:
    """`queryParams` are what Toolbox hands to Go's MySQL driver."""
    params = config.query_params
    if _switch(params, "allowAllFiles"):
        raise _error(
            "allowAllFiles", "LOAD DATA LOCAL is never allowed, because it reads this server's files"
        )
    variables = [name for name in params if name not in _HANDLED | _WITHOUT_EFFECT]
    return MysqlOptions(
        config.host,
        config.port,
        config.user,
        config.password.get_secret_value() if config.password else "",
        _tls(config),
        config.database,
        connect_timeout=_connect_timeout(params),
        cleartext_password=_switch(params, "allowCleartextPasswords"),
        found_rows=_switch(params, "clientFoundRows"),
        multi_statements=_switch(params, "multiStatements") and not config.read_only,
        session=", ".join([_names(params), *(_assignment(name, params[name]) for name in variables)]),
    )


def check_options(config: MysqlConfig, context: BuildContext) -> None:
    if config.host.startswith("/") and context.sandbox.confined:
        raise ConfigError("a Source cannot use the pod's sockets; give a name or address", "host")
    tls_context(read_options(config).tls)


def _error(name: str, message: str) -> ConfigError:
    return ConfigError(message, "queryParams", name)


def _switch(params: Mapping[str, str], name: str) -> bool:
    if (value := _SWITCHES.get(params.get(name, "false").lower())) is None:
        raise _error(name, "must be true or false")
    return value


def _tls(config: MysqlConfig) -> TlsConfig:
    value = config.query_params.get("tls", "").lower()
    if not value:
        return config.tls
    if value not in _TLS_MODES:
        raise _error("tls", f"must be one of {', '.join(_TLS_MODES)}; certificates go in the field tls")
    if config.tls.mode not in (None, _TLS_MODES[value]):
        raise _error("tls", "contradicts tls.mode; remove one of them")
    return config.tls.model_copy(update={"mode": _TLS_MODES[value]})


def _connect_timeout(params: Mapping[str, str]) -> float:
    try:
        return parse_duration(params.get("timeout", "10s")) or 10.0
    except ValueError as error:
        raise _error("timeout", str(error)) from None


def _names(params: Mapping[str, str]) -> str:
    collation = params.get("collation")
    if collation is None:
        return "NAMES utf8mb4"
    if not re.fullmatch(r"utf8mb4_\w+", collation, re.ASCII):
        raise _error("collation", "must be a collation of utf8mb4, which the connection always uses")
    return f"NAMES utf8mb4 COLLATE {collation}"


def _assignment(name: str, value: str) -> str:
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise _error(name, "is neither a connection option nor the name of a session variable")
    if _RESERVED_VARIABLE.fullmatch(name):
        raise _error(name, "is set for each call and cannot be changed; see readOnly and limits")
    if not _LITERAL.fullmatch(value):
        raise _error(name, "must be a number, a word, or text in quotes such as '+00:00'")
    return f"@@SESSION.{name} = {value}"
