"""The starting point of most cluster tests and benchmarks: a namespace whose pods all serve one tool."""

from tests.support.cluster import PATIENCE
from tests.support.cluster_objects import constant_tool, login, source, toolbox
from tests.support.cluster_traffic import accepts_connections, serves
from tests.support.waiting import eventually


def start_serving(namespace, database, *more, **spec):
    """Applies a Toolbox with this spec, the Source `db`, the Tool `steady` and more, and waits for them."""
    namespace.apply(toolbox(**spec), login(database), source(database), constant_tool("steady", 1), *more)
    namespace.wait_ready("tool/steady")
    namespace.wait_rollout("toolbox-default")
    wait_served(namespace, "steady", 1)
    eventually(lambda: accepts_connections(namespace.url()))
    return namespace


def wait_served(namespace, tool, value, timeout=PATIENCE):
    """Waits until every pod answers with this version of a `constant_tool`."""
    urls = namespace.pod_urls()
    assert urls
    eventually(lambda: serves(urls, tool, value), timeout=timeout)


def unready_tools(namespace):
    """Reads the table that the API server prints, which is cheap enough for thousands of Tools."""
    header, *lines = namespace.kubectl("get", "tools", "--chunk-size=0").splitlines()
    column = header.index("READY")
    return [line.split()[0] for line in lines if not line[column:].startswith("True")]


def wait_all_ready(namespace, timeout=PATIENCE):
    eventually(lambda: not unready_tools(namespace), timeout=timeout, interval=2)
