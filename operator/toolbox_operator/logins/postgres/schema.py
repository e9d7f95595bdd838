"""Reads a PostgreSQL database's tables, and what reveals what among them.

`pg_depend` leaves out whole-row references and everything built in, so those are looked for in the stored
expression trees. A false match there only withholds more.
"""

from asyncio import to_thread
from collections import defaultdict
from typing import Any, Literal

from toolbox_operator.logins.schema import (
    INTERNAL_TABLE,
    ForeignKey,
    Link,
    Relation,
    Schema,
    is_internal_schema,
)
from toolbox_operator.render.managed import Access, QualifiedName, TableName

GROUP_NAME = "^tb_[a-z0-9]*_[0-9a-f]{16}$"
# A schema that is named after a group holds the keys of that Source's row filters.
USER_SCHEMA = f"nspname !~ '^pg_' AND nspname <> 'information_schema' AND nspname !~ '{GROUP_NAME}'"
RUNS_AS_READER = """coalesce((SELECT option_value::bool FROM pg_options_to_table(reloptions)
    WHERE option_name = 'security_invoker'), false)"""

_JOURNALS = """
SELECT attrelid FROM pg_attribute WHERE attname IN ('call_key', 'decided_by', 'applied_at')
GROUP BY attrelid HAVING count(*) = 3
"""
_TABLES = f"""
SELECT c.oid, nspname, relname, relkind::text, {RUNS_AS_READER}
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND {USER_SCHEMA} AND ($1 OR nspname = ANY ($2::text[]))
"""
_COLUMNS = """
SELECT attrelid, attnum, attname FROM pg_attribute
WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped
"""
# An extension's own catalogs come with it. What it makes later, in a schema of its own, holds users' data.
# A partition or chunk is judged with its parent.
_MADE_LATER = """
WITH members AS (SELECT classid, objid FROM pg_depend WHERE deptype = 'e')
SELECT oid, relnamespace IN (SELECT objid FROM members WHERE classid = 'pg_namespace'::regclass)
FROM pg_class WHERE relkind IN ('r', 'p')
  AND oid NOT IN (SELECT objid FROM members WHERE classid = 'pg_class'::regclass)
  AND oid NOT IN (SELECT inhrelid FROM pg_inherits)
"""


def _numbers(tree: str, key: str) -> str:
    return rf"ARRAY(SELECT m[1]::int8 FROM regexp_matches({tree}::text, ':(?:{key}) (\d+)', 'g') m)"


_VIEWS = f"""
SELECT ev_class, relations, ev_action::text ~ ':varattno 0 ' AS whole_row,
  ARRAY(SELECT ARRAY[refobjid::int8, refobjsubid] FROM pg_depend
        WHERE classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass
       ) AS columns,
  (SELECT min(proname::text) FROM pg_proc WHERE oid = ANY (functions::oid[]) AND prosecdef) AS definer,
  (SELECT min(proname::text) FROM pg_proc JOIN pg_language l ON l.oid = prolang
   WHERE pg_proc.oid = ANY (functions::oid[]) AND CASE
     WHEN pronamespace = 'pg_catalog'::regnamespace AND pg_proc.oid < 16384
     THEN proname ~ '_to_xml|^ts_(stat|rewrite)$|^pg_(read|logical|stat)_|^lo(_|read)'
     ELSE NOT (lanname = 'c' AND provolatile = 'i') END) AS querying,
  (SELECT min(relname::text) FROM pg_class WHERE oid = ANY (relations::oid[])
   AND (relkind = 't' OR oid IN ('pg_statistic'::regclass, 'pg_statistic_ext_data'::regclass))) AS storage
FROM pg_rewrite r, LATERAL (
  SELECT {_numbers("ev_action", "relid")} AS relations,
         {_numbers("ev_action", "funcid|opfuncid|aggfnoid|winfnoid")} AS functions OFFSET 0) found
WHERE ev_type = '1' AND ev_class = ANY ($1::oid[])
"""
# The table and columns of the origin, those of the target, and their relation. Column 0 is the whole table.
_LINKS = f"""
SELECT adrelid, unnest({_numbers("adbin", "varattno")}), adrelid, adnum, 'is generated from'
FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attgenerated <> ''
UNION ALL
SELECT confrelid, unnest(confkey), conrelid, unnest(conkey), 'is a foreign key to'
FROM pg_constraint WHERE contype = 'f'
UNION ALL
SELECT partrelid,
       unnest(array_remove(partattrs::int2[], 0::int2)::int8[] || {_numbers("partexprs", "varattno")}),
       partrelid, 0, 'is partitioned by'
FROM pg_partitioned_table
"""
_FOREIGN_KEYS = """
SELECT conrelid, conkey, confrelid, confkey, confdeltype::text, confupdtype::text
FROM pg_constraint WHERE contype = 'f'
"""
_ACTIONS: dict[str, Literal["cascade", "null", "default"]] = {"c": "cascade", "n": "null", "d": "default"}
_CONSTRAINTS = f"""
SELECT conrelid, conkey::int8[] FROM pg_constraint WHERE conkey IS NOT NULL
UNION ALL
SELECT indrelid,
       indkey::int2[]::int8[] || {_numbers("indexprs", "varattno")} || {_numbers("indpred", "varattno")}
FROM pg_index WHERE indisunique OR indisexclusion
UNION ALL
SELECT adrelid, adnum::int8 || {_numbers("adbin", "varattno")} FROM pg_attrdef WHERE adbin::text ~ ':varattno'
"""

# Every catalog that a plan or its checks rest on. Each change to a row gives it a new xmin.
_CATALOGS = (
    "pg_class WHERE relpersistence <> 't'",
    "pg_attribute WHERE attrelid NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't')",
    "pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_'",
    "pg_depend WHERE deptype = 'e'",
    "pg_shdepend WHERE deptype = 'a'",
    *("pg_attrdef", "pg_constraint", "pg_index", "pg_inherits", "pg_partitioned_table", "pg_rewrite"),
    *("pg_auth_members", "pg_database", "pg_default_acl", "pg_policy", "pg_proc"),
)
_VERSION = f"""
SELECT concat_ws(' ', (SELECT md5(string_agg(r::text, '' ORDER BY oid)) FROM pg_roles r),
  {", ".join(f"(SELECT (count(*), sum(hashtextextended(xmin::text, 0))) FROM {each})" for each in _CATALOGS)})
"""


async def read_schema(connection: Any, access: Access) -> Schema:
    """Only as much as the plan needs: without exclusions, filters or writes, the names of tables."""
    schema = Schema()
    rows = await connection.fetch(_TABLES, access.withholds, list(access.named_schemas))
    names: dict[int, TableName] = {oid: (namespace, name) for oid, namespace, name, *_ in rows}
    for oid, _, _, kind, as_reader in rows:
        schema.tables[names[oid]] = Relation(
            is_view=kind == "v",
            is_remote=kind == "f",
            oid=oid,
            is_partitioned=kind == "p",
            runs_as_reader=as_reader,
        )
    for (oid,) in await connection.fetch(_JOURNALS):
        if oid in names:
            schema.tables[names[oid]].is_journal = True
    if not (access.withholds or access.write):
        return schema
    columns = {(oid, 0): QualifiedName(*name) for oid, name in names.items()}
    await to_thread(_add_columns, schema, await connection.fetch(_COLUMNS, list(names)), names, columns)
    if not access.withholds:
        return schema
    if access.rows:
        schema.foreign_keys = [
            ForeignKey(
                names[table],
                tuple(columns[table, number].name for number in numbers),
                names[target],
                tuple(columns[target, number].name for number in references),
                _ACTIONS.get(on_delete, ""),
                _ACTIONS.get(on_update, ""),
            )
            for table, numbers, target, references, on_delete, on_update in await connection.fetch(
                _FOREIGN_KEYS
            )
            if table in names and target in names
        ]
    for oid, in_schema_of_extension in await connection.fetch(_MADE_LATER):
        if oid in names and (in_schema_of_extension or is_internal_schema(names[oid][0], access)):
            schema.tables[names[oid]].doubt = INTERNAL_TABLE
    for table, number, other, other_number, relation in await connection.fetch(_LINKS):
        if (origin := columns.get((table, number))) and (target := columns.get((other, other_number))):
            schema.links.append(Link(origin, target, relation))
    for oid, numbers in await connection.fetch(_CONSTRAINTS):
        if oid in names:
            together = {columns[oid, number].name for number in numbers if (oid, number) in columns}
            schema.tables[names[oid]].constraints.append(together)
    families = await connection.fetch("SELECT inhrelid, inhparent FROM pg_inherits")
    await to_thread(_link_families, schema, families, names)
    _link_views(schema, await connection.fetch(_VIEWS, list(names)), names, columns)
    return schema


async def catalog_version(connection: Any) -> str:
    """It changes with any table, view, function, role or grant, and costs far less than reading them."""
    version: str = await connection.fetchval(_VERSION)
    return version


def _add_columns(
    schema: Schema,
    rows: list[Any],
    names: dict[int, TableName],
    columns: dict[tuple[int, int], QualifiedName],
) -> None:
    for oid, number, name in rows:
        schema.tables[names[oid]].columns[name] = f"{oid}.{number}"
        columns[oid, number] = QualifiedName(*names[oid], name)


def _link_families(schema: Schema, rows: list[Any], names: dict[int, TableName]) -> None:
    for child, parent in rows:
        if child in names and parent in names:
            _link_family(schema, names[child], names[parent])


def _link_family(schema: Schema, child: TableName, parent: TableName) -> None:
    schema.tables[child].parents.append(parent)
    for name in ("", *schema.tables[parent].columns):
        below, above = QualifiedName(*child, name), QualifiedName(*parent, name)
        schema.links += [Link(above, below, "inherits from"), Link(below, above, "includes the rows of")]
    schema.tables[parent].constraints += schema.tables[child].constraints


def _link_views(
    schema: Schema,
    views: list[Any],
    names: dict[int, TableName],
    columns: dict[tuple[int, int], QualifiedName],
) -> None:
    readers = defaultdict(list)
    unseen: list[tuple[int, str]] = []
    for view in views:
        oid, name = view["ev_class"], names[view["ev_class"]]
        schema.reads[name] = {names[read] for read in view["relations"] if read != oid and read in names}
        for read in set(view["relations"]) - {oid}:
            if read not in names:
                schema.tables[name].reads_catalog = "reads a system catalog, which no filter applies to"
                unseen.append((oid, "a system catalog"))
                continue
            readers[read].append(oid)
            used = [
                columns[key].name
                for each in view["columns"]
                if (key := tuple(each)) in columns and key[0] == read
            ]
            schema.link_view(name, names[read], used, "reads")
            if view["whole_row"]:
                schema.link_view(
                    name, names[read], schema.tables[names[read]].columns, "uses whole rows, which may hold"
                )
        if view["definer"]:
            schema.tables[name].doubt = f"calls {view['definer']}, which runs with its owner's rights"
        elif view["storage"]:
            schema.tables[name].doubt = f"reads {view['storage']}, which holds values of other tables"
        if view["querying"]:
            unseen.append((oid, f"the function {view['querying']}"))
    # In a plain view these run with the reader's rights. A materialized view keeps what its owner saw.
    passed = set()
    while unseen:
        oid, origin = unseen.pop()
        if not (table := schema.tables[names[oid]]).is_view:
            table.doubt = table.doubt or f"stores what its owner got from {origin}"
        elif oid not in passed:
            passed.add(oid)
            unseen += [(reader, origin) for reader in readers[oid]]
