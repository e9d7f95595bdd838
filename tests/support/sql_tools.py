"""Short ways to write what goes with a SQL source of any type, and to read its results."""

import json
from decimal import Decimal

from tests.support.waiting import eventually


def with_execute_sql(source):
    """The source, and an execute-sql tool of the same name."""
    name = source["name"]
    kind = f"{source['type']}-execute-sql"
    return [source, {"kind": "tool", "name": name, "type": kind, "source": name, "description": name}]


def sqlite_source(database, name="db", **fields):
    return {"kind": "source", "name": name, "type": "sqlite", "database": str(database), **fields}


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


def value(server, tool, /, **arguments):
    """The only value of the only row, with fractions exact."""
    result = server.call(tool, **arguments)
    assert not result.get("isError"), result
    [block] = result["content"]
    [only] = json.loads(block["text"], parse_float=Decimal).values()
    return only


def settled(server, key):
    """An object's status, once it is no longer pending."""
    return eventually(lambda: (found := server.status()["objects"][key])["state"] != "pending" and found)
