"""Decides what a login is granted, from what a Source asks for and what its database holds.

It is pure, and the same for every engine. Whatever the schema's links reach from an excluded column is
withheld, and so is whatever gets round a row filter: tables, views and cascading writes.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from toolbox_operator.logins.schema import ForeignKey, Link, Relation, Schema, follow_links
from toolbox_operator.render.managed import Access, Filter, QualifiedName, RowAccess, TableName, WriteGrant

Marks = Mapping[str, Sequence[str]]
"""For each exclusion, the identities of the columns that have had its name."""


class Privilege(NamedTuple):
    action: str
    on: QualifiedName


@dataclass(slots=True)
class GrantPlan:
    privileges: set[Privilege] = field(default_factory=set)
    hidden: dict[QualifiedName, str] = field(default_factory=dict)
    """All that the login must not read, by any grant, with the reason."""
    withheld: dict[QualifiedName, str] = field(default_factory=dict)
    """The part of `hidden` that the Source asked for."""
    beyond_filters: set[TableName] = field(default_factory=set)
    """The tables and views that row filters add to `hidden`."""
    cascading: dict[QualifiedName, str] = field(default_factory=dict)
    """Tables that the login must not delete from and columns that it must not update, with the reason."""
    marks: dict[str, Sequence[str]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def plan_grants(
    access: Access, schema: Schema, marks: Marks, faulty: Mapping[TableName, str] | None = None
) -> GrantPlan:
    """`faulty` are the tables whose row policies are not as `access` asks, with the reason."""
    plan = GrantPlan()
    for name, table in schema.tables.items():
        if table.is_journal and name != access.journal:
            plan.hidden[QualifiedName(*name)] = "is the journal of another source"
    if access.exclude:
        _hide_excluded(plan, access, schema, marks)
        _hide_untraceable(plan, access, schema)
        follow_links(plan.hidden, schema.links)
    if access.rows:
        _hide_unfiltered(plan, access.rows, schema, faulty or {})
    if access.journal:
        _grant_journal(plan, access.journal, schema)
    if any(column[:2] not in schema.tables for column in access.exclude):
        # Under a new name, any table could be the one that is meant.
        return plan
    named = {*access.tables, *(write.table for write in access.write)}
    plan.problems += [
        f"table {QualifiedName(*name)} does not exist, is hidden from the admin, or belongs to the system"
        for name in sorted(named - schema.tables.keys())
    ]
    readable = {*access.tables, *(name for name in schema.tables if name[0] in access.schemas)}
    for name in readable & schema.tables.keys():
        plan.privileges.update(_reads(plan, access, name, schema.tables[name]))
    for write in access.write:
        if write.table in schema.tables:
            plan.privileges.update(_writes(plan, access, write, schema))
    plan.withheld = {
        column: reason
        for column, reason in plan.hidden.items()
        if column[:2] in readable and (not column.name or QualifiedName(*column[:2]) not in plan.hidden)
    }
    return plan


def _grant_journal(plan: GrantPlan, name: TableName, schema: Schema) -> None:
    """No filter applies to it, since only the server's own statements reach it."""
    whole = QualifiedName(*name)
    if name not in schema.tables:
        plan.problems.append(f"journal: the admin could not create {whole}; grant it CREATE there")
    elif not schema.tables[name].is_journal:
        plan.problems.append(f"journal: {whole} is a table of another kind; choose another name")
    else:
        plan.hidden.pop(whole, None)
        plan.beyond_filters.discard(name)
        plan.privileges.update(Privilege(each, whole) for each in ("SELECT", "INSERT", "UPDATE", "DELETE"))


def _hide_excluded(plan: GrantPlan, access: Access, schema: Schema, marks: Marks) -> None:
    by_identity = {
        identity: QualifiedName(*name, column)
        for name, table in schema.tables.items()
        for column, identity in table.columns.items()
    }
    for excluded in access.exclude:
        identities = set(marks.get(str(excluded), ()))
        table = schema.tables.get(excluded[:2])
        if table is None:
            plan.problems.append(f"exclude: {excluded} matches no table, so nothing is granted")
        elif excluded.name not in table.columns:
            plan.problems.append(f"exclude: {excluded} matches no column, so its table is withheld")
            for name in ("", *table.columns):
                plan.hidden.setdefault(excluded._replace(name=name), f"may hold {excluded} under a new name")
        else:
            plan.hidden[excluded] = "is excluded"
            identities = {table.columns[excluded.name], *(identities & by_identity.keys())}
        plan.marks[str(excluded)] = sorted(identities)
        for identity in sorted(identities & by_identity.keys()):
            plan.hidden.setdefault(by_identity[identity], f"may be {excluded} under a new name")


def _hide_untraceable(plan: GrantPlan, access: Access, schema: Schema) -> None:
    vouched_for = {*access.tables, *(column[:2] for column in access.exclude)}
    for name, table in schema.tables.items():
        if table.doubt:
            plan.hidden.setdefault(QualifiedName(*name), table.doubt)
        elif table.is_remote and name not in vouched_for:
            plan.hidden.setdefault(
                QualifiedName(*name), "takes its rows from elsewhere; name it in tables to grant it"
            )


def _hide_unfiltered(
    plan: GrantPlan, rows: RowAccess, schema: Schema, faulty: Mapping[TableName, str]
) -> None:
    hidden = _beyond_filters(rows, schema, faulty)
    for name, reason in hidden.items():
        if name in schema.tables and QualifiedName(*name) not in plan.hidden:
            plan.hidden[QualifiedName(*name)] = reason
            plan.beyond_filters.add(name)
    for name in rows.shared:
        if reason := hidden.get(name, "" if name in schema.tables else "does not exist"):
            plan.problems.append(f"rows: {QualifiedName(*name)} cannot be shared, since it {reason}")
    plan.cascading = _cascading_writes(rows, schema)


def _may_grow(access: Access, table: Relation) -> bool:
    """A view can be replaced by one with an excluded column, which a grant on all of it would cover."""
    return table.is_view and bool(access.exclude)


def _reads(plan: GrantPlan, access: Access, name: TableName, table: Relation) -> list[Privilege]:
    whole = QualifiedName(*name)
    if whole in plan.hidden:
        return []
    allowed = [column for each in table.columns if (column := QualifiedName(*name, each)) not in plan.hidden]
    by_column = len(allowed) < len(table.columns) or _may_grow(access, table)
    return [Privilege("SELECT", on) for on in (allowed if by_column else [whole])]


def _writes(plan: GrantPlan, access: Access, write: WriteGrant, schema: Schema) -> Iterator[Privilege]:
    whole, table = QualifiedName(*write.table), schema.tables[write.table]
    guarded = {column[:2] for column in plan.hidden}
    under_view = table.is_view and any(
        to == whole and origin[:2] in guarded for origin, to, _ in schema.links
    )
    if reason := plan.hidden.get(whole, "is a view of a table with a withheld column" if under_view else ""):
        plan.problems.append(f"write: {whole} {reason}")
        return
    if access.rows and table.is_view:
        plan.problems.append(f"write: {whole} is a view; with rows, name its table")
        return
    by_column = write.columns or write.table in guarded or _may_grow(access, table)
    cascades = any(whole._replace(name=name) in plan.cascading for name in table.columns)
    for action in write.privileges:
        if action == "DELETE" and whole in plan.cascading:
            plan.problems.append(f"write: a DELETE from {whole} {plan.cascading[whole]}")
            continue
        if action == "DELETE" or not (by_column or (action == "UPDATE" and cascades)):
            yield Privilege(action, whole)
            continue
        for name in write.columns or table.columns:
            column = whole._replace(name=name)
            if not (objection := _objection(plan, action, column, table)):
                yield Privilege(action, column)
            elif write.columns:
                plan.problems.append(f"write: {column} {objection}")


def _objection(plan: GrantPlan, action: str, column: QualifiedName, table: Relation) -> str:
    if column.name not in table.columns:
        return "does not exist"
    if column in plan.hidden:
        return plan.hidden[column]
    if action == "UPDATE" and column in plan.cascading:
        return plan.cascading[column]
    partners = {name for names in table.constraints if column.name in names for name in names}
    revealed = sorted(other for name in partners if (other := column._replace(name=name)) in plan.hidden)
    if action == "UPDATE" and revealed:
        return f"shares a constraint with {revealed[0]}, which a failed UPDATE would reveal"
    return ""


def _beyond_filters(rows: RowAccess, schema: Schema, faulty: Mapping[TableName, str]) -> dict[TableName, str]:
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


def _cascading_writes(rows: RowAccess, schema: Schema) -> dict[QualifiedName, str]:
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
