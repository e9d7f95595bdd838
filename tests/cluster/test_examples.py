"""The examples, the manual's manifests and the demo work as they are written."""

import pytest
import yaml

from tests.support.cluster import Namespace, kubectl, run
from tests.support.cluster_manifests import EXAMPLES, OVERLAYS, PAGES, is_ours, manifests_in, name_of
from tests.support.waiting import eventually


def unplaced(objects):
    """As text, without the namespaces that they name."""
    kept = [each for each in objects if each["kind"] != "Namespace"]
    return yaml.safe_dump_all(each | {"metadata": each["metadata"] | {"namespace": None}} for each in kept)


def assert_no_drift(namespace, objects):
    text = unplaced(objects)
    namespace.kubectl("apply", "--server-side", "--filename=-", stdin=text)
    for each in objects:
        if is_ours(each):
            reference = f"{each['kind']}/{each['metadata']['name']}"
            namespace.kubectl(
                "wait", reference, "--for=jsonpath={.status.observedGeneration}=1", "--timeout=60s"
            )
    # kubectl reads each object twice, and shows a status that moved in between. Real drift would stay.
    eventually(lambda: namespace.kubectl("diff", "--server-side", "--filename=-", stdin=text) == "", 60, 1)


@pytest.mark.parametrize("path", EXAMPLES, ids=name_of)
def test_an_example_shows_no_drift_once_the_operator_has_seen_it(namespace, path):
    assert_no_drift(namespace, manifests_in(path))


@pytest.mark.parametrize("overlay", OVERLAYS, ids=name_of)
def test_an_overlay_shows_no_drift_once_the_operator_has_seen_it(namespace, overlay):
    assert_no_drift(namespace, list(yaml.safe_load_all(kubectl("kustomize", overlay))))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_api_server_accepts_a_pages_manifests(page):
    flags = ["--server-side", "--dry-run=server", "--validate=strict", "--filename=-"]
    assert Namespace("default").kubectl("apply", *flags, stdin=unplaced(manifests_in(page)))


def test_the_demo_prints_the_answer_before_and_after_its_edit():
    was_there = Namespace("default").get("namespace/travel")
    try:
        before, after = run("scripts/demo").split("Editing the Tool")
    finally:
        if not was_there:
            kubectl("delete", "namespace", "travel", "--wait=false", "--ignore-not-found")
    assert '{"name":"Harbour Lights","city":"Lisbon"}' in before
    assert '"price":74' in after
