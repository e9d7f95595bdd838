"""Upgrading, limiting and removing the operator, while its servers answer steady traffic."""

import shutil

import pytest

from tests.support import cluster_operator as operator
from tests.support import guides
from tests.support.cluster import CHART, PATIENCE, CommandFailed, kubectl, new_namespace, run
from tests.support.cluster_faults import query_outlasting
from tests.support.cluster_objects import constant_tool
from tests.support.cluster_serving import start_serving, wait_served
from tests.support.programs import ROOT
from tests.support.waiting import eventually

OPERATOR_ACCOUNT = f"system:serviceaccount:{operator.SYSTEM.name}:{operator.RELEASE}"


@pytest.fixture(scope="module")
def values():
    with operator.restored_afterwards() as installed:
        yield installed | {"replicas": 1}


@pytest.fixture(scope="module")
def shared(values, shared_database):
    with new_namespace() as namespace:
        yield start_serving(namespace, shared_database)


def may(account, verb, resource, namespace):
    try:
        return kubectl("auth", "can-i", verb, resource, "--as", account, "--namespace", namespace) == "yes\n"
    except CommandFailed as refusal:
        assert "\nno" in str(refusal)
        return False


def test_an_upgrade_updates_the_crds_and_rolls_the_servers(busy, shared_database, values, tmp_path):
    image = f"{values['image']['repository']}:next"
    run("scripts/image", image)
    run("scripts/cluster", "load", image)
    chart = shutil.copytree(CHART, tmp_path / "chart")
    crd = chart / "templates/crds/tools.yaml"
    crd.write_text(crd.read_text().replace("name: Ready", "name: Next"))

    with query_outlasting(busy.pods()[0], busy, shared_database):
        operator.install(values, "--set=image.tag=next", chart=chart)
    busy.wait_rollout("toolbox-default")

    assert [pod["spec"]["containers"][0]["image"] for pod in busy.pods()] == [image]
    assert "NEXT" in busy.kubectl("get", "tools")


def test_uninstalling_leaves_servers_and_objects_and_plain_manifests_take_over(busy, values):
    containers = busy.containers()
    operator.release("uninstall", operator.RELEASE)
    eventually(lambda: not operator.SYSTEM.list("pods"), timeout=PATIENCE, interval=0.5)
    busy.apply(constant_tool("unattended", 1))
    assert busy.get("source/db")
    assert busy.containers() == containers

    manifests = run("cat", "deploy/operator.yaml").replace(":dev", ":next").replace("IfNotPresent", "Never")
    kubectl("apply", "--server-side", "--filename=-", stdin=manifests)
    try:
        wait_served(busy, "unattended", 1)
        assert busy.containers() == containers
    finally:
        kubectl(
            "delete", "--selector=app.kubernetes.io/name=toolbox-operator", "--filename=-", stdin=manifests
        )


def test_the_guide_installs_the_operator_afresh_and_a_tool_is_served(values, tmp_path):
    kubectl("delete", "namespace", "first-team", "--ignore-not-found")
    operator.release("uninstall", operator.RELEASE, "--ignore-not-found")
    ours = {
        "registry.example.com/toolbox-operator": values["image"]["repository"],
        "0.2.0": "next",
        "make image": f"make -C {ROOT} image",
        "docker push": f"{ROOT}/scripts/cluster load",
        "charts/toolbox-operator": CHART,
    }
    guides.follow(guides.replaced(guides.page("install"), ours), tmp_path)


def test_with_only_roles_it_serves_the_listed_namespaces_and_no_other(busy, values, namespace):
    operator.install(values | {"watchNamespaces": [busy.name]}, "--set=image.tag=next")
    assert not operator.SYSTEM.list(
        "clusterroles,clusterrolebindings", "-l", "app.kubernetes.io/name=toolbox-operator"
    )
    assert may(OPERATOR_ACCOUNT, "list", "secrets", busy.name)
    assert not may(OPERATOR_ACCOUNT, "list", "secrets", namespace.name)
    assert not may(OPERATOR_ACCOUNT, "patch", "tools", busy.name)

    namespace.apply(constant_tool("ignored", 1))
    busy.apply(constant_tool("watched", 1))
    busy.wait_ready("tool/watched")
    assert not namespace.conditions("tool/ignored")
    assert "forbidden" not in operator.SYSTEM.logs(operator.RELEASE).lower()
