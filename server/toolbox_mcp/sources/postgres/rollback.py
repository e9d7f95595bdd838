"""What only the database can tell of a write that must be counted, or rolled back."""

import json
import re

from toolbox_mcp.sources.postgres.driver.values import as_array
from toolbox_mcp.sources.postgres.parser import parse
from toolbox_mcp.sources.postgres.system_catalog import Fetch

_TEXT = r'("(?:[^"\\]++|\\.)*+")'
# Any name but the first of a column reference may be a function or an operator.
_NAMES = re.compile(rf'(?<!"fields":\[\{{)"String":\{{"sval":{_TEXT}')
_TABLES = re.compile(f'"relname":{_TEXT}')
_TARGETS = re.compile(
    rf'"(?:Insert|Update|Delete|Merge)Stmt":\{{"relation":\{{(?:"\w+":{_TEXT},)*?"relname":{_TEXT}'
)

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
_FOREIGN = """
SELECT relname || ' is a foreign table, which may have no transactions'
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_foreign_table ON ftrelid = c.oid
JOIN pg_catalog.pg_foreign_server s ON s.oid = ftserver
JOIN pg_catalog.pg_foreign_data_wrapper w ON w.oid = srvfdw
WHERE relname = ANY ($1::pg_catalog.name[]) AND fdwname <> 'postgres_fdw'
LIMIT 1
"""


async def find_obstacle(fetch: Fetch, sql: str, *, counted: bool) -> str | None:
    """Why a statement that the parser accepts cannot be rolled back or, if it must be, `counted`."""
    tree = parse(sql.encode())
    targets = [table for _, table in _TARGETS.findall(tree)]
    found = await fetch(_FOREIGN, [_array(targets)]) if targets else []
    if counted and not found:
        names = _NAMES.findall(tree), _TABLES.findall(tree), targets
        found = await fetch(_HIDDEN_WRITES, list(map(_array, names)))
    return (found[0][0] or b"").decode() if found else None


def _array(quoted: list[str]) -> bytes:
    return as_array(list(map(json.loads, set(quoted))))
