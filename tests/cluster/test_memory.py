"""No result takes a pod past its memory limit, whatever its tool's limits allow."""

from tests.support.cluster_objects import tool
from tests.support.cluster_serving import start_serving
from tests.support.cluster_traffic import rpc

LIMITS = {"maxBytes": "400MiB", "maxRows": 100_000_000}
STATEMENTS = {
    "wide": "SELECT repeat('x', 1000000) AS text FROM generate_series(1, 400)",
    "narrow": "SELECT generate_series(1, 30000000) AS n",
    # Not constants, which the planner would compute each time that the tool is checked.
    "single": "SELECT repeat('x', n) AS text FROM unnest(ARRAY[400000000]) n",
    "escaped": "SELECT repeat(chr(1), n) AS text FROM unnest(ARRAY[24000000]) n",
}


def test_a_result_of_400_mib_is_cut_and_the_pod_of_512_lives(namespace, database):
    tools = [tool(name, sql, limits=LIMITS, structuredContent=True) for name, sql in STATEMENTS.items()]
    start_serving(namespace, database, *tools, replicas=1, resources={"limits": {"memory": "512Mi"}})
    for name in STATEMENTS:
        namespace.wait_ready(f"tool/{name}")
        result = rpc(namespace.url(), "tools/call", {"name": name})
        assert "the most that the server's memory allows" in result["content"][-1]["text"]
    [pod] = namespace.pods()
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
