"""`claimSettings`: claims for row policies of the database's own, and the tables that those must cover."""

import time
from collections.abc import Sequence
from functools import partial

from toolbox_mcp.plugin import Call, ToolError
from toolbox_mcp.plugin.call import find_claim
from toolbox_mcp.sources.postgres.config import PostgresConfig
from toolbox_mcp.sources.postgres.dialect import DIALECT
from toolbox_mcp.sources.postgres.driver.connection import STATEMENT_LIFETIME, PostgresConnection
from toolbox_mcp.sources.postgres.driver.messages import Fields, as_str, query_error, statement
from toolbox_mcp.sources.postgres.driver.values import as_array, as_text
from toolbox_mcp.sources.postgres.system_catalog import Fetch
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.plan import ExecutionPlan

_MOST_STATEMENTS = 4096
# Compiling a query on the catalogs would take far longer than running it.
_NO_JIT = "SELECT pg_catalog.set_config('jit', 'off', true)"

# SQL has no RAISE. Asking for a setting that does not exist is the nearest to it.
_STILL_BOUND = """(SELECT pg_catalog.current_setting('row security on ' || id::pg_catalog.regclass::text)
FROM pg_catalog.unnest(${}::pg_catalog.oid[]) id WHERE NOT pg_catalog.row_security_active(id) LIMIT 1)"""

# `reader` is whose policies apply to a table, and `runner` is who the current user is at that point.
# The server does not record what a function reads, so that goes by the words in it. The keywords of its
# header are left out, since tables have names such as language and returns too. One that builds its
# SQL may reach whatever its runner may read.
_REACHED = r"""
WITH RECURSIVE login AS (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = current_user),
shared AS (
    SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE nspname || '.' || relname = ANY ($4::text[])
       OR relname = ANY ($4::text[]) AND pg_catalog.pg_table_is_visible(c.oid)
), reached(is_table, id, reader, runner, way) AS (
    SELECT true, pg_catalog.to_regclass(name)::oid, oid, oid, '' COLLATE "C"
    FROM pg_catalog.unnest($1::text[] || $2::text[]) name, login
    UNION SELECT false, p.oid, login.oid, login.oid, ''
    FROM pg_catalog.pg_proc p, login WHERE proname = ANY ($3::pg_catalog.name[])
    UNION SELECT step.* FROM reached, LATERAL (
        SELECT refclassid = v.tableoid, refobjid,
               CASE WHEN (SELECT option_value::bool FROM pg_catalog.pg_options_to_table(reloptions)
                          WHERE option_name = 'security_invoker') THEN runner ELSE relowner END,
               runner, ' through the view ' || relname
        FROM pg_catalog.pg_class v JOIN pg_catalog.pg_rewrite r ON ev_class = v.oid
        JOIN pg_catalog.pg_depend ON (classid, objid) = (r.tableoid, r.oid) AND refobjid <> v.oid
        WHERE is_table AND v.oid = id AND relkind = 'v' AND id NOT IN (TABLE shared)
          AND refclassid IN (v.tableoid, 'pg_catalog.pg_proc'::regclass)
        UNION ALL
        SELECT named.*, who, who, ' through the function ' || proname
        FROM pg_catalog.pg_proc p, LATERAL (
            SELECT CASE WHEN prosecdef THEN proowner ELSE runner END AS who, ARRAY(
                SELECT coalesce(m[1], lower(m[2]))::name
                FROM regexp_replace(pg_catalog.pg_get_functiondef(p.oid),
                         '(?:\n RETURNS ([^\n]*))?\n LANGUAGE [^\n]*(?:\n [^\n]*)*', ' \1') definition,
                     regexp_matches(definition, '"([^"\n]+)"|(\w+)', 'g') m
            ) AS words OFFSET 0
        ) body, LATERAL (
            SELECT true, oid FROM pg_catalog.pg_class
            WHERE (relname = ANY (words) OR words && '{execute, query_to_xml, table_to_xml}')
              AND relkind IN ('r', 'p', 'v', 'm', 'f')
              AND pg_catalog.has_any_column_privilege(who, oid, 'SELECT')
            UNION ALL SELECT false, oid FROM pg_catalog.pg_proc WHERE proname = ANY (words) AND oid <> p.oid
        ) named
        WHERE NOT is_table AND p.oid = id AND prokind <> 'a'
    ) step WHERE id >= 16384
)
SELECT id, reader = login.oid, nspname || '.' || relname, way, CASE
    WHEN relkind IN ('m', 'f') THEN 'which can have no row policy'
    WHEN NOT relrowsecurity THEN 'which has row security off'
    WHEN rolsuper OR rolbypassrls THEN 'as a role that bypasses row security'
    WHEN NOT relforcerowsecurity AND pg_catalog.pg_has_role(reader, relowner, 'USAGE')
        THEN 'as its owner, without FORCE ROW LEVEL SECURITY'
    WHEN (SELECT bool_or(polpermissive AND pg_catalog.pg_get_expr(polqual, polrelid) = 'true')
                 AND bool_and(polpermissive)
          FROM pg_catalog.pg_policy WHERE polrelid = id
            AND (polcmd IN ('*', 'r') OR id IN (SELECT pg_catalog.to_regclass(unnest($2::text[]))))
            AND EXISTS (SELECT FROM unnest(polroles) role WHERE CASE role WHEN 0 THEN true
                        ELSE pg_catalog.pg_has_role(reader, role, 'USAGE') END))
        THEN 'where a policy admits every row' END
FROM reached JOIN pg_catalog.pg_class c ON is_table AND c.oid = id
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace JOIN pg_catalog.pg_roles r ON r.oid = reader, login
WHERE relkind IN ('r', 'p', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'
  AND NOT EXISTS (SELECT FROM shared WHERE shared.oid IN (id, pg_catalog.pg_partition_root(id)))
ORDER BY 3, 4
"""


class ClaimSettings:
    def __init__(self, config: PostgresConfig) -> None:
        self._settings = config.claim_settings
        self._shared = (*config.shared_tables, *([config.journal.table] if config.journal else ()))
        self._bound: dict[str, tuple[bytes, float]] = {}
        """For each statement that has passed, the tables that the login reads itself, and until when."""
        self.expressions = [
            *(
                f"pg_catalog.set_config({DIALECT.literal(each.setting)}, ${number}, true)"
                for number, each in enumerate(self._settings, 1)
            ),
            _STILL_BOUND.format(len(self._settings) + 1),
        ]

    def for_caller(self, call: Call) -> list[bytes]:
        claims = {each.claim: find_claim(call.claims, each.claim) for each in self._settings}
        call.audit.claims, values = claims, []
        for each in self._settings:
            # An empty claim counts as missing, because that is also how PostgreSQL shows an unset setting.
            if not (value := as_text(claims[each.claim])):
                raise ToolError(f"this tool needs a verified token with the claim {each.claim!r}")
            values.append(value)
        return [*values, b"{}"]

    async def for_call(self, connection: PostgresConnection, plan: ExecutionPlan, call: Call) -> list[bytes]:
        values = self.for_caller(call)
        tables, until = self._bound.get(plan.sql, (b"", 0.0))
        if time.monotonic() > until:
            tables = await self._bound_tables(partial(_dry_fetch, connection), plan)
            if len(self._bound) > _MOST_STATEMENTS:
                self._bound.clear()
            self._bound[plan.sql] = tables, time.monotonic() + STATEMENT_LIFETIME
        return [*values[:-1], tables]

    def for_check(self, given: Sequence[bytes]) -> Sequence[bytes]:
        count = len(self._settings)
        return [*(given[:count] or [b""] * count), b"{}"]

    async def admit_step(self, fetch: Fetch, plan: ExecutionPlan) -> None:
        await fetch(_NO_JIT, [])
        await self._bound_tables(fetch, plan)

    async def verify(self, connection: PostgresConnection, plan: ExecutionPlan) -> None:
        await self._bound_tables(partial(_dry_fetch, connection), plan)

    async def check(self, connection: PostgresConnection) -> None:
        """Each tool answers for the tables that it reaches."""

    def forget(self) -> None:
        self._bound.clear()

    async def _bound_tables(self, fetch: Fetch, plan: ExecutionPlan) -> bytes:
        """Raises QueryError if the statement reaches a table whose policies do not bind it."""
        analysis = DIALECT.analyze(plan.sql)
        reads, writes = (
            [DIALECT.quote(*filter(None, name)) for name in names]
            for names in (analysis.tables.reads, analysis.tables.writes)
        )
        routines = list(analysis.mentions.routines)
        if name := next((name for name in routines if "_to_xml" in name), None):
            raise QueryError(f"with claimSettings, the tables that {name}() reads cannot be checked", "42501")
        own = []
        for row in await fetch(_REACHED, list(map(as_array, (reads, writes, routines, self._shared)))):
            oid, is_own, table, way, fault = map(as_str, row)
            if fault:
                raise QueryError(
                    f"the statement reaches {table}{way}, {fault}, so claimSettings would hide none of its "
                    f"rows; bind the login by a policy there, or add {table} to the source's sharedTables",
                    "42501",
                    suggests_drift=True,
                )
            if is_own == "t":
                own.append(oid)
        return as_array(own)


async def _dry_fetch(connection: PostgresConnection, sql: str, values: Fields) -> list[Fields]:
    """In a transaction of ours, since behind a pooler only that has the source's search path."""
    reply = await connection.dry_run(statement(_NO_JIT) + statement(sql, connection.encoded(values)), 1, ())
    if reply.error:
        raise query_error(reply.error)
    return connection.rows_of(reply)
