"""`toolbox-operator test`, and where a Tool's tests go."""

import shutil
from pathlib import Path

import yaml

from tests.support.importing import Imported
from tests.support.server import run_command

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_a_wrong_row_in_the_sqlite_example_is_its_one_failure_and_is_shown_with_its_line(tmp_path):
    folder = shutil.copytree(EXAMPLES / "sqlite", tmp_path / "sqlite")
    manifest = folder / "toolset.yaml"
    manifest.write_text(text := manifest.read_text().replace("price: 92}", "price: 93}"))
    line = text[: text.index("price: 93}")].count("\n") + 1
    done = run_command("toolbox-operator", "test", "-f", folder)
    assert done.returncode == 1
    assert done.stdout.endswith(" 1 failed, 0 skipped\n")
    assert f"failed: {manifest}:{line}: Tool/prices-by-city: " in done.stdout
    assert '{"city":"Lisbon","price":92' in done.stdout


def test_the_postgres_example_passes(postgres, tmp_path):
    schema = (
        (EXAMPLES / "postgres/hotels.sql")
        .read_text()
        .partition("CREATE ROLE")[0]
        .partition("connect hotels")[2]
    )
    address = (
        f"host: {postgres.host}\n  port: {postgres.port}\n  database: {postgres.create_database(schema)}"
    )
    text = (EXAMPLES / "toolset.yaml").read_text()
    (tmp_path / "toolset.yaml").write_text(
        text.replace("host: postgres\n  port: 5432\n  database: hotels", address)
    )
    login = {"HOTELS_DB_USERNAME": postgres.user, "HOTELS_DB_PASSWORD": postgres.password}
    done = run_command("toolbox-operator", "test", "-f", tmp_path, env=login)
    assert done.stdout == "6 passed, 0 failed, 0 skipped\n", done.stderr


def test_import_keeps_tests_and_no_pod_gets_them(tmp_path):
    (tmp_path / "tools.yaml").write_text("""
sources:
  db: {kind: sqlite, database: ":memory:"}
tools:
  row:
    kind: sqlite-sql
    source: db
    description: One row.
    statement: SELECT 1.5 AS a, NULL AS b, 9007199254740993 AS c
    tests:
      - {name: canary, expect: {rows: [{a: 1.50, b: null, c: 9007199254740993}]}}
""")
    manifests = Imported(tmp_path / "tools.yaml").text
    done = run_command("toolbox-operator", "test", "-f", "-", input=manifests)
    assert done.stdout == "2 passed, 0 failed, 0 skipped\n", done.stderr
    children = run_command("toolbox-operator", "render", "-f", "-", input=manifests).stdout
    rendered = str(list(yaml.safe_load_all(children)))
    assert "One row." in rendered
    assert "canary" not in rendered
