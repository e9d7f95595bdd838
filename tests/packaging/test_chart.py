"""What the chart renders, and that the files made from it are current."""

import json
import subprocess
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from tests.support.programs import ROOT, program
from toolbox_mcp import __version__
from toolbox_operator.api.kinds import WATCHED_KINDS

CHART = ROOT / "charts/toolbox-operator"


def helm_template(values, *flags):
    command = [program("helm"), "template", "release", CHART, "--namespace=system", "--values=-", *flags]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def rendered(**values):
    done = helm_template(values)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.load_all(done.stdout, yaml.CSafeLoader) if each]


def of_kind(objects, kind):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def operator_flags(**values):
    deployment = of_kind(rendered(**values), "Deployment")["release"]
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    return dict(argument.partition("=")[::2] for argument in arguments)


def granted(role, verb):
    return {resource for rule in role["rules"] if verb in rule["verbs"] for resource in rule["resources"]}


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


def test_the_plain_manifests_are_current():
    fresh = subprocess.run([ROOT / "scripts/manifests"], capture_output=True, text=True, check=True).stdout
    assert (ROOT / "deploy/operator.yaml").read_text() == fresh, "run `make manifests`"


def test_the_images_pins_satisfy_the_projects_dependencies():
    lines = (ROOT / "requirements/standard.txt").read_text().splitlines()
    pins = dict(line.split()[0].split("==") for line in lines if not line.startswith("#"))
    for text in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        wanted = Requirement(text)
        assert wanted.specifier.contains(pins.get(wanted.name, "0"), prereleases=True), (
            "run `make requirements`"
        )


def test_every_crd_is_part_of_the_release_and_outlives_it():
    crds = of_kind(rendered(), "CustomResourceDefinition")
    assert len(crds) == len(list((ROOT / "crds").glob("*.yaml"))) > 0
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in crds.values()} == {"keep"}


def test_a_namespaced_install_without_crds_has_nothing_cluster_wide():
    objects = rendered(watchNamespaces=["a", "123"], crds={"install": False})
    assert {each["metadata"].get("namespace") for each in objects} == {"a", "123", "system"}


def test_the_operator_can_change_no_users_spec():
    role = of_kind(rendered(), "ClusterRole")["release"]
    kinds = {
        crd["spec"]["names"]["plural"] for crd in of_kind(rendered(), "CustomResourceDefinition").values()
    }
    assert kinds <= granted(role, "watch")
    assert not kinds & (granted(role, "patch") | granted(role, "update"))
    assert "*" not in json.dumps(role["rules"])


def test_users_roles_reach_only_their_own_kinds():
    roles = of_kind(rendered(), "ClusterRole")
    authors = {"sources", "tools", "toolsets", "prompts", "toolboxresources"}
    admins = authors | {"toolboxes", "authservices", "accesspolicies"}
    assert granted(roles["release-author"], "patch") == authors
    assert granted(roles["release-author"], "get") == authors | {"toolboxes"}
    assert granted(roles["release-admin"], "create") == granted(roles["release-viewer"], "get") == admins
    assert not granted(roles["release-viewer"], "patch")


def test_server_pods_default_to_the_operators_image_and_the_clusters_telemetry():
    telemetry = {"otlp": {"endpoint": "http://collector:4318"}}
    image = {"repository": "example.com/own", "tag": "1.0", "pullPolicy": "Always", "pullSecrets": ["pull"]}
    flags = operator_flags(image=image, telemetry=telemetry, defaultToolbox={"enabled": False})
    defaults = json.loads(flags["--toolbox-defaults"])
    assert flags["--server-image"] == "example.com/own:1.0"
    assert flags["--telemetry-otlp"] == "http://collector:4318"
    assert "--no-default-toolbox" in flags
    assert defaults["telemetry"] == telemetry
    assert (defaults["imagePullPolicy"], defaults["imagePullSecrets"]) == ("Always", [{"name": "pull"}])


def test_user_ids_are_left_to_a_cluster_that_is_openshift_or_said_to_be():
    assert "--no-fixed-user" not in operator_flags()
    assert "--no-fixed-user" in operator_flags(openShift=True)
    detected = helm_template({}, "--api-versions=security.openshift.io/v1").stdout
    assert "--no-fixed-user" in detected
    assert "runAsUser" not in json.dumps(of_kind(rendered(), "Deployment"))


def test_the_operator_may_watch_every_kind_that_it_does():
    assert {kind.plural for kind in WATCHED_KINDS} <= granted(
        of_kind(rendered(), "ClusterRole")["release"], "watch"
    )


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replica": 2}, "replica"),
        ({"image": {"pullPolicy": "Sometimes"}}, "pullPolicy"),
        ({"watchNamespaces": ["Not a name"]}, "watchNamespaces"),
    ],
)
def test_a_mistaken_value_is_refused_by_name(values, named):
    done = helm_template(values)
    assert done.returncode != 0
    assert named in done.stderr
