"""`toolbox-operator test --managed-logins`."""

import json
import os
import subprocess

import yaml

from tests.support.cluster_objects import custom, secret
from tests.support.rendering import with_metadata
from tests.support.server import BIN, run_command
from tests.support.waiting import eventually
from toolbox_operator.api import names

PEOPLE = """
CREATE TABLE people (id int PRIMARY KEY, name text, email text);
INSERT INTO people VALUES (1, 'Ann', 'ann@example.org'), (2, 'Bo', 'bo@example.org');
"""


def source(site, admin=None, **managed):
    credentials = {"managed": {"adminSecretRef": {"name": "db-admin"} | (admin or {}), **managed}}
    address = {"host": "production.invalid", "database": site.request.database}
    tls = {"tls": {"mode": "disable"}} if site.request.admin.sslmode else {}
    return custom("Source", "trial", type=site.request.engine, credentials=credentials, **address, **tls)


def tool(site, name, statement, *tests):
    fields = {"source": "trial", "description": "A tool.", "statement": statement, "tests": list(tests)}
    return custom("Tool", name, type=f"{site.request.engine}-sql", **fields)


def variables(site):
    admin = site.request.admin
    keys = ("host", "port", "username", "password", "sslmode")
    return {f"DB_ADMIN_{key.upper()}": str(value) for key in keys if (value := getattr(admin, key))}


def run_tests(site, *manifests, env=None):
    """The failures by object, and how many passed. No run may leave a role behind."""
    command = ("toolbox-operator", "test", "-f", "-", "--managed-logins", "--format", "json")
    done = run_command(
        *command, input=yaml.safe_dump_all(manifests), env=variables(site) if env is None else env
    )
    assert site.roles("tb_trial_") == []
    assert site.request.admin.password not in done.stdout + done.stderr
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    failures = {each["object"]: each["message"] for each in report["results"] if each["outcome"] == "failed"}
    assert done.returncode == bool(failures), done.stderr
    return failures, report["passed"]


def test_tools_that_need_more_than_the_login_is_granted_fail_and_the_others_pass(site):
    site.as_owner(PEOPLE)
    write = [{"table": "people", "privileges": ["UPDATE"], "columns": ["name"]}]
    admin = secret("db-admin", "admin", dbname=site.request.database, host="production.invalid", port="1")
    allowed = {names.WRITABLE_ANNOTATION: "people", names.EXCLUDE_ANNOTATION: "guests.id"}
    failures, passed = run_tests(
        site,
        with_metadata(admin, annotations=allowed | {names.NAMESPACES_ANNOTATION: "default"}, namespace="dba"),
        source(site, {"namespace": "dba"}, exclude=["people.email"], write=write),
        tool(site, "names", "SELECT name FROM people", {"name": "has both", "expect": {"rowCount": 2}}),
        tool(
            site, "rename", "UPDATE people SET name = 'Cy'", {"name": "works", "expect": {"rowsAffected": 2}}
        ),
        tool(site, "emails", "SELECT email FROM people"),
        tool(site, "guests", "SELECT id FROM guests"),
        tool(site, "erase", "DELETE FROM people"),
    )
    assert (set(failures), passed) == ({"Tool/emails", "Tool/guests", "Tool/erase"}, 4), failures


def test_a_login_that_cannot_be_made_whole_fails_the_run_and_is_removed(site):
    failures, _ = run_tests(site, source(site, tables=["hotels", "absent"]), tool(site, "one", "SELECT 1"))
    assert "absent does not exist" in failures["Source/trial"]


def test_tests_see_their_callers_rows_and_the_policies_go_with_the_login(postgres_site):
    site = postgres_site
    site.as_owner(PEOPLE)
    own = {"name": "own row", "claims": {"person": 2}, "expect": {"rows": [{"name": "Bo"}]}}
    failures, passed = run_tests(
        site,
        source(site, rows={"filters": [{"table": "people", "column": "id", "claim": "person"}]}),
        tool(site, "names", "SELECT name FROM people", own),
        tool(site, "hotels", "SELECT id FROM hotels"),
        custom(
            "AuthService", "corp", type="generic", audience="shop", authorizationServer="https://id.invalid"
        ),
        custom("AccessPolicy", "all", rules=[{"effect": "allow", "subjects": [{"authenticated": True}]}]),
    )
    assert (set(failures), passed) == ({"Tool/hotels"}, 2), failures
    assert site.sql("SELECT count(*) FROM pg_policy") == "0"
    assert site.sql("SELECT count(*) FROM pg_class WHERE relrowsecurity") == "0"
    assert site.sql("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'tb%'") == "0"


def test_the_admin_in_the_files_is_never_used_and_a_wrong_one_is_named(postgres_site):
    site, admin = postgres_site, postgres_site.request.admin
    keys = {key: str(getattr(admin, key)) for key in ("host", "port", "dbname", "username", "password")}
    manifests = secret("db-admin", "admin", **keys), source(site), tool(site, "one", "SELECT 1")
    failures, _ = run_tests(site, *manifests, env={})
    assert "set DB_ADMIN_HOST, DB_ADMIN_USERNAME, DB_ADMIN_PASSWORD" in failures["Source/trial"]
    failures, _ = run_tests(site, *manifests, env=variables(site) | {"DB_ADMIN_PASSWORD": "wrong"})
    assert "password authentication failed" in failures["Source/trial"]


def test_a_run_that_is_terminated_removes_its_logins(postgres_site, tmp_path):
    site, file = postgres_site, tmp_path / "slow.yaml"
    file.write_text(
        yaml.safe_dump_all([source(site), tool(site, "slow", "SELECT pg_sleep(25)", {"name": "waits"})])
    )
    command = [BIN / "toolbox-operator", "test", "-f", file, "--managed-logins"]
    with subprocess.Popen(command, env=os.environ | variables(site)) as process:
        sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND usename LIKE 'tb_trial_%'"
        eventually(lambda: site.sql(sleeping), timeout=60)
        process.terminate()
    assert process.returncode == 1
    assert site.roles("tb_trial_") == []


def test_an_admin_that_may_not_create_roles_is_not_told_to_drop_any(postgres_site):
    site = postgres_site
    site.sql(f"ALTER ROLE {site.request.admin.username} NOCREATEROLE")
    manifests = yaml.safe_dump_all([source(site)])
    command = ("toolbox-operator", "test", "-f", "-", "--managed-logins")
    done = run_command(*command, input=manifests, env=variables(site))
    assert "the admin needs CREATEROLE" in done.stdout
    assert "by hand" not in done.stderr


def test_a_run_without_the_flag_names_it(postgres_site):
    done = run_command("toolbox-operator", "test", "-f", "-", input=yaml.safe_dump(source(postgres_site)))
    assert done.returncode == 1
    assert "only `test --managed-logins` makes; set TRIAL_PASSWORD" in done.stderr
