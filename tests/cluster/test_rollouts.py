"""Server pods come and go, under steady traffic. No call fails, and a running query finishes."""

from tests.support.cluster import PATIENCE
from tests.support.cluster_faults import query_outlasting
from tests.support.cluster_objects import constant_tool, toolbox
from tests.support.cluster_serving import wait_served
from tests.support.cluster_traffic import tool_names
from tests.support.waiting import eventually


def scale(namespace, replicas):
    """Through the subresource that an autoscaler uses."""
    namespace.kubectl("scale", "toolbox/default", f"--replicas={replicas}")
    ready = f"--for=jsonpath={{.status.readyReplicas}}={replicas}"
    namespace.kubectl("wait", "toolbox/default", ready, f"--timeout={PATIENCE}s")


def test_a_rolling_restart_fails_no_call_and_is_not_undone(busy, shared_database):
    (old,) = busy.pods()
    with query_outlasting(old, busy, shared_database):
        busy.kubectl("rollout", "restart", "deployment/toolbox-default")
    busy.wait_rollout("toolbox-default")
    restarted = busy.containers()

    busy.apply(constant_tool("after-restart", 1))
    wait_served(busy, "after-restart", 1)
    template = busy.get("deployment/toolbox-default")["spec"]["template"]
    assert "kubectl.kubernetes.io/restartedAt" in template["metadata"]["annotations"]
    assert busy.containers() == restarted


def test_scaling_up_and_down_fails_no_call(busy, shared_database):
    scale(busy, 2)
    eventually(lambda: busy.get("poddisruptionbudget/toolbox-default"), interval=0.3)

    leaving = busy.pods()[0]
    first_to_go = "controller.kubernetes.io/pod-deletion-cost=-1"
    busy.kubectl("annotate", "pod", leaving["metadata"]["name"], first_to_go)
    with query_outlasting(leaving, busy, shared_database):
        scale(busy, 1)
    eventually(lambda: not busy.get("poddisruptionbudget/toolbox-default"), interval=0.3)


def test_a_second_toolbox_serves_what_it_selects_beside_a_sidecar(busy):
    image = busy.pods()[0]["spec"]["containers"][0]
    sidecar = {key: image[key] for key in ("image", "imagePullPolicy", "securityContext")}
    sidecar |= {"name": "sidecar", "command": ["sleep", "infinity"]}
    chosen = constant_tool("chosen", 1)
    chosen["metadata"]["labels"] = {"team": "finance"}
    pod_template = {"spec": {"containers": [sidecar], "terminationGracePeriodSeconds": 1}}
    busy.apply(
        chosen, toolbox("finance", selector={"matchLabels": {"team": "finance"}}, podTemplate=pod_template)
    )
    busy.wait_ready("toolbox/finance", "tool/chosen")

    (pod,) = busy.pods("toolbox-finance")
    assert {container["name"] for container in pod["spec"]["containers"]} == {"server", "sidecar"}
    assert tool_names(busy.url("finance")) == {"chosen"}

    busy.delete("toolbox/finance")
    eventually(lambda: not busy.get("deployment/toolbox-finance"), timeout=PATIENCE, interval=0.3)
