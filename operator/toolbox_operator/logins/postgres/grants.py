"""Makes the privileges of a PostgreSQL group those that it should have."""

import re
from asyncio import to_thread
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import asyncpg

from toolbox_mcp.facade.sources import create_journal_sql, sql_dialect
from toolbox_operator.logins.plan import GrantPlan, Marks, Privilege, plan_grants
from toolbox_operator.logins.postgres.batches import attempt, in_batches
from toolbox_operator.logins.postgres.identity import check_each_call
from toolbox_operator.logins.postgres.policies import Policies, keep_policies
from toolbox_operator.logins.postgres.schema import GROUP_NAME, USER_SCHEMA, read_schema
from toolbox_operator.logins.roles import Grant, Granted, Roles, statements
from toolbox_operator.logins.schema import Schema
from toolbox_operator.render.managed import Access, QualifiedName, RowAccess, TableName

# Each of these queries returns the fields of a Grant. The server quotes every name.
# With $2, tables and columns count only if they were changed since this transaction first wrote.
_HELD = """
WITH ours AS (SELECT oid FROM pg_roles WHERE rolname = $1)
SELECT privilege_type, format('DATABASE %I', datname), '', ''
FROM pg_database, aclexplode(datacl) WHERE grantee IN (TABLE ours) AND datname = current_database()
UNION
SELECT privilege_type, format('SCHEMA %I', nspname), '', ''
FROM pg_namespace, aclexplode(nspacl) WHERE grantee IN (TABLE ours)
UNION
SELECT privilege_type,
       format('%s %I.%I', CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, nspname, relname), '', ''
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace, aclexplode(relacl)
WHERE grantee IN (TABLE ours) AND (NOT $2 OR age(pg_class.xmin) <= 0)
UNION
SELECT privilege_type, format('TABLE %I.%I', nspname, relname), quote_ident(attname), ''
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace,
     aclexplode(attacl)
WHERE attacl IS NOT NULL AND NOT attisdropped AND grantee IN (TABLE ours)
  AND (NOT $2 OR age(pg_attribute.xmin) <= 0)
UNION
SELECT privilege_type, 'TABLES', '',
       format('ALTER DEFAULT PRIVILEGES FOR ROLE %I ', pg_get_userbyid(defaclrole))
       || coalesce('IN SCHEMA ' || quote_ident(nspname) || ' ', '')
FROM pg_default_acl LEFT JOIN pg_namespace n ON n.oid = defaclnamespace, aclexplode(defaclacl)
WHERE grantee IN (TABLE ours) AND defaclobjtype = 'r'
"""

# The last column is true for what may be held but need not be: what everyone has already, and the tables
# of an extension, which as a rule belong to a superuser.
_GRANTEES = """
SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(relacl) WHERE oid = $1::text::regclass AND grantee <> relowner
"""
_WANTED = f"""
WITH schemas AS (SELECT * FROM pg_namespace WHERE {USER_SCHEMA}),
tables AS (
  SELECT c.oid, nspname, relname, relowner FROM pg_class c JOIN schemas s ON s.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
),
planned AS (
  SELECT action, col, named, t.*
  FROM unnest($3::text[], $4::text[], $5::text[], $6::text[], $7::bool[]) p (action, nsp, rel, col, named)
  JOIN tables t ON (nspname::text, relname::text) = (nsp, rel)
),
creators (nspname, role) AS (
  SELECT nspname, relowner FROM tables
  UNION SELECT nspname, nspowner FROM schemas WHERE pg_get_userbyid(nspowner) <> 'pg_database_owner'
  UNION SELECT nspname, datdba FROM schemas, pg_database WHERE datname = current_database()
)
SELECT 'CONNECT', format('DATABASE %I', current_database()), '', '',
       has_database_privilege('public', current_database(), 'CONNECT')
WHERE cardinality($1::text[]) > 0
UNION
SELECT 'USAGE', format('SCHEMA %I', nspname), '', '', has_schema_privilege('public', oid, 'USAGE')
FROM schemas WHERE nspname = ANY ($1)
UNION
SELECT action, format('TABLE %I.%I', nspname, relname),
       CASE col WHEN '' THEN '' ELSE quote_ident(col) END, '',
       has_table_privilege('public', oid, action) OR NOT named AND oid IN (
         SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
FROM planned
UNION
SELECT 'USAGE', format('SEQUENCE %I.%I', n.nspname, s.relname), '', '', false
FROM planned JOIN pg_attrdef a ON adrelid = planned.oid
JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = a.oid AND refclassid = 'pg_class'::regclass
JOIN pg_class s ON s.oid = refobjid AND relkind = 'S' JOIN pg_namespace n ON n.oid = relnamespace
WHERE action = 'INSERT'
UNION
SELECT 'SELECT', 'TABLES', '',
       format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I ', pg_get_userbyid(role), nspname), false
FROM creators WHERE nspname = ANY ($2::text[]) AND pg_has_role(role, 'USAGE')
"""

_EXTENSION_HAS_TABLES = """
SELECT EXISTS (SELECT FROM pg_depend JOIN pg_class c ON c.oid = objid
               WHERE classid = 'pg_class'::regclass AND deptype = 'e' AND relkind = 'r')
"""
_MISSING_SCHEMAS = f"""
SELECT unnest($1::text[]) EXCEPT SELECT nspname FROM pg_namespace WHERE {USER_SCHEMA} ORDER BY 1
"""

# A login can SET ROLE to any role that it is a member of, also one whose rights it does not inherit.
_REACHED = """
WITH reached AS (
  SELECT DISTINCT r.* FROM pg_roles r, pg_roles login
  WHERE login.rolname = ANY ($1::text[]) AND pg_has_role(login.oid, r.oid, 'MEMBER')
)
"""
_READERS = f"""{_REACHED}
SELECT DISTINCT ON (1, 2, 3) nsp, rel, col,
       CASE WHEN has_column_privilege('public', c.oid, attnum, 'SELECT') THEN 'PUBLIC' ELSE rolname END
FROM unnest($2::text[], $3::text[], $4::text[]) hidden (nsp, rel, col)
JOIN pg_namespace n ON nspname = nsp JOIN pg_class c ON relnamespace = n.oid AND relname = rel
JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND col IN ('', attname)
JOIN reached ON has_column_privilege(reached.oid, c.oid, attnum, 'SELECT')
ORDER BY 1, 2, 3, rolname = ANY ($1), 4
"""
_UNBOUNDED = f"""{_REACHED}
SELECT rolname FROM reached
WHERE rolsuper OR rolreplication OR rolcreaterole OR has_any_column_privilege(oid, 'pg_statistic', 'SELECT')
   OR rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
ORDER BY 1
"""
# Without the keywords of its header, since tables have names such as language, returns and security too.
_DEFINITION = r"""regexp_replace(pg_get_functiondef(p.oid),
  '(?:\n RETURNS ([^\n]*))?\n LANGUAGE [^\n]*(?:\n [^\n]*)*', ' \1')"""
# The functions that the login can call and that run with their owner's rights, with the table whose rows
# each returns, if any.
_DEFINERS = f"""{_REACHED}
SELECT p.oid::regprocedure::text, {_DEFINITION}, relname::text
FROM pg_proc p LEFT JOIN pg_class ON reltype = prorettype
WHERE prosecdef AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
  AND pronamespace::regnamespace::text !~ '{GROUP_NAME}'
  AND EXISTS (SELECT FROM reached r WHERE has_function_privilege(r.oid, p.oid, 'EXECUTE')
                                      AND has_schema_privilege(r.oid, pronamespace, 'USAGE'))
ORDER BY 1
"""
_FUNCTIONS = f"""
SELECT lower(proname), {_DEFINITION} FROM pg_proc p
JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
WHERE prokind IN ('f', 'p') AND lanname NOT IN ('c', 'internal') AND {USER_SCHEMA}
"""
# No policy applies to TRUNCATE or to a trigger. What an extension opens to everyone is its own data.
_PAST_POLICIES = f"""{_REACHED}
SELECT DISTINCT ON (1, 2) c.oid::regclass::text, action,
       CASE WHEN has_table_privilege('public', c.oid, action) THEN 'PUBLIC' ELSE rolname END
FROM pg_class c, reached, unnest('{{SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER}}'::text[]) action
WHERE (c.oid = ANY ($2::oid[]) OR c.oid = ANY ($3::oid[]) AND action IN ('TRUNCATE', 'TRIGGER'))
  AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')
  AND CASE WHEN action IN ('SELECT', 'INSERT', 'UPDATE')
           THEN has_any_column_privilege(reached.oid, c.oid, action)
           ELSE has_table_privilege(reached.oid, c.oid, action) END
ORDER BY 1, 2, rolname = ANY ($1), 3
"""
# The operator undoes none of these, since a row policy or another program may count on them.
_EXCESS = """
WITH ours AS (SELECT * FROM pg_roles WHERE rolname = $1 OR rolname = ANY ($2::text[]))
SELECT format('REVOKE %I FROM %I', pg_get_userbyid(roleid), rolname)
FROM pg_auth_members JOIN ours ON ours.oid = member WHERE pg_get_userbyid(roleid) <> $1
UNION
SELECT format('ALTER ROLE %I NO%s', rolname, attribute)
FROM ours, LATERAL (VALUES ('SUPERUSER', rolsuper), ('CREATEROLE', rolcreaterole), ('CREATEDB', rolcreatedb),
                           ('REPLICATION', rolreplication), ('BYPASSRLS', rolbypassrls)) a (attribute, is_set)
WHERE is_set
UNION
SELECT format('revoke what %I holds on tables of the database %I', rolname, datname)
FROM pg_shdepend JOIN ours ON ours.oid = refobjid JOIN pg_database d ON d.oid = dbid
WHERE classid = 'pg_class'::regclass AND deptype = 'a' AND datname <> current_database()
UNION
SELECT format('give %I.%I another owner than %I', nspname, relname, rolname)
FROM pg_class JOIN ours ON ours.oid = relowner JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
  AND NOT has_schema_privilege('public', n.oid, 'CREATE')
ORDER BY 1
"""


async def grant_only(connection: Any, roles: Roles, access: Access, marks: Marks) -> Granted:
    """Runs inside a transaction, which it commits on the way if there is more than a batch to change."""
    schema = await read_schema(connection, access)
    if access.journal and access.journal not in schema.tables:
        await _create_journal(connection, access.journal)
        schema = await read_schema(connection, access)
    policies = await keep_policies(connection, roles.group, access, schema)
    plan = await to_thread(plan_grants, access, schema, marks, policies.faulty)
    allowed, needed = await _wanted(connection, access, plan)
    if access.rows:
        _note_views(policies, access.rows, schema, plan)
        await check_each_call(connection, roles.group, policies.checks)
        functions = Grant("USAGE", f"SCHEMA {roles.group}")
        allowed, needed = allowed | {functions}, needed | {functions}
    # Revoking on a table revokes on its columns too, so what to grant is known only afterwards.
    held = await _revoke_others(connection, roles.group, allowed)
    if lacking := needed - held:
        await _grant(connection, roles.group, access, lacking, allowed)
        held = await _revoke_others(connection, roles.group, allowed)
    excess = statements("REVOKE", held - allowed, roles.group)
    for login in roles.logins:
        excess += statements("REVOKE", await _revoke_others(connection, login, set()), login)
    excess += [edit for (edit,) in await connection.fetch(_EXCESS, roles.group, roles.logins)]
    missing = await connection.fetch(_MISSING_SCHEMAS, list(access.schemas))
    problems = [
        *policies.problems,
        *_unreadable_keys(policies, plan),
        *plan.problems,
        *(f"schema {name} does not exist, or belongs to the system" for (name,) in missing),
        *(f"the admin lacks the right to {each}" for each in statements("GRANT", needed - held, roles.group)),
    ]
    granted = Granted(plan, problems, excess=excess)
    if access.exclude:
        granted.exposures = await _exposures(connection, roles, access, plan)
    if access.rows:
        granted.row_exposures = await _row_exposures(connection, roles, access, schema, plan)
    return granted


async def _create_journal(connection: Any, name: TableName) -> None:
    dialect = sql_dialect("postgres")
    with suppress(asyncpg.InsufficientPrivilegeError, asyncpg.InvalidSchemaNameError):
        async with connection.transaction():
            await connection.execute(create_journal_sql(dialect, ".".join(name)))
            # The admin's default privileges have just given it to other logins.
            for (role,) in await connection.fetch(_GRANTEES, dialect.quote(*name)):
                await connection.execute(f"REVOKE ALL ON {dialect.quote(*name)} FROM {role}")


def _note_views(policies: Policies, rows: RowAccess, schema: Schema, plan: GrantPlan) -> None:
    checks, filtered = policies.checks, rows.filtered
    for name in {on[:2] for _, on in plan.privileges}:
        table = schema.tables[name]
        if table.is_view:
            checks.views.add(table.oid)
        if not (table.runs_as_reader or name in filtered):
            checks.shared.add(table.oid)


def _unreadable_keys(policies: Policies, plan: GrantPlan) -> Iterator[str]:
    for table, columns in sorted(policies.needs.items()):
        for column in sorted(columns):
            if plan.privileges.isdisjoint(
                Privilege("SELECT", on) for on in (column, column._replace(name=""))
            ):
                yield f"rows: {QualifiedName(*table)} goes through {column}, which the login may not read"


async def _held(connection: Any, role: str, *, is_new: bool = False) -> set[Grant]:
    rows = await connection.fetch(_HELD, role, is_new)
    return await to_thread(lambda: {Grant(*row) for row in rows})


async def _revoke_others(connection: Any, role: str, allowed: set[Grant]) -> set[Grant]:
    """Returns what the role holds afterwards."""
    held = await _held(connection, role)
    if held <= allowed:
        return held
    async for batch in in_batches(connection, await to_thread(statements, "REVOKE", held - allowed, role)):
        await attempt(connection, batch)
    return await _held(connection, role)


async def _grant(
    connection: Any, group: str, access: Access, lacking: set[Grant], allowed: set[Grant]
) -> None:
    # An extension may pass a grant on to tables of its own, as TimescaleDB does. That is never committed.
    may_pass_on = access.withholds and await connection.fetchval(_EXTENSION_HAS_TABLES)
    async for batch in in_batches(connection, await to_thread(statements, "GRANT", lacking, group)):
        await attempt(connection, batch)
        if may_pass_on and (passed_on := await _held(connection, group, is_new=True) - allowed):
            await attempt(connection, statements("REVOKE", passed_on, group))


async def _wanted(connection: Any, access: Access, plan: GrantPlan) -> tuple[set[Grant], set[Grant]]:
    """What the group may hold, and the part of it that it must."""
    planned = [(action, *on, action != "SELECT" or on[:2] in access.tables) for action, on in plan.privileges]
    # Default privileges would grant a new view before anyone had looked at what it reads.
    open_ended = [] if access.withholds else list(access.schemas)
    fields = ([row[index] for row in planned] for index in range(5))
    rows = await connection.fetch(_WANTED, list(access.named_schemas), open_ended, *fields)
    grants = await to_thread(lambda: [(Grant(*row[:4]), row[4]) for row in rows])
    return {grant for grant, _ in grants}, {grant for grant, is_optional in grants if not is_optional}


async def _exposures(connection: Any, roles: Roles, access: Access, plan: GrantPlan) -> list[str]:
    logins = list(roles.logins)
    hidden = sorted(column for column in plan.hidden if column.name or column[:2] not in plan.beyond_filters)
    fields = ([column[index] for column in hidden] for index in range(3))
    unbounded = await connection.fetch(_UNBOUNDED, logins)
    readers = await connection.fetch(_READERS, logins, *fields)
    return [
        *(f"the rights of {role} reach past any grant" for (role,) in unbounded),
        *(f"{role} may read {QualifiedName(*column)}" for *column, role in readers),
        *[
            f"the right to EXECUTE the SECURITY DEFINER function {function} may reveal {column}"
            for function, definition, returned in await connection.fetch(_DEFINERS, logins)
            if _can_run(definition, access)
            and (column := await to_thread(_revealed_by, definition, returned, hidden))
        ],
    ]


async def _row_exposures(
    connection: Any, roles: Roles, access: Access, schema: Schema, plan: GrantPlan
) -> list[str]:
    logins = list(roles.logins)
    filtered = schema.tables.keys() & (access.rows.filtered if access.rows else ())
    oids = ([schema.tables[name].oid for name in names] for names in (plan.beyond_filters, filtered))
    exposures = [
        *(
            f"the rights of {role} reach past any grant"
            for (role,) in await connection.fetch(_UNBOUNDED, logins)
        ),
        *(
            f"{role} has {action} on {table}"
            for table, action, role in await connection.fetch(_PAST_POLICIES, logins, *oids)
        ),
    ]
    definers = await connection.fetch(_DEFINERS, logins)
    bodies: dict[str, set[str]] = defaultdict(set)
    for name, definition in await connection.fetch(_FUNCTIONS) if definers else ():
        bodies[name] |= _words(definition)
    # Inside such a function, a view that runs as its reader runs as the function's owner.
    invokers = {name for name, table in schema.tables.items() if table.runs_as_reader}
    private = sorted({*filtered, *plan.beyond_filters, *invokers})
    for function, definition, _ in definers:
        words = _words_reached(definition, bodies) if _can_run(definition, access) else set()
        named = (f"rows of {QualifiedName(*name)}" for name in private if words >= _words(name[1]))
        runs_text = any(word == "execute" or "_to_xml" in word for word in words)
        if rows := next(named, "any row, since it builds its SQL" if runs_text else ""):
            exposures.append(
                f"the right to EXECUTE the SECURITY DEFINER function {function} may reveal {rows}"
            )
    return exposures


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _words_reached(definition: str, bodies: Mapping[str, set[str]]) -> set[str]:
    """Those of a function, and of all that it may call."""
    words: set[str] = set()
    new = _words(definition)
    while new:
        words |= new
        new = {word for name in new for word in bodies.get(name, ())} - words
    return words


def _can_run(definition: str, access: Access) -> bool:
    """A read-only transaction cannot make a temporary table."""
    return not (access.read_only and re.search(r"\bcreate\s+temp", definition, re.IGNORECASE))


def _revealed_by(definition: str, returned: str | None, hidden: list[QualifiedName]) -> QualifiedName | None:
    """The server does not record what a function reads, so this goes by the names in it."""
    words = _words(definition)
    for column in hidden:
        if column.table == returned or (column.name and words >= _words(f"{column.table} {column.name}")):
            return column
    return None
