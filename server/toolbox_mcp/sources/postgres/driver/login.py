"""Logging in, which asyncpg does for us. Every private call to that driver is in this module.

Its public `connect` also reads PG* variables, ~/.pgpass and ~/.postgresql. Those belong to the machine, not
to whoever wrote the source, so the parameters are built here instead.
"""

import asyncio
import os
import ssl
import struct
from collections.abc import Mapping
from functools import partial
from typing import Any

import asyncpg
from asyncpg import connect_utils, protocol

from toolbox_mcp.plugin import SourceError
from toolbox_mcp.sources.postgres.config import PostgresConfig, PostgresOptions
from toolbox_mcp.sources.sql import errors

_NO_CACHE = connect_utils._ClientConfiguration(None, 0, 0, 0)
_FAILURES = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    UnicodeError,
)
_AUTHENTICATION = struct.Struct("!cII")
_CLEARTEXT_REQUEST = 3
_Protocol: Any = protocol.Protocol


class PlainPasswordError(ConnectionError):
    """The password was not sent."""


class _GuardedProtocol(_Protocol):  # type: ignore[misc]
    """Withholds a plain password without TLS, for which the driver has no option."""

    def __init__(self, address: tuple[str, int], connected: asyncio.Future[Any], *rest: Any) -> None:
        super().__init__(address, connected, *rest)
        self._login = connected
        self._received = bytearray()
        self._refused = False

    def data_received(self, data: bytes) -> None:
        if not self.is_ssl and not self._login.done():
            self._received += data
            if _asks_for_cleartext(self._received):
                self._refused = True
                self._login.set_exception(PlainPasswordError(errors.PLAIN_PASSWORD))
        if not (self._refused or self._login.cancelled()):
            super().data_received(data)


def _asks_for_cleartext(messages: bytearray) -> bool:
    start = 0
    while start + _AUTHENTICATION.size <= len(messages):
        kind, length, request = _AUTHENTICATION.unpack_from(messages, start)
        if (kind, request) == (b"R", _CLEARTEXT_REQUEST):
            return True
        start += 1 + length
    return False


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
        connection = await connect(
            config.host,
            config.port,
            config.user,
            config.password.get_secret_value() if config.password else "",
            config.database,
            options.startup,
            tls=options.tls,
            tls_optional=options.tls_optional,
            direct_tls=options.direct_tls,
        )
    except _FAILURES as error:
        raise _explain(error, config) from None
    return Login(connection)


async def connect(
    host: str,
    port: int,
    user: str,
    password: str,
    database: str,
    settings: Mapping[str, str],
    *,
    tls: ssl.SSLContext | None,
    tls_optional: bool,
    direct_tls: bool = False,
) -> Any:
    """An asyncpg connection that caches no statements. Raises the driver's errors."""
    modes, negotiations = connect_utils.SSLMode, connect_utils.SSLNegotiation
    parameters = connect_utils._ConnectionParameters(
        user=user,
        password=password,
        database=database,
        ssl=tls,
        sslmode=modes.prefer if tls_optional else modes.require if tls else modes.disable,
        ssl_negotiation=negotiations.direct if direct_tls else negotiations.postgres,
        server_settings=dict(settings),
        target_session_attrs=connect_utils.SessionAttribute.any,
        krbsrvname=None,
        gsslib="gssapi",
    )
    is_socket = host.startswith("/")
    if tls_optional and not is_socket:
        try:
            return await _connect_guarded((host, port), parameters)
        except connect_utils._RetryConnectSignal:
            return await _connect_guarded((host, port), parameters._replace(ssl=None))
    try:
        return await connect_utils._connect_addr(
            addr=os.path.join(host, f".s.PGSQL.{port}") if is_socket else (host, port),
            loop=asyncio.get_running_loop(),
            params=parameters,
            config=_NO_CACHE,
            connection_class=asyncpg.Connection,
            record_class=asyncpg.Record,
        )
    except connect_utils._NextHostSignal as signal:
        raise signal.__cause__ or signal from None


async def _connect_guarded(address: tuple[str, int], parameters: Any) -> Any:
    loop = asyncio.get_running_loop()
    connected = loop.create_future()
    factory = partial(_GuardedProtocol, address, connected, parameters, asyncpg.Record, loop)
    if parameters.ssl and parameters.ssl_negotiation is connect_utils.SSLNegotiation.postgres:
        transport, driver = await connect_utils._create_ssl_connection(
            factory, *address, loop=loop, ssl_context=parameters.ssl, ssl_is_advisory=True, retry=True
        )
    else:
        transport, driver = await loop.create_connection(factory, *address, ssl=parameters.ssl)
        driver.is_ssl = bool(parameters.ssl)
    try:
        await connected
    except BaseException as error:
        transport.close()
        # pg_hba.conf may admit this login only without TLS. A wrong password has a class of its own.
        if driver.is_ssl and type(error) is asyncpg.InvalidAuthorizationSpecificationError:
            raise connect_utils._RetryConnectSignal from error
        raise
    connection = asyncpg.Connection(driver, transport, loop, address, _NO_CACHE, parameters)
    driver.set_connection(connection)
    return connection


def _explain(error: BaseException, config: PostgresConfig) -> SourceError:
    place, text = f"{config.host}:{config.port}", str(error)
    if isinstance(error, PlainPasswordError):
        return errors.tls_failed(place, f"{text}; {errors.PLAIN_PASSWORD_ADVICE}")
    # PgBouncer reports a wrong password as a protocol violation.
    if isinstance(error, asyncpg.InvalidAuthorizationSpecificationError) or "authentication failed" in text:
        return errors.login_refused(place, config.user, text)
    if isinstance(error, ssl.SSLError) or "rejected SSL upgrade" in text:
        return errors.tls_failed(place, text)
    return errors.unreachable(place, text)
