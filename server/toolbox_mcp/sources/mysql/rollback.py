"""What only the server can tell of a write that must be counted, or rolled back."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, repeat

from toolbox_mcp.sources.mysql.driver.wire import MysqlWire, Outcome
from toolbox_mcp.sources.mysql.statements import names_in, parsed
from toolbox_mcp.sources.sql.database import Query, query_fault
from toolbox_mcp.sources.sql.rollback import Terms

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
_NUMBERS = re.compile(rb"[0-9]+")


async def refuse_outside(terms: Terms, wire: MysqlWire, query: Query) -> None:
    """Raises QueryError unless a write that the parser accepts can be held to the terms."""
    if reason := await _obstacle(wire, query, terms.counted):
        raise query_fault(terms.refusal(reason))


async def _obstacle(wire: MysqlWire, query: Query, counted: bool) -> str | None:
    statement = parsed(query)
    if counted and (function := await _stored_function(wire, query)):
        return f"it calls the stored function {function}(), which may write"
    seen: set[str] = set()
    names = {*statement.targets, *statement.functions} or names_in(query.sql)
    while names - seen:
        seen |= names
        if tables := await _named(wire, _TABLES, names):
            return f"the table {tables[0][0]} has no transactions"
        views = await _named(wire, _VIEWS, names)
        if unseen := [name for name, definition in views if not definition]:
            return f"without SHOW VIEW the login cannot tell whether {unseen[0]} has transactions"
        code = [*views, *await _named(wire, _TRIGGERS, names), *await _named(wire, _ROUTINES, names)]
        names = {name for _, text in code for name in names_in(text or "")}
    return None


async def _stored_function(wire: MysqlWire, query: Query) -> str | None:
    """One that the statement calls, by itself or through views."""
    called, seen = set(parsed(query).functions), set[str]()
    names = names_in(query.sql)
    while names - seen:
        seen |= names
        names = {name for _, text in await _named(wire, _VIEWS, names) for name in names_in(text or "")}
        called |= names
    return next((name for name, _ in await _named(wire, _FUNCTIONS, called)), None)


async def _named(wire: MysqlWire, query: str, names: Collection[str]) -> Sequence[tuple[str, ...]]:
    # No name holds a character beyond the Basic Multilingual Plane, and comparing with one is an error.
    literals = [f"_utf8mb4 x'{name.encode().hex()}'" for name in names if name and max(name) <= "\uffff"]
    return await wire.fetch(query.format(", ".join(literals))) if literals else ()


def rows_changed(kinds: Iterable[str], outcomes: Iterable[Outcome]) -> int:
    """The total of statements of these `MysqlStatement.kinds`. A last comment has an outcome of its own."""
    return sum(map(_changed, chain(kinds, repeat("")), outcomes))


def _changed(kind: str, outcome: Outcome) -> int:
    """The server counts a row twice when it is replaced, or updated by an upsert."""
    count = outcome.rows
    if kind == "SELECT":
        return 0
    if outcome.summary is None or not count or kind not in ("REPLACE", "UPSERT", "UPSERT IGNORE"):
        return count
    # Records, duplicates and warnings, in the session's language. A single row has no summary.
    numbers = list(map(int, _NUMBERS.findall(outcome.summary)))
    records, duplicates = numbers[:2] if numbers else (1, count - 1)
    if kind == "REPLACE":
        return max(records, duplicates)
    return min(records, count) if kind == "UPSERT IGNORE" else count - duplicates
