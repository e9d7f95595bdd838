"""docs/guides/database.md, followed on a real pod, with a primary and its replica."""

from tests.support import guides
from tests.support.cluster import kubectl
from tests.support.programs import ROOT
from tests.support.waiting import eventually


def test_the_database_is_protected_as_its_guide_shows(node_postgres, tmp_path):
    text, primary = guides.page("database"), node_postgres
    make_login, count_connections, _ = guides.blocks(text, "sql")
    database = primary.create_database(f"""
        CREATE TABLE rental AS SELECT 1 AS rental_id, date '2022-05-24' AS rental_date, NULL AS return_date;
        CREATE TABLE payment AS SELECT now() AS payment_date, generate_series(1, 16000) AS amount;
        {make_login}
    """)
    kubectl("delete", "namespace", "shop", "--ignore-not-found")
    with primary.replica() as replica:
        example = (ROOT / "examples/protected-database.yaml").read_text()
        for theirs, ours in {
            "postgres.databases.svc\n  port: 5432": f"{primary.host}\n  port: {primary.port}",
            "postgres-replica.databases.svc\n  port: 5432": f"{replica.host}\n  port: {replica.port}",
            "database: pagila": f"database: {database}",
            "idleTimeout: 1m": "idleTimeout: 2s",
        }.items():
            example = example.replace(theirs, ours)
        (tmp_path / "examples").mkdir()
        (tmp_path / "examples/protected-database.yaml").write_text(example)
        try:
            applied, _ = guides.follow(text, tmp_path)
            assert applied.count("condition met") == 4 and "2022-05-24" in applied
            guides.run("toolbox-operator doctor -n shop", tmp_path)
            eventually(lambda: primary.sql(count_connections) == "0")
        finally:
            kubectl("delete", "namespace", "shop", "--wait=false", "--ignore-not-found")
