"""Makes the privileges of a PostgreSQL group those that it should have."""

import re
from contextlib import suppress
from typing import Any

import asyncpg

from toolbox_operator.logins.grants import Grant, Granted, statements
from toolbox_operator.logins.plan import GrantPlan, Marks, plan_grants
from toolbox_operator.logins.postgres.schema import USER_SCHEMA, read_schema
from toolbox_operator.logins.roles import Roles
from toolbox_operator.render.managed import Access, QualifiedName

# Each of these queries returns the fields of a Grant. The server quotes every name.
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
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace, aclexplode(relacl) WHERE grantee IN (TABLE ours)
UNION
SELECT privilege_type, format('TABLE %I.%I', nspname, relname), quote_ident(attname), ''
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace,
     aclexplode(attacl)
WHERE attacl IS NOT NULL AND NOT attisdropped AND grantee IN (TABLE ours)
UNION
SELECT privilege_type, 'TABLES', '',
       format('ALTER DEFAULT PRIVILEGES FOR ROLE %I ', pg_get_userbyid(defaclrole))
       || coalesce('IN SCHEMA ' || quote_ident(nspname) || ' ', '')
FROM pg_default_acl LEFT JOIN pg_namespace n ON n.oid = defaclnamespace, aclexplode(defaclacl)
WHERE grantee IN (TABLE ours) AND defaclobjtype = 'r'
"""

# The last column is true for what may be held but need not be: what everyone has already, and the tables
# of an extension, which as a rule belong to a superuser.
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
# The functions that the login can call and that run with their owner's rights, with the table whose rows
# each returns, if any.
_DEFINERS = f"""{_REACHED}
SELECT p.oid::regprocedure::text, pg_get_functiondef(p.oid), relname::text
FROM pg_proc p LEFT JOIN pg_class ON reltype = prorettype
WHERE prosecdef AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
  AND EXISTS (SELECT FROM reached r WHERE has_function_privilege(r.oid, p.oid, 'EXECUTE')
                                      AND has_schema_privilege(r.oid, pronamespace, 'USAGE'))
ORDER BY 1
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
    """Runs inside a transaction."""
    plan = plan_grants(access, await read_schema(connection, access), marks)
    allowed, needed = await _wanted(connection, access, plan)
    # Revoking on a table revokes on its columns too, so what to grant is known only afterwards.
    held = await _revoke_others(connection, roles.group, allowed)
    if lacking := needed - held:
        await _run(connection, statements("GRANT", lacking, roles.group))
        # An extension may pass a grant on to tables of its own, as TimescaleDB does.
        held = await _revoke_others(connection, roles.group, allowed)
    excess = statements("REVOKE", held - allowed, roles.group)
    for login in roles.logins:
        excess += statements("REVOKE", await _revoke_others(connection, login, set()), login)
    excess += [edit for (edit,) in await connection.fetch(_EXCESS, roles.group, roles.logins)]
    missing = await connection.fetch(_MISSING_SCHEMAS, list(access.schemas))
    problems = [
        *plan.problems,
        *(f"schema {name} does not exist, or belongs to the system" for (name,) in missing),
        *(f"the admin lacks the right to {each}" for each in statements("GRANT", needed - held, roles.group)),
    ]
    exposures = await _exposures(connection, roles, access, plan) if access.exclude else []
    return Granted(plan, problems, exposures, excess)


async def _held(connection: Any, role: str) -> set[Grant]:
    return {Grant(*row) for row in await connection.fetch(_HELD, role)}


async def _revoke_others(connection: Any, role: str, allowed: set[Grant]) -> set[Grant]:
    """Returns what the role holds afterwards."""
    held = await _held(connection, role)
    if held <= allowed:
        return held
    await _run(connection, statements("REVOKE", held - allowed, role))
    return await _held(connection, role)


async def _run(connection: Any, changes: list[str]) -> None:
    """Look at the outcome afterwards: a change that the admin may not make often ends in a mere warning."""
    for statement in changes:
        with suppress(asyncpg.InsufficientPrivilegeError):
            async with connection.transaction():
                await connection.execute(statement)


async def _wanted(connection: Any, access: Access, plan: GrantPlan) -> tuple[set[Grant], set[Grant]]:
    """What the group may hold, and the part of it that it must."""
    planned = [(action, *on, action != "SELECT" or on[:2] in access.tables) for action, on in plan.privileges]
    # Default privileges would grant a new view before anyone had looked at what it reads.
    open_ended = [] if access.exclude else list(access.schemas)
    fields = ([row[index] for row in planned] for index in range(5))
    rows = await connection.fetch(_WANTED, list(access.named_schemas), open_ended, *fields)
    return {Grant(*row[:4]) for row in rows}, {Grant(*row[:4]) for row in rows if not row[4]}


async def _exposures(connection: Any, roles: Roles, access: Access, plan: GrantPlan) -> list[str]:
    logins = list(roles.logins)
    fields = ([column[index] for column in plan.hidden] for index in range(3))
    unbounded = await connection.fetch(_UNBOUNDED, logins)
    readers = await connection.fetch(_READERS, logins, *fields)
    return [
        *(f"the rights of {role} reach past any grant" for (role,) in unbounded),
        *(f"{role} may read {QualifiedName(*column)}" for *column, role in readers),
        *(
            f"the right to EXECUTE the SECURITY DEFINER function {function} may reveal {column}"
            for function, definition, returned in await connection.fetch(_DEFINERS, logins)
            if (column := _revealed_by(definition, returned, access, plan))
        ),
    ]


def _revealed_by(
    definition: str, returned: str | None, access: Access, plan: GrantPlan
) -> QualifiedName | None:
    """The server does not record what a function reads, so this goes by the names in it."""
    text = definition.lower()
    if access.read_only and re.search(r"\bcreate\s+temp", text):
        # A read-only transaction cannot run it.
        return None
    words = set(re.findall(r"\w+", text))
    for column in sorted(plan.hidden):
        names = re.findall(r"\w+", f"{column.table} {column.name}".lower())
        if column.table == returned or (column.name and words.issuperset(names)):
            return column
    return None
