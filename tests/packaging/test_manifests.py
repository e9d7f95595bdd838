"""Every manifest in the manual and the examples passes the operator's own rules."""

import re
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from tests.support.cluster_manifests import EXAMPLES, OVERLAYS, PAGES, is_ours, manifests_in, name_of
from tests.support.programs import program
from toolbox_operator.cli import main


def validate(text):
    return CliRunner().invoke(main, ["validate", "-f", "-"], input=text)


@pytest.mark.parametrize(
    "example", [path for path in EXAMPLES if any(map(is_ours, manifests_in(path)))], ids=name_of
)
def test_an_example_is_valid(example):
    result = validate(example.read_text())
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("overlay", OVERLAYS, ids=name_of)
def test_an_overlay_is_valid(overlay):
    result = validate(subprocess.check_output([program("kubectl"), "kustomize", overlay], text=True))
    assert result.exit_code == 0, result.output


# The guide to plugins validates its own manifest, once it has installed the plugin.
@pytest.mark.parametrize("page", [each for each in PAGES if each.name != "plugins.md"], ids=name_of)
def test_a_pages_manifests_are_valid_but_for_objects_that_it_does_not_show(page):
    for manifest in filter(is_ours, manifests_in(page)):
        output = validate(yaml.safe_dump(manifest)).output
        assert "objects: 1," in output
        assert not re.findall(r"^error: (?!.* does not exist; ).*", output, re.MULTILINE)
