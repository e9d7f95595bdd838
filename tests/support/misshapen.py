"""Sound configurations in which a few values have been replaced by ones of the wrong shape."""

import contextlib
import copy
import tempfile
from pathlib import Path
from unittest import mock

import yaml
from click.testing import CliRunner
from hypothesis import strategies as st

from tests.support.importing import AWKWARD, variables_of

_EVERY_OTHER_KIND = """
settings: {access: Policy, limits: {maxRows: 5}, rateLimits: [{requests: 1, per: 1s}], telemetry: {}}
accessPolicies: {open: {rules: [{effect: allow, targets: [{sources: [db], toolsets: [all]}]}]}}
embeddingModels: {vectors: {kind: gemini, model: m, apiKey: "${KEY}"}}
sources:
  db: {kind: mysql, host: db, port: 3306, labels: {team: a}, tls: {mode: require}}
  cache: {kind: redis, address: ["cache:6379"]}
tools:
  near: {kind: mysql-sql, source: db, description: Finds., statement: "SELECT ?", labels: {team: a},
    confirm: {message: "Sure?"}, parameters: [{name: q, type: string, description: Q., embeddedBy: vectors}]}
  read: {kind: redis, source: cache, description: Reads., commands: [[GET, a]]}
toolsets: {all: [near, read]}
"""
_FILES = [AWKWARD, *sorted((Path(__file__).parents[1] / "compatibility/configs").glob("[bds]*.yaml"))]
_SAMPLES = [
    list(yaml.load_all(text, yaml.CSafeLoader))
    for text in (_EVERY_OTHER_KIND, *(path.read_text() for path in _FILES))
]
_VARIABLES = {name: value for path in _FILES for name, value in variables_of(path).items()} | {"KEY": "k"}
_WRONG = [None, True, 0, -1.5, "", "a b", "\0", "${UNSET}", "${UNSET:7}", [], [None], [[1]], ["a", {"b": 1}]]
_WRONG += [{}, {"a": None}, {"a": [{}]}, {"name": []}, {"kind": {}}, {"": ""}, {"${UNSET:k}": 1}]


def _places(value):
    """Every list or map inside a value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _spoil(random):
    documents = copy.deepcopy(random.choice(_SAMPLES))
    for _ in range(random.randint(1, 4)):
        holder, key = random.choice(list(_places(documents)))
        holder[key] = copy.deepcopy(random.choice(_WRONG))
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper, sort_keys=False)


misshapen_files = st.randoms(use_true_random=True).map(_spoil)


def assert_no_traceback(command, arguments, text):
    """Runs a command in this process, in a folder whose tools.yaml holds the text."""
    # The server's commands set up logging, which would outlast them here.
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch("toolbox_mcp.telemetry.logs.setup"),
    ):
        Path("tools.yaml").write_text(text)
        done = CliRunner().invoke(command, arguments, env=_VARIABLES, catch_exceptions=False)
    assert done.exit_code in (0, 1)
    assert "unexpectedly" not in done.output
