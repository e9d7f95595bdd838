"""What both engines need to connect as the admin."""

import ssl
from typing import get_args

from toolbox_mcp.facade.logins import PLAIN_PASSWORD, TlsConfig, TlsMode, tls_context
from toolbox_mcp.plugin import ConfigError
from toolbox_operator.api.readiness import ADMIN_REFUSED, TLS_FAILED, UNREACHABLE
from toolbox_operator.logins.roles import LoginError
from toolbox_operator.render.managed import AdminLogin

CONNECT_SECONDS = 10.0


def admin_tls(admin: AdminLogin) -> tuple[TlsConfig, ssl.SSLContext | None]:
    if admin.sslmode and admin.sslmode not in get_args(TlsMode):
        modes = ", ".join(get_args(TlsMode))
        raise LoginError(TLS_FAILED, f"sslmode in the admin Secret must be one of {modes}")
    tls = TlsConfig.model_validate({"mode": admin.sslmode or None, "ca": admin.ca})
    try:
        return tls, tls_context(tls)
    except ConfigError as error:
        raise LoginError(TLS_FAILED, f"ca.crt in the admin Secret {error}") from None


def unreachable(admin: AdminLogin, cause: object) -> LoginError:
    if str(cause) == PLAIN_PASSWORD:
        advice = "turn on TLS in the server, or set sslmode in the admin Secret to disable to send it anyway"
        return LoginError(TLS_FAILED, f"{admin.host}:{admin.port}: {cause}; {advice}")
    return LoginError(UNREACHABLE, f"the admin cannot connect to {admin.host}:{admin.port}: {cause}")


def admin_refused(cause: object, needs: str) -> LoginError:
    return LoginError(ADMIN_REFUSED, f"the database refused the admin: {cause}; the admin needs {needs}")
