"""The guides that need no cluster work as they are written."""

import csv

import pytest

from tests.support import guides
from tests.support.npm import node_environment

NEED_NO_DATABASE_SERVER = [
    "changes",
    "clients",
    "context",
    "gitops",
    "skills",
    "tool-tests",
    "workbench",
]


@pytest.fixture(scope="module")
def on_postgres(postgres):
    """Gives a guide its database `shop` on the tests' server, and returns its text with that address."""
    postgres.sql("CREATE ROLE shop_owner LOGIN CREATEROLE PASSWORD 'change-me'")

    def prepare(text):
        [tables] = guides.blocks(text, "sql")
        database = postgres.create_database()
        postgres.sql(
            f"ALTER DATABASE {database} OWNER TO shop_owner;"
            f"ALTER SCHEMA public OWNER TO shop_owner; SET ROLE shop_owner; {tables}",
            database,
        )
        text = text.replace("=localhost", f"={postgres.host}").replace("=5432", f"={postgres.port}")
        for key in ("database", "dbname"):
            text = text.replace(f"{key}: shop\n", f"{key}: {database}\n")
        return text

    return prepare


@pytest.mark.parametrize("guide", NEED_NO_DATABASE_SERVER)
def test_a_guides_commands_print_what_it_shows(guide, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", node_environment()["PATH"])
    guides.follow(guides.page(guide), tmp_path)


def test_a_tools_yaml_is_served_rewritten_and_imported(tmp_path):
    guides.follow(guides.page("migrating", until="Deploy it"), tmp_path)


def test_the_plugin_is_installed_and_called(tmp_path, monkeypatch):
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(site))
    apart = {"pip install .": f"pip install --target {site} --no-index --no-build-isolation ."}
    guides.follow(guides.replaced(guides.page("plugins"), apart), tmp_path)


def test_the_private_columns_are_withheld_as_the_guide_shows(on_postgres, tmp_path):
    guides.follow(on_postgres(guides.page("private-columns", until="Deploy it")), tmp_path)


def test_the_auditor_gets_the_report_the_spreadsheet_and_a_proof_that_can_fail(on_postgres, tmp_path):
    text = on_postgres(guides.page("auditing"))
    report, _, _ = guides.follow(text, tmp_path)
    assert report == guides.blocks(text, "text")[0]
    rows = csv.DictReader((tmp_path / "access.csv").read_text().splitlines())
    assert [row["tool"] for row in rows if row["subject"]] == ["query", "query", "find-email", "change-email"]

    manifests = tmp_path / "shop.yaml"
    manifests.write_text(manifests.read_text().replace("      exclude: [customer.email]\n", ""))
    proof = guides.blocks(text, "sh")[-1]
    assert "Tool/query: cannot read an email address" in guides.run(proof, tmp_path, status=1)


@pytest.mark.parametrize("ending", ["```text\nno\n```", "```sh\nfalse\n```", "It exits with 1."])
def test_a_guide_that_is_wrong_about_a_command_fails(ending, tmp_path):
    with pytest.raises(AssertionError):
        guides.follow(f"```sh\necho yes\n```\n{ending}\n", tmp_path)
