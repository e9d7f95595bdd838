"""TLS contexts made from PEM text."""

import ssl
import tempfile

from toolbox_mcp.plugin import ConfigError
from toolbox_mcp.sources.sql.config import TlsConfig


def tls_context(tls: TlsConfig) -> ssl.SSLContext | None:
    """The context for `tls`, or None when it is disabled. Raises ConfigError for PEM that cannot be used."""
    mode = tls.effective_mode
    if mode == "disable":
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify-full"
    # As in libpq, naming an authority makes `require` check it.
    if mode == "prefer" or (mode == "require" and not tls.ca):
        context.verify_mode = ssl.CERT_NONE
    elif tls.ca:
        try:
            context.load_verify_locations(cadata=tls.ca)
        except (ssl.SSLError, TypeError, ValueError):
            raise ConfigError("holds no certificate; give PEM text, not a file name", "tls", "ca") from None
    else:
        context.load_default_certs()
    if tls.cert and tls.key:
        _present(context, f"{tls.cert}\n{tls.key.get_secret_value()}")
    return context


def _present(context: ssl.SSLContext, pem: str) -> None:
    # The ssl module reads keys only from a path. Only our user can read this file, and it is gone at once.
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(pem)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise ConfigError(
                "cert and key must be PEM text that belongs together, with no passphrase", "tls", "cert"
            ) from None
