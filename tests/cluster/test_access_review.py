"""`toolbox-operator access -n`, on a namespace that pods serve."""

import json

import pytest

from tests.cluster.test_private_columns import TABLES, apply_example, databases, token_of  # noqa: F401
from tests.support.cluster_traffic import CallFailed, rows
from tests.support.server import run_command


def test_a_review_of_a_namespace_agrees_with_its_pods_and_names_the_grants_that_no_tool_uses(
    namespace,
    databases,  # noqa: F811
    database,
):
    def review(*flags):
        done = run_command("toolbox-operator", "access", "-n", namespace.name, "--format", "json", *flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert "has no Toolbox" in run_command("toolbox-operator", "access", "-n", namespace.name).stderr
    database.server.sql(f"ALTER ROLE {database.user} CREATEROLE")
    database.sql(TABLES)
    apply_example(namespace, databases, database)
    namespace.patch(
        "source/support", {"spec": {"credentials": {"managed": {"tables": ["rental", "address"]}}}}
    )
    namespace.wait_ready("source/analytics", "source/support", "tool/query", "tool/mark-returned")

    whole = review()
    assert [(e["subject"], e["tool"], e["action"], e["table"]) for e in whole["access"]] == [
        (f"ServiceAccount {namespace.name}/analyst at cluster", "query", "read", "public.*"),
        (f"ServiceAccount {namespace.name}/support at cluster", "mark_returned", "write", "public.rental"),
    ]
    # Only the cluster knows of the admin's exclusion, and of the view.
    assert {"public.staff.password", "public.customer_list"} < set(whole["access"][0]["withheld"])
    assert [(e["source"], e["action"], e["table"]) for e in whole["unusedGrants"]] == [
        ("support", "read", "public.address")
    ]
    assert [each.partition(",")[0] for each in whole["unknown"]] == [
        "what the database grants to every login",
        "what lies behind a name: a view",
    ]
    assert review("--table", "customer_list")["access"] == []

    analyst, support = token_of(namespace, "analyst"), token_of(namespace, "support")
    assert rows(namespace.url(), "query", analyst, sql="SELECT staff_id FROM staff") == [{"staff_id": 1}]
    with pytest.raises(CallFailed, match="permission denied"):
        rows(namespace.url(), "query", analyst, sql="TABLE customer_list")
    with pytest.raises(CallFailed, match="HTTP 403"):
        rows(namespace.url(), "query", support, sql="SELECT staff_id FROM staff")
