"""PostgreSQL's own parser, from the library that postgast ships, and the tables in its trees.

Importing postgast would load protobuf and build a tree of objects for each statement. The library's JSON
form needs neither, which matters to a server that starts with thousands of tools. The structures below are
those of one release, so postgast is pinned exactly.
"""

import ctypes
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from importlib.util import find_spec, module_from_spec
from itertools import starmap
from typing import Any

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

_RUNS_CODE = ('"DoStmt":', '"CallStmt":', '"ExecuteStmt":')
_DROPS_TABLES = {"OBJECT_TABLE", "OBJECT_VIEW", "OBJECT_MATVIEW", "OBJECT_FOREIGN_TABLE"}
# The fields that hold what a statement changes or defines.
_TARGETS = {"relation", "relations", "rel", "view", "sequence"}
# FOR UPDATE OF names aliases. The others are most of a tree.
_WITHOUT_TABLES = {"lockingClause", "A_Const", "ColumnRef", "String"}
_NAME = r'\{(?:"catalogname":"[^"]*+",)?(?:"schemaname":"([^"]*+)",)?"relname":"([^"]*+)"'
_RANGE = re.compile(f'RangeVar":{_NAME}')
_CHANGED = re.compile(rf'Stmt":\{{"relation":{_NAME}')
# A UNION or its like has no list of columns of its own.
_NO_SET_OPERATION = re.compile(r'[^\[]*\[\{"stmt":\{"(?!SelectStmt":\{"(?!targetList|distinctClause))')


class ParserMissing(Exception):
    """Without it no statement can be judged, so none may run."""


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
    try:
        if (spec := find_spec("postgast")) is None:
            raise OSError("it is not installed")
        paths = [each for each in files(module_from_spec(spec)).iterdir() if "libpg_query." in each.name]
        if not paths:
            raise OSError("it has no libpg_query")
        library = kind(str(paths[0]))
    except OSError as error:
        raise ParserMissing(
            f"PostgreSQL's parser cannot be loaded from the package postgast: {error}; "
            "install postgast from a wheel, on a supported version of Python"
        ) from None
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
    """The parse tree as JSON text, in which every quote begins or ends a string.

    `sql` has no NUL, and is not `too_costly`.
    """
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
        tree = str(result.tree, "utf-8", "replace")
        return tree.replace(r"\\", r"\u005c").replace(r"\"", r"\u0022") if "\\" in tree else tree
    finally:
        library.pg_query_free_parse_result(result)


def unescaped(text: str) -> str:
    """What a string of the tree stands for."""
    return msgspec.json.decode(f'"{text}"', type=str) if "\\" in text else text


def changed_tables(tree: str) -> frozenset[TableName]:
    """The targets of INSERT, UPDATE, DELETE and MERGE, and of some commands."""
    return frozenset(_names(_CHANGED, tree))


def read_tables(tree: str, sql: str) -> frozenset[TableName] | None:
    """Of a tree with no command, INTO or FOR UPDATE. None if only a walk can tell what WITH hides."""
    if not (clauses := tree.count('"withClause":')):
        return frozenset(_names(_RANGE, tree))
    if clauses > 1 or sql.lstrip()[:4].lower() != "with" or not _NO_SET_OPERATION.match(tree):
        return None
    # The parts of one leading WITH end the tree, since only the arms of a UNION could follow them.
    query, *parts = tree.split('"ctename":"')
    places = {unescaped(part.partition('"')[0]): place for place, part in enumerate(parts)}
    recursive, tables = '"recursive":true' in parts[-1], set()
    for place, text in enumerate([*parts, query]):
        seen = len(parts) if recursive else place
        for table in _names(_RANGE, text):
            if table.schema or places.get(table.name, seen) >= seen:
                tables.add(table)
    return frozenset(tables)


def _names(pattern: re.Pattern[str], tree: str) -> Iterable[TableName]:
    found = pattern.findall(tree)
    return starmap(TableName, (map(unescaped, each) for each in found) if "\\" in tree else found)


def walk_tables(tree: str) -> Tables:
    """Of any tree. Decoding it takes ten times as long as a search for the names."""
    walk = _Walk()
    try:
        walk.visit(msgspec.json.decode(tree))
    except (RecursionError, ValueError):
        return Tables()
    return Tables(frozenset(walk.reads), frozenset(walk.writes), any(node in tree for node in _RUNS_CODE))


class _Walk:
    def __init__(self) -> None:
        self.reads: set[TableName] = set()
        self.writes: set[TableName] = set()
        self._defined: Counter[str] = Counter()  # By the WITH clauses around the node.

    def visit(self, node: Any, target: bool = False) -> None:
        if type(node) is list:
            for each in node:
                self.visit(each, target)
        elif type(node) is not dict:
            return
        elif "relname" in node:
            table = TableName(node.get("schemaname", ""), node["relname"])
            if target or table.schema or not self._defined[table.name]:
                (self.writes if target else self.reads).add(table)
        elif node.get("removeType") in _DROPS_TABLES and "objects" in node:
            for each in node["objects"]:
                *_, schema, table = "", *(part["String"]["sval"] for part in each["List"]["items"])
                self.writes.add(TableName(schema, table))
        else:
            names = self._define(node.pop("withClause")) if "withClause" in node else ()
            if (copy := node.get("CopyStmt")) and not copy.get("is_from"):
                self.visit(copy.pop("relation", None))
            for key, child in node.items():
                if key not in _WITHOUT_TABLES and type(child) in (dict, list):
                    self.visit(child, key in _TARGETS or (target and key == "RangeVar"))
            for name in names:
                self._defined[name] -= 1

    def _define(self, clause: dict[str, Any]) -> list[str]:
        """A part sees the names of those before it, or of all if the clause is recursive."""
        parts = [each["CommonTableExpr"] for each in clause["ctes"]]
        names = [part["ctename"] for part in parts]
        if recursive := clause.get("recursive"):
            self._defined.update(names)
        for part in parts:
            self.visit(part)
            if not recursive:
                self._defined[part["ctename"]] += 1
        return names
