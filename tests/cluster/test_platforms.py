"""What other clusters do differently: IPv6, assigned user ids, autoscalers, gateways, a slow API server.

The installed operator is stopped, and each test runs one of its own.
"""

import json
from contextlib import contextmanager

import httpx
import pytest
import yaml

from tests.support import cluster_operator as operator
from tests.support.cluster import kubectl
from tests.support.cluster_meters import process
from tests.support.cluster_objects import constant_tool, custom, toolbox
from tests.support.cluster_operator import RELEASE, SYSTEM
from tests.support.cluster_proxy import SlowApi, operator_behind
from tests.support.cluster_traffic import rows
from tests.support.programs import ROOT
from tests.support.waiting import eventually

USER = 1000680000
# As OpenShift's admission fills them in.
ASSIGNED_IDS = {"runAsUser": USER, "runAsGroup": 0, "fsGroup": USER}
MEMORY = custom("Source", "db", type="sqlite", database=":memory:", readOnly=True)
TOOL = constant_tool("one", 1, type="sqlite-sql")


@pytest.fixture(scope="module", autouse=True)
def _no_installed_operator():
    with operator.stopped():
        yield


@contextmanager
def operator_as_on_openshift():
    pod = SYSTEM.get(f"deployment/{RELEASE}")["spec"]["template"]
    pod["metadata"]["name"] = "arbitrary-user"
    pod["spec"]["securityContext"] |= ASSIGNED_IDS
    pod["spec"]["containers"][0]["args"].append("--no-fixed-user")
    SYSTEM.apply({"apiVersion": "v1", "kind": "Pod", **pod})
    try:
        yield
    finally:
        SYSTEM.delete("pod/arbitrary-user")


def ipv6_host(pod):
    return next(f"[{each['ip']}]" for each in pod["status"]["podIPs"] if ":" in each["ip"])


def production_autoscaling():
    objects = yaml.safe_load_all(kubectl("kustomize", ROOT / "examples/gitops/overlays/production"))
    return next(each["spec"]["autoscaling"] for each in objects if each["kind"] == "Toolbox")


def test_a_masked_toolbox_autoscales_on_ipv6_under_any_user_and_no_default_replaces_it(namespace):
    masked = toolbox(
        autoscaling=production_autoscaling(),
        screening=[{"maskColumns": ["value"]}],
        podTemplate={"spec": {"securityContext": ASSIGNED_IDS}},
    )
    with operator_as_on_openshift():
        namespace.apply(masked, MEMORY, TOOL)
        namespace.wait_ready("toolbox/default", "tool/one")

        servers, leader = namespace.pods(), operator.leader()
        assert len(servers) == namespace.get("hpa/toolbox-default")["status"]["desiredReplicas"] == 2
        assert namespace.get("pdb/toolbox-default")
        for pod in servers:
            assert rows(f"http://{ipv6_host(pod)}:5000/mcp", "one") == [{"value": "[masked]"}]
        for pod in (leader, *servers):
            assert httpx.get(f"http://{ipv6_host(pod)}:9090/readyz", trust_env=False).status_code == 200
            assert process(pod).uids().effective == USER

        namespace.delete("toolbox/default")
        namespace.wait_unready("tool/one", saying="gets no default one")
        assert namespace.get("configmap/toolbox-operator.no-default")
        eventually(lambda: not namespace.list("toolboxes,services"), interval=0.5)
        namespace.delete("tool/one", "source/db")


def test_the_operator_leads_and_converges_through_a_slow_api_server_that_throttles(namespace, tmp_path):
    namespace.apply(toolbox(networkPolicy={"enabled": False}), MEMORY, TOOL)
    with SlowApi(seconds=1.5) as api, operator_behind(api, tmp_path) as log:
        namespace.wait_ready("toolbox/default", "tool/one", timeout=180)
        said = log.read_text()

    assert rows(namespace.url(), "one") == [{"value": 1}]
    assert api.throttled["Deployment"] and api.throttled["other"]
    assert said.count('"leading"') == 1
    assert "lost the Lease" not in said and "ApplyFailed" not in said and "the pass failed" not in said


@pytest.fixture
def operator_with_routes():
    """A bare HTTPRoute kind, installed before the operator starts, as the Gateway API usually is."""
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    name = "httproutes.gateway.networking.k8s.io"
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {
            "group": "gateway.networking.k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "HTTPRoute", "plural": "httproutes"},
            "versions": [version],
        },
    }
    kubectl("create", "--filename=-", stdin=json.dumps(crd))
    try:
        kubectl("wait", "--for=condition=Established", f"crd/{name}")
        operator.scale(1)
        yield
    finally:
        operator.scale(0)
        kubectl("delete", f"crd/{name}")


def test_a_toolbox_is_ready_only_once_its_gateway_accepts_the_route(operator_with_routes, namespace):
    def answer_as_the_gateway(status, reason):
        accepted = {"type": "Accepted", "status": status, "reason": reason, "message": "Its words"}
        change = {"status": {"parents": [{"parentRef": {"name": "edge"}, "conditions": [accepted]}]}}
        flags = ("--subresource=status", "--type=merge", "--patch", json.dumps(change))
        namespace.kubectl("patch", "httproute/toolbox-default", *flags)

    route = {"host": "mcp.test", "parentRefs": [{"name": "edge"}]}
    namespace.apply(toolbox(httpRoute=route, allowUnauthenticated=True, access="Open"), MEMORY, TOOL)
    namespace.wait_unready("toolbox/default", "has not accepted the HTTPRoute")
    answer_as_the_gateway("False", "UnsupportedValue")
    refused = namespace.wait_unready("toolbox/default", "set httpRoute.timeouts: false")
    assert refused["reason"] == "RouteRefused"
    namespace.wait_ready("tool/one")
    answer_as_the_gateway("True", "Accepted")
    namespace.wait_ready("toolbox/default")
