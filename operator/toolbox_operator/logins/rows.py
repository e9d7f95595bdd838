"""Decides what row filters leave out: the tables and views that get round them, and the writes that do.

It is pure. `plan.py` adds the outcome to what exclusions withhold.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from toolbox_operator.logins.schema import ForeignKey, Link, Schema, follow_links
from toolbox_operator.render.managed import Filter, QualifiedName, RowAccess, TableName


def beyond_filters(rows: RowAccess, schema: Schema, faulty: Mapping[TableName, str]) -> dict[TableName, str]:
    """The tables and views that the login must not read, and why. `faulty` are the first of them."""
    hidden = dict(faulty)
    filtered, shared = rows.filtered, set(rows.shared)
    holders: dict[TableName, TableName] = {}
    for name in schema.tables:
        if not filtered.isdisjoint(lineage := schema.lineage(name)):
            holders |= dict.fromkeys(lineage, min(filtered.intersection(lineage)))
    for name, table in schema.tables.items():
        if name in filtered or table.is_view:
            continue
        if name in holders:
            reason = f"holds rows of {QualifiedName(*holders[name])}, and would show them past its filter"
            hidden.setdefault(name, reason)
        elif shared.isdisjoint(schema.lineage(name)):
            hidden.setdefault(name, "is neither filtered nor shared")
    for name, table in schema.tables.items():
        if name in schema.reads and (doubt := table.doubt or table.reads_catalog):
            hidden.setdefault(name, doubt)
    _hide_readers(hidden, filtered, schema)
    return hidden


def _hide_readers(hidden: dict[TableName, str], filtered: set[TableName], schema: Schema) -> None:
    readers = defaultdict(list)
    for view, tables in sorted(schema.reads.items()):
        for table in tables:
            readers[table].append(view)
    waiting, passed = sorted({*hidden, *filtered}), set()
    while waiting:
        table = waiting.pop()
        origin = QualifiedName(*table)
        for view in readers[table]:
            if view in hidden:
                continue
            if table in hidden:
                hidden[view] = f"reads {origin}"
            elif not schema.tables[view].is_view:
                hidden[view] = f"stores every caller's rows of {origin}"
            elif not schema.tables[view].runs_as_reader:
                hidden[view] = f"reads {origin} as its owner, past the filter; it needs security_invoker"
            elif view in passed:
                continue
            passed.add(view)
            waiting.append(view)


def cascading_writes(rows: RowAccess, schema: Schema) -> dict[QualifiedName, str]:
    """A foreign key's action ignores policies. A table stands for DELETE here, and a column for UPDATE."""
    reaching: dict[QualifiedName, str] = {}
    links = []
    filtered = rows.filtered
    for key in schema.foreign_keys:
        children = schema.lineage(key.table)
        # PostgreSQL repeats a key for each partition of its target.
        wholes = (each for each in schema.lineage(key.target) if schema.tables[each].is_partitioned)
        declared = key._replace(target=next((each for each in wholes if each in filtered), key.target))
        at_risk = next(
            (each for each in children if each in filtered and not _is_own(rows, each, declared)), None
        )
        for cause, effect in _actions(key):
            for parent in schema.lineage(key.target):
                write = QualifiedName(*parent, cause)
                links += [Link(QualifiedName(*child, effect), write, "cascades to") for child in children]
                if at_risk:
                    reaching[write] = f"cascades to other callers' rows of {QualifiedName(*at_risk)}"
    follow_links(reaching, links)
    return reaching


def _actions(key: ForeignKey) -> Iterator[tuple[str, str]]:
    """Each change in the key's target with one that it brings about, as a column or "" for a deletion."""
    if key.on_delete == "cascade":
        yield "", ""
    for column, referenced in zip(key.columns, key.references, strict=True):
        if key.on_delete in ("null", "default"):
            yield "", column
        if key.on_update:
            yield referenced, column


def _is_own(rows: RowAccess, table: TableName, key: ForeignKey) -> bool:
    """Whether a row that refers to one of the caller's is always the caller's too."""
    if "default" in (key.on_delete, key.on_update):
        return False  # SET DEFAULT hands the row to whoever owns the default.
    referenced = dict(zip(key.columns, key.references, strict=True))

    def is_implied(each: Filter) -> bool:
        if each.column not in referenced:
            return False
        if not each.claim:
            return key.target in rows.filtered
        return Filter(key.target, referenced[each.column], each.claim) in rows.filters

    return all(is_implied(each) for each in rows.filters if each.table == table)
