"""Follows a guide as its reader would.

- A block that is introduced with "Save ... as `name`:" is written to that file.
- A `sh` block is run. It must succeed, unless the words after it say "exits with 1", or another status.
- A `sh` block that is introduced with "leave it running:" is a server on port 5000, until the guide ends.
- A `sh` block that is introduced with "after a moment:" is repeated until it succeeds.
- A `text` block must be in the output of the command before it, apart from white space. `...` skips text.
- A `console` block is not run, and the reader answers `yes` to any question.
"""

import os
import re
import subprocess
from contextlib import ExitStack, suppress

from tests.support.ports import free_port, is_listening
from tests.support.programs import ROOT
from tests.support.server import BIN
from tests.support.waiting import eventually

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOCAL_PORT = re.compile(r"(?<=127\.0\.0\.1:)5000|(?<=--port )5000|5000(?=:5000)")


def page(name, until=None):
    """The whole guide, or what comes before the heading `until`."""
    text = (ROOT / f"docs/guides/{name}.md").read_text()
    return text[: text.index(f"## {until}\n")] if until else text


def blocks(text, language):
    return [block for kind, block in FENCE.findall(text) if kind == language]


def replaced(text, ours):
    """With the tests' addresses and names in place of a page's made-up ones."""
    for theirs in ours:
        assert theirs in text, theirs
    return re.sub("|".join(map(re.escape, ours)), lambda found: str(ours[found[0]]), text)


def edit_example(name, folder, ours):
    """Does what a guide means by "Open examples/name, and put your ... in it"."""
    (folder / "examples").mkdir()
    (folder / "examples" / name).write_text(replaced((ROOT / "examples" / name).read_text(), ours))


def follow(text, folder, by_hand=None):
    """Returns the output of each command.

    `by_hand` has a function for each heading under which the reader must act. It gets the server's URL.
    """
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(ROOT / "examples")
    port = free_port()
    parts = FENCE.split(LOCAL_PORT.sub(str(port), text))
    prose = [" ".join(part.split()) for part in parts[::3]]
    outputs, left = [], dict(by_hand or {})
    with ExitStack() as servers:
        for before, language, block, after in zip(prose, parts[1::3], parts[2::3], prose[1:], strict=False):
            for heading in [each for each in left if f"## {each}" in before]:
                left.pop(heading)(f"http://127.0.0.1:{port}")
            if saved := re.search(r"[Ss]ave [^.]*as `([^`]+)`:$", before):
                (folder / saved[1]).write_text(block)
            elif language == "sh" and before.endswith("leave it running:"):
                server = servers.enter_context(_start(f"exec {block}", folder))
                servers.callback(server.terminate)
                eventually(lambda: is_listening("127.0.0.1", port), 60)
            elif language == "sh" and before.endswith("after a moment:"):
                outputs.append(eventually(lambda block=block: _attempt(block, folder), 60))
            elif language == "sh":
                status = re.search(r"exits with (\d)", after)
                outputs.append(run(block, folder, int(status[1]) if status else 0))
            elif language == "text":
                pieces = re.sub(r"\s", "", block).split("...")
                shown = re.search(".*".join(map(re.escape, pieces)), re.sub(r"\s", "", outputs[-1]))
                assert shown, f"The guide shows:\n{block}\nThe command printed:\n{outputs[-1]}"
    assert outputs, "the guide has no command"
    assert not left, f"the guide has no heading {list(left)}"
    return outputs


def run(script, folder, status=0):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with _start(script, folder, **streams) as shell:
        output, _ = shell.communicate("yes\n")
    assert shell.returncode == status, f"{script}\n{output}"
    return output


def _attempt(script, folder):
    with suppress(AssertionError):
        return run(script, folder)


def _start(script, folder, **streams):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **streams)
