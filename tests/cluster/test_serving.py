"""The main job: objects in, and an agent's query out, on two replicas that never restart."""

import json

import pytest
from mcp import Client
from toolbox_core import ToolboxClient

from tests.support.cluster import PATIENCE, kubectl, new_namespace
from tests.support.cluster_meters import requests, wait_until_quiet
from tests.support.cluster_objects import constant_tool, secret, source, tool, toolset
from tests.support.cluster_operator import RELEASE, SYSTEM
from tests.support.cluster_serving import start_serving, wait_served
from tests.support.cluster_traffic import rows, rpc, steady_traffic, tool_names
from tests.support.waiting import eventually

SEARCH = tool(
    "search-hotels",
    "SELECT name FROM hotels WHERE name ILIKE '%' || $1 || '%'",
    name="search_hotels",
    parameters=[{"name": "part", "type": "string", "description": "Part of the name."}],
)


@pytest.fixture(scope="module")
def database(node_postgres):
    database = node_postgres.new_database()
    database.sql("CREATE TABLE hotels (name) AS VALUES ('Amber Gate'), ('Sea View')")
    return database


@pytest.fixture(scope="module")
def namespace(database):
    with new_namespace() as namespace:
        start_serving(namespace, database, SEARCH, toolset("travel", "search-hotels"), replicas=2)
        namespace.wait_ready("toolset/travel")
        containers = namespace.containers()
        yield namespace
        assert namespace.containers() == containers


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_the_official_client_lists_and_calls_at_the_toolsets_url(namespace, mode):
    async with Client(namespace.get("toolset/travel")["status"]["url"], mode=mode) as client:
        listing = await client.list_tools()
        result = await client.call_tool("search_hotels", {"part": "amber"})
    assert [each.name for each in listing.tools] == ["search_hotels"]
    assert json.loads(result.content[0].text) == [{"name": "Amber Gate"}]


async def test_googles_client_loads_and_calls_a_toolset_through_the_service(namespace):
    async with ToolboxClient(namespace.url().removesuffix("/mcp")) as client:
        (search,) = await client.load_toolset("travel")
        assert json.loads(await search(part="sea")) == [{"name": "Sea View"}]


def test_a_session_begun_on_one_pod_goes_on_on_another(namespace):
    first, second = namespace.pod_urls()
    client = {"name": "test", "version": "1"}
    rpc(first, "initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
    assert rows(second, "steady") == [{"value": 1}]


def test_edits_reach_every_replica_with_no_failed_call(namespace):
    namespace.apply(constant_tool("edited", 0))
    wait_served(namespace, "edited", 0)
    with steady_traffic(namespace.url(), "edited"):
        for version in (1, 2, 3):
            namespace.apply(constant_tool("edited", version))
            namespace.wait_ready("tool/edited")
            assert [rows(url, "edited") for url in namespace.pod_urls()] == [[{"value": version}]] * 2


def test_a_deleted_tool_stops_being_served(namespace):
    namespace.apply(constant_tool("doomed", 1))
    wait_served(namespace, "doomed", 1)
    namespace.delete("tool/doomed")
    urls = namespace.pod_urls()
    eventually(lambda: all("doomed" not in tool_names(url) for url in urls))


def test_a_changed_password_is_used_and_neither_password_is_shown(namespace, node_postgres):
    rotated = node_postgres.new_database()
    old, new = rotated.password, "!new #pass: 0123"
    namespace.apply(
        secret("rotated", username=rotated.user, password=old),
        source(rotated, "rotated"),
        constant_tool("after-rotation", 1, source="rotated"),
    )
    namespace.wait_ready("tool/after-rotation")

    node_postgres.sql(
        f"ALTER ROLE {rotated.user} PASSWORD '{new}';"
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{rotated.user}'"
    )
    refusal = namespace.wait_unready("source/rotated", saying=rotated.user)
    namespace.apply(secret("rotated", username=rotated.user, password=new))
    namespace.wait_ready("source/rotated")
    wait_served(namespace, "after-rotation", 1)

    shown = "".join(
        [
            refusal["message"],
            namespace.kubectl("get", "toolbox-operator,configmaps,events,deployments,pods", "--output=json"),
            namespace.logs(),
            SYSTEM.logs(RELEASE),
        ]
    )
    assert "after-rotation" in shown
    assert old not in shown
    assert new not in shown


def test_an_idle_operator_writes_nothing_even_at_a_resync(namespace):
    before = wait_until_quiet()
    resyncs = requests("LIST")["tools"]
    eventually(lambda: requests("LIST")["tools"] > resyncs, timeout=PATIENCE, interval=2)
    assert wait_until_quiet() == before


def test_the_operator_leaves_no_mark_on_users_objects(namespace):
    for each in namespace.list("sources,tools,toolsets,toolboxes", "--show-managed-fields"):
        metadata = each["metadata"]
        writers = {entry["manager"] for entry in metadata["managedFields"] if "subresource" not in entry}
        assert all(writer.startswith("kubectl") for writer in writers)
        assert "finalizers" not in metadata


def test_kubectl_explains_a_field():
    assert "Refuse every write" in kubectl("explain", "sources.spec.readOnly")
