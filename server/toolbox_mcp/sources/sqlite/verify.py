"""Following the schema: its fingerprint, and compiling a statement. This runs in the worker process."""

from contextlib import closing, suppress
from hashlib import sha256

import apsw


def fingerprint(handle: apsw.Connection) -> str:
    """Of the definitions, since another file in this one's place may have the same `schema_version`."""
    digest = sha256()
    for (sql,) in handle.execute("SELECT CAST(sql AS BLOB) FROM sqlite_master WHERE sql IS NOT NULL"):
        digest.update(sql)
    return digest.hexdigest()


def compile_only(handle: apsw.Connection, sql: str, placeholders: int) -> list[tuple[str, str, str]]:
    """The result's columns. Any of them may hold any kind of value, whatever type it was declared with."""
    columns: list[tuple[str, str, str]] = []

    def describe(cursor: apsw.Cursor, *_: object) -> bool:
        columns.extend(
            (name, (declared or "any").lower(), "any") for name, declared, *_ in cursor.description
        )
        return False

    # Only a statement that runs notices that another connection has changed the schema.
    handle.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()
    with closing(handle.cursor()) as cursor, suppress(apsw.ExecTraceAbort):
        cursor.exec_trace = describe
        cursor.execute(sql, [None] * placeholders, can_cache=False)
    return columns
