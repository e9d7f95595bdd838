"""When a namespace's worker makes a pass, what it then writes, and when it ends."""

import asyncio

import msgspec
import pytest

from tests.support.cluster_objects import constant_tool, custom, toolbox
from tests.support.rendering import database
from toolbox_operator.api.kinds import SOURCE, TOOL
from toolbox_operator.api.status import ready_condition
from toolbox_operator.controller.client import ApiError
from toolbox_operator.controller.inventory import Inventory
from toolbox_operator.controller.pacing import next_beat
from toolbox_operator.controller.reconciler import ControllerConfig, Reconciler
from toolbox_operator.controller.worker import Worker
from toolbox_operator.render.default_toolbox import NO_DEFAULT_NAME
from toolbox_operator.render.environment import Environment

CONFIG = ControllerConfig(Environment(), (), resync_seconds=600, address="", admin_port=0)


@pytest.fixture
def turns():
    return asyncio.Semaphore(1)


@pytest.fixture
def worker(cluster, turns):
    for manifest in (toolbox(), database()):
        cluster.store(manifest)
    # With no pod and no AuthService, it asks nothing of a session or an issuer.
    return Worker("travel", cluster, None, None, CONFIG, turns)


async def test_a_burst_of_new_tools_costs_one_write_of_the_catalog_and_none_of_the_deployment(
    cluster, worker, start, until
):
    start(worker.run(on_empty=lambda: None))
    await until(lambda: cluster.written("Deployment"))

    for number in range(5):
        worker.hint(cluster.store(constant_tool(f"t{number}", number)), deleted=False)
    await until(lambda: "Tool/t4" in cluster.objects["ConfigMap/toolbox-default"].text("catalog.json"))

    assert (len(cluster.written("ConfigMap")), len(cluster.written("Deployment"))) == (2, 1)


async def test_a_change_of_status_alone_is_no_reason_for_a_pass(cluster, worker, start, until):
    start(worker.run(on_empty=lambda: None))
    await until(lambda: worker.readiness)

    source = cluster.objects["Source/db"]
    worker.hint(msgspec.structs.replace(source, status={"observedGeneration": 7}), deleted=False)
    assert not worker._pass_trigger.is_pending
    worker.hint(source, deleted=True)
    assert worker._pass_trigger.is_pending


async def test_a_pass_that_meets_an_outage_is_tried_again_with_no_event(cluster, worker, start, until):
    cluster.faults = [ApiError(503, "unavailable")]
    start(worker.run(on_empty=lambda: None))
    await until(lambda: cluster.written("Deployment"))

    assert cluster.faults == []
    assert len(cluster.written("NetworkPolicy")) == 1


async def test_a_child_that_is_someone_elses_is_left_alone_and_reported(cluster, worker, start, until):
    cluster.store({"kind": "ConfigMap", "metadata": {"name": "toolbox-default"}})
    start(worker.run(on_empty=lambda: None))
    await until(lambda: cluster.written("Toolbox"))

    assert ready_condition(cluster.objects["Toolbox/default"].status)["reason"] == "Conflict"
    assert cluster.written("ConfigMap") == cluster.written("Deployment") == []


async def test_a_worker_ends_when_its_last_object_is_deleted(cluster, worker, start, until):
    emptied = []
    running = start(worker.run(on_empty=lambda: emptied.append(True)))
    await until(lambda: worker.readiness)
    assert not emptied

    for id in ("Toolbox/default", "Source/db"):
        worker.hint(cluster.objects.pop(id), deleted=True)
    await until(running.done)

    assert emptied == [True]


async def test_a_resync_lists_only_the_kinds_whose_versions_differ(cluster, worker, start, until):
    start(worker.run(on_empty=lambda: None))
    await until(lambda: worker.readiness)
    cluster.lists.clear()
    source = cluster.store(database() | {"status": {"observedGeneration": 7}})

    worker.compare(TOOL, {})
    worker.compare(SOURCE, {"db": source.version})
    await until(lambda: cluster.lists)

    assert cluster.lists == ["Source"]


async def test_a_tool_that_the_watches_missed_never_ships_without_the_policy_that_they_missed_too(
    cluster, worker, start, until
):
    start(worker.run(on_empty=lambda: None))
    await until(lambda: worker.readiness)
    cluster.store(custom("AccessPolicy", "closed", rules=[{"effect": "deny"}]))
    tool = cluster.store(constant_tool("new", 1))

    worker.compare(TOOL, {"new": tool.version})
    await until(lambda: "Tool/new" in cluster.objects["ConfigMap/toolbox-default"].text("catalog.json"))

    assert "AccessPolicy/closed" in cluster.objects["ConfigMap/toolbox-default"].text("catalog.json")


async def test_a_worker_that_waits_for_its_turn_reads_nothing_and_is_not_overdue(
    cluster, worker, turns, start, until
):
    async with turns:
        start(worker.run(on_empty=lambda: None))
        await until(lambda: worker.last_pass == float("inf"))
        assert cluster.lists == []
    await until(lambda: cluster.written("Deployment"))


def test_namespaces_that_start_together_have_their_passes_spread_over_the_resync():
    beats = [next_beat(f"team-{number}", 60, now=1000) for number in range(600)]

    assert all(1000 < beat <= 1060 for beat in beats)
    assert max(sum(second <= beat < second + 1 for beat in beats) for second in range(1000, 1060)) < 30


def new_reconciler(cluster):
    """As after a restart of the operator."""
    return Reconciler(cluster, Inventory(cluster, "travel"), None, CONFIG)


async def test_no_default_follows_an_admins_toolbox_even_when_it_is_deleted_while_no_operator_runs(cluster):
    for manifest in (toolbox(screening=[{"maskColumns": ["ssn"]}]), database(), constant_tool("one", 1)):
        cluster.store(manifest)
    await new_reconciler(cluster).reconcile()
    del cluster.objects["Toolbox/default"]

    why = (await new_reconciler(cluster).reconcile()).rendered.unserved["Tool/one"]
    assert why.reason == "NotSelected"
    assert f"delete the ConfigMap {NO_DEFAULT_NAME}" in why.message

    del cluster.objects[f"ConfigMap/{NO_DEFAULT_NAME}"]
    assert (await new_reconciler(cluster).reconcile()).rendered.unserved["Tool/one"].reason == "Pending"


async def test_a_refusal_to_record_an_admins_toolbox_holds_nothing_back_and_is_tried_again(cluster):
    cluster.store(toolbox())
    cluster.faults = [ApiError(403, "exceeded quota")]
    reconciler = new_reconciler(cluster)

    await reconciler.reconcile()
    assert cluster.written("Deployment")
    reconciler._inventory.forget(cluster.objects.pop("Toolbox/default"))
    await reconciler.reconcile()

    assert f"ConfigMap/{NO_DEFAULT_NAME}" in cluster.objects


@pytest.mark.parametrize(("before", "handed_over"), [(5, 5), (0, 2)])
async def test_turning_autoscaling_on_stops_no_pod(cluster, before, handed_over):
    cluster.store(toolbox(replicas=before))
    await new_reconciler(cluster).reconcile()
    cluster.store(toolbox(autoscaling={"minReplicas": 2, "maxReplicas": 6}))
    await new_reconciler(cluster).reconcile()

    assert [(each["manager"], each["spec"].get("replicas")) for each in cluster.written("Deployment")] == [
        ("toolbox-operator", before),
        ("toolbox-operator-handover", handed_over),
        ("toolbox-operator", None),
    ]


async def test_a_toolbox_stays_closed_when_its_policy_and_it_are_deleted_while_no_operator_runs(cluster):
    for manifest in (toolbox(), custom("AccessPolicy", "p", rules=[{"effect": "deny"}])):
        cluster.store(manifest)
    await new_reconciler(cluster).reconcile()
    del cluster.objects["AccessPolicy/p"], cluster.objects["Toolbox/default"]
    cluster.store(toolbox("again"))

    [again] = (await new_reconciler(cluster).reconcile()).rendered.toolboxes

    assert (again.details["access"], again.problem.reason) == ("Policy", "NobodyAllowed")
