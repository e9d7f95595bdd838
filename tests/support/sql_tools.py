"""Short ways to write MySQL and SQLite tools in tests, and to read their results."""

import json

from tests.support.postgres_tools import tool


def with_execute_sql(source):
    """The source, and an execute-sql tool of the same name."""
    name = source["name"]
    kind = f"{source['type']}-execute-sql"
    return [source, {"kind": "tool", "name": name, "type": kind, "source": name, "description": name}]


def sqlite_source(database, name="db", **fields):
    return {"kind": "source", "name": name, "type": "sqlite", "database": str(database), **fields}


def sqlite_tool(*arguments, **fields):
    return tool(*arguments, type="sqlite-sql", **fields)


def mysql_tool(*arguments, **fields):
    return tool(*arguments, type="mysql-sql", **fields)


def schema_resource(source="db"):
    return {"kind": "resource", "name": "schema", "type": "schema", "source": source, "uri": "schema://db"}


def described_tables(server):
    [content] = server.rpc("resources/read", {"uri": "schema://db"})["result"]["contents"]
    return {table["table_name"]: table for table in json.loads(content["text"])["tables"]}


def text_of(server, name, /, **arguments):
    """The one block of a result, unparsed."""
    result = server.call(name, **arguments)
    assert not result.get("isError"), result
    [block] = result["content"]
    return block["text"]


def cut_rows(server, name, /, **arguments):
    """The rows of a result that must be truncated, and the notice that says so."""
    *rows, last = server.rows(name, **arguments)
    assert last.get("truncated"), last
    return rows, last["notice"]
