"""Short ways to write PostgreSQL sources and tools in tests."""

import json
from decimal import Decimal

from tests.support.waiting import eventually


def source(postgres, database, name="db", **fields):
    return {"kind": "source", **postgres.source(database, name=name, **fields)}


def tool(name, statement, *parameters, on="db", **fields):
    head = {"kind": "tool", "name": name, "type": "postgres-sql", "source": on, "description": name}
    return head | {"statement": statement, "parameters": list(parameters)} | fields


def with_sql_tool(postgres, database, name="db", **fields):
    """A source, and an execute-sql tool of the same name."""
    sql = {"kind": "tool", "name": name, "type": "postgres-execute-sql", "source": name, "description": name}
    return [source(postgres, database, name, **fields), sql]


def parameter(name, type="string", **fields):
    if type == "array":
        fields["items"] = parameter("item", fields.pop("of", "string"))
    return {"name": name, "type": type, "description": name} | fields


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


def running(postgres, marker):
    """How many queries that hold the marker are running."""
    query = f"state = 'active' AND query LIKE '%{marker}%' AND pid <> pg_backend_pid()"
    return int(postgres.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {query}"))
