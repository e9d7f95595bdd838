"""Following the schema: its fingerprint, and what the server makes of a statement that it does not run."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any
from zlib import crc32

from asyncmy.constants import FIELD_TYPE as TYPE
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin.call import Column, JsonType, StatementInfo
from toolbox_mcp.sources.mysql.analysis import mentions_in, names_in
from toolbox_mcp.sources.mysql.dialect import DIALECT
from toolbox_mcp.sources.mysql.driver.connection import show_grants
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire, Prepared, is_connection_lost
from toolbox_mcp.sources.mysql.grants import Grants
from toolbox_mcp.sources.sql.analysis import Kind, Mentions, Tables
from toolbox_mcp.sources.sql.errors import QueryError, WriteRefused
from toolbox_mcp.sources.sql.lexer import tokenize, unquoted
from toolbox_mcp.sources.sql.plan import ExecutionPlan
from toolbox_mcp.sources.sql.reach import Definition

_SYSTEM_SCHEMAS = ("information_schema", "performance_schema", "mysql", "sys")
# The columns that count, by table of information_schema, with the one that names a schema first.
_SCHEMA = {
    "COLUMNS": "TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, ORDINAL_POSITION, COLUMN_TYPE, COLUMN_KEY, EXTRA, "
    "PRIVILEGES, COLUMN_COMMENT",
    "ROUTINES": "ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_TYPE, DTD_IDENTIFIER, LAST_ALTERED",
}
_GRANTS = {
    "USER_PRIVILEGES": "GRANTEE, PRIVILEGE_TYPE",
    "SCHEMA_PRIVILEGES": "GRANTEE, TABLE_SCHEMA, PRIVILEGE_TYPE",
    "TABLE_PRIVILEGES": "GRANTEE, TABLE_SCHEMA, TABLE_NAME, PRIVILEGE_TYPE",
}
_SETTINGS = "@@read_only, @@performance_schema"
_ROLES = "(SELECT COUNT(*) FROM information_schema.APPLICABLE_ROLES)"
# Each server takes the other's form for a comment.
_TIMED_SELECT = "/*M!100102 SET STATEMENT max_statement_time=4 FOR */ SELECT /*+ MAX_EXECUTION_TIME(4000) */"

_BINARY_CHARSET = 63
_UNSIGNED, _ENUM, _SET = 32, 256, 2048
_TYPES: dict[int, tuple[str, JsonType]] = {
    TYPE.TINY: ("tinyint", "integer"),
    TYPE.SHORT: ("smallint", "integer"),
    TYPE.INT24: ("mediumint", "integer"),
    TYPE.LONG: ("int", "integer"),
    TYPE.LONGLONG: ("bigint", "integer"),
    TYPE.YEAR: ("year", "integer"),
    TYPE.BIT: ("bit", "integer"),
    TYPE.FLOAT: ("float", "number"),
    TYPE.DOUBLE: ("double", "number"),
    TYPE.NEWDECIMAL: ("decimal", "string"),
    TYPE.DATE: ("date", "string"),
    TYPE.TIME: ("time", "string"),
    TYPE.DATETIME: ("datetime", "string"),
    TYPE.TIMESTAMP: ("timestamp", "string"),
    TYPE.GEOMETRY: ("geometry", "string"),
    TYPE.JSON: ("json", "any"),
    TYPE.NULL: ("null", "any"),
}
_TEXTS = {TYPE.STRING: ("char", "binary"), TYPE.VAR_STRING: ("varchar", "varbinary")}

# Names are matched in the current database and in any that is named, which errs towards refusing.
_TABLES = """
SELECT t.table_name FROM information_schema.tables t LEFT JOIN information_schema.engines e USING (engine)
WHERE t.table_schema IN (DATABASE(), {0}) AND t.table_name IN ({0})
  AND t.table_type NOT IN ('VIEW', 'SYSTEM VIEW', 'SEQUENCE') AND COALESCE(e.transactions, 'NO') <> 'YES'
"""
_VIEWS = """
SELECT table_name, view_definition FROM information_schema.views
WHERE table_schema IN (DATABASE(), {0}) AND table_name IN ({0})
"""
_TRIGGERS = """
SELECT trigger_name, action_statement FROM information_schema.triggers
WHERE event_object_schema IN (DATABASE(), {0}) AND event_object_table IN ({0})
"""
_ROUTINES = """
SELECT routine_name, routine_definition FROM information_schema.routines
WHERE routine_schema IN (DATABASE(), {0}) AND routine_name IN ({0})
"""
_FUNCTIONS = f"{_ROUTINES} AND routine_type = 'FUNCTION'"
_NAMED_OBJECTS = """
SELECT table_schema, table_name, table_type FROM information_schema.tables
WHERE table_schema IN (DATABASE(), {0}) AND table_name IN ({0})
"""
_CHILDREN = f"""
SELECT DISTINCT table_schema, table_name FROM information_schema.key_column_usage
WHERE table_schema NOT IN {_SYSTEM_SCHEMAS}
  AND referenced_table_schema IN (DATABASE(), {{0}}) AND referenced_table_name IN ({{0}})
"""
_QUOTED = r'`(?:[^`]|``)+`|"(?:[^"]|"")+"|\w+'
_FOREIGN_KEY = re.compile(
    rf" REFERENCES (?:(?:{_QUOTED})\.)?(?P<table>{_QUOTED}) ?\((?P<columns>.*)\)(?P<rules>[A-Z ]*)"
)
# With one of these, a login writes although read_only is on.
_IGNORES_READ_ONLY = {True: ("READ_ONLY ADMIN",), False: ("SUPER", "CONNECTION_ADMIN")}

OBJECTS = f"""
SELECT table_schema AS schema_name, table_name AS name, IF(table_type = 'VIEW', 'view', 'table') AS kind,
    table_schema <=> DATABASE() AS visible
FROM information_schema.tables WHERE table_schema = DATABASE() OR table_schema NOT IN {_SYSTEM_SCHEMAS}
UNION ALL
SELECT routine_schema, routine_name, 'routine', 1 FROM information_schema.routines
WHERE routine_schema NOT IN {_SYSTEM_SCHEMAS}
"""
DEFINITIONS = """
SELECT kind, definition FROM (
    SELECT 'view' AS kind, table_name AS name, view_definition AS definition FROM information_schema.views
    UNION ALL SELECT 'routine', routine_name, routine_definition FROM information_schema.routines
) AS defined WHERE name = ?
"""


class SchemaWatch:
    """Covers the source's database, and any other that a checked statement names."""

    def __init__(self, database: str) -> None:
        self.grants = Grants()
        self._database = database
        self._schemas = {database}
        self._sums: Sequence[Any] = ()

    @property
    def fingerprint(self) -> str | None:
        return f"{crc32(repr((self._sums, self.grants.lines)).encode()):x}" if self._sums else None

    async def read(self, wire: MysqlWire) -> None:
        self.grants = await show_grants(wire)
        [self._sums] = await wire.fetch(self._query())

    def describe(self, named: StatementInfo, prepared: Prepared | None) -> StatementInfo:
        """Raises QueryError for a right that the server checks only when the statement runs."""
        guarded = [name for name in named.reads if name.lower().startswith("information_schema.innodb_")]
        if guarded and self._sums and not self.grants.has_global("PROCESS"):
            message = f"the login needs the PROCESS privilege to read {guarded[0]}"
            raise QueryError(message, "1227", suggests_drift=True)
        if not prepared:
            return named
        # Anything but a table's own column may take its type from the values that are bound.
        tables = {name.rpartition(".")[2] for name in (*named.reads, *named.writes)}
        columns = (
            _column(each, settled=not prepared.placeholders or each.org_table in tables)
            for each in prepared.columns
        )
        return replace(named, columns=tuple(columns))

    def note(self, tables: Tables) -> StatementInfo:
        """The statement's tables, whose databases are watched from now on."""
        tables = tables.qualified(lambda _: self._database)
        schemas = {each.schema for each in tables.reads | tables.writes if each.schema}
        self._schemas |= {name for name in schemas if name.lower() not in _SYSTEM_SCHEMAS}
        return StatementInfo.of(*tables)

    async def definitions(self, wire: MysqlWire, names: Collection[str]) -> list[Definition]:
        among, columns = self._among(), _checksum(_SCHEMA["COLUMNS"])
        query = f"""
            SELECT table_name, CAST({columns} AS CHAR), '' FROM information_schema.columns
            WHERE table_schema {among} AND table_name IN ({{0}}) GROUP BY table_name
            UNION ALL SELECT table_name, '', NULLIF(view_definition, '') FROM information_schema.views
            WHERE table_schema {among} AND table_name IN ({{0}})
            UNION ALL SELECT routine_name, CAST(last_altered AS CHAR), routine_definition
            FROM information_schema.routines WHERE routine_schema {among} AND routine_name IN ({{0}})
        """
        found = list(map(Definition._make, await _named(wire, query, names)))
        if "" in names:
            state = (await show_grants(wire)).lines, await wire.fetch(f"SELECT {_SETTINGS}")
            found.append(Definition("", repr(state), ""))
        return found

    def _among(self) -> str:
        if all(re.fullmatch(r"[\w$-]+", name, re.ASCII) for name in self._schemas):
            return f"IN ({', '.join(map(repr, sorted(self._schemas)))})"
        return f"NOT IN {_SYSTEM_SCHEMAS}"

    def _query(self) -> str:
        among = self._among()
        sums = [
            *(_sum(table, row, f"WHERE {row.partition(',')[0]} {among}") for table, row in _SCHEMA.items()),
            *(_sum(table, row) for table, row in _GRANTS.items()),
        ]
        roles = f"/*!80019 , {_ROLES} */ /*M!100005 , {_ROLES} */"
        return f"{_TIMED_SELECT} {', '.join(sums)}, {_SETTINGS} {roles} LIMIT 1"


def _sum(table: str, row: str, condition: str = "") -> str:
    return f"(SELECT {_checksum(row)} FROM information_schema.{table} {condition})"


def _checksum(row: str) -> str:
    values = ", ".join(f"CAST({name} AS BINARY)" for name in row.split(", "))
    return f"SUM(CRC32(CONCAT_WS(',', {values})))"


def _column(definition: Any, *, settled: bool) -> Column:
    kind, flags = definition.type_code, definition.flags
    text = _TEXTS.get(kind, ("text", "blob"))[definition.charsetnr == _BINARY_CHARSET]
    name, json = _TYPES.get(kind, ("enum" if flags & _ENUM else "set" if flags & _SET else text, "string"))
    if name.endswith("int") and flags & _UNSIGNED:
        name += " unsigned"
    return Column(definition.name, name, json if settled else "any")


async def check_writable(wire: MysqlWire, plan: ExecutionPlan, grants: Grants) -> None:
    """Raises QueryError for a write to rows on a server that takes none, which preparing it lets pass."""
    if plan.writes and plan.analysis.kind is Kind.ROW_WRITE:
        [(read_only, for_all)] = await wire.fetch(
            f"SELECT @@read_only, {'0' if wire.mariadb else '@@super_read_only'} LIMIT 1"
        )
        is_exempt = any(map(grants.has_global, _IGNORES_READ_ONLY[wire.mariadb])) and not int(for_all)
        if str(read_only) not in ("0", "OFF") and not is_exempt:
            raise QueryError(
                "the statement writes, but the server has read_only on, as a replica does", "1290"
            )


async def check_write_limits(wire: MysqlWire, plan: ExecutionPlan) -> None:
    """Raises WriteRefused if the server shows that a write cannot be rolled back, or counted."""
    if plan.limits and plan.writes and (reason := await _why_unbounded(wire, plan, plan.limits.counted)):
        raise WriteRefused(plan.limits.refusal(reason))


async def may_fire_triggers(wire: MysqlWire, plan: ExecutionPlan, known: Grants) -> bool:
    """False only if it names plain tables alone, which have no trigger though the login would see one.

    A connection may be older than a change to the grants, so they must still be those that are `known`.
    """
    if not (plan.writes and plan.limits and plan.limits.counted):
        return True
    names = names_in(plan.sql)
    tables = await _named(wire, _NAMED_OBJECTS, names)
    if not tables or any(kind != "BASE TABLE" or not known.has("TRIGGER", *table) for *table, kind in tables):
        return True
    if await _named(wire, _TRIGGERS, _mentions(plan).targets or names):
        return True
    return bool(await _named(wire, _ROUTINES, names)) or (await show_grants(wire)).lines != known.lines


def _mentions(plan: ExecutionPlan) -> Mentions:
    """Empty unless the text shows a write."""
    return mentions_in(tokenize(plan.sql, DIALECT.syntax)) if plan.analysis.row_counts else Mentions()


async def _why_unbounded(wire: MysqlWire, plan: ExecutionPlan, counted: bool) -> str | None:
    mentions = _mentions(plan)
    if counted and (function := await _stored_function(wire, plan.sql, mentions.routines)):
        return f"it calls the stored function {function}(), which may write"
    seen: set[str] = set()
    names = {*mentions.targets, *mentions.routines} or names_in(plan.sql)
    scripts = [plan.sql]
    while names - seen:
        seen |= names
        if counted and (cascade := await _cascade(wire, names, scripts)):
            return cascade
        if tables := await _named(wire, _TABLES, names):
            return f"the table {tables[0][0]} has no transactions"
        views = await _named(wire, _VIEWS, names)
        if unseen := [name for name, definition in views if not definition]:
            return f"without SHOW VIEW the login cannot tell whether {unseen[0]} has transactions"
        code = [*views, *await _named(wire, _TRIGGERS, names), *await _named(wire, _ROUTINES, names)]
        names = {name for _, text in code for name in names_in(text or "")}
        scripts += (text for _, text in code if text)
    return None


async def _cascade(wire: MysqlWire, tables: Collection[str], scripts: Sequence[str]) -> str | None:
    """The server counts nowhere what a foreign key changes."""
    deletes, assigned = False, set[str]()
    for script in scripts:
        words = tokenize(script, DIALECT.syntax).words
        deletes |= any(word in ("DELETE", "REPLACE") and after != "(" for word, after in pairwise(words))
        assigned |= _assigned(words)
    parents = {name.upper() for name in tables}
    for child in await _named(wire, _CHILDREN, tables) if deletes or assigned else ():
        try:
            # Unlike information_schema, this shows the rules to a login that may only read the table.
            [(_, definition)] = await wire.fetch(f"SHOW CREATE TABLE {DIALECT.quote(*child)}")
        except MySQLError as error:
            if is_connection_lost(error):
                raise
            return f"the login cannot tell whether the foreign keys of {child[1]} cascade"
        for key in _FOREIGN_KEY.finditer(definition):
            events = re.findall("ON (DELETE|UPDATE) (?:CASCADE|SET)", key["rules"])
            updates = assigned & {name.upper() for name in names_in(key["columns"])}
            follows = (deletes and "DELETE" in events) or (updates and "UPDATE" in events)
            if follows and unquoted(key["table"]).upper() in parents:
                return f"a foreign key cascades to {child[1]}, whose rows the server does not count"
    return None


def _assigned(words: Sequence[str]) -> set[str]:
    """The columns that an UPDATE or an upsert may set."""
    names, depth, updating = set(), 0, False
    for word, after in pairwise(words):
        depth += (word == "(") - (word == ")")
        if word == "UPDATE" or (word in ("WHERE", ";") and not depth):
            updating = word == "UPDATE"
        elif updating and after in ("=", ":="):
            names.add(unquoted(word))
    return names


async def _stored_function(wire: MysqlWire, sql: str, routines: Collection[str]) -> str | None:
    """One that the statement calls, by itself or through views."""
    called, seen = set(routines), set[str]()
    names = names_in(sql)
    while names - seen:
        seen |= names
        names = {name for _, text in await _named(wire, _VIEWS, names) for name in names_in(text or "")}
        called |= names
    return next((name for name, _ in await _named(wire, _FUNCTIONS, called)), None)


async def _named(wire: MysqlWire, query: str, names: Collection[str]) -> Sequence[tuple[str, ...]]:
    # No name holds a character beyond the Basic Multilingual Plane, and comparing with one is an error.
    literals = [DIALECT.literal(name) for name in names if name and max(name) <= "\uffff"]
    return await wire.fetch(query.format(", ".join(literals))) if literals else ()
