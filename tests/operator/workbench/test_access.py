"""What `toolbox-operator access` says of files."""

import csv
import json

import pytest
import yaml
from click.testing import CliRunner

from tests.support.cluster_objects import custom
from tests.support.rendering import database
from toolbox_operator.cli import main

CORP = custom("AuthService", "corp", type="generic", audience="a", authorizationServer="https://id.invalid")
FREE = custom("Tool", "free", type="postgres-execute-sql", source="db", description="Run SQL.")


def managed(**fields):
    source = database(credentials={"managed": {"adminSecretRef": {"name": "admin"}, **fields}})
    del source["spec"]["user"]
    return source


def tool(name, statement=None, **fields):
    fields = {"type": "postgres-sql", "source": "db", "description": "A tool.", **fields}
    return custom("Tool", name, **fields, **({"statement": statement} if statement else {}))


def allow(*subjects, **fields):
    return custom("AccessPolicy", "rules", rules=[{"effect": "allow", "subjects": list(subjects), **fields}])


def run(manifests, *flags):
    return CliRunner().invoke(main, ["access", "-f", "-", *flags], input=yaml.safe_dump_all(manifests))


def report(manifests, *flags):
    done = run(manifests, "--format", "json", *flags)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def entries(manifests, keys, *flags):
    return [tuple(each[key] for key in keys.split()) for each in report(manifests, *flags)["access"]]


def test_free_sql_under_row_filters_reaches_the_filtered_and_shared_tables_for_callers_with_a_token():
    rows = {
        "filters": [{"table": "rental", "column": "customer_id", "claim": "customer"}],
        "shared": ["film"],
    }
    manifests = [managed(rows=rows), FREE, CORP, custom("Toolbox", "default", access="Open")]
    others = "none, except in a view that keeps to the filters, or a part of a shared table"
    assert entries(manifests, "subject table rows") == [
        ("anyone signed in at corp", "public.*", others),
        ("anyone signed in at corp", "public.film", "all"),
        ("anyone signed in at corp", "public.rental", "public.rental.customer_id = claim customer"),
    ]
    assert entries(manifests, "rows", "--table", "staff") == [(others,)]
    assert entries(manifests, "table", "--table", "rental") == [("public.rental",)]


def test_a_table_is_found_in_any_case_and_under_a_whole_schema_with_its_own_withheld_columns():
    manifests = [managed(exclude=["staff.password", "customer.email"]), FREE, tool("one", "TABLE hr.staff")]
    assert entries(manifests, "table withheld", "--table", "STAFF") == [
        ("hr.staff", []),
        ("public.*", ["public.staff.password"]),
    ]
    assert entries(manifests, "table caveats", "--table", "hr.staff") == [
        ("hr.staff", ["the Source does not grant this, so the database may refuse the call"])
    ]


@pytest.mark.parametrize(
    "settings", [{"search_path": '"$user", Sales, "HR"'}, {"options": '-c search_path=sales,"HR" -c jit=off'}]
)
def test_a_name_without_a_schema_is_looked_for_on_the_sources_search_path(settings):
    manifests = [database(queryParams=settings), tool("one", "TABLE staff")]
    assert entries(manifests, "table") == [("HR.staff",), ("sales.staff",)]


def test_what_cannot_be_named_is_listed_as_any_table_and_says_why():
    name = {"name": "name", "type": "string", "description": "A table."}
    manifests = [
        database(),
        tool("chosen", "SELECT * FROM {{.name}}", templateParameters=[name]),
        tool("procedure", "CALL archive()"),
        custom("Source", "api", type="http", baseUrl="https://api.invalid"),
        tool("get", type="http", source="api", method="GET", path="/"),
    ]
    assert entries(manifests, "tool action table caveats", "--table", "anything") == [
        ("get", "read", "*", ["a tool of type http does not say what it reaches"]),
        ("chosen", "read", "*", ["the caller chooses a part of the SQL"]),
        ("procedure", "read", "*", ["its SQL runs code, or could not be read"]),
        ("procedure", "write", "*", ["its SQL runs code, or could not be read"]),
    ]
    assert "what the login of Source/db is granted" in report(manifests)["unknown"][0]


def test_every_step_counts_and_so_does_what_a_person_is_shown():
    steps = [
        {"statement": "UPDATE payment SET amount = 0"},
        {"statement": "INSERT INTO refund SELECT * FROM fee"},
    ]
    confirm = {"message": "Refund?", "show": {"statement": "SELECT name FROM customer"}}
    assert entries([database(), tool("refund", steps=steps, confirm=confirm)], "table action") == [
        ("public.customer", "read"),
        ("public.fee", "read"),
        ("public.payment", "write"),
        ("public.refund", "write"),
    ]


def test_a_condition_on_claims_is_quoted_and_not_judged():
    policy = allow({"groups": ["a", "b"]}, condition="claims.level > 3")
    caveats = ["only if claims.level > 3 (accessPolicy/rules/0)"]
    assert entries([database(), tool("one", "TABLE t"), CORP, policy], "subject caveats") == [
        ("group a at corp", caveats),
        ("group b at corp", caveats),
    ]


def test_an_invalid_policy_lets_nobody_in_and_the_report_names_it():
    found = report([database(), tool("one", "TABLE t"), CORP, allow({"groups": ["a"]}, condition="(")])
    assert found["access"] == []
    assert "AccessPolicy/rules" in found["unknown"][0]


@pytest.mark.parametrize(
    ("schema", "cell"),
    [
        ("=cmd|1", "'=cmd|1.t"),
        ("+1", "'+1.t"),
        ("-1", "'-1.t"),
        ("@SUM(1)", "'@SUM(1).t"),
        (" =1", "' =1.t"),
        ("\t=1", "'\\t=1.t"),
        ("a\r\n=1", "a\\r\\n=1.t"),
        ("a;=1", "a;'=1.t"),
        ("007", "'007.t"),
    ],
)
def test_no_name_becomes_a_formula_or_a_line_of_its_own(schema, cell):
    manifests = [database(), tool("one", f'TABLE "{schema}".t')]
    first = next(csv.DictReader(run(manifests, "--format", "csv").stdout.splitlines()))
    assert (first["table"], first["subject"]) == (cell, "anonymous")
    assert run(manifests).stdout.splitlines()[1] == "  read   anonymous, by one"


@pytest.mark.parametrize(
    ("flags", "text", "message"),
    [
        ([], "", "give -f PATH"),
        (["-f", "-", "--context", "x"], "", "reads no cluster"),
        (["-f", "-", "--table", ""], "", "table or schema.table"),
        (["-f", "-"], "a: [", "<stdin>"),
        (["-f", "-"], "tools: {}", "toolbox-operator import"),
    ],
)
def test_bad_input_gets_an_error_and_no_report(flags, text, message):
    done = CliRunner().invoke(main, ["access", *flags], input=text)
    assert done.exit_code
    assert done.stdout == ""
    assert message in done.stderr


def test_a_misspelt_table_does_not_pass_for_one_that_nobody_reaches():
    manifests = [database(), tool("one", "TABLE customer")]
    doubt = 'whether a table named "customers" exists; did you mean "customer"?'
    assert report(manifests, "--table", "customers")["unknown"][0] == doubt
    assert 'did you mean "public.customer"?' in run(manifests, "--table", "pubic.customer").stdout
    assert "whether a table" not in run(manifests, "--table", "customer").stdout
