"""The examples, the demo and the tutorial work as they are written."""

import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.cluster import Namespace, kubectl, run
from tests.support.programs import ROOT

EXAMPLES = ROOT / "examples"
# Flux's and Argo CD's own kinds are not installed here, and the base is tested through its overlays.
GITOPS = EXAMPLES / "gitops"


def manifest_files():
    for path in sorted(EXAMPLES.rglob("*.yaml")):
        if GITOPS not in path.parents and re.search(r"^apiVersion:", path.read_text(), re.MULTILINE):
            yield path


def relative(path):
    return str(path.relative_to(EXAMPLES))


def assert_no_drift(namespace, text):
    objects = [each for each in yaml.safe_load_all(text) if each and each["kind"] != "Namespace"]
    for each in objects:
        each["metadata"].pop("namespace", None)
    text = yaml.safe_dump_all(objects)
    namespace.kubectl("apply", "--server-side", "--filename=-", stdin=text)
    for each in objects:
        if each["apiVersion"].startswith("toolbox-operator.dev/"):
            reference = f"{each['kind']}/{each['metadata']['name']}"
            namespace.kubectl(
                "wait", reference, "--for=jsonpath={.status.observedGeneration}=1", "--timeout=60s"
            )
            assert "Stalled" not in namespace.conditions(reference)
    assert namespace.kubectl("diff", "--server-side", "--filename=-", stdin=text) == ""


@pytest.mark.parametrize("path", list(manifest_files()), ids=relative)
def test_an_example_shows_no_drift_once_the_operator_has_seen_it(namespace, path):
    assert_no_drift(namespace, path.read_text())


@pytest.mark.parametrize("overlay", sorted(GITOPS.glob("overlays/*")), ids=relative)
def test_an_overlay_shows_no_drift_once_the_operator_has_seen_it(namespace, overlay):
    assert_no_drift(namespace, kubectl("kustomize", overlay))


def test_the_demo_prints_the_answer_before_and_after_its_edit():
    was_there = Namespace("default").get("namespace/travel")
    try:
        before, after = run("scripts/demo").split("Editing the Tool")
    finally:
        if not was_there:
            kubectl("delete", "namespace", "travel", "--wait=false", "--ignore-not-found")
    assert '{"name":"Harbour Lights","city":"Lisbon"}' in before
    assert '"price":74' in after


def test_the_tutorials_commands_print_what_it_shows(monkeypatch):
    """A `sh` block is run, and a `text` block must be in the output of the one before it."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^```(sh|text)\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL)
    kubectl("delete", "namespace", "tutorial", "--ignore-not-found")
    output = ""
    for language, block in blocks:
        if language == "sh":
            output = run("bash", "-euo", "pipefail", "-c", block)
        else:
            assert re.sub(r"\s", "", block) in re.sub(r"\s", "", output), output
    assert {language for language, _ in blocks} == {"sh", "text"}
