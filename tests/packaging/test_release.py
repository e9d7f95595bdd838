"""The workflows are linted, since they cannot run here, and the step that builds a release's files is run."""

import json
import subprocess
import zipfile

import pytest
import yaml

from tests.support.programs import ROOT, program
from toolbox_mcp import __version__

VERSION = __version__
IMAGE = "registry.example.com/team/toolbox-operator"


def run(*command, cwd=ROOT):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_actionlint_accepts_every_workflow():
    workflows = sorted(ROOT.glob(".github/workflows/*.yaml"))
    done = run(program("actionlint"), "-shellcheck", program("shellcheck"), *workflows)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "release.yaml" in [each.name for each in workflows]


def test_a_release_holds_the_wheel_and_a_chart_and_manifests_that_name_its_image(tmp_path):
    done = run("scripts/release", f"v{VERSION}", IMAGE, tmp_path)
    assert done.returncode == 0, done.stderr
    stem = tmp_path / f"toolbox-operator-{VERSION}"

    (wheel,) = tmp_path.glob("*.whl")
    assert "toolbox_mcp/plugin/__init__.py" in zipfile.ZipFile(wheel).namelist()
    chart = run(program("helm"), "template", f"{stem}.tgz").stdout
    for text in (chart, (tmp_path / f"{stem.name}.yaml").read_text()):
        kinds = [each["kind"] for each in yaml.load_all(text, yaml.CSafeLoader) if each]
        assert kinds.count("CustomResourceDefinition") == len(list(ROOT.glob("crds/*.yaml")))
        assert text.count(f"{IMAGE}:{VERSION}") == 2
    bill = json.loads((tmp_path / f"{stem.name}.cdx.json").read_text())
    pins = [line for line in (ROOT / "requirements/standard.txt").read_text().splitlines() if "==" in line]
    assert {f"{each['name']}=={each['version']}" for each in bill["components"]} == {
        line.split()[0] for line in pins
    }
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path).stdout.count(": OK") == 4


@pytest.mark.parametrize(
    ("tag", "image", "said"), [("v99.0.0", IMAGE, "the tag is v99.0.0"), (f"v{VERSION}", "", "no repository")]
)
def test_a_wrong_tag_or_a_missing_image_builds_nothing(tmp_path, tag, image, said):
    done = run("scripts/release", tag, image, tmp_path)
    assert done.returncode == 1
    assert said in done.stderr
    assert list(tmp_path.iterdir()) == []
