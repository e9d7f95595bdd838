"""The operator or the API server fails, under steady traffic. No call does, and changes arrive afterwards."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import cluster_operator as operator
from tests.support.cluster import PATIENCE, kubectl, new_namespace
from tests.support.cluster_faults import api_server_down, kill_operator, watches_silenced
from tests.support.cluster_objects import constant_tool, login, source
from tests.support.cluster_serving import unready_tools, wait_all_ready, wait_served
from tests.support.cluster_traffic import steady_traffic, tool_names
from tests.support.waiting import eventually


@pytest.fixture
def busy(shared):
    operator.SYSTEM.wait_rollout(operator.RELEASE)
    shared.apply(constant_tool("edited", 1), constant_tool("doomed", 1))
    shared.wait_ready("tool/edited", "tool/doomed")
    with steady_traffic(shared.url(), "steady"):
        yield shared


def edit_and_delete(namespace):
    namespace.apply(constant_tool("edited", 2))
    namespace.delete("tool/doomed")


def wait_converged(namespace):
    # After an outage the kubelet's own watches back off for up to a minute.
    wait_served(namespace, "edited", 2, timeout=2 * PATIENCE)
    eventually(lambda: "doomed" not in tool_names(namespace.url()), timeout=PATIENCE)
    namespace.wait_ready("tool/edited")


def test_another_replica_takes_over_from_a_killed_leader(busy):
    killed = operator.leader()
    kill_operator(killed)
    edit_and_delete(busy)
    wait_converged(busy)
    assert operator.leader()["metadata"]["name"] != killed["metadata"]["name"]


def test_a_batch_that_the_leader_died_in_is_finished_by_the_next(busy):
    batch = {f"batch-{number}" for number in range(150)}
    leader = operator.leader()
    with ThreadPoolExecutor() as threads:
        applying = threads.submit(busy.apply, *(constant_tool(name, 1) for name in batch))
        eventually(lambda: batch & tool_names(busy.url()), timeout=PATIENCE)
        kill_operator(leader)
        applying.result()

    assert unready_tools(busy)
    wait_all_ready(busy)
    assert batch <= tool_names(busy.url())
    busy.kubectl("delete", "--wait=false", "tools", *batch)


def test_what_changed_while_the_operator_was_down_is_caught_up(busy, database):
    with operator.stopped(), new_namespace() as other:
        edit_and_delete(busy)
        assert "doomed" in tool_names(busy.url())

        other.apply(login(database), source(database))
        kubectl("delete", "namespace", other.name, f"--timeout={PATIENCE}s")
    wait_converged(busy)


def test_a_change_that_a_silent_watch_hides_is_found_by_the_resync(busy):
    leader = operator.leader()
    with watches_silenced(leader):
        edit_and_delete(busy)
        wait_converged(busy)
    assert operator.leader()["metadata"]["name"] == leader["metadata"]["name"]


def test_changes_behind_an_expired_resource_version_are_found(busy):
    seen = busy.get("tool/doomed")["metadata"]["resourceVersion"]
    # The watches miss the changes, and the API server's restart drops the history that holds them.
    with watches_silenced(operator.leader()):
        edit_and_delete(busy)
        with api_server_down():
            pass
    tools = f"/apis/toolbox-operator.dev/v1alpha1/namespaces/{busy.name}/tools"
    event = json.loads(kubectl("get", "--raw", f"{tools}?watch=1&timeoutSeconds=5&resourceVersion={seen}"))
    assert event["object"]["reason"] == "Expired"
    wait_converged(busy)


@pytest.mark.timeout(480)
def test_a_minute_without_the_api_server_costs_no_call(busy):
    containers = busy.containers()
    with api_server_down():
        time.sleep(60)
    edit_and_delete(busy)
    wait_converged(busy)
    assert busy.containers() == containers
