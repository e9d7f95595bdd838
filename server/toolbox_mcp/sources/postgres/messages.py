"""The messages of PostgreSQL's query protocol that we send, and the fields of those that we read.

Every value travels as text, so the server parses arguments as it would literals, and prints results exactly.
"""

from collections.abc import Sequence
from functools import lru_cache
from struct import Struct, unpack_from

_INT32 = Struct("!i")
_pack, _unpack = _INT32.pack, _INT32.unpack_from
_NULL = _pack(-1)

Fields = list[bytes | None]


def _message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + _pack(len(body) + 4) + body


SYNC = _message(b"S")
FLUSH = _message(b"H")
DESCRIBE_RESULT = _message(b"D", b"P\0")
DESCRIBE_STATEMENT = _message(b"D", b"S\0")


def parse(sql: str, name: bytes = b"") -> bytes:
    """Prepare one statement, in place of any other of that name. The server infers its types."""
    prepare = _message(b"P", b"%b\0%b\0\0\0" % (name, sql.encode()))
    return _message(b"C", b"S%b\0" % name) + prepare if name else prepare


def bind(values: Sequence[bytes | None], name: bytes = b"") -> bytes:
    cells = b"".join([_NULL if value is None else _pack(len(value)) + value for value in values])
    return _message(b"B", b"\0%b\0%b%b\0\0" % (name, _pack(len(values)), cells))


@lru_cache(maxsize=16)
def execute(max_rows: int = 0) -> bytes:
    return b"E\0\0\0\x09\0" + _pack(min(max_rows, 2**31 - 1))


def statement(sql: str, values: Sequence[bytes | None] = ()) -> bytes:
    return parse(sql) + bind(values) + execute()


def script(sql: str) -> bytes:
    """Several statements, and a SYNC. Only for SQL of our own."""
    return _message(b"Q", sql.encode() + b"\0")


def read_rows(run: bytes) -> list[Fields]:
    """The values in consecutive DataRow messages."""
    rows = []
    at, end = 0, len(run)
    while at < end:
        row: Fields = []
        count = run[at + 5] << 8 | run[at + 6]
        at += 7
        for _ in range(count):
            (size,) = _unpack(run, at)
            at += 4
            if size < 0:
                row.append(None)
            else:
                row.append(run[at : at + size])
                at += size
        rows.append(row)
    return rows


def read_columns(description: bytes) -> list[tuple[bytes, int]]:
    """The name and type of each column in a RowDescription."""
    columns = []
    at = 2
    while at < len(description):
        end = description.index(0, at)
        columns.append((description[at:end], int.from_bytes(description[end + 7 : end + 11])))
        at = end + 19
    return columns


def read_parameter_types(description: bytes) -> tuple[int, ...]:
    return unpack_from(f"!{len(description) // 4}I", description, 2)


def read_error(body: bytes) -> dict[str, str]:
    """The fields of an ErrorResponse, by their one-letter codes."""
    return {field[0]: field[1:] for field in body.decode(errors="replace").split("\0") if field}
