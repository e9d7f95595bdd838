"""What a login needs that may read only some columns of a table.

The server checks such grants fully only in a prepared query or write. Elsewhere a join by name compares a
denied column, CHECKSUM TABLE sums it, and MariaDB's HANDLER returns it.
"""

import re
from collections.abc import Iterable

from toolbox_mcp.plugin import ToolError
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire

# Looked for in the raw text, strings and comments included, so that no way of quoting can hide one.
_UNCHECKED = re.compile("natural|using|checksum|handler|execute|prepare", re.IGNORECASE)
_COLUMN_GRANT = re.compile(r"GRANT (?:.+, )?SELECT \(")
_DENIED_TABLE = re.compile(r"SELECT .*[`']([^`']+)[`']$")
_READABLE = """
SELECT table_schema, table_name, column_name FROM information_schema.columns
WHERE table_name = _utf8mb4 x'{0}' AND find_in_set('select', privileges) AND table_schema IN (
  SELECT table_schema FROM information_schema.column_privileges
  WHERE table_name = _utf8mb4 x'{0}' AND privilege_type = 'SELECT')
ORDER BY table_schema, ordinal_position LIMIT 4096
"""


def has_column_grants(grants: Iterable[str]) -> bool:
    """`grants` are the lines of SHOW GRANTS."""
    return any(map(_COLUMN_GRANT.match, grants))


async def refuse_unchecked(wire: MysqlWire, sql: str) -> None:
    """For SQL that is no prepared query or write."""
    found = _UNCHECKED.search(sql)
    if found and has_column_grants(line for line, *_ in await wire.fetch("SHOW GRANTS")):
        raise ToolError(
            "unable to execute query: the login may read only some columns, and the server would not check "
            f"that in this statement, which contains {found[0].upper()}"
        )


async def readable_columns(wire: MysqlWire, denial: str) -> dict[str, list[str]]:
    """Those of the table that the server's message names, if the login may read some."""
    tables: dict[str, list[str]] = {}
    if match := _DENIED_TABLE.search(denial):
        for schema, table, column in await wire.fetch(_READABLE.format(match[1].encode().hex())):
            tables.setdefault(f"{schema}.{table}", []).append(column)
    return tables
