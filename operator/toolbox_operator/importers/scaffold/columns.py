"""What a column's name and type mean for a tool: whether to show it, and how to compare and sort it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from toolbox_mcp.facade.schema import TableColumn
from toolbox_operator.importers.writing import slug


@dataclass(frozen=True, slots=True)
class ValueType:
    parameter: str
    sample: Any
    """A made-up value, for tests."""
    hint: str = ""
    exact: bool = False
    """Values that sort as equal also look the same."""
    resumable: bool = False
    """A value from a result, sent back, marks the same place in the order."""


INTEGER = ValueType("integer", 1, exact=True, resumable=True)
NUMBER = ValueType("float", 1.5)
DIGITS = ValueType("string", "1.5", "A number, as text.")
BOOLEAN = ValueType("boolean", True, exact=True)
ZERO_OR_ONE = ValueType("integer", 1, "1 for true, and 0 for false.", exact=True)
TEXT = ValueType("string", "example", resumable=True)
UUID = ValueType("string", "00000000-0000-4000-8000-000000000000", "A UUID.", exact=True, resumable=True)
DATE = ValueType("string", "2000-01-31", "As YYYY-MM-DD.", exact=True, resumable=True)
MOMENT = ValueType("string", "2000-01-31T12:00:00", "In ISO 8601.", exact=True, resumable=True)
LOCAL_MOMENT = replace(MOMENT, resumable=False)
"""Shown in the session's zone with no offset, so an hour repeats when the clocks go back."""
TIME = ValueType("string", "12:00:00", "As HH:MM:SS.", exact=True)
ADDRESS = ValueType("string", "192.0.2.1", "An IP address.", exact=True)
BASE64 = ValueType("string", "AA==", "In base64.")
HEX = ValueType("string", "00", "In hexadecimal.")
AS_STORED = ValueType("string", "example", "As results show it.")
STORED_TIME = ValueType("string", "2000-01-31", "As results show it, as text.")
"""SQLite may hold a time as text or as a number."""
OTHER = ValueType("string", "example", "As the database prints it.")
"""A type that may have no equality or order, so its text stands for it."""

_DECIMAL = re.compile(r"(?:numeric|decimal)(?:\((\d+), ?(-?\d+)\))?( unsigned)?( zerofill)?")
_EXACT_DIGITS = 15
_TYPES = {
    r"u?(tiny|small|medium|big|huge)?int(eger)?( unsigned)?( zerofill)?|oid": INTEGER,
    r"(real|float|double|double precision)( unsigned)?": NUMBER,
    r"boolean": BOOLEAN,
    r"(var)?char|character( varying)?|bpchar|(tiny|medium|long)?text|(\w+\.)?citext|name": TEXT,
    r"uuid": UUID,
    r"date": DATE,
    r"timestamp(_[mn]?s| with(out)? time zone)?|datetime": MOMENT,
    r"time( with(out)? time zone)?": TIME,
    r"inet|cidr": ADDRESS,
    r"bytea|(var)?binary|(tiny|medium|long)?blob": BASE64,
}


@dataclass(frozen=True, slots=True)
class SqlSpelling:
    """What scaffolded SQL needs beyond the engine's `Dialect`."""

    as_text: str
    as_bytes: str
    """Sorts any value, and tells apart those that a collation holds equal."""
    types: Mapping[str, ValueType]
    """By a pattern for the type's name, without its length. The first match counts."""
    arguments: Mapping[ValueType, str] = field(default_factory=dict)
    """Turns an argument into what the column holds, where the engine would not, or not exactly."""
    assertion: str = "CAST(CASE WHEN {holds} THEN 'true' ELSE '{message}' END AS boolean)"
    """True, or an error that quotes the message. A SELECT has no plainer way to raise one."""


SPELLINGS = {
    "postgres": SqlSpelling(
        "CAST({} AS text)",
        'CAST({} AS text) COLLATE "C"',
        _TYPES,
        {BASE64: "decode({value}, 'base64')"},
    ),
    "mysql": SqlSpelling(
        "CAST({} AS CHAR)",
        # A sort looks only at the start of a long value.
        "SHA2(CAST({} AS BINARY), 256)",
        {"timestamp": LOCAL_MOMENT, "year|bit": replace(INTEGER, resumable=False), **_TYPES},
        {BASE64: "FROM_BASE64({value})", DIGITS: "CAST({value} AS DECIMAL(65, 30))"},
        # An overflow's error quotes the sum. It would be hidden if it held a word that the SQL does not.
        "IF({holds}, 1, ~0 + ('{message}' <> '-')) > 0",
    ),
    "sqlite": SqlSpelling(
        "CAST({} AS TEXT)",
        "quote({})",
        # SQLite's own rules of affinity, and then what the usual names are used for.
        {".*int.*": INTEGER, ".*(char|clob|text).*": TEXT, ".*blob.*": HEX, "(any)?": OTHER}
        | {".*(real|floa|doub|num|dec).*": NUMBER, "bool(ean)?": ZERO_OR_ONE}
        | {".*(date|time).*": STORED_TIME, ".*": AS_STORED},
        {HEX: "unhex({value})"},
        "json_extract('true', iif({holds}, '$', '{message}'))",
    ),
    "duckdb": SqlSpelling(
        "CAST({} AS VARCHAR)",
        "encode(CAST({} AS VARCHAR))",
        _TYPES,
        {BASE64: "from_base64({value})"}
        | dict.fromkeys((UUID, DATE, MOMENT, TIME), "CAST({value} AS {type})"),
    ),
}


def value_type(column: TableColumn, spelling: SqlSpelling) -> ValueType:
    name = (column.base or column.type).lower()
    if column.labels and not name.endswith("]"):
        return ValueType("string", column.labels[0], exact=True)
    if decimal := _DECIMAL.fullmatch(name):
        if decimal[2] and int(decimal[2]) <= 0:
            return replace(INTEGER, resumable=False)
        return NUMBER if decimal[1] and int(decimal[1]) <= _EXACT_DIGITS else DIGITS
    name = re.sub(r"\([\d, ]*\)", "", name)
    return next((each for pattern, each in spelling.types.items() if re.fullmatch(pattern, name)), OTHER)


_SECRET_CODE = re.compile(r"\b(pin|cvv2?|cvc|[th]?otp|ssn|passcode)\b(?! code)")
_SECRET_TEXT = re.compile(
    r"passw(or)?d|passphrase|(secret|token|credential)s?\b|\b(pwd?|pass|salt|jwt|cookie)\b"
    r"|\b(api|access|private|secret|session|signing|encryption|auth|license|ssh) ?keys?\b"
    r"|\b(recovery|backup|reset|verification|auth|security|pin) codes?\b|\b(key|auth) hash\b|\bcard number\b"
)


def looks_secret(column: TableColumn, type: ValueType) -> bool:
    """`password_changed_at`, `token_count` and `token_id` tell of a secret, and do not hold one."""
    if column.labels or type in (BOOLEAN, ZERO_OR_ONE, DATE, MOMENT, LOCAL_MOMENT, STORED_TIME):
        return False
    words = slug(column.name, "").replace("-", " ")
    if words.endswith((" id", " type", " count", " at")):
        return False
    if type.parameter == "integer" and "token" in words:
        return False
    return bool(_SECRET_CODE.search(words) or _SECRET_TEXT.search(re.sub(r"\d", "", words)))
