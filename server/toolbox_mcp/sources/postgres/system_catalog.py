"""What the database says of its types, its functions and the login's rights."""

from collections.abc import Awaitable, Callable, Collection
from time import monotonic

from toolbox_mcp.sources.postgres.config import PostgresConfig
from toolbox_mcp.sources.postgres.driver.messages import Fields, as_str, read_columns
from toolbox_mcp.sources.postgres.driver.values import BUILT_IN, TEXT, Codec, RowEncoder, array_of, as_array
from toolbox_mcp.sources.sql.plan import Mode

Fetch = Callable[[str, Fields], Awaitable[list[Fields]]]

_MOST_ENCODERS = 1000
_TYPES = """
WITH RECURSIVE wanted(oid) AS (
    SELECT pg_catalog.unnest($1::pg_catalog.oid[])
    UNION
    SELECT greatest(typbasetype, typelem) FROM pg_catalog.pg_type JOIN wanted USING (oid)
)
SELECT oid, typbasetype, CASE WHEN typoutput = 'pg_catalog.array_out'::regproc THEN typelem END, typdelim
FROM pg_catalog.pg_type JOIN wanted USING (oid)
"""
# The built-in functions that write are known by name. Of the others, only a volatile one can.
# The numbers are those of `Mode`.
# In seconds, since the fingerprint may be read seldom.
_MODES_LIFETIME = 20.0
_FUNCTIONS = """
SELECT proname, pg_catalog.bool_or(prokind = 'p'), pg_catalog.max(CASE
    WHEN prokind = 'p' AND (lanname IN ('c', 'internal') OR prosrc ~* 'commit|rollback|call') THEN 3
    WHEN provolatile = 'v' AND pronamespace <> 'pg_catalog'::regnamespace THEN 2 ELSE 1 END)
FROM pg_catalog.pg_proc JOIN pg_catalog.pg_language l ON l.oid = prolang
WHERE proname = ANY ($1::pg_catalog.name[]) GROUP BY 1
"""
_READABLE = """
SELECT c.oid::pg_catalog.regclass, pg_catalog.quote_ident(attname)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute ON attrelid = c.oid
WHERE pg_catalog.strpos($1::text || ' ', ' ' || relname::text || ' ') > 0 AND attnum > 0
  AND pg_catalog.has_column_privilege(c.oid, attnum, 'SELECT')
  AND NOT pg_catalog.has_table_privilege(c.oid, 'SELECT')
ORDER BY c.oid, attnum
"""
_CONSTRAINED = """
SELECT pg_catalog.quote_ident(attname) FROM pg_catalog.pg_constraint k
JOIN pg_catalog.pg_class c ON c.oid = conrelid JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
JOIN pg_catalog.pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
WHERE (nspname, relname, conname) = ($1, $2, $3) ORDER BY attnum
"""
# What comes with PostgreSQL has an OID below 16384.
OBJECTS = """
SELECT nspname AS schema_name, relname AS name, pg_catalog.pg_table_is_visible(c.oid) AS visible,
    CASE WHEN relkind IN ('v', 'm') AND c.oid >= 16384 THEN 'view' ELSE 'table' END AS kind
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S') AND relpersistence <> 't'
UNION ALL
SELECT nspname, proname, true, 'routine'
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace
JOIN pg_catalog.pg_language l ON l.oid = prolang
WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND prorettype <> 'pg_catalog.trigger'::regtype
"""
DEFINITIONS = """
SELECT 'view' AS kind, pg_catalog.pg_get_viewdef(oid) AS definition FROM pg_catalog.pg_class
WHERE relname = $1 AND relkind IN ('v', 'm')
UNION ALL
SELECT 'routine', coalesce(nullif(prosrc, ''), pg_catalog.pg_get_functiondef(oid)) FROM pg_catalog.pg_proc
WHERE proname = $1 AND oid >= 16384 AND prokind <> 'a'
"""

_POWERS = """
WITH tables AS (
    SELECT c.* FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
)
SELECT rolsuper,
    CASE WHEN pg_has_role('pg_execute_server_program', 'MEMBER') THEN 'run programs on the server'
         WHEN pg_has_role('pg_write_server_files', 'MEMBER') THEN 'write files on the server'
         WHEN rolcreaterole THEN 'create roles'
         WHEN rolcreatedb THEN 'create databases'
         WHEN has_database_privilege(current_database(), 'CREATE') THEN 'create schemas' END,
    (SELECT oid::regclass FROM tables
     WHERE has_table_privilege(oid, 'DELETE, TRUNCATE') OR has_any_column_privilege(oid, 'INSERT, UPDATE')
     LIMIT 1),
    (SELECT nspname FROM pg_catalog.pg_namespace
     WHERE nspname !~ '^pg_' AND has_schema_privilege(oid, 'CREATE') LIMIT 1)
FROM pg_catalog.pg_roles WHERE rolname = current_user
"""


class SystemCatalog:
    """Each fact is looked up once."""

    def __init__(self) -> None:
        self._modes: dict[str, Mode] = {}
        self._modes_until = 0.0
        self.encoders: dict[bytes, RowEncoder] = {}
        """By RowDescription."""
        self._parts: dict[int, tuple[int, int, bytes]] = {}
        """A domain's base type, or an array's element type and delimiter."""

    async def new_encoder(self, description: bytes, encoding: str, fetch: Fetch) -> RowEncoder:
        columns = read_columns(description)
        await self._learn([oid for _, oid, _ in columns], fetch)
        if len(self.encoders) > _MOST_ENCODERS:
            self.encoders.clear()
        codecs = [(name, self._codec(oid)) for name, oid, _ in columns]
        encoder = self.encoders[description] = RowEncoder(codecs, encoding)
        return encoder

    async def array_delimiters(self, oids: Collection[int], fetch: Fetch) -> list[bytes | None]:
        """None for a type that is no array."""
        await self._learn(oids, fetch)
        return [self._delimiter(oid) for oid in oids]

    async def mode_of(self, functions: Collection[str], fetch: Fetch) -> Mode:
        """The mode that a statement needs to call these."""
        if monotonic() > self._modes_until:
            self.forget_functions()
        found = {name: self._modes[name] for name in functions if name in self._modes}
        if unknown := [name for name in functions if name not in found]:
            for name, procedure, mode in await fetch(_FUNCTIONS, [as_array(unknown)]):
                key = as_str(name)
                found[key] = Mode(int(mode or 0))
                if procedure == b"f":
                    self._modes[key] = found[key]
        return max(found.values(), default=Mode.READ)

    def forget_functions(self) -> None:
        self._modes.clear()
        self._modes_until = monotonic() + _MODES_LIFETIME

    async def _learn(self, oids: Collection[int], fetch: Fetch) -> None:
        unknown = [oid for oid in oids if oid not in BUILT_IN and oid not in self._parts]
        if not unknown:
            return
        for oid, base, element, delimiter in await fetch(_TYPES, [as_array(unknown)]):
            self._parts[int(oid or 0)] = (int(base or 0), int(element or 0), delimiter or b",")

    def _codec(self, oid: int) -> Codec:
        base, element, delimiter = self._parts.get(oid, (0, 0, b""))
        if base:
            return self._codec(base)
        return array_of(self._codec(element), delimiter) if element else BUILT_IN.get(oid, TEXT)

    def _delimiter(self, oid: int) -> bytes | None:
        base, element, delimiter = self._parts.get(oid, (0, 0, b""))
        return self._delimiter(base) if base else delimiter if element else None


async def readable_columns(fetch: Fetch, denial: str) -> list[list[str]]:
    """Those of the table that the server's message names, each with its table."""
    return [list(map(as_str, row)) for row in await fetch(_READABLE, [denial.encode()])]


async def constrained_columns(fetch: Fetch, schema: str, table: str, constraint: str) -> list[str]:
    rows = await fetch(_CONSTRAINED, [schema.encode(), table.encode(), constraint.encode()])
    return [as_str(name) for (name,) in rows]


async def login_warnings(fetch: Fetch, config: PostgresConfig) -> list[str]:
    """About a login that can do more than its source needs."""
    [row] = await fetch(_POWERS, [])
    superuser, other, table, schema = map(as_str, row)
    warnings = []
    if superuser == "t":
        warnings.append("the login is a superuser; use one that has only the rights that the tools need")
    elif config.read_only and (table or schema or other):
        power = (
            f"write to the table {table}" if table else f"write in the schema {schema}" if schema else other
        )
        warnings.append(f"the login can {power}; a login that can only read is the stronger guard")
    return warnings
