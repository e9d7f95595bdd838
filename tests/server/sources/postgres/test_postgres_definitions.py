"""What is wrong with a source or a statement is said at load, with no database."""

from pathlib import Path

import pytest

from tests.support.definitions import parameter
from tests.support.postgres_tools import tool
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.model import Document
from toolbox_mcp.plugin import Sandbox
from toolbox_mcp.sources.postgres.dialect import DIALECT
from toolbox_mcp.sources.postgres.parser import MAX_BYTES

SOURCE = {
    "kind": "source",
    "name": "db",
    "type": "postgres",
    "host": "127.0.0.1",
    "database": "d",
    "user": "u",
}
IDENTITY = {"claimSettings": [{"setting": "app.org", "claim": "org"}]}


def problems(*tools, confined=False, **fields):
    documents = [
        Document(each["kind"], each["name"], {key: item for key, item in each.items() if key != "kind"})
        for each in (SOURCE | fields, *tools)
    ]
    found = build_catalog(documents, Sandbox(Path("/nonexistent"), confined)).problems
    return "\n".join(f"{problem.severity}: {problem.message}" for problem in found)


def templated(**rules):
    return tool("t", "SELECT * FROM {{.v}}", templateParameters=[parameter("v", **rules)])


@pytest.mark.parametrize(
    ("definition", "severity", "message"),
    [
        (tool("t", "SELECT $1, $2", parameter("a")), "error", "uses $2 but only 1 parameter is declared"),
        (tool("t", "INSERT INTO t VALUES ($1)"), "error", "uses $1 but no parameter is declared"),
        (tool("t", "SELECT '$1'", parameter("a")), "error", "no placeholder for a"),
        (tool("t", "SELEC 1"), "error", 'syntax error at or near "SELEC"'),
        (tool("t", "TABLE system_user"), "warning", "the database will judge"),
        (tool("t", "SELECT 1; SELECT 2"), "error", "expected one statement, but found 2"),
        (tool("t", "-- nothing"), "error", "found 0"),
        (tool("t", "COPY t FROM STDIN"), "error", "STDIN"),
        (tool("t", "SELECT * FROM $1", parameter("a")), "error", "templateParameters"),
        (tool("t", "SELECT * FROM {{.a}}", parameter("a")), "error", "move it to templateParameters"),
        (tool("t", "SELECT * FROM {{.a}}"), "error", "add it under templateParameters"),
        (tool("t", "SELECT {{if .a}}"), "error", "end"),
    ],
)
def test_a_faulty_tool_is_reported(definition, severity, message):
    report = problems(definition)
    assert report.startswith(severity)
    assert message in report


@pytest.mark.parametrize(
    "rules",
    [
        {"allowedValues": ["a"]},
        {"type": "array", "allowedValues": ["a"]},
        {"escape": "double-quotes"},
        {"type": "integer"},
    ],
)
def test_a_restricted_template_is_accepted_even_with_identity(rules):
    assert problems(templated(**rules), **IDENTITY) == ""


@pytest.mark.parametrize(
    "definition",
    [
        templated(allowedValues=[".*"]),
        {"kind": "tool", "name": "t", "type": "postgres-execute-sql", "source": "db", "description": "d"},
        tool("t", "SELECT set_config($1, $2, true)", parameter("a"), parameter("b")),
        tool("t", "SELECT query_to_xml($1, true, true, '')", parameter("a")),
    ],
)
def test_a_tool_that_could_forge_an_identity_is_invalid(definition):
    report = problems(definition, **IDENTITY)
    assert report.startswith("error")
    assert "identity" in report


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"host": "/var/run/postgresql"}, "pod's sockets"),
        ({"host": "a,/var/run/postgresql"}, "one name or address"),
        ({"user": "u\0options\0-c x=y"}, "NUL"),
        *(({"queryParams": {key: "/etc/x"}}, "pod's files") for key in ("sslrootcert", "sslcert", "sslkey")),
        *(
            ({"queryParams": {key: "x"}}, "not supported")
            for key in ("passfile", "servicefile", "sslcrl", "host")
        ),
        ({"queryParams": {"sslmode": "always"}}, "must be one of"),
        ({"queryParams": {"channel_binding": "require"}}, "must be one of"),
        ({"queryParams": {"sslmode": "disable"}, "tls": {"mode": "require"}}, "disagrees"),
        ({"queryParams": {"pool_max_conns": 5}}, "no effect"),
        ({"tls": {"ca": "/etc/ca.pem"}}, "not a file name"),
        ({"tls": {"cert": "x"}}, "go together"),
        ({"tls": {"cert": "x", "key": "y"}}, "belongs together"),
        ({"claimSettings": [{"setting": "role", "claim": "sub"}]}, "setting"),
    ],
)
def test_a_faulty_source_object_is_reported(fields, message):
    assert message in problems(confined=True, **fields)


@pytest.mark.parametrize("step", ["+1", "::a", " UNION SELECT", " JOIN t ON a"])
def test_the_deepest_statement_that_is_parsed_does_not_crash_the_parser(step):
    start = "SELECT FROM t" if "JOIN" in step else "SELECT 1"
    deepest = start + step * ((MAX_BYTES - len(start)) // len(step))
    assert DIALECT.analyze(deepest).writes is None
    assert "longer than" in DIALECT.analyze(deepest + step).writes


@pytest.mark.parametrize("guard", [{"readOnly": True}, IDENTITY])
def test_a_statement_that_the_parser_refuses_is_invalid_where_a_guard_needs_it(guard):
    assert problems(tool("t", "TABLE system_user"), **guard).startswith("error: ")


@pytest.mark.parametrize("padding", ["/*" * 32000, "+" * 60000, ("+" * 1000 + " ") * 60], ids=len)
def test_runs_of_operators_that_would_take_seconds_are_not_parsed(padding):
    assert "operator characters" in DIALECT.analyze(f"SELECT 1 {padding} 1").writes


def test_a_statement_full_of_ruled_comments_is_parsed():
    assert DIALECT.analyze(("-" * 100 + "\n") * 600 + "SELECT 1").writes is None
