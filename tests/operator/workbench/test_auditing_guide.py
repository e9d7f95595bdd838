"""The commands of docs/guides/auditing.md, as printed."""

import csv
import os
import re
import subprocess

from tests.support.programs import ROOT
from tests.support.server import BIN

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/guides/auditing.md").read_text(), re.DOTALL)


def blocks(language):
    return [text for kind, text in BLOCKS if kind == language]


def test_each_command_of_the_guide_prints_what_the_guide_shows(postgres, tmp_path):
    def run(script):
        script = script.replace("localhost", postgres.host).replace("5432", str(postgres.port))
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    (manifests,), (tables,) = blocks("yaml"), blocks("sql")
    (report, export, prove), (listing, passed) = blocks("sh"), blocks("text")
    database = postgres.create_database()
    postgres.sql(
        f"CREATE ROLE shop_owner LOGIN CREATEROLE PASSWORD 'change-me';"
        f"ALTER DATABASE {database} OWNER TO shop_owner;"
        f"ALTER SCHEMA public OWNER TO shop_owner; SET ROLE shop_owner; {tables}",
        database,
    )
    manifests = manifests.replace("database: shop", f"database: {database}")
    (tmp_path / "shop.yaml").write_text(manifests)

    assert run(report).stdout == listing
    assert run(export).returncode == 0
    rows = csv.DictReader((tmp_path / "access.csv").read_text().splitlines())
    assert [each["tool"] for each in rows if each["subject"]] == [
        "query",
        "query",
        "find-email",
        "change-email",
    ]
    assert run(prove).stdout == passed

    careless = manifests.replace("      exclude: [customer.email]\n", "")
    (tmp_path / "shop.yaml").write_text(careless)
    assert "Tool/query: cannot read an email address" in run(prove).stdout
