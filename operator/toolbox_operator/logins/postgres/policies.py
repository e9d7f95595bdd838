"""Keeps a PostgreSQL table's row policies as a Source's filters ask, and takes them away again.

A filtered table gets one restrictive policy, named after the Source's group, which no other policy can widen.
Where the operator turns row security on, a second policy gives every role the rows that it had before.
"""

import hashlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import asyncpg

from toolbox_mcp.facade.sources import sql_dialect
from toolbox_operator.logins.postgres import identity
from toolbox_operator.logins.postgres.schema import GROUP_NAME
from toolbox_operator.logins.schema import ForeignKey, Schema
from toolbox_operator.render.managed import Access, Filter, QualifiedName, TableName

_SQL = sql_dialect("postgres")
_EVERYONE = "toolbox_operator_everyone"
# Other work on the table queues behind our wait, and at one second the server looks for a deadlock.
_LOCK_TIMEOUT = "200ms"
_FEW_ROWS = 1000

# A cast to any other type may round or cut a claim, which could then equal someone else's.
_COLUMN = """
WITH RECURSIVE types (oid) AS (
  SELECT atttypid FROM pg_attribute WHERE attrelid = $1 AND attname = $2
  UNION SELECT typbasetype FROM types JOIN pg_type USING (oid)
)
SELECT format_type(oid, -1) AS type,
       CASE typname WHEN 'citext' THEN format('OPERATOR(%s.=)', typnamespace::regnamespace)
                    ELSE '=' END AS equals,
       typtype = 'e' OR typname IN ('int2', 'int4', 'int8', 'numeric', 'bool', 'uuid', 'text', 'varchar',
                                    'bpchar', 'citext') AS is_exact
FROM types JOIN pg_type USING (oid) WHERE typtype <> 'd'
"""
_STATISTICS = """
WITH parts AS (SELECT $1::oid AS oid UNION SELECT relid FROM pg_partition_tree($1::oid)),
size AS (SELECT sum(greatest(reltuples, 0)) AS rows FROM parts JOIN pg_class USING (oid) WHERE relkind = 'r')
SELECT coalesce(rows, 0) AS rows,
  (SELECT max(CASE WHEN n_distinct < 0 THEN -n_distinct * rows ELSE n_distinct END) FROM pg_stats
   WHERE (schemaname, tablename, attname) = ($2, $3, $4)) AS distinct,
  EXISTS (SELECT FROM parts JOIN pg_index ON indrelid = parts.oid AND indisvalid AND indpred IS NULL
          JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0]) WHERE attname = $4) AS is_indexed
FROM size
"""
# A row whose xmax is set is one that someone has begun to change.
_STATE = f"""
WITH policies AS (SELECT *, xmin AS version, xmax = 0 AS is_whole FROM pg_policy WHERE polrelid = $1),
theirs AS (SELECT * FROM policies WHERE polname <> '{_EVERYONE}' AND polname !~ '{GROUP_NAME}')
SELECT oid::regclass::text AS name, relrowsecurity AS is_on,
  (SELECT version::text FROM policies WHERE polname = $2 AND is_whole) AS version,
  (SELECT is_whole FROM policies WHERE polname = '{_EVERYONE}') AS everyone,
  EXISTS (SELECT FROM policies WHERE polname <> $2 AND polname ~ '{GROUP_NAME}') AS has_other_sources,
  (SELECT min(polname::text) FROM theirs) AS theirs,
  (SELECT min(polname::text) FROM theirs WHERE polpermissive) AS their_permissive,
  EXISTS (SELECT FROM theirs WHERE polpermissive
          AND polroles && ARRAY[0::oid, to_regrole($2::text)::oid]) AS admits_login
FROM pg_class WHERE oid = $1
"""
_VERSIONS = f"""
SELECT oid, xmin::text FROM pg_policy WHERE polrelid = ANY ($1::oid[]) AND polname IN ($2, '{_EVERYONE}')
ORDER BY 1
"""


class _Unenforceable(Exception):
    """Its message follows the table's name."""


class _Condition(NamedTuple):
    sql: str
    plain: str
    """The same condition, in the form that does not depend on indexes and statistics."""
    callers: float
    """About how many the table's rows are shared out among."""


@dataclass(slots=True)
class Policies:
    """What `keep_policies` has left in force."""

    checks: identity.Checks = field(default_factory=identity.Checks)
    faulty: dict[TableName, str] = field(default_factory=dict)
    """Tables whose policies are not as the Source asks, so that they must be withheld."""
    needs: dict[TableName, set[QualifiedName]] = field(default_factory=dict)
    """The columns of other tables that each policy reads, which it does with the login's rights."""
    problems: list[str] = field(default_factory=list)


async def keep_policies(connection: Any, group: str, access: Access, schema: Schema) -> Policies:
    """Runs inside a transaction. Without `access.rows`, it removes all that was made for this group."""
    keeper = _Keeper(connection, group, access, schema)
    if not await identity.is_installed(connection, group) and not access.rows:
        return keeper.outcome
    if access.rows:
        await identity.install(connection, group)
    await keeper.keep()
    if not (access.rows or keeper.outcome.problems):
        await identity.remove(connection, group)
    return keeper.outcome


class _Keeper:
    def __init__(self, connection: Any, group: str, access: Access, schema: Schema) -> None:
        self._connection = connection
        self._group = group
        self._access = access
        self._schema = schema
        self._filtered = access.rows.filtered if access.rows else set()
        self._conditions: dict[TableName, _Condition] = {}
        self._recorded: dict[int, Mapping[str, Any]] = {}
        self.outcome = Policies()

    async def keep(self) -> None:
        records = f"{self._group}.tables"
        await self._connection.execute(
            f"DELETE FROM {records} WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation)"
        )
        self._recorded = {
            row["oid"]: row
            for row in await self._connection.fetch(f"SELECT relation::oid AS oid, * FROM {records}")
        }
        for table in sorted(self._filtered):
            await self._secure(table, ())
        # A table with a faulty filter is withheld, and keeps what it has until the filter is mended.
        kept = {self._schema.tables[name].oid for name in self._filtered & self._schema.tables.keys()}
        holders = await self._connection.fetch(
            "SELECT polrelid FROM pg_policy WHERE polname = $1", self._group
        )
        for oid in sorted({*self._recorded, *(oid for (oid,) in holders)} - kept):
            await self._release(oid)
        checks = self.outcome.checks
        checks.policies = dict(await self._connection.fetch(_VERSIONS, list(checks.tables), self._group))

    async def _secure(self, table: TableName, waiting: tuple[TableName, ...]) -> _Condition | None:
        """None if its filters cannot be put in force. Those `waiting` go through this table."""
        if table not in self._conditions and table not in self.outcome.faulty:
            try:
                self._check_table(table)
                filters = self._access.rows.filters if self._access.rows else ()
                parts = [await self._condition(each, waiting) for each in filters if each.table == table]
                sql = " AND ".join([identity.is_signed(self._group), *(part.sql for part in parts)])
                plain = " AND ".join(part.plain for part in parts)
                condition = _Condition(sql, plain, max(part.callers for part in parts))
                await self._put_in_force(table, condition)
                self._conditions[table] = condition
                self.outcome.checks.tables[self._schema.tables[table].oid] = table
            except _Unenforceable as fault:
                self.outcome.faulty[table] = str(fault)
                self.outcome.problems.append(f"rows: {QualifiedName(*table)} {fault}")
        return self._conditions.get(table)

    def _check_table(self, name: TableName) -> None:
        access, table = self._access, self._schema.tables.get(name)
        if table is None:
            raise _Unenforceable("does not exist, or belongs to the system")
        if table.is_remote or name in self._schema.reads:
            raise _Unenforceable("is a view or a foreign table, which cannot be filtered")
        if name[0] not in access.schemas and name not in (*access.tables, *(e.table for e in access.write)):
            raise _Unenforceable("is filtered but not granted; add it to schemas or tables")
        if above := self._filtered.intersection(self._schema.lineage(name)[1:]):
            raise _Unenforceable(f"is part of {QualifiedName(*min(above))}; filter only one of the two")

    async def _condition(self, rule: Filter, waiting: tuple[TableName, ...]) -> _Condition:
        table = self._schema.tables[rule.table]
        if rule.column not in table.columns:
            raise _Unenforceable(f"has no column {rule.column} to filter by")
        if not rule.claim:
            return await self._through(rule, waiting)
        column = await self._connection.fetchrow(_COLUMN, table.oid, rule.column)
        if not column["is_exact"]:
            raise _Unenforceable(
                f"cannot be filtered by {rule.column}, which has the type {column['type']}; "
                "use a column of text, a whole number, numeric, boolean, uuid or an enum"
            )
        self.outcome.checks.claims.add((rule.claim, column["type"]))
        values = identity.claim_values(self._group, rule.claim, column["type"])
        statistics = await self._statistics(rule.table, rule.column)
        sql = f"{_SQL.quote(rule.column)} {column['equals']} ANY ({values})"
        return _Condition(sql, sql, statistics["distinct"] or 1)

    async def _through(self, rule: Filter, waiting: tuple[TableName, ...]) -> _Condition:
        """The other table's own policy applies inside this one."""
        key, path = self._foreign_key(rule), (*waiting, rule.table)
        if key.target in path:
            raise _Unenforceable(f"goes through {rule.column} in a circle; filter one table by a claim")
        if not (above := await self._secure(key.target, path)):
            raise _Unenforceable(f"goes through {QualifiedName(*key.target)}, whose filter is not in force")
        needs = self.outcome.needs.setdefault(rule.table, set())
        needs.update(QualifiedName(*key.target, name) for name in key.references)
        # A key is unique only in the table itself, and not among those that inherit from it.
        only = "" if self._schema.tables[key.target].is_partitioned else "ONLY "
        parent = f"{only}{_SQL.quote(*key.target)} AS toolbox_parent"
        pairs = [
            (_SQL.quote(*rule.table, own), _SQL.quote("toolbox_parent", other))
            for own, other in zip(key.columns, key.references, strict=True)
        ]
        sql = plain = f"EXISTS (SELECT FROM {parent} WHERE {' AND '.join(map(' = '.join, pairs))})"
        # EXISTS can only test rows that were found some other way. A list of the caller's keys finds them
        # by an index, but is searched from its start for each row, so it must be short.
        parents = (await self._statistics(key.target, key.references[0]))["rows"]
        is_indexed = (await self._statistics(rule.table, rule.column))["is_indexed"]
        if is_indexed and parents / above.callers <= _FEW_ROWS:
            own, other = pairs[key.columns.index(rule.column)]
            listed = f"{own} = ANY (ARRAY(SELECT {other} FROM {parent}))"
            sql = listed if len(pairs) == 1 else f"{listed} AND {sql}"
        return _Condition(sql, plain, above.callers)

    def _foreign_key(self, rule: Filter) -> ForeignKey:
        """One on a partition counts, since a partitioned table could not always have its own."""
        keys = {
            key._replace(table=rule.table, on_delete="", on_update="")
            for key in self._schema.foreign_keys
            if rule.column in key.columns
            and key.target in self._filtered
            and rule.table in self._schema.lineage(key.table)
        }
        if len(keys) != 1:
            how_many = "several foreign keys" if keys else "no foreign key"
            raise _Unenforceable(f"has {how_many} from {rule.column} to a filtered table; through needs one")
        return keys.pop()

    async def _statistics(self, table: TableName, column: str) -> Any:
        return await self._connection.fetchrow(_STATISTICS, self._schema.tables[table].oid, *table, column)

    async def _put_in_force(self, table: TableName, condition: _Condition) -> None:
        group, oid = self._group, self._schema.tables[table].oid
        state, record = await self._connection.fetchrow(_STATE, oid, group), self._recorded.get(oid, {})
        name = state["name"]
        meaning, form = (hashlib.sha256(sql.encode()).hexdigest() for sql in (condition.plain, condition.sql))
        digest = f"{meaning}/{form}"
        is_ours = self._is_ours(oid, state) or not (state["is_on"] or state["theirs"])
        if not (is_ours or state["is_on"]):
            raise _Unenforceable(
                f"has row security off, and turning it on would apply its policy {state['theirs']} to other "
                "roles; turn it on yourself, or drop that policy"
            )
        if not (is_ours or state["admits_login"]):
            raise _Unenforceable(
                "has row security of its own, which gives the login no row; its owner can run: "
                f"CREATE POLICY toolbox_callers ON {name} TO {group} USING (true)"
            )
        if is_ours and state["their_permissive"]:
            self.outcome.problems.append(
                f"rows: the policy {state['their_permissive']} on {name} has no effect beside {_EVERYONE}, "
                "which admits every role; drop one of the two"
            )
        changes = []
        if not state["is_on"]:
            changes.append(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")
        if is_ours and not state["everyone"]:
            changes.append(f"DROP POLICY IF EXISTS {_EVERYONE} ON {name}")
            changes.append(f"CREATE POLICY {_EVERYONE} ON {name} USING (true)")
        is_intact = bool(record) and record["version"] == state["version"]
        is_in_force = is_intact and not changes and record["digest"].startswith(meaning)
        if not is_intact or record["digest"] != digest:
            changes.append(f"DROP POLICY IF EXISTS {group} ON {name}")
            changes.append(
                f"CREATE POLICY {group} ON {name} AS RESTRICTIVE TO {group} USING ({condition.sql})"
            )
        if not changes and record["is_ours"] == is_ours:
            return
        try:
            await self._apply(oid, changes, digest, is_ours=is_ours)
        except _Unenforceable:
            if not is_in_force:  # A faster form of the same policy can wait for a quieter moment.
                raise

    async def _apply(self, oid: int, changes: list[str], digest: str, *, is_ours: bool) -> None:
        group = self._group
        async with self._changing():
            for change in changes:
                await self._connection.execute(change)
            await self._connection.execute(f"DELETE FROM {group}.tables WHERE relation = $1::oid", oid)
            await self._connection.execute(
                f"INSERT INTO {group}.tables SELECT polrelid, $2, $3, xmin::text FROM pg_policy"
                f" WHERE (polrelid, polname) = ($1, '{group}')",
                *(oid, is_ours, digest),
            )

    def _is_ours(self, oid: int, state: Mapping[str, Any]) -> bool:
        """Whether the operator turned row security on. An owner takes it over by replacing our policy."""
        was_ours = self._recorded.get(oid, {}).get("is_ours", False)
        return state["everyone"] is not None or (was_ours and not state["theirs"])

    async def _release(self, oid: int) -> None:
        state = await self._connection.fetchrow(_STATE, oid, self._group)
        name = state["name"]
        try:
            async with self._changing():
                # The grants go with the policy, since the batch that revokes them may be committed later.
                # That batch gives back what is still wanted.
                await self._connection.execute(f"REVOKE ALL ON {name} FROM {self._group}")
                await self._connection.execute(f"DROP POLICY IF EXISTS {self._group} ON {name}")
                if self._is_ours(oid, state) and not (state["has_other_sources"] or state["theirs"]):
                    await self._connection.execute(f"DROP POLICY IF EXISTS {_EVERYONE} ON {name}")
                    await self._connection.execute(f"ALTER TABLE {name} DISABLE ROW LEVEL SECURITY")
                await self._connection.execute(
                    f"DELETE FROM {self._group}.tables WHERE relation = $1::oid", oid
                )
        except _Unenforceable as fault:
            self.outcome.problems.append(f"rows: {name} still has its former policy: it {fault}")
            for table, relation in self._schema.tables.items():
                if relation.oid == oid:
                    self.outcome.faulty[table] = "still has its former policy"

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        """All or nothing, and with only a short wait for the table's lock."""
        try:
            async with self._connection.transaction():
                await self._connection.execute(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'")
                yield
                await self._connection.execute("SET LOCAL lock_timeout = DEFAULT")
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            raise _Unenforceable("is locked by other work, and the operator will try again") from None
        except asyncpg.SyntaxOrAccessError as error:
            raise _Unenforceable(f"cannot have its policy changed: {error.message}") from None
