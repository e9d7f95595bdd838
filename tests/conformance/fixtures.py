"""Serves the conformance suite's fixtures: `python -m tests.conformance.fixtures PORT`."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.plugins import install_plugin

HERE = Path(__file__).parent
CONFIG = HERE / "tools.yaml"


def install_scripted_plugin(folder: Path) -> dict[str, str]:
    return install_plugin(folder, "scripted_plugin", (HERE / "scripted_plugin.py").read_text())


def main(port: str) -> None:
    # A copy, because two of the tools add to the configuration.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(CONFIG, folder)
        environment = os.environ | install_scripted_plugin(Path(folder, "plugin"))
        command = [Path(sys.executable).with_name("toolbox-mcp"), "--config-folder", folder, "--port", port]
        server = subprocess.Popen(command, env=environment)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.terminate())
        sys.exit(server.wait())


if __name__ == "__main__":
    main(sys.argv[1])
