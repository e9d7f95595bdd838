"""Following the schema: its fingerprint, and binding a statement. This runs in the worker process."""

import re
from contextlib import suppress
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from toolbox_mcp.sources.duckdb.guard import ClearedStep
from toolbox_mcp.sources.sql.worker import file_version

_FINGERPRINT = """
SELECT sum(hash(definition))::VARCHAR FROM (
    SELECT concat(schema_name, sql, comment) AS definition FROM duckdb_tables()
    UNION ALL SELECT concat(schema_name, sql, comment) FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT concat(schema_name, sequence_name) FROM duckdb_sequences()
    UNION ALL SELECT concat(schema_name, sql) FROM duckdb_indexes()
    UNION ALL SELECT concat(schema_name, type_name, labels::VARCHAR) FROM duckdb_types() WHERE NOT internal
    UNION ALL SELECT concat(schema_name, function_name, parameters::VARCHAR, macro_definition)
        FROM duckdb_functions() WHERE NOT internal
)
"""
_PATH = "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
# As `values` writes them. Any other is a string.
_JSON_TYPES = {
    "boolean": "boolean",
    **dict.fromkeys(("float", "double", "decimal", "bignum"), "number"),
    **dict.fromkeys(("list", "array"), "array"),
    "map": "object",
    **dict.fromkeys(("struct", "tuple", "union", "variant", "null", '"null"'), "any"),
}


class _Fingerprint:
    """Listing every function is slow, so nothing is listed while the database's files are at rest."""

    def __init__(self) -> None:
        self._versions: list[object] = []
        self._value = ""

    def __call__(self, cursor: duckdb.DuckDBPyConnection) -> str:
        [(path,)] = cursor.execute(_PATH).fetchall()
        version = file_version(path), file_version(f"{path}.wal")
        # Twice, since the first reading may have come in the middle of the change.
        if self._versions != [version, version]:
            with suppress(duckdb.OutOfMemoryException):  # Calls have it all, and the source is only busy.
                self._value = str(cursor.execute(_FINGERPRINT).fetchall()[0][0])
                self._versions = [*self._versions[-1:], version]
        return self._value


fingerprint = _Fingerprint()


def bind_only(cursor: duckdb.DuckDBPyConnection, step: ClearedStep) -> list[tuple[str, str, str]]:
    """The columns of a query. Those of RETURNING are known only once it has run."""
    cursor.execute(f"PREPARE verified AS {step.sql}")
    nulls: dict[str, Any] = dict.fromkeys(step.placeholders)
    try:
        # PREPARE stops at the first placeholder whose type it cannot tell.
        if step.kind != "SELECT" or step.writes:
            cursor.execute(f"EXPLAIN {step.sql}", nulls)
            return []
        relation = cursor.sql(step.sql, params=nulls)
    except duckdb.Error as error:
        if re.search("does not exist|not found|does not have a column", str(error)):
            raise
        return []
    kinds = list(map(_json_type, relation.types))
    # An expression takes its type from the values that are bound to it.
    for values in (nulls | {name: value} for name in nulls for value in (0.5, "0", [0])):
        with suppress(duckdb.Error):
            other = cursor.sql(step.sql, params=values)
            if other.columns != relation.columns:
                return []
            pairs = zip(kinds, map(_json_type, other.types), strict=True)
            kinds = [kind if kind == same else "any" for kind, same in pairs]
    return list(zip(relation.columns, map(str, relation.types), kinds, strict=True))


def _json_type(of: DuckDBPyType) -> str:
    if re.fullmatch(r"u?(tinyint|smallint|integer|bigint|hugeint)", of.id):
        return "integer"
    return "any" if str(of) == "JSON" else _JSON_TYPES.get(of.id, "string")
