"""The one module that uses asyncmy's private calls, and what an agent is told of its errors.

Its public calls either paste arguments into the SQL or hold a whole result in memory. This binds on the
server and streams, with the driver's own login, packet and row parsers.
"""

import asyncio
import re
import ssl
import struct
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import asyncmy
import msgspec
from asyncmy import protocol
from asyncmy.constants import CLIENT, COMMAND, CR, SERVER_STATUS
from asyncmy.errors import MySQLError

from toolbox_mcp.outbox import outbox_of
from toolbox_mcp.plugin import SourceError, ToolError
from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.mysql.driver.values import Layout, least_json_size, parse_definitions
from toolbox_mcp.sources.sql import errors
from toolbox_mcp.sources.sql.errors import PLAIN_PASSWORD, QueryError

_FULL_PACKET = 0xFFFFFF
_NO_CURSOR_ONE_RUN = b"\x00\x01\x00\x00\x00"
_LONGEST_CONTROL_PACKET = 4096
_MOST_COLUMNS = 0xFFFF
_LONGEST_READ = 128 * 1024
# Well within one packet. The driver splits a longer command.
_LONGEST_QUEUED = 256 * 1024
_LAST_PREPARED = 0xFFFFFFFF
_HEADER = struct.Struct("<IB")
_PREPARED = struct.Struct("<xIHH")
_TWO_SHORTS = struct.Struct("<HH")
_END, _ERROR = 0xFE, 0xFF
_RESET = _HEADER.pack(1, 0x1F)
_SHOW_WARNINGS = b"SHOW WARNINGS LIMIT 1024"

_Answer = Literal["ok", "prepared", "warnings"]

# The driver's type stubs leave out all that is private.
_Connection: Any = asyncmy.Connection
_Packet: Any = protocol.MysqlPacket
_skip: Any = protocol.skip_packets_from_buffer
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
    columns: Sequence[Any]
    """Their definitions."""
    placeholders: Sequence[int]
    """Their types. MariaDB infers none."""


class Outcome(msgspec.Struct, gc=False):
    """Of one statement: the rows that it affected, with the server's summary, or those that it returned."""

    rows: int
    summary: bytes | None = None


class _PacedStream(_Stream):  # type: ignore[misc]
    is_ready: Callable[[], bool] | None = None

    def get_buffer(self, sizehint: int) -> Any:
        """uvloop reads up to 32 times before anyone parses, and the driver would keep doubling its buffer."""
        return _Stream.get_buffer(self, sizehint)[:_LONGEST_READ]

    def buffer_updated(self, nbytes: int) -> None:
        """Each command's answer comes by itself, and most are not worth waking a task for."""
        self.length += nbytes
        waiter = self._read_waiter
        if waiter and not waiter.done() and (self.is_ready is None or self.is_ready()):
            waiter.set_result(None)


class MysqlWire(_Connection):  # type: ignore[misc]
    """A connection. After a statement is sent, read `columns` and the rows while `more_results`.

    Where a method takes `reset`, that is a SET statement, and the command is the last of its call. The server
    is then asked in the same flight for its warnings, and for what `start_reset` does.
    """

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
        self.mariadb = self.pipelines = False
        """With the second, a command may be sent before the last one is answered."""
        self.on_cancel: Callable[[], None] | None = None
        """If set, the first cancellation of a wait calls this, and the wait goes on."""
        self._unsent: list[bytes] = []
        self._unwanted: deque[_Answer] = deque()
        """What arrives before the next answer that anyone reads."""
        self._behind: tuple[_Answer, ...] = ()
        """What arrives after it."""
        self._last_id = self._next_seq_id = self.affected = self.warnings = 0
        self.more_rows = False
        self.outcomes: list[Outcome] = []
        """Of the statements that were last sent."""

    @property
    def alive(self) -> bool:
        return not self._stream_broken

    @property
    def more_results(self) -> bool:
        return bool(self.server_status & SERVER_STATUS.SERVER_MORE_RESULTS_EXISTS)

    async def connect(self) -> None:
        try:
            await super().connect()
        except (EOFError, RuntimeError) as error:
            # uvloop raises the second when the driver sets up a socket that the peer has already closed.
            raise asyncmy.OperationalError(CR.CR_SERVER_LOST, "it closed the connection") from error
        self.mariadb = "MariaDB" in self.server_version
        self._outbox = outbox_of(self._loop)

    def abort(self) -> None:
        """Unlike `close`, this does not wait for the server to take what was sent."""
        if self._transport:
            self._transport.abort()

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
        await self.settle()
        await self.query(sql)
        return self._result.rows or ()

    async def show_warnings(self) -> Sequence[tuple[Any, ...]]:
        """Those of the last statement, once its result has been read."""
        if not self._behind:
            return await self.fetch(_SHOW_WARNINGS.decode())
        self._behind, self._next_seq_id = self._behind[1:], 1
        await self._read_query_result()
        return self._result.rows or ()

    def post(self, settings: bytes) -> None:
        """Have a SET statement go out ahead of the next command. If it fails, the connection is closed."""
        self._unsent.append(_command(COMMAND.COM_QUERY, settings))
        self._unwanted.append("ok")

    def start_reset(self, settings: bytes) -> None:
        """Have the server clear the session, and then run a SET statement. Nobody waits for the answers."""
        if self._behind:  # It is on its way.
            self._unwanted += self._behind
            self._behind = ()
            return
        self._unsent.append(_RESET)
        self._unwanted.append("ok")
        self.post(settings)
        self._flush()

    async def settle(self) -> None:
        """Wait for the answers to all that was sent or posted."""
        self._unwanted += self._behind
        self._behind = ()
        await self._catch_up(self._drop_unwanted)

    async def prepare_statement(self, sql: str) -> Prepared:
        """The statement lasts until the next reset."""
        await self._send(COMMAND.COM_STMT_PREPARE, sql.encode())
        number, columns, placeholders = _PREPARED.unpack_from((await self.read_packet()).get_all_data())
        self._last_id = number
        types = [each.type_code for each in parse_definitions(await self._definitions(placeholders))]
        return Prepared(number, parse_definitions(await self._definitions(columns)), types)

    async def send_prepared(self, prepared: Prepared, values: Sequence[Any], reset: bytes = b"") -> None:
        await self._send(COMMAND.COM_STMT_EXECUTE, _execution(prepared.id, values), reset)

    async def send(self, sql: str, reset: bytes = b"") -> None:
        await self._send(COMMAND.COM_QUERY, sql.encode(), reset)

    async def send_at_once(self, sql: str, values: Sequence[Any], reset: bytes = b"") -> None:
        """Prepare and run in one round trip. It must be the session's only prepared statement."""
        # MariaDB has a number for the last statement. MySQL counts up, and refuses a wrong guess.
        guess = _LAST_PREPARED if self.mariadb else self._last_id + 1
        execution = _execution(guess, values)
        if self.pipelines and len(sql) + len(execution) <= _LONGEST_QUEUED:
            self._unsent.append(_command(COMMAND.COM_STMT_PREPARE, sql.encode()))
            self._unwanted.append("prepared")
            await self._send(COMMAND.COM_STMT_EXECUTE, execution, reset)
            if self.mariadb or guess == self._last_id:
                return
            await self._skip_refusal()
        await self.send_prepared(await self.prepare_statement(sql), values, reset)

    async def _send(self, command: int, payload: bytes, reset: bytes = b"") -> None:
        """What is read next is its answer."""
        self.outcomes.clear()
        is_queued = self.pipelines and len(payload) <= _LONGEST_QUEUED
        if self._behind or not is_queued:
            await self.settle()
        if not is_queued:
            await self._execute_command(command, payload)
            return
        self._unsent.append(_command(command, payload))
        if reset:
            self._unsent += _WARNINGS_AND_RESET, _command(COMMAND.COM_QUERY, reset)
            self._behind = "warnings", "ok", "ok"
        await self._catch_up(self._answer_has_begun)
        self._next_seq_id = 1

    def _flush(self) -> None:
        if self.pipelines:
            data, self._unsent = b"".join(self._unsent), []
        elif len(self._unsent) == len(self._unwanted):  # Nothing is on its way.
            data = self._unsent.pop(0)
        else:
            return
        if self._transport:
            self._outbox.add(self._transport, data)

    async def _catch_up(self, is_ready: Callable[[], bool]) -> None:
        """Send what is queued, and wait until `is_ready`. Raises the error of a command that was refused."""
        while True:
            if self._unsent:
                self._flush()
            while not is_ready():
                await self._wait(is_ready)
            if not self._unwanted:
                return
            await self._read_refusal()

    def _answer_has_begun(self) -> bool:
        return self._drop_unwanted() and (self._proto.pos < self._proto.length)

    def _drop_unwanted(self) -> bool:
        """As far as they have arrived. True when none is left, or the next is not what was expected."""
        stream, unwanted = self._proto, self._unwanted
        buffer, length = stream.buffer, stream.length
        while unwanted:
            if (start := stream.pos) == length:
                return False
            count = 1 if unwanted[0] == "ok" else self._packets_in(unwanted[0])
            end, number, skipped = _skip(buffer, start, length, 1, count)
            if skipped < count:
                # The next packet is incomplete, an error, or out of sequence.
                return bool(length - end > 4 and (buffer[end + 4] == _ERROR or buffer[end + 3] != number))
            stream.pos = end
            unwanted.popleft()
            if self._unsent:
                self._flush()
        return True

    def _packets_in(self, answer: _Answer) -> int:
        """Of the answer that comes next. While it is incomplete, more than have arrived.

        In the older protocol, a marker ends each list of definitions.
        """
        stream, marker = self._proto, not self._deprecate_eof
        if answer == "warnings":
            rows: list[tuple[()]] = []
            heading = 4 + marker  # The number of columns, and the three definitions.
            end, number, _ = _skip(stream.buffer, stream.pos, stream.length, 1, heading)
            protocol.parse_rows_from_buffer(stream.buffer, end, stream.length, (), number, rows, True)
            return heading + len(rows) + 1
        if stream.length - stream.pos < 4 + _PREPARED.size or stream.buffer[stream.pos + 4] == _ERROR:
            return 1
        self._last_id, columns, placeholders = _PREPARED.unpack_from(stream.buffer, stream.pos + 4)
        return int(1 + columns + placeholders + marker * (bool(columns) + bool(placeholders)))

    async def _read_refusal(self) -> None:
        """A failed reset or SET closes the connection. A failed SHOW WARNINGS is of no concern to anyone."""
        answer, self._next_seq_id = self._unwanted.popleft(), 1
        try:
            while True:
                await self.read_packet()
        except MySQLError as error:
            if answer == "ok" or is_connection_lost(error):
                self.close()
                raise
            if answer == "prepared":
                await self._skip_refusal()
                raise

    async def _skip_refusal(self) -> None:
        """The answer to running a statement that does not exist."""
        self._next_seq_id = 1
        try:
            await self.read_packet()
        except MySQLError as error:
            if not is_connection_lost(error):
                return
        self.close()
        raise asyncmy.OperationalError(CR.CR_COMMANDS_OUT_OF_SYNC, "the server's answers are out of step")

    async def _fill_buffer(self, need: int) -> None:
        """The driver's own reads wait here."""
        while self._proto.length - self._proto.pos < need:
            await self._wait(None)

    async def _wait(self, is_ready: Callable[[], bool] | None) -> None:
        stream = self._proto
        if stream.eof:
            self.close()
            cause = f" ({stream.exc})" if stream.exc else ""
            raise asyncmy.OperationalError(CR.CR_SERVER_LOST, f"the server has closed the connection{cause}")
        stream.is_ready, stream._read_waiter = is_ready, self._loop.create_future()
        try:
            await stream._read_waiter
        except asyncio.CancelledError:
            on_cancel, self.on_cancel = self.on_cancel, None
            if not on_cancel:
                self._close_on_cancel()
                raise
            on_cancel()
        finally:
            stream.is_ready = stream._read_waiter = None

    async def columns(self) -> bytes:
        """Begin the next result. One with no definitions has ended, and set `affected` and `warnings`."""
        packet = await self.read_packet()
        if packet.is_ok_packet():
            done = protocol.OKPacketWrapper(packet)
            self.affected, self.server_status = done.affected_rows, done.server_status
            self.warnings, self.more_rows = done.warning_count, False
            self.outcomes.append(Outcome(done.affected_rows, done.message[1:]))  # Its length comes first.
            return b""
        if packet.is_load_local_packet():
            self.close()
            raise asyncmy.OperationalError(CR.CR_UNKNOWN_ERROR, "the server asked for a local file")
        if (count := packet.read_length_encoded_integer()) > _MOST_COLUMNS:
            raise ToolError(f"the result has {count} columns, and at most {_MOST_COLUMNS} can be read")
        self.outcomes.append(Outcome(0))
        self.more_rows = True
        return await self._definitions(count)

    async def batch(self, layout: Layout, longest: int) -> Sequence[tuple[Any, ...] | None]:
        """The rows that have arrived. Call it while `more_rows`.

        One over `longest` bytes is neither kept nor decoded, and comes as None.
        """
        rows: list[tuple[Any, ...] | None] = []
        stream = self._proto
        buffer, length = stream.buffer, stream.length
        parse = protocol.parse_binary_rows_from_buffer if layout.binary else protocol.parse_rows_from_buffer
        start, number = parse(
            buffer, stream.pos, length, layout.specs, self._next_seq_id, rows, self._deprecate_eof
        )
        # What stopped the parser is the end, an error, or a packet that has not fully arrived.
        stream.pos, self._next_seq_id, is_whole = _skip(buffer, start, length, number, 1)
        if is_whole:
            self._end_rows(buffer[start + 4 : stream.pos])
        elif not rows:
            if (data := await self._payload(max(longest, _LONGEST_CONTROL_PACKET))) is None:
                rows.append(None)
            elif data[0] == _END and len(data) < _FULL_PACKET:
                self._end_rows(data)
            else:
                _Packet(data, "utf8").check_error()
                self.outcomes[-1].rows += 1  # Even if it cannot be decoded.
                return [_row(data, layout, longest)]
        self.outcomes[-1].rows += len(rows)
        return rows

    def _end_rows(self, packet: bytes) -> None:
        """The closing packet has two forms."""
        if self._deprecate_eof:
            self.server_status, self.warnings = _TWO_SHORTS.unpack_from(packet, 3)
        else:
            self.warnings, self.server_status = _TWO_SHORTS.unpack_from(packet, 1)
        self.more_rows = False

    async def _definitions(self, count: int) -> bytes:
        """Their packets, headers and all."""
        stream, packets, has_marker = self._proto, bytearray(), count and not self._deprecate_eof
        while count:
            start = stream.pos
            stream.pos, self._next_seq_id, whole = _skip(
                stream.buffer, start, stream.length, self._next_seq_id, count
            )
            packets += stream.buffer[start : stream.pos]
            if count := count - whole:
                data = (await self.read_packet()).get_all_data()
                packets += len(data).to_bytes(4, "little") + data
                count -= 1
        if has_marker:
            await self.read_packet()
        return bytes(packets)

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


def _command(command: int, payload: bytes) -> bytes:
    return _HEADER.pack(len(payload) + 1, command) + payload


_WARNINGS_AND_RESET = _command(COMMAND.COM_QUERY, _SHOW_WARNINGS) + _RESET


def _execution(statement: int, values: Sequence[Any]) -> bytes:
    bound: bytes = protocol.pack_binary_params(tuple(values), "utf8") if values else b""
    return struct.pack("<I", statement) + _NO_CURSOR_ONE_RUN + bound


def _row(data: bytes, layout: Layout, longest: int) -> Any:
    if 0 < longest < 6 * len(data) and least_json_size(layout, _row(data, layout.undecoded(), 0)) > longest:
        return None
    packet = _Packet(data, "utf8")
    return packet.read_binary_row(layout.specs) if layout.binary else packet.read_row(layout.specs)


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
