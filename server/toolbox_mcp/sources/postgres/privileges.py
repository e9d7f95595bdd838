"""Warnings about a login that can do more than its source needs."""

from toolbox_mcp.sources.postgres.config import PostgresConfig
from toolbox_mcp.sources.postgres.connection import Connection

_POWERS = """
WITH tables AS (
    SELECT c.* FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
)
SELECT rolsuper, rolbypassrls,
    CASE WHEN pg_has_role('pg_execute_server_program', 'MEMBER') THEN 'run programs on the server'
         WHEN pg_has_role('pg_write_server_files', 'MEMBER') THEN 'write files on the server'
         WHEN rolcreaterole THEN 'create roles'
         WHEN rolcreatedb THEN 'create databases'
         WHEN has_database_privilege(current_database(), 'CREATE') THEN 'create schemas' END,
    (SELECT oid::regclass FROM tables
     WHERE has_table_privilege(oid, 'DELETE, TRUNCATE') OR has_any_column_privilege(oid, 'INSERT, UPDATE')
     LIMIT 1),
    (SELECT nspname FROM pg_catalog.pg_namespace
     WHERE nspname !~ '^pg_' AND has_schema_privilege(oid, 'CREATE') LIMIT 1),
    (SELECT oid::regclass FROM tables
     WHERE relrowsecurity AND NOT relforcerowsecurity AND pg_has_role(relowner, 'USAGE') LIMIT 1)
FROM pg_catalog.pg_roles WHERE rolname = current_user
"""


async def login_warnings(connection: Connection, config: PostgresConfig) -> list[str]:
    [row] = await connection.fetch(_POWERS)
    superuser, bypasses, other, table, schema, owned = ((value or b"").decode() for value in row)
    warnings = []
    if superuser == "t":
        warnings.append("the login is a superuser; use one that has only the rights that the tools need")
    elif config.read_only and (table or schema or other):
        power = (
            f"write to the table {table}" if table else f"write in the schema {schema}" if schema else other
        )
        warnings.append(f"the login can {power}; a login that can only read is the stronger guard")
    if config.carries_identity and "t" in (superuser, bypasses):
        warnings.append("the login bypasses row-level security, so claimSettings hides no rows")
    elif config.carries_identity and owned:
        warnings.append(f"the login owns {owned}, so its policies need FORCE ROW LEVEL SECURITY to apply")
    return warnings
