"""Running `toolbox-operator import`, and files to run it on."""

import re
from pathlib import Path

import yaml

from tests.support.server import run_command

HERE = Path(__file__).parent
PREVIEW = ("toolbox-operator", "preview")
AWKWARD = HERE / "awkward_tools.yaml"


def public_files():
    """Shapes of other people's files, which are beside the checkout when they are anywhere."""
    return sorted((HERE.parents[2] / "shared/cases/files").glob("*.yaml"))


def variables_of(path):
    """A value for each variable that has no default."""
    return {
        name: "5432" if "PORT" in name else "canary" for name in re.findall(r"\$\{(\w+)\}", path.read_text())
    }


class Imported:
    def __init__(self, *arguments, env=None):
        done = run_command("toolbox-operator", "import", *arguments, env=env)
        assert done.returncode == 0, done.stderr
        self.text, self.warnings = done.stdout, done.stderr
        manifests = yaml.load_all(self.text, yaml.CSafeLoader)
        self.objects = {f"{each['kind']}/{each['metadata']['name']}": each for each in manifests}

    def spec(self, reference):
        return self.objects[reference]["spec"]

    def preview(self, serve, folder, **settings):
        (folder / "imported.yaml").write_text(self.text)
        return serve(None, "-f", folder / "imported.yaml", command=PREVIEW, **settings)
