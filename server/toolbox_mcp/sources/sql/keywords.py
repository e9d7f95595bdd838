"""The words that cannot be a bare name, as the engine lists them, since each version has others."""

from dataclasses import replace

import msgspec

from toolbox_mcp.plugin import Call, Limits
from toolbox_mcp.sources.sql.database import Database, run_query
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.plan import own_read

_QUERIES = {
    "postgres": "SELECT word FROM pg_get_keywords() WHERE catcode IN ('R', 'T')",
    # All of them: MariaDB does not say which are reserved, and MySQL 8.4 is wrong about CUBE.
    "mysql": "SELECT word FROM information_schema.keywords",
    "duckdb": "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'",
}
_LIMITS = Limits(max_rows=10_000)


async def reserved_words(database: Database, call: Call) -> frozenset[str] | None:
    """In lower case. None if the engine cannot say, as MariaDB before 10.6."""
    if database.dialect.name == "sqlite":
        import apsw  # SQLite lists them only through its library, which other sources need not load.

        return frozenset(map(str.lower, apsw.keywords))

    async def ask() -> frozenset[str] | None:
        own = call.with_limits(replace(_LIMITS, timeout=call.limits.timeout))
        try:
            rows = await run_query(database, own_read(_QUERIES[database.dialect.name]), (), own)
        except QueryError:
            return None
        return frozenset(word.lower() for item in rows.items for word in msgspec.json.decode(item).values())

    return await database.remembered("keywords", ask)
