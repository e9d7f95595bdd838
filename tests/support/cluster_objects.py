"""Short ways to write the objects that cluster tests apply."""

API_VERSION = "toolbox-operator.dev/v1alpha1"
CREDENTIALS_LABEL = "toolbox-operator.dev/credentials"


def custom(kind, name, /, **spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def secret(name, /, label="source", **values):
    metadata = {"name": name, "labels": {CREDENTIALS_LABEL: label} if label else {}}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}


def login(database, name="db", label="source"):
    return secret(name, label, username=database.user, password=database.password)


def source(database, name="db", /, **spec):
    """A PostgreSQL Source that logs in with the Secret of the same name."""
    address = {"host": database.host, "port": database.port, "database": database.name}
    credentials = {"secretRef": {"name": name}}
    return custom("Source", name, **{"type": "postgres", **address, "credentials": credentials, **spec})


def tool(name, statement, /, source="db", **spec):
    fields = {"type": "postgres-sql", "source": source, "description": "A tool for a test."}
    return custom("Tool", name, **{**fields, "statement": statement, **spec})


def constant_tool(name, value, /, **spec):
    """A tool whose one row is {"value": value}, which tells its versions apart."""
    return tool(name, f"SELECT {value:d} AS value", **spec)


def toolset(name, /, *tools, **spec):
    return custom("Toolset", name, tools=tools, **spec)


def toolbox(name="default", /, **spec):
    return custom("Toolbox", name, **spec)
