"""Following the schema: its fingerprint, and what the database makes of a statement that it does not run."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from toolbox_mcp.plugin.call import Column, JsonType, StatementInfo
from toolbox_mcp.plugin.errors import Inconclusive
from toolbox_mcp.sources.postgres.dialect import DIALECT
from toolbox_mcp.sources.postgres.driver import messages
from toolbox_mcp.sources.postgres.driver.connection import PostgresConnection
from toolbox_mcp.sources.postgres.driver.messages import Fields, as_str, query_error, statement
from toolbox_mcp.sources.postgres.driver.values import as_array
from toolbox_mcp.sources.postgres.driver.wire import Reply
from toolbox_mcp.sources.postgres.system_catalog import Fetch
from toolbox_mcp.sources.sql.analysis import Analysis, Kind, Mentions, Tables
from toolbox_mcp.sources.sql.errors import QueryError, WriteRefused
from toolbox_mcp.sources.sql.plan import ExecutionPlan
from toolbox_mcp.sources.sql.reach import Definition
from toolbox_mcp.sources.sql.transaction import WriteLimits

_FINGERPRINT = Path(__file__).with_name("fingerprint.sql").read_text("utf-8")
_VERSIONS = Path(__file__).with_name("versions.sql").read_text("utf-8")

# A stricter timeout of the login's own is kept.
_SETTINGS = statement("""
SELECT pg_catalog.set_config('lock_timeout', '100ms', true), pg_catalog.set_config('jit', 'off', true),
    pg_catalog.set_config('statement_timeout', (1000 * least(4, nullif(extract(
        epoch FROM pg_catalog.current_setting('statement_timeout')::interval), 0)))::int::text, true)
""")
_MANY_PARTITIONS = "SELECT FROM pg_catalog.pg_inherits OFFSET 100 LIMIT 1"
# Parsing a statement locks its tables and those behind its views, but not their partitions.
_LOCKS_A_PARENT = """
SELECT FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class ON oid = relation
WHERE pid = pg_catalog.pg_backend_pid() AND relhassubclass LIMIT 1
"""
# The planner evaluates a row policy's cast of a claim, so one of these has to suit its type.
# Each claim gets its own number, so that an error tells which one did not.
_STAND_IN_CLAIMS = ("{0}", "00000000-0000-0000-0000-{0:012}", "{1}-01-01", "{{}}{2}", "false{2}")
_MOST_ANSWERS = 4096
_INCONCLUSIVE = ("55P03", "57014", "40", "53")
# Any other error in planning may come from a value that a call would have.
_REFUSALS = ("42", "3F", "0A", "55000")
_MISSING_OR_DENIED = ("42P01", "42703", "42883", "42501", "3F000")
_ROW_CHANGE = re.compile(rb"(?:Insert|Update) on [\w.\"]+")
_NEXT_VALUE = re.compile(rb"nextval\('((?:[^']|'')+)'::regclass\)")

_TYPES = """
WITH RECURSIVE bases(asked, modifier, oid) AS (
    SELECT asked, modifier, asked FROM unnest($1::pg_catalog.oid[], $2::int[]) AS t(asked, modifier)
    UNION ALL
    SELECT asked, modifier, typbasetype FROM bases JOIN pg_catalog.pg_type USING (oid) WHERE typtype = 'd'
)
SELECT asked, modifier, pg_catalog.format_type(asked, modifier), oid,
       typoutput = 'pg_catalog.array_out'::regproc
FROM bases JOIN pg_catalog.pg_type USING (oid) WHERE typtype <> 'd'
"""
# These are checked only when they are used, and so not by EXPLAIN.
_DENIED = """
SELECT 'sequence ' || name FROM pg_catalog.unnest($1::text[]) name
WHERE NOT pg_catalog.has_sequence_privilege(name, 'USAGE, UPDATE')
UNION ALL
SELECT 'function ' || proname FROM pg_catalog.pg_proc WHERE proname = ANY ($2::pg_catalog.name[])
GROUP BY proname HAVING NOT pg_catalog.bool_or(pg_catalog.has_function_privilege(oid, 'EXECUTE'))
"""
_DENIED_TABLES = """
SELECT pg_catalog.to_regclass(name) FROM pg_catalog.unnest($1::text[]) name
WHERE NOT pg_catalog.has_any_column_privilege(pg_catalog.to_regclass(name), 'SELECT')
UNION ALL
SELECT pg_catalog.to_regclass(name) FROM pg_catalog.unnest($2::text[]) name
WHERE NOT pg_catalog.has_any_column_privilege(pg_catalog.to_regclass(name), 'INSERT, UPDATE')
  AND NOT pg_catalog.has_table_privilege(pg_catalog.to_regclass(name), 'DELETE')
"""
_TAKES_NO_WRITES = """
SELECT CASE WHEN pg_catalog.pg_is_in_recovery() THEN 'the server is a standby'
            ELSE 'default_transaction_read_only is on' END
WHERE pg_catalog.pg_is_in_recovery() OR pg_catalog.current_setting('default_transaction_read_only')::bool
"""
# This built-in trigger names columns in all its arguments but the second, and a rename leaves those behind.
_LOST_BY_TRIGGER = r"""
SELECT tgname, argument FROM pg_catalog.pg_trigger
JOIN pg_catalog.pg_class c ON c.oid = tgrelid JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
JOIN (VALUES ('Insert', 4), ('Update', 16)) AS events(event, flag) ON tgtype & flag > 0,
    unnest(string_to_array(encode(tgargs, 'escape'), E'\\000')) WITH ORDINALITY AS a(argument, place)
WHERE tgfoid = 'pg_catalog.tsvector_update_trigger'::regproc AND tgenabled IN ('O', 'A') AND tgqual IS NULL
  AND tgattr::text = '' AND format('%s on %I.%I', event, nspname, relname) = ANY ($1::text[])
  AND place <> 2 AND argument ~ '^[[:alnum:]_]+$'
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = tgrelid AND attname = argument)
"""
# An overloaded name does not tell which body runs, and the others run with rights or settings of their own.
_SQL_FUNCTIONS = """
SELECT proname, prosrc, pg_catalog.oidvectortypes(proargtypes), to_json(ARRAY(
    SELECT name FROM unnest(proargnames, proargmodes) AS a(name, mode)
    WHERE coalesce(mode, 'i') IN ('i', 'b', 'v')))
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
WHERE proname = ANY ($1::pg_catalog.name[]) AND lanname = 'sql' AND NOT prosecdef AND proconfig IS NULL
  AND pronamespace <> 'pg_catalog'::regnamespace
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE proname = p.proname AND oid <> p.oid)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_type WHERE oid = ANY (proargtypes) AND typtype = 'p')
"""
# By type OID, as `values` writes them. Any other is a string, unless it is an array.
_JSON_TYPES: dict[int, JsonType] = {
    0: "any",
    16: "boolean",
    114: "any",
    3802: "any",
    2249: "array",
    **dict.fromkeys((20, 21, 23, 26, 28, 29, 5069), "integer"),
    **dict.fromkeys((700, 701, 1700), "number"),
}


# Names are matched in every schema, which errs towards refusing. Of an extension's functions in C, those
# that write are known by name.
_HIDDEN_WRITES = """
WITH RECURSIVE reached(class, id) AS (
    SELECT tableoid, oid FROM pg_catalog.pg_proc WHERE proname = ANY ($1::pg_catalog.name[])
    UNION SELECT tableoid, oid FROM pg_catalog.pg_operator WHERE oprname = ANY ($1::pg_catalog.name[])
    UNION SELECT tableoid, oid FROM pg_catalog.pg_class WHERE relname = ANY ($2::pg_catalog.name[])
    UNION SELECT d.refclassid, d.refobjid FROM reached
    LEFT JOIN pg_catalog.pg_rewrite r ON class = 'pg_catalog.pg_class'::regclass AND r.ev_class = id
    JOIN pg_catalog.pg_depend d
      ON d.classid = coalesce(r.tableoid, class) AND d.objid = coalesce(r.oid, id)
    WHERE class <> 'pg_catalog.pg_class'::regclass
       OR (r.ev_type = '1' AND (SELECT relkind FROM pg_catalog.pg_class WHERE oid = id) = 'v')
), written(id) AS (
    SELECT oid FROM pg_catalog.pg_class WHERE relname = ANY ($3::pg_catalog.name[])
    UNION SELECT d.refobjid FROM written
    JOIN pg_catalog.pg_rewrite r ON r.ev_class = id AND r.ev_type = '1'
    JOIN pg_catalog.pg_depend d
      ON (d.classid, d.objid, d.refclassid) = (r.tableoid, r.oid, 'pg_catalog.pg_class'::regclass)
)
SELECT 'it calls ' || proname || '(), which may write; if it does not, declare it STABLE'
FROM reached JOIN pg_catalog.pg_proc p ON (p.tableoid, p.oid) = (class, id)
JOIN pg_catalog.pg_language l ON l.oid = prolang
WHERE provolatile = 'v' AND pronamespace <> 'pg_catalog'::regnamespace AND lanname NOT IN ('c', 'internal')
  AND prokind <> 'p' AND prorettype <> 'pg_catalog.trigger'::regtype
UNION ALL
SELECT 'a rule rewrites writes to ' || relname
FROM written JOIN pg_catalog.pg_class c ON c.oid = id JOIN pg_catalog.pg_rewrite ON ev_class = id
WHERE ev_type <> '1' AND is_instead
LIMIT 1
"""
_REACHES_A_WRITE = """
WITH RECURSIVE reached(class, id) AS (
    SELECT tableoid, oid FROM pg_catalog.pg_class WHERE relname = $1
    UNION SELECT d.refclassid, d.refobjid FROM reached, LATERAL (
        SELECT tableoid, oid FROM pg_catalog.pg_rewrite
        WHERE class = 'pg_catalog.pg_class'::regclass AND ev_class = id AND ev_type = '1'
        UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_policy
        WHERE class = 'pg_catalog.pg_class'::regclass AND polrelid = id
        UNION ALL SELECT class, id WHERE class <> 'pg_catalog.pg_class'::regclass
    ) AS part JOIN pg_catalog.pg_depend d ON (d.classid, d.objid) = (part.tableoid, part.oid)
)
SELECT FROM reached JOIN pg_catalog.pg_proc p ON (p.tableoid, p.oid) = (class, id)
WHERE provolatile = 'v' AND pronamespace <> 'pg_catalog'::regnamespace LIMIT 1
"""
# A view or a parent is taken to have what the tables beneath it may have.
_CASCADES = """
SELECT pg_catalog.current_setting('track_counts')::bool, (
    SELECT tgname FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_proc p ON p.oid = tgfoid
    WHERE tgrelid = c.oid AND prosrc ~* '\\mtruncate\\s+\\w' LIMIT 1) AS truncates
FROM pg_catalog.pg_class c
WHERE relname = ANY ($1::pg_catalog.name[]) AND (relhasrules OR relhassubclass OR EXISTS (
    SELECT FROM pg_catalog.pg_trigger
    WHERE tgrelid = c.oid AND (NOT tgisinternal OR tgfoid::regproc::text ~ 'cascade|setnull|setdefault')))
"""
_FOREIGN = """
SELECT relname || ' is a foreign table, which may have no transactions'
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_foreign_table ON ftrelid = c.oid
JOIN pg_catalog.pg_foreign_server s ON s.oid = ftserver
JOIN pg_catalog.pg_foreign_data_wrapper w ON w.oid = srvfdw
WHERE relname = ANY ($1::pg_catalog.name[]) AND fdwname <> 'postgres_fdw'
LIMIT 1
"""


class Verifier:
    """For one fingerprint, since it remembers what it looks up."""

    def __init__(self, claims: int) -> None:
        self._claims = claims
        self._answers: dict[tuple[bytes | str | None, ...], list[Fields]] = {}
        self._bodies: dict[str, tuple[Mapping[str, str] | None, Sequence[str]]] = {}

    async def fingerprint(self, connection: PostgresConnection) -> str:
        """Raises Inconclusive."""
        [row] = await self._read(connection, _FINGERPRINT)
        return "/".join(map(as_str, row))

    async def definitions(self, connection: PostgresConnection, names: Collection[str]) -> list[Definition]:
        """Raises Inconclusive."""
        # A word that the database cannot spell names nothing in it.
        spelt = [name.encode(connection.encoding, "ignore").decode(connection.encoding) for name in names]
        rows = await self._read(connection, _VERSIONS, as_array(spelt))
        return [Definition(*map(as_str, row)) for row in rows]

    async def verify(self, connection: PostgresConnection, plan: ExecutionPlan) -> StatementInfo:
        batch = messages.parse(connection.encode(plan.sql)) + messages.DESCRIBE_STATEMENT
        described = await self._dry_run(connection, batch, 0)
        if described.error:
            raise query_error(described.error, has_run=False)
        explained = b""
        if _is_plannable(plan.analysis):
            explained = await self._explain(connection, plan, described)
        sequences = {
            name.replace(b"''", b"'").decode(connection.encoding) for name in _NEXT_VALUE.findall(explained)
        }
        functions = await self._follow(connection, plan.analysis.functions)
        if sequences or functions:
            for (denied,) in await self._ask(connection, _DENIED, sorted(sequences), functions):
                raise query_error({"C": "42501", "M": f"permission denied for {as_str(denied)}"})
        if changes := [each.decode() for each in _ROW_CHANGE.findall(explained)]:
            for trigger, column in await self._ask(connection, _LOST_BY_TRIGGER, changes):
                message = f'column "{as_str(column)}" of the trigger {as_str(trigger)} does not exist'
                raise query_error({"C": "42703", "M": message}, has_run=False)
        columns = await self._typed(connection, messages.read_columns(described.columns or b""))
        oids = messages.read_parameter_types(described.parameters)
        placeholders = await self._typed(connection, [(b"$%d" % n, oid, -1) for n, oid in enumerate(oids, 1)])
        return StatementInfo(columns=columns, placeholders=placeholders)

    async def _follow(self, connection: PostgresConnection, called: Sequence[str]) -> list[str]:
        """Checks those of these functions that are written in SQL. Returns them all, with what those call."""
        seen: set[str] = set()
        names = set(called)
        while names:
            seen |= names
            for row in await self._ask(connection, _SQL_FUNCTIONS, sorted(names)):
                name, body, types, arguments = map(as_str, row)
                if name not in self._bodies:
                    self._bodies[name] = await self._body(
                        connection, name, body, types, json.loads(arguments)
                    )
                error, inner = self._bodies[name]
                if error:
                    message = f"in the function {name}: {error['M']}"
                    raise query_error({"C": error["C"], "M": message}, has_run=False)
                names.update(inner)
            names -= seen
        return sorted(seen)

    async def _body(
        self, connection: PostgresConnection, name: str, body: str, types: str, arguments: Sequence[str]
    ) -> tuple[Mapping[str, str] | None, Sequence[str]]:
        """The error of a body that is one query or row write, and the functions that it calls."""
        analysis = DIALECT.analyze(body, tables=False)
        if not _is_plannable(analysis):
            return None, ()
        count = len(arguments) or (len(types.split(",")) if types else 0)
        prepare = f"PREPARE toolbox_check{f'({types})' if types else ''} AS {body}"
        generic = not await self._ask(connection, _MANY_PARTITIONS)
        while True:
            batch = _explained(connection, prepare, ["NULL"] * count, generic=generic)
            error = (await self._dry_run(connection, batch, 2, _stand_ins([0] * self._claims))).error or {}
            # With a context, it comes from something that the planner ran with our stand-in values.
            if error.get("C") not in _MISSING_OR_DENIED or "W" in error:
                return None, analysis.functions
            # As in the function itself, a name that is no column may be an argument.
            place = int(error.get("P", 0)) - 1
            unknown = error["C"] in ("42703", "42P01") and place >= 0
            if not (unknown and (numbered := _with_placeholder(prepare, place, name, arguments))):
                return error, ()
            prepare = numbered

    async def _explain(self, connection: PostgresConnection, plan: ExecutionPlan, described: Reply) -> bytes:
        """EXPLAIN checks privileges, which describing a statement does not."""
        oids = messages.read_parameter_types(described.parameters)
        types = await self._types(connection, [(oid, -1) for oid in oids])
        # An element of no array is a NULL that even a NOT NULL domain takes.
        nulls = [
            "NULL" if base in (oid, 0) else f"(NULL::{name}[])[1]"
            for oid, (name, base, _) in zip(oids, types, strict=True)
        ]

        def explained(sql: str, *, generic: bool) -> bytes:
            return _explained(connection, f"PREPARE toolbox_check AS {sql}", nulls, generic=generic)

        custom = explained(plan.sql, generic=False)
        if not await self._reaches_partitions(connection, plan):
            first = explained(plan.sql, generic=True)
        elif plan.analysis.kind is Kind.QUERY:
            # Planning locks each partition that it cannot rule out. Here the privileges are checked, but the
            # planner stops at the false condition.
            inner = plan.sql.rstrip("; \t\r\n")
            first = explained(f"SELECT FROM (SELECT FROM ({inner}\n) q OFFSET 0) q WHERE false", generic=True)
        else:
            first = custom
        try:
            return await self._plan(connection, first, plan.analysis.tables)
        except QueryError as error:
            # Some statements can be planned only with values, or do not fit into a subquery.
            if first == custom or error.code not in ("0A000", "42601"):
                raise
        return await self._plan(connection, custom, plan.analysis.tables)

    async def _reaches_partitions(self, connection: PostgresConnection, plan: ExecutionPlan) -> bool:
        """Whether a generic plan may lock a great many tables."""
        if not await self._ask(connection, _MANY_PARTITIONS):
            return False
        if plan.analysis.functions and await self._ask(connection, _SQL_FUNCTIONS, plan.analysis.functions):
            return True  # The planner may put a function's body in its place.
        batch = messages.parse(connection.encode(plan.sql)) + statement(_LOCKS_A_PARENT)
        reply = await self._dry_run(connection, batch, 0)
        return bool(reply.runs or reply.error)

    async def _plan(self, connection: PostgresConnection, batch: bytes, tables: Tables) -> bytes:
        tried = [0] * self._claims
        while max(tried, default=0) < len(_STAND_IN_CLAIMS):
            claims = _stand_ins(tried)
            reply = await self._dry_run(connection, batch, 2, claims)
            if not reply.error:
                return b"\n".join(line or b"" for run, _ in reply.runs for (line,) in messages.read_rows(run))
            if reply.error.get("C", "").startswith(_REFUSALS) and not (self._claims and "W" in reply.error):
                raise query_error(reply.error)
            if not claims:
                break
            misfits = [f'"{claim.decode()}"' in reply.error.get("M", "") for claim in claims]
            tried = [step + (misfit or not any(misfits)) for step, misfit in zip(tried, misfits, strict=True)]
        await self._check_privileges(connection, tables)
        return b""

    async def _check_privileges(self, connection: PostgresConnection, tables: Tables) -> None:
        """For a statement that cannot be planned with our values. This is coarser than EXPLAIN."""
        reads, writes = (
            [DIALECT.quote(*filter(None, each)) for each in sorted(names)] for names in tables[:2]
        )
        for (name,) in await self._ask(connection, _DENIED_TABLES, reads, writes):
            raise query_error({"C": "42501", "M": f"permission denied for table {as_str(name)}"})

    async def _dry_run(
        self, connection: PostgresConnection, batch: bytes, before: int, claims: Sequence[bytes] = ()
    ) -> Reply:
        reply = await connection.dry_run(_SETTINGS + batch, before + 1, claims or [b""] * self._claims)
        if reply.error and reply.error.get("C", "").startswith(_INCONCLUSIVE):
            advice = "" if reply.error["C"].startswith("53") else "; is a table locked?"
            raise Inconclusive(f"it could not be checked: {reply.error.get('M')}{advice}")
        return reply

    async def _typed(
        self, connection: PostgresConnection, columns: Sequence[tuple[bytes, int, int]]
    ) -> tuple[Column, ...]:
        """From each one's name, type and modifier."""
        types = await self._types(connection, [(oid, modifier) for _, oid, modifier in columns])
        return tuple(
            Column(
                name.decode(connection.encoding, "replace"),
                type_name,
                "array" if is_array else _JSON_TYPES.get(base, "string"),
            )
            for (name, _, _), (type_name, base, is_array) in zip(columns, types, strict=True)
        )

    async def _types(
        self, connection: PostgresConnection, wanted: Sequence[tuple[int, int]]
    ) -> list[tuple[str, int, bool]]:
        """The name of each type, the OID beneath any domain, and whether that is an array."""
        rows = await self._ask(connection, _TYPES, *zip(*sorted(set(wanted)), strict=True)) if wanted else ()
        found = {
            (int(oid or 0), int(modifier or 0)): (as_str(name), int(base or 0), is_array == b"t")
            for oid, modifier, name, base, is_array in rows
        }
        return [found.get(each, ("unknown", 0, False)) for each in wanted]

    async def _read(self, connection: PostgresConnection, sql: str, *values: bytes | None) -> list[Fields]:
        reply = await self._dry_run(connection, statement(sql, connection.encoded(values)), 0)
        if reply.error or reply.room < 0:
            raise Inconclusive("the system catalogs cannot be read")
        return connection.rows_of(reply)

    async def _ask(self, connection: PostgresConnection, sql: str, *lists: Sequence[object]) -> list[Fields]:
        values: Fields = [as_array(each) for each in lists]
        if (key := (sql, *values)) not in self._answers:
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.clear()
            # In a transaction of ours, since behind a pooler only that has the source's search path.
            reply = await self._dry_run(connection, statement(sql, connection.encoded(values)), 0)
            if reply.error and reply.error.get("C") != "42501":
                raise Inconclusive(f"it could not be checked: {reply.error.get('M')}")
            self._answers[key] = connection.rows_of(reply)
        return self._answers[key]


def _is_plannable(analysis: Analysis) -> bool:
    return analysis.kind in (Kind.QUERY, Kind.ROW_WRITE) and analysis.placeholders is not None


def _explained(
    connection: PostgresConnection, prepare: str, values: Sequence[str], *, generic: bool
) -> bytes:
    """A generic plan is made without looking at the values, so no NULL of ours folds a part of it away."""
    mode = f"SET LOCAL plan_cache_mode = force_{'generic' if generic else 'custom'}_plan"
    arguments = f"({', '.join(values)})" if values else ""
    explain = f"EXPLAIN (VERBOSE, COSTS OFF) EXECUTE toolbox_check{arguments}"
    return b"".join(
        messages.parse(connection.encode(each)) + messages.bind(()) + messages.EXECUTE
        for each in (mode, prepare, explain)
    )


def _with_placeholder(sql: str, place: int, function: str, arguments: Sequence[str]) -> str | None:
    """`sql` with a placeholder for the argument that it names at `place`, if it names one."""

    def spelt(name: str) -> str:
        return rf'(?:"{re.escape(name)}"|(?i:{re.escape(name)})(?![\w$]))'

    for number, name in enumerate(arguments, 1):
        named = re.compile(rf"(?:{spelt(function)}\s*\.\s*)?{spelt(name)}").match(sql, place)
        if name and named:
            return f"{sql[:place]}(${number}){sql[named.end() :]}"
    return None


def _stand_ins(tried: Sequence[int]) -> list[bytes]:
    return [_STAND_IN_CLAIMS[step].format(at, 2000 + at, " " * at).encode() for at, step in enumerate(tried)]


async def check_writable(connection: PostgresConnection, plan: ExecutionPlan) -> None:
    """Raises QueryError for a write to rows on a server that takes none, which EXPLAIN lets pass."""
    if plan.writes and _is_plannable(plan.analysis) and not plan.analysis.changes_session:
        for (reason,) in await connection.fetch(_TAKES_NO_WRITES):
            raise QueryError(f"the statement writes, but {as_str(reason)}", "25006")


async def reaches_a_write(fetch: Fetch, relation: str) -> bool:
    return bool(await fetch(_REACHES_A_WRITE, [relation.encode()]))


async def check_write_limits(fetch: Fetch, mentions: Mentions, limits: WriteLimits) -> bool:
    """Raises WriteRefused if the system catalog shows that a write cannot be rolled back, or counted.

    Says whether there are cascades or triggers to count.
    """
    routines, relations, targets = (as_array(list(names)) for names in mentions)
    found = await fetch(_FOREIGN, [targets]) if mentions.targets else []
    if limits.counted and not found:
        found = await fetch(_HIDDEN_WRITES, [routines, relations, targets])
    if found:
        raise WriteRefused(limits.refusal(as_str(found[0][0])))
    cascades = await fetch(_CASCADES, [targets]) if limits.counted and mentions.targets else []
    for tracked, truncates in cascades:
        if tracked != b"t":
            raise WriteRefused(
                limits.refusal("without track_counts, cascades and triggers cannot be counted")
            )
        if truncates:
            raise WriteRefused(limits.refusal(f"the trigger {as_str(truncates)} may truncate a table"))
    return bool(cascades)
