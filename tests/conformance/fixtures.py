"""Serves the conformance suite's fixtures: `python -m tests.conformance.fixtures PORT`."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CONFIG = HERE / "tools.yaml"


def install_plugin(folder: Path) -> dict[str, str]:
    """Lay the plugin out as pip would, and return the environment in which a server finds it."""
    metadata = folder / "scripted_plugin-0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: scripted-plugin\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[toolbox_mcp.plugins]\nscripted = scripted_plugin:PLUGIN\n")
    shutil.copy(HERE / "scripted_plugin.py", folder)
    return {"PYTHONPATH": str(folder)}


def main(port: str) -> None:
    # A copy, because two of the tools add to the configuration.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(CONFIG, folder)
        environment = os.environ | install_plugin(Path(folder, "plugin"))
        command = [Path(sys.executable).with_name("toolbox-mcp"), "--config-folder", folder, "--port", port]
        server = subprocess.Popen(command, env=environment)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.terminate())
        sys.exit(server.wait())


if __name__ == "__main__":
    main(sys.argv[1])
