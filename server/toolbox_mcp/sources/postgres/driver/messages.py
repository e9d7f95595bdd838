"""The messages of PostgreSQL's query protocol that we send, and the fields of those that we read.

Every value travels as text, so the server parses arguments as it would literals, and prints results exactly.
"""

import re
from collections.abc import Mapping, Sequence
from struct import Struct, unpack_from

from toolbox_mcp import reasons
from toolbox_mcp.plugin import SourceError, ToolError
from toolbox_mcp.sources.postgres.analysis import RECIPE
from toolbox_mcp.sources.sql.errors import ANY_VALUE, QueryError

_INT32 = Struct("!i")
_pack, _unpack = _INT32.pack, _INT32.unpack_from
_NULL = _pack(-1)

_LONGEST_FIELD = 2000
_NAMED_PARTY = re.compile(r'\b(user|role|host|host name|server at) "[^"]*"')
# The functions that check a signed identity raise these.
NOT_IN_FORCE = "TB001"
WRONG_CLAIM = "TB002"
_ABOUT_CONNECTING = re.compile("08(?!P01)|28")
_MISSING_OR_DENIED = ("42P01", "42703", "42883", "42704", "42501", "3F000")
_UNTYPED = ("42P08", "42P18")
_VALUE = re.compile(f"(?P<value>{ANY_VALUE})", re.DOTALL)
# The detail of these gives a key as (columns)=(values). That of any other violation is the whole row.
_ABOUT_A_KEY = ("23001", "23503", "23505", "23P01")
_KEY_VALUES = re.compile(r"(?<=\)=)(?P<value>\(.*\))", re.DOTALL)
# Their messages name tables, constraints and limits. That of any other error may quote a value.
_ABOUT_NAMES = ("08", "23", "25", "2B", "40", "42501", "428", *_UNTYPED, "44", "53", "54", "55", "57")
# Their details give a column's precision, or what depends on what.
_DETAILS_OF_SCHEMA = ("22003", "0A000")
_SYNTAX_ERROR = "42601"

UTF8 = "utf-8"

Fields = list[bytes | None]
Values = Sequence[bytes | None]


def _message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + _pack(len(body) + 4) + body


SYNC = _message(b"S")
FLUSH = _message(b"H")
DESCRIBE_RESULT = _message(b"D", b"P\0")
DESCRIBE_STATEMENT = _message(b"D", b"S\0")
# Any limit on the rows here would turn parallel query off.
EXECUTE = _message(b"E", b"\0" + _pack(0))


def parse(sql: bytes, name: bytes = b"") -> bytes:
    """Prepare one statement, in place of any other of that name. The server infers its types."""
    prepare = _message(b"P", b"%b\0%b\0\0\0" % (name, sql))
    return _message(b"C", b"S%b\0" % name) + prepare if name else prepare


def bind(values: Values, name: bytes = b"") -> bytes:
    cells = b"".join([_NULL if value is None else _pack(len(value)) + value for value in values])
    return b"B%b\0%b\0%b%b\0\0" % (_pack(len(name) + len(cells) + 12), name, _pack(len(values)), cells)


def statement(sql: str, values: Values = ()) -> bytes:
    return parse(sql.encode()) + bind(values) + EXECUTE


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


def as_utf8(row: Fields, encoding: str) -> Fields:
    return [value and value.decode(encoding, "replace").encode() for value in row]


def as_str(value: bytes | None) -> str:
    return (value or b"").decode()


def read_columns(description: bytes) -> list[tuple[bytes, int, int]]:
    """The name, type and type modifier of each column in a RowDescription."""
    columns = []
    at = 2
    while at < len(description):
        end = description.index(0, at)
        oid, modifier = unpack_from("!Ixxi", description, end + 7)
        columns.append((description[at:end], oid, modifier))
        at = end + 19
    return columns


def read_parameter_types(description: bytes) -> tuple[int, ...]:
    return unpack_from(f"!{len(description) // 4}I", description, 2)


def read_error(body: bytes, encoding: str) -> dict[str, str]:
    """The fields of an ErrorResponse, by their one-letter codes."""
    return {field[0]: field[1:] for field in body.decode(encoding, "replace").split("\0") if field}


def query_error(fields: Mapping[str, str], *, has_run: bool = True) -> ToolError:
    """What an agent is told about a failed query: enough to mend its SQL, and no host or login."""
    code = fields.get("C", "")
    if "R" not in fields and code.startswith("08"):
        # With no routine named, it comes from a pooler.
        return SourceError("the database cannot be reached", fields.get("M", ""))
    if code == NOT_IN_FORCE:
        refusal = f"calls are refused until the row filters are in force again: {fields.get('M')}"
        return SourceError(refusal, reason=reasons.ROWS_EXPOSED)
    if code == WRONG_CLAIM:
        return ToolError(fields.get("M", ""))
    if _ABOUT_CONNECTING.match(code):
        return QueryError(f"unable to execute query: it could not use another server (SQLSTATE {code})", code)
    message, detail, hint = (_NAMED_PARTY.sub(r"\1 (hidden)", _shorten(fields.get(key, ""))) for key in "MDH")
    if code in _UNTYPED and not (detail or hint) and (placeholder := re.search(r"\$\d+", message)):
        hint = RECIPE.format(placeholder[0])
    # What a function raises is its author's own text.
    category = "" if fields.get("R") == "exec_stmt_raise" else code[:2]
    if category in ("23", "44") and code not in _ABOUT_A_KEY:
        detail = ""
    lines = [f"unable to execute query: ERROR: {message} (SQLSTATE {code})"]
    lines += [f"{label}: {text}" for label, text in (("DETAIL", detail), ("HINT", hint)) if text]
    error = QueryError("\n".join(lines), code, suggests_drift=code in _MISSING_OR_DENIED)
    if category == "23":
        error.hide_values(_KEY_VALUES, detail)
    elif category and has_run and not (code.startswith(_ABOUT_NAMES) or _is_about_sql(fields)):
        error.hide_values(_VALUE, "" if code in _DETAILS_OF_SCHEMA else detail)
        error.hide_values(_VALUE, message)
    return error


def _is_about_sql(fields: Mapping[str, str]) -> bool:
    """It points into the statement, or at a name in a function's. A function may also run a value as SQL."""
    code = fields.get("C", "")
    return "P" in fields or ("p" in fields and code.startswith("42") and code != _SYNTAX_ERROR)


def warning_text(fields: Mapping[str, str]) -> str:
    """Without the detail, which may quote a row."""
    return _NAMED_PARTY.sub(r"\1 (hidden)", _shorten(fields.get("M", "")))


def _shorten(text: str) -> str:
    if len(text) <= _LONGEST_FIELD:
        return text
    # Cut where the quoted value begins: part of a secret could not be recognised and removed later.
    return re.split(r'["(]', text[:_LONGEST_FIELD], maxsplit=1)[0] + "..."
