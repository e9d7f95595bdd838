"""The Kubernetes manifests that the manual and the examples show."""

import re

import yaml

from tests.support.programs import ROOT

# A YAML block, or the here-document of a shell block.
SHOWN = re.compile(r"^```yaml\n(.*?)^```|<<'END'\n(.*?)^END$", re.MULTILINE | re.DOTALL)


def manifests_in(path):
    text = path.read_text()
    blocks = ["".join(groups) for groups in SHOWN.findall(text)] if path.suffix == ".md" else [text]
    complete = [block for block in blocks if re.search(r"^apiVersion:", block, re.MULTILINE)]
    return [each for block in complete for each in yaml.safe_load_all(block) if each and "apiVersion" in each]


def is_ours(manifest):
    return manifest["apiVersion"].startswith("toolbox-operator.dev/")


def name_of(path):
    return str(path.relative_to(ROOT))


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if manifests_in(page)]
OVERLAYS = sorted(ROOT.glob("examples/gitops/overlays/*"))
# The GitOps base is tested through its overlays, and Flux's and Argo CD's own kinds are not installed.
EXAMPLES = [
    path
    for path in sorted(ROOT.glob("examples/**/*.yaml"))
    if "gitops" not in name_of(path) and manifests_in(path)
]
