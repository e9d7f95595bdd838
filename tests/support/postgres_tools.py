"""Short ways to write PostgreSQL sources and tools in tests."""

from tests.support.definitions import sql_tool
from tests.support.sql_tools import with_execute_sql


def source(postgres, database, name="db", **fields):
    return {"kind": "source", **postgres.source(database, name=name, **fields)}


def tool(*arguments, **fields):
    return sql_tool(*arguments, **{"type": "postgres-sql"} | fields)


def with_sql_tool(postgres, database, name="db", **fields):
    """A source, and an execute-sql tool of the same name."""
    return with_execute_sql(source(postgres, database, name, **fields))


def running(postgres, marker):
    """How many queries that hold the marker are running."""
    query = f"state = 'active' AND query LIKE '%{marker}%' AND pid <> pg_backend_pid()"
    return int(postgres.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {query}"))
