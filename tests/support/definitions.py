"""Short ways to write the flat documents of a tools.yaml."""

MEMORY = {"kind": "source", "name": "db", "type": "sqlite", "database": ":memory:"}


def parameter(name, type="string", of="string", **fields):
    items = {"items": parameter("item", of)} if type == "array" else {}
    return {"name": name, "type": type, "description": "A value."} | items | fields


def sql_tool(name, statement, *parameters, on="db", **fields):
    tool = {"kind": "tool", "name": name, "source": on, "description": "A tool.", "statement": statement}
    return tool | ({"parameters": list(parameters)} if parameters else {}) | fields


def sqlite_tool(name, statement="SELECT 1 AS one", *parameters, **fields):
    return sql_tool(name, statement, *parameters, **{"type": "sqlite-sql"} | fields)


def mysql_tool(*arguments, **fields):
    return sql_tool(*arguments, type="mysql-sql", **fields)
