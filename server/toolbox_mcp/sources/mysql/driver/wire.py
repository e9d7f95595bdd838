"""The one module that uses asyncmy's private calls, and what an agent is told of its errors.

Its public calls either paste arguments into the SQL or hold a whole result in memory. This binds on the
server and streams, with the driver's own login, packet and row parsers.
"""

import asyncio
import re
import ssl
import struct
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import asyncmy
from asyncmy import protocol
from asyncmy.constants import CLIENT, COMMAND, CR, SERVER_STATUS
from asyncmy.errors import MySQLError

from toolbox_mcp.outbox import outbox_of
from toolbox_mcp.plugin import SourceError, ToolError
from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.driver.values import Reader, least_json_size
from toolbox_mcp.sources.sql import errors
from toolbox_mcp.sources.sql.errors import PLAIN_PASSWORD, QueryError

_COM_RESET_CONNECTION = 0x1F
_FULL_PACKET = 0xFFFFFF
_NO_CURSOR_ONE_RUN = b"\x00\x01\x00\x00\x00"
_LONGEST_CONTROL_PACKET = 4096
_MOST_COLUMNS = 0xFFFF
_LONGEST_READ = 128 * 1024
# Well within one packet. The driver splits a longer command.
_LONGEST_QUEUED = 256 * 1024
_LAST_PREPARED = 0xFFFFFFFF
_HEADER = struct.Struct("<IB")

# The driver's type stubs leave out all that is private.
_Connection: Any = asyncmy.Connection
_Packet: Any = protocol.MysqlPacket
# The same few columns come again and again, and what is derived from one can be kept by its identity.
_definition: Any = lru_cache(maxsize=512)(protocol.FieldDescriptorPacket)
_Stream: Any = vars(asyncmy.connection)["_MySQLProtocol"]

_SIGNAL = 1644
# Whatever is in quotes may be a value, unless the word before it says that it is a name.
_VALUE = re.compile(
    r"\b(?:column|field|key|constraint|table|view|function|trigger|variable|database|index) '[^']*'"
    r"|(?P<value>(?<!\w)'.*'(?= for (?:key|column|function) )|(?<!\w)'.*|(?<=partition for value ).+)",
    re.IGNORECASE | re.DOTALL,
)
_ACCOUNT = re.compile(r"""(['`])[^'`]*\1@(['`])[^'`]*\2|(?<=[Uu]ser )'[^']*'|(?<=[Hh]ost )'[^']*'""")
# Shutting down, killed and timed out; then the driver's own codes.
_CONNECTION_ENDED = {0, 1053, 1927, 4031, *range(2000, 3000)}
_ABOUT_ANOTHER_SERVER = {1218, 1429, 1430, 1431, 1434}
_MISSING_OR_DENIED = {1044, 1049, 1054, 1142, 1143, 1146, 1227, 1305, 1356, 1370}
_LOGIN_REFUSED = {1044, 1045, 1130, 1698, 1820, 1862, 2059, 3118, 3955, 4151}


class Prepared(NamedTuple):
    id: int
    columns: int
    placeholders: int
    definitions: Sequence[Any] = ()
    """Of the columns."""
    placeholder_types: Sequence[int] = ()
    """MariaDB infers none."""


@dataclass(slots=True)
class Outcome:
    """Of one statement: the rows that it affected, with the server's summary, or those that it returned."""

    rows: int
    summary: bytes | None = None


class _PacedStream(_Stream):  # type: ignore[misc]
    """uvloop reads up to 32 times before anyone parses, and the driver would double its buffer each time."""

    def get_buffer(self, sizehint: int) -> Any:
        return super().get_buffer(sizehint)[:_LONGEST_READ]


class MysqlWire(_Connection):  # type: ignore[misc]
    """A connection. After a statement is sent, read `columns` and `batches` while `more_results`."""

    def __init__(self, options: MysqlOptions, tls: ssl.SSLContext | None, program: str) -> None:
        is_socket = options.host.startswith("/")
        super().__init__(
            host="localhost" if is_socket else options.host,
            unix_socket=options.host if is_socket else None,
            port=options.port,
            password=options.password.encode(),
            database=options.database or None,
            ssl=None if is_socket and options.tls.effective_mode == "prefer" else tls,
            autocommit=None,
            connect_timeout=options.connect_timeout,
            client_flag=CLIENT.FOUND_ROWS if options.found_rows else 0,
            enable_cleartext_plugin=options.cleartext_password,
            # Whoever answers can send a key of their own, and so read the password.
            allow_public_key_retrieval=options.tls.effective_mode == "disable",
            program_name=program[:100],
        )
        self._user = options.user  # The driver would replace an empty name with the process's.
        self._tls_optional = options.tls.effective_mode == "prefer"
        if not options.multi_statements:
            self._client_flag &= ~CLIENT.MULTI_STATEMENTS
        self.pipelines = False
        """A command may be sent before the last one is answered."""
        self._unsent: list[bytes] = []
        self._posted = self._unanswered = self._last_id = 0
        self._next_seq_id = self.affected = self.warnings = 0
        self.outcomes: list[Outcome] = []
        """Of the statements that were last sent."""

    @property
    def alive(self) -> bool:
        return not self._stream_broken

    @property
    def mariadb(self) -> bool:
        return "MariaDB" in self.server_version

    @property
    def more_results(self) -> bool:
        return bool(self.server_status & SERVER_STATUS.SERVER_MORE_RESULTS_EXISTS)

    async def connect(self) -> None:
        try:
            await super().connect()
        except (EOFError, RuntimeError) as error:
            # uvloop raises the second when the driver sets up a socket that the peer has already closed.
            raise asyncmy.OperationalError(CR.CR_SERVER_LOST, "it closed the connection") from error

    async def _request_authentication(self) -> Any:
        if self._ssl_context and not self.server_capabilities & CLIENT.SSL:
            if not self._tls_optional:
                raise asyncmy.OperationalError(CR.CR_SSL_CONNECTION_ERROR, "the server does not offer TLS")
            self._ssl_context: ssl.SSLContext | None = None
            self._client_flag &= ~CLIENT.SSL
        try:
            reply = await super()._request_authentication()
        except asyncmy.OperationalError as error:
            if "Public key retrieval is not allowed" in str(error):
                raise asyncmy.OperationalError(CR.CR_SSL_CONNECTION_ERROR, PLAIN_PASSWORD) from None
            raise
        self._proto.__class__ = _PacedStream
        self._transport.set_protocol(self._proto)  # It has cached the old methods.
        return reply

    async def fetch(self, sql: str) -> Sequence[tuple[Any, ...]]:
        """Run a statement of our own, whose result is small."""
        if self._posted:
            await self.settle()
        await self.query(sql)
        return self._result.rows or ()

    def post(self, settings: str) -> None:
        """Have a SET statement go out ahead of the next command. If it fails, the connection is closed."""
        self._enqueue(COMMAND.COM_QUERY, settings.encode())
        self._posted += 1

    def start_reset(self, settings: str) -> None:
        """Have the server clear the session, and then run a SET statement. Nobody waits for the answers."""
        self._enqueue(_COM_RESET_CONNECTION, b"")
        self._posted += 1
        self.post(settings)
        self._flush()

    async def settle(self) -> None:
        """Read the answers to what was posted."""
        try:
            while self._posted:
                self._posted -= 1
                self._begin_answer()
                await self._read_ok_packet()
        except MySQLError:
            self.close()
            raise

    async def prepare_statement(self, sql: str) -> Prepared:
        """The statement lasts until the next reset."""
        if len(sql) > _LONGEST_QUEUED:
            await self.settle()
            await self._execute_command(COMMAND.COM_STMT_PREPARE, sql)
        else:
            self._enqueue(COMMAND.COM_STMT_PREPARE, sql.encode())
            await self.settle()
            self._begin_answer()
        return await self._read_prepared()

    async def send_prepared(self, prepared: Prepared, values: Sequence[Any]) -> None:
        self.outcomes.clear()
        await self._execute_command(COMMAND.COM_STMT_EXECUTE, _execution(prepared.id, values))

    async def send_at_once(self, sql: str, values: Sequence[Any]) -> None:
        """Prepare and run in one round trip. It must be the session's only prepared statement."""
        # MariaDB has a number for the last statement. MySQL counts up, and refuses a wrong guess.
        guess = _LAST_PREPARED if self.mariadb else self._last_id + 1
        execution = _execution(guess, values)
        if not self.pipelines or max(len(sql), len(execution)) > _LONGEST_QUEUED:
            await self.send_prepared(await self.prepare_statement(sql), values)
            return
        self.outcomes.clear()
        self._enqueue(COMMAND.COM_STMT_PREPARE, sql.encode())
        self._enqueue(COMMAND.COM_STMT_EXECUTE, execution)
        await self.settle()
        self._begin_answer()
        try:
            prepared = await self._read_prepared()
        except MySQLError as error:
            if not is_connection_lost(error):
                await self._skip_refusal()
            raise
        if guess in (_LAST_PREPARED, prepared.id):
            self._begin_answer()
        else:
            await self._skip_refusal()
            await self.send_prepared(prepared, values)

    async def send(self, sql: str) -> None:
        self.outcomes.clear()
        await self.settle()
        await self._execute_command(COMMAND.COM_QUERY, sql)

    def _enqueue(self, command: int, payload: bytes) -> None:
        self._unsent.append(_HEADER.pack(len(payload) + 1, command) + payload)

    def _flush(self) -> None:
        if not self.alive:
            raise asyncmy.OperationalError(CR.CR_SERVER_GONE_ERROR, "the server has closed the connection")
        count = len(self._unsent) if self.pipelines else 1 - self._unanswered
        outbox_of(asyncio.get_running_loop()).add(self._transport, b"".join(self._unsent[:count]))
        del self._unsent[:count]
        self._unanswered += count

    def _begin_answer(self) -> None:
        """What is read next answers the oldest command."""
        if self._unsent:
            self._flush()
        self._unanswered -= 1
        self._next_seq_id = 1

    async def _read_prepared(self) -> Prepared:
        number, columns, placeholders = struct.unpack_from("<xIHH", (await self.read_packet()).get_all_data())
        self._last_id = number
        types = [each.type_code for each in await self._definitions(placeholders)]
        return Prepared(number, columns, placeholders, await self._definitions(columns), types)

    async def _skip_refusal(self) -> None:
        """The answer to running a statement that does not exist."""
        self._begin_answer()
        try:
            await self.read_packet()
        except MySQLError as error:
            if not is_connection_lost(error):
                return
        self.close()
        raise asyncmy.OperationalError(CR.CR_COMMANDS_OUT_OF_SYNC, "the server's answers are out of step")

    async def columns(self) -> list[Any]:
        """Begin the next result. One with no columns has ended, and set `affected` and `warnings`."""
        packet = await self.read_packet()
        if packet.is_load_local_packet():
            self.close()
            raise asyncmy.OperationalError(CR.CR_UNKNOWN_ERROR, "the server asked for a local file")
        if packet.is_ok_packet():
            done = protocol.OKPacketWrapper(packet)
            self.affected, self.server_status = done.affected_rows, done.server_status
            self.warnings = done.warning_count
            self.outcomes.append(Outcome(done.affected_rows, done.message[1:]))  # Its length comes first.
            return []
        if (count := packet.read_length_encoded_integer()) > _MOST_COLUMNS:
            raise ToolError(f"the result has {count} columns, and at most {_MOST_COLUMNS} can be read")
        self.outcomes.append(Outcome(0))
        return await self._definitions(count)

    async def batches(
        self, readers: Sequence[Reader], *, binary: bool, longest: int
    ) -> AsyncGenerator[Sequence[tuple[Any, ...] | None], None]:
        """Rows as they arrive. One over `longest` bytes is neither kept nor decoded, and comes as None."""
        stream, outcome = self._proto, self.outcomes[-1]
        specs = _specs(readers, binary)
        parse = protocol.parse_binary_rows_from_buffer if binary else protocol.parse_rows_from_buffer
        while True:
            rows: list[tuple[Any, ...]] = []
            stream.pos, self._next_seq_id = parse(
                stream.buffer, stream.pos, stream.length, specs, self._next_seq_id, rows, self._deprecate_eof
            )
            if rows:
                outcome.rows += len(rows)
                yield rows
            # What stopped the parser is the end, an error, or a row that has not fully arrived.
            data = await self._payload(max(longest, _LONGEST_CONTROL_PACKET))
            if data is None:
                outcome.rows += 1
                yield [None]
                continue
            _Packet(data, "utf8").check_error()
            if data[0] == 0xFE and len(data) < _FULL_PACKET:
                # In either form of the closing packet, the status follows three bytes.
                self.server_status = int.from_bytes(data[3:5], "little")
                self.warnings = int.from_bytes(data[5:7] if self._deprecate_eof else data[1:3], "little")
                return
            outcome.rows += 1
            if 0 < longest < 6 * len(data):
                undecoded = _row(data, _specs([each.undecoded() for each in readers], binary), binary)
                if least_json_size(readers, undecoded) > longest:
                    yield [None]
                    continue
            yield [_row(data, specs, binary)]

    async def _definitions(self, count: int) -> list[Any]:
        definitions = [await self.read_packet(_definition) for _ in range(count)]
        if count and not self._deprecate_eof:
            await self.read_packet()
        return definitions

    async def _payload(self, longest: int) -> bytes | None:
        stream, parts, total, size = self._proto, [], 0, _FULL_PACKET
        while size == _FULL_PACKET:
            await self._fill_buffer(4)
            left = size = int.from_bytes(stream.buffer[stream.pos : stream.pos + 3], "little")
            self._next_seq_id = (self._next_seq_id + 1) & 0xFF
            stream.pos += 4
            total += size
            while left:
                await self._fill_buffer(1)
                taken = min(left, stream.length - stream.pos)
                if total <= longest:
                    parts.append(stream.buffer[stream.pos : stream.pos + taken])
                stream.pos += taken
                left -= taken
        return b"".join(parts) if total <= longest else None


def _execution(statement: int, values: Sequence[Any]) -> bytes:
    bound: bytes = protocol.pack_binary_params(tuple(values), "utf8") if values else b""
    return struct.pack("<I", statement) + _NO_CURSOR_ONE_RUN + bound


def _specs(readers: Sequence[Reader], binary: bool) -> tuple[Any, ...]:
    return tuple(tuple(each) if binary else each[2:] for each in readers)


def _row(data: bytes, specs: tuple[Any, ...], binary: bool) -> Any:
    packet = _Packet(data, "utf8")
    return packet.read_binary_row(specs) if binary else packet.read_row(specs)


def code_and_text(error: Exception) -> tuple[int, str]:
    match error.args:
        case (int(code), str(text)):
            return code, text
        case _:
            return 0, str(error)


def is_connection_lost(error: Exception) -> bool:
    return code_and_text(error)[0] in _CONNECTION_ENDED


def query_error(error: Exception) -> ToolError:
    """Enough for an agent to mend its SQL, and no host or login."""
    code, text = code_and_text(error)
    if is_connection_lost(error):
        return SourceError("the connection to the database was lost during the call", text)
    text = "it could not use another server" if code in _ABOUT_ANOTHER_SERVER else text
    state = getattr(error, "sqlstate", None) or "HY000"
    text = _ACCOUNT.sub("(hidden)", text)
    message = f"unable to execute query: Error {code} ({state}): {text}"
    failure = QueryError(message, str(code), suggests_drift=code in _MISSING_OR_DENIED)
    # Class 42 is about the SQL's own text, and a signal is its author's.
    if not state.startswith("42") and code != _SIGNAL:
        failure.hide_values(_VALUE, text)
    return failure


def connect_error(error: Exception, options: MysqlOptions) -> SourceError:
    place = f"{options.host}:{options.port}"
    code, text = code_and_text(error)
    if isinstance(error, TimeoutError):
        return errors.no_answer(place, options.connect_timeout)
    if code in _LOGIN_REFUSED:
        return errors.login_refused(place, options.user, text)
    if text == errors.PLAIN_PASSWORD:
        return errors.tls_failed(place, f"{text}; {errors.PLAIN_PASSWORD_ADVICE}")
    if code == CR.CR_SSL_CONNECTION_ERROR or isinstance(error.__cause__, ssl.SSLError):
        return errors.tls_failed(place, error.__cause__ or text)
    return errors.unreachable(place, text)
