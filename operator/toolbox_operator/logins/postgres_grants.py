"""Compares the privileges that a PostgreSQL group has with those that it should have.

The server quotes every name, with `format('%I')`.
"""

from collections.abc import Sequence
from typing import Any

# Each query returns a clause that precedes GRANT or REVOKE, and the privilege that follows it.
_HELD = """
WITH ours AS (SELECT oid FROM pg_roles WHERE rolname = $1)
SELECT '', format('%s ON DATABASE %I', privilege_type, datname)
FROM pg_database, aclexplode(datacl) WHERE grantee IN (TABLE ours) AND datname = current_database()
UNION
SELECT '', format('%s ON SCHEMA %I', privilege_type, nspname)
FROM pg_namespace, aclexplode(nspacl) WHERE grantee IN (TABLE ours)
UNION
SELECT '', format('%s ON TABLE %I.%I', privilege_type, nspname, relname)
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace, aclexplode(relacl) WHERE grantee IN (TABLE ours)
UNION
SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I ', pg_get_userbyid(defaclrole), nspname),
       format('%s ON TABLES', privilege_type)
FROM pg_default_acl JOIN pg_namespace n ON n.oid = defaclnamespace, aclexplode(defaclacl)
WHERE grantee IN (TABLE ours) AND defaclobjtype = 'r'
"""

_SCOPE = """
WITH listed (nspname, relname) AS (SELECT * FROM unnest($2::text[], $3::text[])),
schemas AS (SELECT * FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'),
tables AS (
  SELECT c.oid, nspname, relname, relowner FROM pg_class c JOIN schemas s ON s.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
)
"""

# The third column is true for what everyone has already, which the admin need not be able to grant.
_WANTED = f"""{_SCOPE},
creators (nspname, role) AS (
  SELECT nspname, relowner FROM tables
  UNION SELECT nspname, nspowner FROM schemas WHERE pg_get_userbyid(nspowner) <> 'pg_database_owner'
  UNION SELECT nspname, datdba FROM schemas, pg_database WHERE datname = current_database()
)
SELECT '', format('CONNECT ON DATABASE %I', current_database()),
       has_database_privilege('public', current_database(), 'CONNECT')
WHERE cardinality($1::text[]) + cardinality($2) > 0
UNION
SELECT '', format('USAGE ON SCHEMA %I', nspname), has_schema_privilege('public', oid, 'USAGE')
FROM schemas WHERE nspname = ANY ($1 || $2)
UNION
SELECT '', format('SELECT ON TABLE %I.%I', nspname, relname), has_table_privilege('public', oid, 'SELECT')
FROM tables WHERE nspname = ANY ($1) OR (nspname::text, relname::text) IN (TABLE listed)
UNION
SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %I IN SCHEMA %I ', pg_get_userbyid(role), nspname),
       'SELECT ON TABLES', false
FROM creators WHERE nspname = ANY ($1) AND pg_has_role(role, 'USAGE')
"""

_MISSING = f"""{_SCOPE}
SELECT format('schema %I', name) FROM unnest($1::text[]) name WHERE name NOT IN (SELECT nspname FROM schemas)
UNION ALL
SELECT format('table %I.%I', nspname, relname) FROM listed
WHERE (nspname, relname) NOT IN (SELECT nspname::text, relname::text FROM tables)
"""


async def changes(
    connection: Any, group: str, schemas: Sequence[str], tables: Sequence[tuple[str, str]]
) -> list[str]:
    """The statements that would leave the group with SELECT on exactly these. Revocations come first."""
    held = {tuple(row) for row in await connection.fetch(_HELD, group)}
    rows = await connection.fetch(_WANTED, *_arguments(schemas, tables))
    allowed = {(clause, privilege) for clause, privilege, _ in rows}
    needed = {(clause, privilege) for clause, privilege, public in rows if not public}
    return [
        *(f"{clause}REVOKE {privilege} FROM {group}" for clause, privilege in sorted(held - allowed)),
        *(f"{clause}GRANT {privilege} TO {group}" for clause, privilege in sorted(needed - held)),
    ]


async def missing(connection: Any, schemas: Sequence[str], tables: Sequence[tuple[str, str]]) -> list[str]:
    rows = await connection.fetch(_MISSING, *_arguments(schemas, tables))
    return [f"{name} does not exist, or belongs to the system" for (name,) in rows]


def _arguments(schemas: Sequence[str], tables: Sequence[tuple[str, str]]) -> tuple[list[str], ...]:
    return list(schemas), [schema for schema, _ in tables], [name for _, name in tables]
