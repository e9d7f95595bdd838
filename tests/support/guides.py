"""Follows a guide as its reader would.

- A block that is introduced with "Save ... as `name`:" is written to that file.
- A `sh` block is run. It must succeed, unless the words after it say "exits with 1", or another status.
- A `sh` block that is introduced with "leave it running:" is a server on port 5000, until the guide ends.
- A `text` block must be in the output of the command before it, apart from white space. `...` skips text.
"""

import os
import re
import subprocess
from contextlib import ExitStack

from tests.support.ports import free_port, is_listening
from tests.support.programs import ROOT
from tests.support.server import BIN
from tests.support.waiting import eventually

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def page(name):
    return (ROOT / f"docs/guides/{name}.md").read_text()


def blocks(text, language):
    return [block for kind, block in FENCE.findall(text) if kind == language]


def follow(text, folder):
    """Returns the output of each command."""
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(ROOT / "examples")
    port = free_port()
    text = text.replace("127.0.0.1:5000", f"127.0.0.1:{port}").replace("--port 5000", f"--port {port}")
    parts = FENCE.split(text)
    prose = [" ".join(part.split()) for part in parts[::3]]
    outputs = []
    with ExitStack() as servers:
        for before, language, block, after in zip(prose, parts[1::3], parts[2::3], prose[1:], strict=False):
            if saved := re.search(r"[Ss]ave [^.]*as `([^`]+)`:$", before):
                (folder / saved[1]).write_text(block)
            elif language == "sh" and before.endswith("leave it running:"):
                server = servers.enter_context(_start(f"exec {block}", folder))
                servers.callback(server.terminate)
                eventually(lambda: is_listening("127.0.0.1", port), 60)
            elif language == "sh":
                status = re.search(r"exits with (\d)", after)
                outputs.append(run(block, folder, int(status[1]) if status else 0))
            elif language == "text":
                pieces = re.sub(r"\s", "", block).split("...")
                shown = re.search(".*".join(map(re.escape, pieces)), re.sub(r"\s", "", outputs[-1]))
                assert shown, f"The guide shows:\n{block}\nThe command printed:\n{outputs[-1]}"
    assert outputs, "the guide has no command"
    return outputs


def run(script, folder, status=0):
    with _start(script, folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as shell:
        output, _ = shell.communicate()
    assert shell.returncode == status, f"{script}\n{output}"
    return output


def _start(script, folder, **streams):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **streams)
