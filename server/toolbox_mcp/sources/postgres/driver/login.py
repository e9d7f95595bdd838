"""Logging in, which asyncpg does for us. Every private call to that driver is in this module.

Its public `connect` also reads PG* variables, ~/.pgpass and ~/.postgresql. Those belong to the machine, not
to whoever wrote the source, so the parameters are built here instead.
"""

import asyncio
import os
import ssl
from typing import Any

import asyncpg
from asyncpg import connect_utils

from toolbox_mcp.plugin import SourceError
from toolbox_mcp.sources.postgres.config import PostgresConfig
from toolbox_mcp.sources.postgres.options import PostgresOptions
from toolbox_mcp.sources.sql import errors

_NO_CACHE = connect_utils._ClientConfiguration(None, 0, 0, 0)
_FAILURES = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    UnicodeError,
)


class Login:
    """An authenticated socket, and the key that cancels its queries."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._key = {
            "backend_pid": connection._protocol.backend_pid,
            "backend_secret": connection._protocol.backend_secret,
        }
        self.transport: asyncio.Transport = connection._transport
        self.announced_pid: int = connection.get_server_pid()

    async def request_cancel(self) -> None:
        """Raises OSError."""
        address, parameters = self._connection._addr, self._connection._params
        await connect_utils._cancel(
            loop=asyncio.get_running_loop(), addr=address, params=parameters, **self._key
        )

    def close(self) -> None:
        if self.transport.is_closing():
            # The driver would try to say goodbye on it.
            self._connection._aborted = True
        self._connection.terminate()


async def log_in(config: PostgresConfig, options: PostgresOptions) -> Login:
    """Raises SourceError."""
    try:
        connection = await _connect(config, options)
    except connect_utils._NextHostSignal as signal:
        raise _explain(signal.__cause__ or signal, config) from None
    except _FAILURES as error:
        raise _explain(error, config) from None
    return Login(connection)


async def _connect(config: PostgresConfig, options: PostgresOptions) -> Any:
    modes, negotiations = connect_utils.SSLMode, connect_utils.SSLNegotiation
    parameters = connect_utils._ConnectionParameters(
        user=config.user,
        password=config.password.get_secret_value() if config.password else "",
        database=config.database,
        ssl=options.tls,
        sslmode=modes.prefer if options.tls_optional else modes.require if options.tls else modes.disable,
        ssl_negotiation=negotiations.direct if options.direct_tls else negotiations.postgres,
        server_settings=dict(options.startup),
        target_session_attrs=connect_utils.SessionAttribute.any,
        krbsrvname=None,
        gsslib="gssapi",
    )
    socket_file = os.path.join(config.host, f".s.PGSQL.{config.port}")
    return await connect_utils._connect_addr(
        addr=socket_file if config.host.startswith("/") else (config.host, config.port),
        loop=asyncio.get_running_loop(),
        params=parameters,
        config=_NO_CACHE,
        connection_class=asyncpg.Connection,
        record_class=asyncpg.Record,
    )


def _explain(error: BaseException, config: PostgresConfig) -> SourceError:
    place, text = f"{config.host}:{config.port}", str(error)
    # PgBouncer reports a wrong password as a protocol violation.
    if isinstance(error, asyncpg.InvalidAuthorizationSpecificationError) or "authentication failed" in text:
        return errors.login_refused(place, config.user, text)
    if isinstance(error, ssl.SSLError) or "rejected SSL upgrade" in text:
        return errors.tls_failed(place, text)
    return errors.unreachable(place, text)
