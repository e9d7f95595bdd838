"""The fields of a PostgreSQL source, and the connection options that they and `queryParams` give."""

import re
import ssl
from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import msgspec
from pydantic import Field, SecretStr

from toolbox_mcp.plugin import BuildContext, ConfigError, Model, Sandbox, Secret, Text
from toolbox_mcp.sources.sql.config import SqlSourceConfig, TlsConfig, TlsMode, tls_context

# Our parser reads a statement as the server does only under these.
_FIXED_SETTINGS = {"client_encoding": "UTF8", "standard_conforming_strings": "on"}

_TLS_FILES = {"sslrootcert": "ca", "sslcert": "cert", "sslkey": "key"}
_CHOICES = {
    "sslmode": (*get_args(TlsMode), "allow"),
    "sslnegotiation": ("postgres", "direct"),
    "target_session_attrs": ("any", "primary", "standby", "prefer-standby", "read-write", "read-only"),
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
}
_USED = {*_TLS_FILES, *_CHOICES, "application_name", "connect_timeout", "default_query_exec_mode", "options"}
_IGNORED = re.compile(
    r"pool_\w+|keepalives\w*|(statement|description)_cache_capacity|sslsni|client_encoding", re.IGNORECASE
)
_UNSUPPORTED = re.compile(
    r"host(addr)?|port|user|password|dbname|database|passfile|service(file)?|replication|(ssl|krb|gss)\w+"
    r"|require_auth|standard_conforming_strings"
)
# Every byte of a character beyond ASCII is beyond ASCII in these, so a statement splits as it does in UTF-8.
_ENCODINGS = {
    **{f"latin{number}": f"latin{number}" for number in range(1, 11)},
    **{f"iso8859{number}": f"iso8859-{number}" for number in (*range(1, 11), *range(13, 17))},
    **{f"win{number}": f"cp{number}" for number in (866, 874, *range(1250, 1259))},
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
    "eucjp": "euc-jp",
    "euckr": "euc-kr",
    "euccn": "gb2312",
}
_HOST = re.compile(r"[\w.:%-]+")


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


class RowIdentity(Model):
    """What the operator renders for a managed login with `rows`."""

    functions_in: str = Field(pattern=r"^[a-z_][a-z0-9_]*$", description="The schema that checks it.")
    key: Secret = Field(description="Signs the claims. The database has a copy that the login cannot read.")
    claims: tuple[str, ...] = Field(min_length=1, description="A caller who lacks one is refused.")
    auth_service: str | None = Field(None, description="The auth service whose tokens supply the claims.")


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
    shared_tables: tuple[str, ...] = Field(
        (), description="With claimSettings, the tables and views that tools may reach without a policy."
    )
    row_identity: RowIdentity | None = Field(None, description="Set by the operator.")

    @property
    def claim_names(self) -> Sequence[str]:
        return self.row_identity.claims if self.row_identity else [each.claim for each in self.claim_settings]

    @property
    def claim_services(self) -> set[str | None]:
        if self.row_identity:
            return {self.row_identity.auth_service}
        return {each.auth_service for each in self.claim_settings}

    @property
    def identity_is_forgeable(self) -> bool:
        return bool(self.claim_settings)


class PostgresOptions(msgspec.Struct, frozen=True):
    tls: ssl.SSLContext | None
    tls_optional: bool
    direct_tls: bool
    target: str
    connect_timeout: int
    named_statements: bool
    startup: Mapping[str, str]
    """Sent when logging in. PgBouncer accepts only a few settings there."""
    settings: Mapping[str, str]
    """Set afterwards."""
    stored_encoding: tuple[str, str] | None
    """What a SQL_ASCII database holds, by PostgreSQL's name and by Python's. Any other converts for us."""


def check_options(config: PostgresConfig, context: BuildContext) -> None:
    read_options(config, context.sandbox, "")
    if config.row_identity and config.claim_settings:
        raise ConfigError("set claimSettings or credentials.managed.rows, not both", "claimSettings")
    for key in filter(_IGNORED.fullmatch, config.query_params):
        if key.lower() == "client_encoding" and _stored_encoding(config.query_params):
            continue
        advice = "; set the source's pool instead" if key.startswith("pool_") else ""
        context.warn(f"{key} has no effect{advice}", "queryParams", key)


def read_options(config: PostgresConfig, sandbox: Sandbox, user_agent: str) -> PostgresOptions:
    """Raises ConfigError."""
    params = config.query_params
    _check_address(config, sandbox)
    for key, value in params.items():
        _check_param(key, value)
    tls = _merge_tls(config, sandbox)
    startup = {**_FIXED_SETTINGS, "application_name": user_agent}
    startup |= {key: params[key] for key in ("application_name", "options") if key in params}
    settings = {
        key: value for key, value in params.items() if key not in _USED and not _IGNORED.fullmatch(key)
    }
    context, direct = tls_context(tls), params.get("sslnegotiation") == "direct"
    if context and direct:
        context.set_alpn_protocols(["postgresql"])
    return PostgresOptions(
        tls=context,
        tls_optional=tls.effective_mode == "prefer",
        direct_tls=direct,
        target=params.get("target_session_attrs", "any"),
        connect_timeout=int(params.get("connect_timeout", 0)) or config.connect_timeout,
        named_statements=params.get("default_query_exec_mode", config.query_exec_mode) == "cache_statement",
        startup=startup,
        settings=settings,
        stored_encoding=_stored_encoding(params),
    )


def _stored_encoding(params: Mapping[str, str]) -> tuple[str, str] | None:
    given = next((value for key, value in params.items() if key.lower() == "client_encoding"), "")
    name = re.sub("[^a-z0-9]", "", given.lower())
    return (name, _ENCODINGS[name]) if name in _ENCODINGS else None


def _check_address(config: PostgresConfig, sandbox: Sandbox) -> None:
    if config.host.startswith("/"):
        if sandbox.confined:
            raise ConfigError("a Source cannot use the pod's sockets; give a name or address", "host")
    elif not _HOST.fullmatch(config.host):
        raise ConfigError("must be one name or address, with no scheme, port or brackets", "host")
    for field, text in (("user", config.user), ("database", config.database)):
        if "\0" in text:
            raise ConfigError("cannot hold a NUL character", field)


def _check_param(key: str, value: str) -> None:
    problem = None
    if "\0" in key + value:
        problem = "cannot hold a NUL character"
    elif key in _CHOICES and value not in _CHOICES[key]:
        problem = f"must be one of {', '.join(_CHOICES[key])}"
    elif key == "connect_timeout" and not re.fullmatch("[0-9]{1,6}", value):
        problem = "must be a whole number of seconds"
    elif key.lower() == "datestyle" and "iso" not in value.lower():
        problem = "must include ISO, the form in which dates are returned"
    elif key not in _USED and not _IGNORED.fullmatch(key) and _UNSUPPORTED.fullmatch(key.lower()):
        problem = "is not supported here; the address, login and certificates are fields of the source"
    if problem:
        raise ConfigError(f"{key} {problem}", "queryParams", key)


def _merge_tls(config: PostgresConfig, sandbox: Sandbox) -> TlsConfig:
    params, tls = config.query_params, config.tls
    update: dict[str, object] = {}
    if mode := params.get("sslmode"):
        if tls.mode not in (None, mode):
            raise ConfigError("sslmode disagrees with tls.mode; keep one of them", "queryParams", "sslmode")
        update["mode"] = "prefer" if mode == "allow" else mode
    for key, field in _TLS_FILES.items():
        if params.get(key) == "system":
            update.setdefault("mode", tls.mode or "verify-full")
        elif params.get(key):
            pem = _read_pem(key, params[key], sandbox)
            update[field] = SecretStr(pem) if field == "key" else pem
    return tls.model_copy(update=update)


def _read_pem(key: str, path: str, sandbox: Sandbox) -> str:
    if sandbox.confined:
        advice = f"fill tls.{_TLS_FILES[key]} from a Secret with configFrom"
        raise ConfigError(f"a Source cannot read the pod's files; {advice}", "queryParams", key)
    try:
        return sandbox.resolve(path, "queryParams", key).read_text("ascii", "replace")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}", "queryParams", key) from None
