"""`import` does not turn a restriction that was left blank into no restriction."""

import pytest

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import ALLOW_EVERYONE, policy, settings
from tests.support.importing import Imported
from tests.support.server import config_text, run_command


def test_a_tool_keeps_its_blank_restriction_and_loses_other_blank_keys(tmp_path):
    blanks = {"authRequired": None, "parameters": None}
    (path := tmp_path / "tools.yaml").write_text(config_text([MEMORY, sqlite_tool("one") | blanks]))
    imported = Imported(path)
    assert "Tool/one: authRequired is blank" in imported.warnings
    assert [key for key, value in imported.spec("Tool/one").items() if value is None] == ["authRequired"]


@pytest.mark.parametrize(
    ("documents", "key"),
    [
        ([settings(access="Policy"), policy("p", {**ALLOW_EVERYONE, "targets": None})], "targets"),
        ([settings(screening=[{"detect": ["card"], "maskColumns": None}])], "maskColumns"),
        (
            [{"kind": "authService", "name": "g", "type": "google", "clientId": "a", "mcpEnabled": None}],
            "mcpEnabled",
        ),
    ],
)
def test_a_blank_key_in_an_access_rule_stops_the_import(tmp_path, documents, key):
    (path := tmp_path / "tools.yaml").write_text(config_text(documents))
    done = run_command("toolbox-operator", "import", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{key} is blank" in done.stderr


def test_a_blank_read_only_is_not_taken_for_false(tmp_path):
    free = {"kind": "tool", "name": "any", "type": "sqlite-execute-sql", "source": "db", "description": "A."}
    (path := tmp_path / "tools.yaml").write_text(config_text([MEMORY | {"readOnly": None}, free]))
    assert "Source/db: readOnly is blank" in Imported(path).warnings


def test_a_blank_access_is_not_taken_for_open(tmp_path):
    (path := tmp_path / "tools.yaml").write_text(
        config_text([settings(access=None), policy("p", {"effect": "deny"})])
    )
    done = run_command("toolbox-operator", "import", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "set access: Open" in done.stderr
