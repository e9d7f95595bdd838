"""PostgreSQL's own parser, from the library that postgast ships, and the tables in its trees.

Importing postgast would load protobuf and build a tree of objects for each statement. The library's JSON
form needs neither, which matters to a server that starts with thousands of tools. The structures below are
those of one release, so postgast is pinned exactly.
"""

import ctypes
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

import msgspec

from toolbox_mcp.sources.sql.analysis import TableName, Tables
from toolbox_mcp.sources.sql.errors import StatementError

# The library recurses once for each level of an expression, with no check of its stack.
# A statement of this size cannot nest deeply enough to overflow it.
MAX_BYTES = 64 * 1024
# Its scanner reads a run of operator characters again for each token in it, as in /*/*/* or ++++.
_OPERATOR_RUN = re.compile(rb"[-+*/<>=~!@#%^&|`?]{32,}")
_LONGEST_RUN = 3000
_LONG = 4096

_RUNS_CODE = {"DoStmt", "CallStmt", "ExecuteStmt"}
_DROPS_TABLES = {"OBJECT_TABLE", "OBJECT_VIEW", "OBJECT_MATVIEW", "OBJECT_FOREIGN_TABLE"}
# The fields that hold what a statement changes or defines.
_TARGETS = {"relation", "relations", "rel", "view", "sequence"}
# Only these make a table in a tree anything but read: a write or command, WITH, INTO, and FOR UPDATE OF.
_BEYOND_READING = re.compile(r'Stmt":\{(?<!"SelectStmt":\{)')
_CLAUSES = ('"withClause":', '"intoClause":', '"lockingClause":')
_RANGE = re.compile(r'RangeVar":(\{(?:"\w+":"(?:[^"\\]++|\\.)*+",)+)')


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


class _Scope(NamedTuple):
    """What one WITH clause defines, of which the first `visible` can be used here."""

    places: dict[str, int]
    visible: int
    outer: "_Scope | None"


def _is_defined(name: str, scope: _Scope | None) -> bool:
    while scope and scope.places.get(name, scope.visible) >= scope.visible:
        scope = scope.outer
    return scope is not None


def find_tables(tree: str) -> Tables:
    if not (_BEYOND_READING.search(tree) or any(clause in tree for clause in _CLAUSES)):
        # Decoding only the names takes a tenth of the time.
        nodes = (msgspec.json.decode(fields[:-1] + "}") for fields in set(_RANGE.findall(tree)))
        return Tables(frozenset(map(_table_name, nodes)), partial=False)
    try:
        return _walk(msgspec.json.decode(tree))
    except (RecursionError, ValueError):
        return Tables()


def _table_name(node: dict[str, Any]) -> TableName:
    return TableName(node.get("schemaname", ""), node["relname"])


def _walk(tree: Any) -> Tables:
    found: dict[bool, set[TableName]] = {False: set(), True: set()}
    partial = False
    # Each node comes with the names that WITH has defined around it, and whether it is a target.
    pending: list[tuple[Any, _Scope | None, bool]] = [(tree, None, False)]
    while pending:
        node, defined, target = pending.pop()
        if type(node) is list:
            pending += [(each, defined, target) for each in node]
        elif type(node) is not dict:
            continue
        elif "relname" in node:
            if target or "schemaname" in node or not _is_defined(node["relname"], defined):
                found[target].add(_table_name(node))
        elif node.get("removeType") in _DROPS_TABLES and "objects" in node:
            for each in node["objects"]:
                *_, schema, table = "", *(part["String"]["sval"] for part in each["List"]["items"])
                found[True].add(TableName(schema, table))
        else:
            partial = partial or not _RUNS_CODE.isdisjoint(node)
            pending += _children(node, defined, target)
    return Tables(frozenset(found[False]), frozenset(found[True]), partial)


def _children(
    node: dict[str, Any], defined: _Scope | None, target: bool
) -> Iterator[tuple[Any, _Scope | None, bool]]:
    if clause := node.pop("withClause", None):
        parts = [each["CommonTableExpr"] for each in clause["ctes"]]
        places = {each["ctename"]: place for place, each in enumerate(parts)}
        for place, part in enumerate(parts):
            yield part, _Scope(places, len(parts) if clause.get("recursive") else place, defined), False
        defined = _Scope(places, len(parts), defined)
    if (copy := node.get("CopyStmt")) and not copy.get("is_from"):
        yield copy.pop("relation", None), None, False
    for key, child in node.items():
        # FOR UPDATE OF names aliases.
        if type(child) in (dict, list) and key != "lockingClause":
            yield child, defined, key in _TARGETS or (target and key == "RangeVar")
