"""Small definitions, and catalogs built from them without a server."""

from tests.support.server import config_text
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.files import ConfigFiles

MEMORY = {"kind": "source", "name": "db", "type": "sqlite", "database": ":memory:"}


def sqlite_tool(name, statement="SELECT 1 AS one", **fields):
    tool = {"kind": "tool", "name": name, "type": "sqlite-sql", "source": "db"}
    return tool | {"description": "A tool.", "statement": statement} | fields


def parameter(name, type="string", **fields):
    return {"name": name, "type": type, "description": "A value."} | fields


def load(folder, config, **environment):
    """The catalog of a file with this text, these bytes or these documents."""
    path = folder / "tools.yaml"
    path.write_bytes(config if isinstance(config, bytes) else config_text(config).encode())
    files = ConfigFiles((path,))
    return build_catalog(files.read(environment), files.sandbox)


def messages(catalog, severity="error"):
    return [problem.message for problem in catalog.problems if problem.severity == severity]
