"""Both commands work when the project is installed away from its checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.programs import ROOT

TOOLS = """
kind: source
name: memory
type: sqlite
database: ":memory:"
---
kind: tool
name: answer
type: sqlite-sql
source: memory
description: Multiplies.
statement: SELECT 6 * 7 AS answer
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd):
    return run(sys.executable, "-m", "uv", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the work tree would hold, as a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", ".", cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run("git", *author, "commit", "--quiet", "--message", "Snapshot", cwd=folder)
    return folder


def wheel(repository):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=repository)
    (built,) = repository.glob("dist/*.whl")
    return built


def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_both_commands_work_in_a_new_environment(repository, tmp_path, package):
    uv("venv", "--python", sys.executable, "venv", cwd=tmp_path)
    pins = ROOT / "requirements/standard.txt"
    uv("pip", "install", "--python", "venv", "--constraint", pins, package(repository), cwd=tmp_path)
    (tmp_path / "tools.yaml").write_text(TOOLS)

    answer = run("venv/bin/toolbox-mcp", "invoke", "answer", "--config", "tools.yaml", cwd=tmp_path)
    rendered = run("venv/bin/toolbox-operator", "render", "-f", ROOT / "examples/toolset.yaml", cwd=tmp_path)

    assert json.loads(answer) == [{"answer": 42}]
    assert "kind: Deployment" in rendered
    assert "search_hotels" in rendered
