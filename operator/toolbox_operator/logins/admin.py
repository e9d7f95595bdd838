"""What both engines need to connect as the admin."""

import ssl
from typing import get_args

from toolbox_mcp.plugin import ConfigError
from toolbox_mcp.sources.sql.config import TlsConfig, TlsMode
from toolbox_mcp.sources.sql.tls import tls_context
from toolbox_operator.logins.roles import LoginError
from toolbox_operator.render.managed import AdminLogin

CONNECT_SECONDS = 10.0


def admin_tls(admin: AdminLogin) -> tuple[TlsConfig, ssl.SSLContext | None]:
    if admin.sslmode and admin.sslmode not in get_args(TlsMode):
        modes = ", ".join(get_args(TlsMode))
        raise LoginError(f"sslmode in the admin Secret must be one of {modes}", "TlsFailed")
    tls = TlsConfig.model_validate({"mode": admin.sslmode or None, "ca": admin.ca})
    try:
        return tls, tls_context(tls)
    except ConfigError as error:
        raise LoginError(f"ca.crt in the admin Secret {error}", "TlsFailed") from None


def unreachable(admin: AdminLogin, cause: object) -> LoginError:
    return LoginError(f"the admin cannot connect to {admin.host}:{admin.port}: {cause}", "Unreachable")


def admin_refused(cause: object, needs: str) -> LoginError:
    return LoginError(f"the database refused the admin: {cause}; the admin needs {needs}", "AdminRefused")
