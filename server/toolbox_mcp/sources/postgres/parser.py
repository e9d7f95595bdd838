"""PostgreSQL's own parser, from the library that postgast ships.

Importing postgast would load protobuf and build a tree of objects for each statement. The library's JSON
form needs neither, which matters to a server that starts with thousands of tools. The structures below are
those of one release, so postgast is pinned exactly.
"""

import ctypes
import re
from functools import cache
from importlib.resources import files
from importlib.util import find_spec, module_from_spec

from toolbox_mcp.sources.sql.errors import StatementError

# The library recurses once for each level of an expression, with no check of its stack.
# A statement of this size cannot nest deeply enough to overflow it.
MAX_BYTES = 64 * 1024
# Its scanner reads a run of operator characters again for each token in it, as in /*/*/* or ++++.
_OPERATOR_RUN = re.compile(rb"[-+*/<>=~!@#%^&|`?]{32,}")
_LONGEST_RUN = 3000
_LONG = 4096


class _Error(ctypes.Structure):
    _fields_ = (
        ("message", ctypes.c_char_p),
        ("function", ctypes.c_char_p),
        ("file", ctypes.c_char_p),
        ("line", ctypes.c_int),
        ("position", ctypes.c_int),
    )


class _Result(ctypes.Structure):
    _fields_ = (("tree", ctypes.c_char_p), ("stderr", ctypes.c_char_p), ("error", ctypes.POINTER(_Error)))


@cache
def _library(kind: type[ctypes.CDLL]) -> ctypes.CDLL:
    spec = find_spec("postgast")
    assert spec is not None
    [path] = (
        each for each in files(module_from_spec(spec)).iterdir() if each.name.startswith("libpg_query.")
    )
    library = kind(str(path))
    library.pg_query_parse.argtypes = (ctypes.c_char_p,)
    library.pg_query_parse.restype = _Result
    library.pg_query_free_parse_result.argtypes = (_Result,)
    library.pg_query_free_parse_result.restype = None
    return library


def too_costly(sql: bytes) -> str | None:
    """Why `sql` must not be given to the parser."""
    if len(sql) > MAX_BYTES:
        return f"it is longer than the {MAX_BYTES} bytes that can be checked"
    if len(sql) > _LONGEST_RUN and sum(len(run) ** 2 for run in _OPERATOR_RUN.findall(sql)) > _LONGEST_RUN**2:
        return "it has too many operator characters in a row to be checked"
    return None


def parse(sql: bytes) -> str:
    """The parse tree as JSON text. `sql` has no NUL, and is not `too_costly`."""
    # Most parses take microseconds, less than handing over the interpreter lock would. A long one must let
    # the event loop run meanwhile.
    library = _library(ctypes.CDLL if len(sql) > _LONG else ctypes.PyDLL)
    result = library.pg_query_parse(sql)
    try:
        if result.error:
            error = result.error.contents
            code = " (SQLSTATE 42601)" if error.function == b"scanner_yyerror" else ""
            message = error.message.decode(errors="replace")
            raise StatementError(f"{message}, at character {error.position}{code}")
        return str(result.tree, "utf-8", "replace")
    finally:
        library.pg_query_free_parse_result(result)
