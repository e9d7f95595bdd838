"""Values of each type, as a caller sends them and as a driver takes them, and when two are the same."""

import base64
import json
import math
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, NamedTuple

PIECES = [
    *("a", "Z", "7", " ", "'", "''", '"', "`", "\\", "\\'", "%", "_", "?", "$1", "$$", ";", ",", "(", ")"),
    *("--", "/*", "*/", "#", "\n", "\t", "{{.x}}", "{", "}", "NULL", "é", "ß", "日本", "🙂", "\u2028"),
]
INJECTIONS = ["a' OR 'x'='x", "a\\' OR 1=1 -- ", "' OR 1=1 -- ", "x'; DELETE FROM orders; -- ", "\\"]
WHOLE_NUMBERS = [0, 1, -1, 2**31, -(2**31) - 1, 2**53 + 1, 2**63 - 1, -(2**63)]
FRACTIONS = [0.0, 0.1, -2.5, 10.0, 1e-7, 1e21, 1e300, 2.5e-300, 1 / 3]


class Value(NamedTuple):
    type: str
    """Of the parameter. `integer[]` is an array of integers."""
    sent: Any
    meant: Any


def text(random):
    return "".join(random.choices(PIECES, k=random.randint(0, 5)))


def whole(random):
    return random.choice([*WHOLE_NUMBERS, random.randint(-(10**18), 10**18)])


def moment(random):
    microseconds = random.choice([0, 500_000, random.randrange(10**6)])
    return datetime(1971, 1, 1) + timedelta(seconds=random.randrange(2 * 10**9), microseconds=microseconds)


def zoned(random):
    """In a zone that no session is in."""
    return moment(random).replace(tzinfo=timezone(timedelta(minutes=random.choice([-480, 60, 330]))))


def value_for(column, random, engine):
    """A value that plainly suits this column of `samples`."""
    match column:
        case "whole":
            return _as_it_is("integer", whole(random))
        case "fraction":
            return _as_it_is("float", random.choice([*FRACTIONS, random.uniform(-1e6, 1e6)]))
        case "exact":
            return _as_it_is("float", Decimal(random.randint(-(10**8), 10**8)).scaleb(-random.randint(0, 6)))
        case "flag":
            return _as_it_is("boolean", random.random() < 0.5)
        case "words":
            return _as_it_is("string", text(random))
        case "bits":
            return _as_it_is("integer", random.randrange(256))
        case "on_day":
            return _as_text(moment(random).date())
        case "clock":
            return _as_text(moment(random).time())
        case "wall_time":
            return _as_text(moment(random))
        case "instant":
            # MariaDB reads no offset, and takes the session's.
            return _as_text(moment(random) if engine == "mysql" else zoned(random))
        case "token":
            token = uuid.UUID(int=random.getrandbits(128))
            return Value("string", str(token), token)
        case "document":
            document = {"a": whole(random), "b": [random.choice(["x", "o'ring", 'a"b']), None, True]}
            return Value("map", document, json.dumps(document, separators=(",", ":")))
        case "numbers":
            return _as_it_is("integer[]", [whole(random) for _ in range(random.randint(0, 3))])
        case "texts":
            return _as_it_is("string[]", [text(random) for _ in range(random.randint(0, 3))])
    raise ValueError(column)


def _as_it_is(type, value):
    return Value(type, value, value)


def _as_text(value):
    return Value("string", value.isoformat(), value)


def is_same(ours, theirs, column=""):
    """Whether JSON, read with exact fractions, says what the driver's value does.

    The twin selects a column named `instant` in UTC and with no zone, since not every driver can give one.
    """
    if ours is None or theirs is None:
        return ours is theirs
    try:
        return _is_same(ours, theirs.replace(tzinfo=UTC) if column == "instant" else theirs)
    except (ValueError, TypeError, ArithmeticError):
        return False


def _is_same(ours, theirs):
    match theirs:
        case bool():
            return ours is theirs
        case int():
            return not isinstance(ours, bool) and ours == theirs
        case float():
            return math.isnan(float(ours)) if math.isnan(theirs) else float(ours) == theirs
        case Decimal():
            return Decimal(ours) == theirs
        case bytes():
            return base64.b64decode(ours, validate=True) == theirs
        case datetime() | date() | time():
            return type(theirs).fromisoformat(ours) == theirs
        case timedelta():
            return time.fromisoformat(ours) == (datetime.min + theirs).time()
        case uuid.UUID():
            return ours == str(theirs)
        case list():
            return isinstance(ours, list) and len(ours) == len(theirs) and all(map(is_same, ours, theirs))
        case str() if isinstance(ours, dict | list):
            return ours == json.loads(theirs, parse_float=Decimal)
    return ours == theirs
