"""A prebuilt configuration of a delegated type. FalkorDB's driver connects to any Redis-like server."""

from tests.support.reference import Reference
from tests.support.stores import VALKEY_PASSWORD
from tests.support.waiting import eventually


def test_its_tools_are_listed_as_toolbox_lists_them(serve, valkey, tmp_path):
    host, port = valkey.split(":")
    variables = {"FALKORDB_HOST": host, "FALKORDB_PORT": port, "FALKORDB_GRAPH": "g"}
    server = serve(None, "--prebuilt", "falkordb", env=variables | {"FALKORDB_PASSWORD": VALKEY_PASSWORD})
    # Toolbox pastes a variable into its YAML, so the password has to be quoted for it.
    quoted = {"FALKORDB_PASSWORD": "'" + VALKEY_PASSWORD.replace("'", "''") + "'"}
    with Reference(tmp_path, None, "--prebuilt", "falkordb", env=variables | quoted) as toolbox:
        expected = toolbox.tools()
    eventually(lambda: len(server.tools()) == 3)
    assert server.tools("/mcp/falkordb_database_tools") == expected
    assert "unknown command" in server.error("execute_cypher", cypher="RETURN 1")
