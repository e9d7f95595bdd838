"""The catalog is lost, damaged, flooded or overfilled, under steady traffic. No call fails."""

import base64
import random

import pytest

from tests.support.cluster import PATIENCE
from tests.support.cluster_meters import memory
from tests.support.cluster_objects import constant_tool, custom, login, source, tool
from tests.support.cluster_serving import wait_served
from tests.support.cluster_traffic import rows, serves, steady_traffic, tool_names
from tests.support.guarded import ALLOW_EVERYONE
from tests.support.waiting import eventually

CONFIG_MAP = "configmap/toolbox-default"
SECRET = "secret/toolbox-default"
DAMAGE = {
    CONFIG_MAP: {"data": {"catalog.json": '{"documents": ['}},
    SECRET: {"data": {"credentials.json": base64.b64encode(b"not JSON").decode()}},
}


@pytest.fixture
def busy(shared):
    containers = shared.containers()
    with steady_traffic(shared.url(), "steady"):
        yield shared
    assert shared.containers() == containers


@pytest.mark.parametrize("child", [CONFIG_MAP, SECRET])
def test_a_deleted_child_is_made_again_and_edits_still_arrive(busy, child):
    busy.delete(child)
    eventually(lambda: busy.get(child), interval=0.3)
    name = f"after-{child.partition('/')[0]}"
    busy.apply(constant_tool(name, 1))
    wait_served(busy, name, 1)


@pytest.mark.parametrize("child", DAMAGE)
def test_a_pod_keeps_its_catalog_while_a_child_is_corrupt_and_the_operator_repairs_it(busy, child):
    intact = busy.get(child)["data"]
    (pod,) = busy.pods()
    complaints = busy.logs().count("cannot be used")
    # Suspended, the operator leaves the damage for long enough that the pod reads it.
    busy.patch("toolbox/default", {"spec": {"suspend": True}})
    busy.wait_unready("toolbox/default", saying="Suspended")
    busy.patch(child, DAMAGE[child])

    def pod_has_read_it():
        busy.patch(
            f"pod/{pod['metadata']['name']}", {"metadata": {"annotations": {"wake": str(random.random())}}}
        )
        return busy.logs().count("cannot be used") > complaints

    eventually(pod_has_read_it, interval=0.5)
    assert rows(busy.url(), "steady") == [{"value": 1}]

    busy.patch("toolbox/default", {"spec": {"suspend": None}})
    eventually(lambda: busy.get(child)["data"] == intact, interval=0.3)
    busy.wait_ready("toolbox/default", "tool/steady")


def test_an_edited_child_is_put_back(busy):
    intact = busy.get(CONFIG_MAP)["data"]
    busy.patch(CONFIG_MAP, DAMAGE[CONFIG_MAP])
    eventually(lambda: busy.get(CONFIG_MAP)["data"] == intact, interval=0.3)


def test_the_last_of_200_edits_is_served_with_level_connections_and_memory(busy, shared_database):
    (pod,) = busy.pods()
    memory_before, connections_before = memory(pod), shared_database.connections()
    busy.apply(*(constant_tool("flooded", version) for version in range(1, 201)))
    busy.wait_ready("tool/flooded")
    assert rows(busy.url(), "flooded") == [{"value": 200}]
    # The two callers, a statement check and a health check may each have needed one more.
    assert shared_database.connections() <= connections_before + 4
    assert memory(pod) < memory_before + 20


def test_an_overfull_catalog_leaves_out_the_newest_and_still_carries_policies_and_passwords(
    busy, node_postgres
):
    first, second = node_postgres.new_database(), node_postgres.new_database()
    busy.apply(
        login(first, "moving"),
        source(first, "moving"),
        tool("whoami", "SELECT current_user::text AS login", source="moving"),
        constant_tool("soon-denied", 1),
    )
    busy.wait_ready("tool/whoami", "tool/soon-denied")

    noise = random.Random(0)
    padding = (base64.b64encode(noise.randbytes(45_000)).decode() for _ in range(30))
    bulky = [tool(f"bulky-{n:02}", f"SELECT 1 AS value /* {text} */") for n, text in enumerate(padding)]
    busy.apply(*bulky)
    busy.wait_unready("tool/bulky-29", saying="CatalogTooLarge")
    busy.wait_ready("tool/bulky-00")

    deny = {"effect": "deny", "targets": [{"tools": ["soon-denied"]}]}
    busy.apply(custom("AccessPolicy", "deny-one", rules=[deny, ALLOW_EVERYONE]), login(second, "moving"))
    eventually(lambda: not serves([busy.url()], "soon-denied", 1), timeout=PATIENCE)
    eventually(lambda: rows(busy.url(), "whoami") == [{"login": second.user}], timeout=PATIENCE)
    assert "bulky-29" not in tool_names(busy.url())

    busy.delete(*(f"tool/bulky-{n:02}" for n in range(29)))
    busy.wait_ready("tool/bulky-29")
