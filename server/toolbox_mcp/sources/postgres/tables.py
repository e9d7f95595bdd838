"""The tables that a statement names, from its parse tree."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from toolbox_mcp.plugin.footprint import Footprint
from toolbox_mcp.sources.postgres.parser import parse, too_costly
from toolbox_mcp.sources.sql.errors import StatementError

Name = tuple[str, str]
"""A schema, empty unless it is written, and a table."""

_RUNS_CODE = {"DoStmt", "CallStmt", "ExecuteStmt"}
_DROPS_TABLES = {"OBJECT_TABLE", "OBJECT_VIEW", "OBJECT_MATVIEW", "OBJECT_FOREIGN_TABLE"}
# The fields that hold what a statement changes or defines.
_TARGETS = {"relation", "relations", "rel", "view", "sequence"}


class _Scope(NamedTuple):
    """What one WITH clause defines, of which the first `visible` can be used here."""

    places: dict[str, int]
    visible: int
    outer: "_Scope | None"


def _is_defined(name: str, scope: _Scope | None) -> bool:
    while scope and scope.places.get(name, scope.visible) >= scope.visible:
        scope = scope.outer
    return scope is not None


def relations(sql: str) -> tuple[set[Name], set[Name], bool]:
    """Those read, those written, and whether there may be others."""
    found: dict[bool, set[Name]] = {False: set(), True: set()}
    try:
        encoded = sql.encode()
        tree = None if too_costly(encoded) or b"\0" in encoded else msgspec.json.decode(parse(encoded))
    except (StatementError, RecursionError, ValueError):
        tree = None
    partial = tree is None
    # Each node comes with the names that WITH has defined around it, and whether it is a target.
    pending: list[tuple[Any, _Scope | None, bool]] = [(tree or {}, None, False)]
    while pending:
        node, defined, target = pending.pop()
        if type(node) is list:
            pending += [(each, defined, target) for each in node]
        elif type(node) is not dict:
            continue
        elif "relname" in node:
            if target or "schemaname" in node or not _is_defined(node["relname"], defined):
                found[target].add((node.get("schemaname", ""), node["relname"]))
        elif node.get("removeType") in _DROPS_TABLES and "objects" in node:
            for each in node["objects"]:
                *_, schema, table = "", *(part["String"]["sval"] for part in each["List"]["items"])
                found[True].add((schema, table))
        else:
            partial = partial or not _RUNS_CODE.isdisjoint(node)
            pending += _children(node, defined, target)
    return found[False], found[True], partial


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


def named_tables(sql: str) -> Footprint:
    reads, writes, partial = relations(sql)
    return Footprint.of(map(dotted, reads), map(dotted, writes), partial=partial)


def dotted(name: Name) -> str:
    return ".".join(filter(None, name))
