"""A login that the operator creates, on real pods."""

import base64
import json
import os
import subprocess

import pytest

from tests.support.cluster import kubectl, new_namespace
from tests.support.cluster_database import NodePostgres
from tests.support.cluster_faults import kill_operator
from tests.support.cluster_objects import secret, source, tool, toolbox
from tests.support.cluster_operator import RELEASE, SYSTEM, install, leader, release
from tests.support.cluster_traffic import rows, steady_traffic
from tests.support.programs import program
from tests.support.rendering import with_metadata
from tests.support.waiting import eventually

RECORD = "secret/toolbox-login.db"


@pytest.fixture(scope="module")
def database(node_postgres):
    database = node_postgres.new_database()
    database.server.sql(f"ALTER ROLE {database.user} CREATEROLE")
    database.sql("CREATE TABLE hotels AS SELECT 1 AS id")
    return database


@pytest.fixture(scope="module")
def namespace(database):
    with new_namespace() as namespace:
        namespace.apply(
            toolbox(replicas=2),
            admin_secret(database),
            managed_source(database),
            tool("who", "SELECT current_user AS login, id FROM hotels"),
        )
        namespace.wait_ready("tool/who")
        namespace.wait_ready("toolbox/default")
        yield namespace


def admin_secret(database, name="admin"):
    address = {"host": database.host, "port": str(database.port), "dbname": database.name}
    return secret(name, "admin", username=database.user, password=database.password, **address)


def managed_source(database, name="db", **fields):
    return source(database, name, credentials={"managed": {"adminSecretRef": {"name": "admin"}, **fields}})


def record(namespace, name=RECORD):
    return {key: base64.b64decode(value).decode() for key, value in namespace.get(name)["data"].items()}


def psql(database, login, *statements):
    address = ["-h", database.host, "-p", str(database.port), "-d", database.name, "-U", login["username"]]
    command = [program("psql"), "-qAtX", *address, *(f"--command={each}" for each in statements)]
    environment = os.environ | {"PGPASSWORD": login["password"]}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def can_log_in(database, login):
    return psql(database, login, "SELECT 1").returncode == 0


def ask_to_rotate(namespace, token):
    namespace.kubectl("annotate", "--overwrite", "source/db", f"toolbox-operator.dev/rotate={token}")


def wait_for_rotation(namespace, before):
    eventually(lambda: record(namespace)["password"] != before["password"], timeout=90, interval=0.3)
    login, urls = record(namespace)["username"], namespace.pod_urls()
    eventually(lambda: all(rows(url, "who")[0]["login"] == login for url in urls), timeout=60)


def test_the_login_reads_and_cannot_write_even_with_psql(namespace, database):
    login = record(namespace)
    assert rows(namespace.url(), "who") == [{"login": login["username"], "id": 1}]
    assert psql(database, login, "TABLE hotels").stdout == "1\n"
    for write in ("DELETE FROM hotels", "DROP TABLE hotels", "CREATE TABLE extra (id int)"):
        refusal = psql(database, login, "SET default_transaction_read_only = off", write).stderr
        assert "permission denied" in refusal or "must be owner" in refusal
    assert database.sql("TABLE hotels") == "1"


def test_the_password_of_the_admin_reaches_no_pod(namespace, database):
    for_pods = record(namespace, "secret/toolbox-default")["credentials.json"]
    assert record(namespace)["password"] in for_pods
    assert database.password not in for_pods


def test_three_rotations_under_traffic_fail_no_call(namespace):
    with steady_traffic(namespace.url(), "who") as traffic:
        for token in range(3):
            before = record(namespace)
            ask_to_rotate(namespace, token)
            wait_for_rotation(namespace, before)
    assert len({answer[0]["login"] for answer in traffic.answers}) == 2


def test_killing_the_operator_in_the_middle_of_a_rotation_fails_no_call(namespace, database):
    before = record(namespace)
    spare = before["group"] + ("_b" if before["username"].endswith("_a") else "_a")
    # An open transaction on the spare login holds the rotation between saving its password and setting it.
    command = [program("psql"), "-h", database.server.folder, "-p", str(database.port), "-U", "postgres"]
    with steady_traffic(namespace.url(), "who"):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
            print(f"BEGIN; ALTER ROLE {spare} CONNECTION LIMIT 50;", file=holder.stdin, flush=True)
            assert [holder.stdout.readline() for _ in range(2)] == ["BEGIN\n", "ALTER ROLE\n"]
            ask_to_rotate(namespace, "interrupted")
            saved = eventually(lambda: record(namespace).get("next_password"), timeout=60, interval=0.3)
            kill_operator(leader())
            assert record(namespace)["password"] == before["password"]
        wait_for_rotation(namespace, before)
    assert record(namespace)["password"] == saved


def test_a_schema_that_the_admin_secret_does_not_list_is_refused(namespace, database):
    namespace.apply(managed_source(database, "greedy", schemas=["payroll"]))
    namespace.wait_unready("source/greedy", "does not allow payroll")
    assert not database.server.sql("SELECT rolname FROM pg_roles WHERE rolname LIKE 'tb_greedy%'")


def test_narrowing_the_admin_secret_revokes_what_was_granted(namespace, database):
    login = record(namespace)
    namespace.kubectl("annotate", "secret/admin", "toolbox-operator.dev/schemas=reports")
    namespace.wait_unready("source/db", "does not allow public")
    eventually(lambda: "authentication failed" in psql(database, login, "TABLE hotels").stderr, interval=0.3)

    namespace.kubectl("annotate", "secret/admin", "toolbox-operator.dev/schemas-")
    namespace.wait_ready("tool/who")
    eventually(lambda: psql(database, login, "TABLE hotels").stdout == "1\n", interval=0.3)


def test_deleting_a_source_with_the_drop_policy_drops_its_roles(namespace, database):
    roles = "SELECT count(*) FROM pg_roles WHERE rolname LIKE 'tb_brief%'"
    namespace.apply(managed_source(database, "brief", deletionPolicy="Drop"))
    namespace.wait_ready("source/brief")
    assert database.server.sql(roles) == "3"
    namespace.delete("source/brief")
    eventually(lambda: database.server.sql(roles) == "0", timeout=60, interval=0.3)


@pytest.fixture(scope="module")
def elsewhere():
    """A database on another server."""
    with NodePostgres() as server:
        database = server.new_database()
        server.sql(f"ALTER ROLE {database.user} CREATEROLE")
        yield database


def test_a_login_reaches_no_pod_until_the_admin_secret_lists_its_address(namespace, database, elsewhere):
    address = f"{elsewhere.host}:{elsewhere.port}"
    astray = managed_source(database, "astray")
    astray["spec"]["port"] = elsewhere.port
    namespace.apply(astray)
    namespace.wait_unready("source/astray", f"add {address} to its annotation toolbox-operator.dev/hosts")
    assert namespace.get("source/astray")["spec"]["port"] == elsewhere.port
    assert "tb_astray" not in record(namespace, "secret/toolbox-default")["credentials.json"]

    namespace.kubectl("annotate", "secret/admin", f"toolbox-operator.dev/hosts={address}")
    # That server has no such role, so this shows that the pods have tried it.
    namespace.wait_unready("source/astray", "LoginFailed")
    namespace.delete("source/astray")
    namespace.kubectl("annotate", "secret/admin", "toolbox-operator.dev/hosts-")


def test_repointing_or_deleting_the_admin_secret_disables_the_login(namespace, database, elsewhere):
    def move_to(place):
        namespace.apply(
            admin_secret(place, "moving"), managed_source(place, "moving", adminSecretRef={"name": "moving"})
        )

    move_to(database)
    namespace.wait_ready("source/moving")
    login = record(namespace, "secret/toolbox-login.moving")
    assert can_log_in(database, login)
    move_to(elsewhere)
    eventually(lambda: can_log_in(elsewhere, login), interval=0.3)
    assert not can_log_in(database, login)
    namespace.delete("secret/moving")
    eventually(lambda: not can_log_in(elsewhere, login), interval=0.3)


def test_a_source_keeps_its_roles_when_the_operator_is_installed_again(namespace, database):
    name = "secret/toolbox-login.kept"
    values = json.loads(release("get", "values", RELEASE, "--output=json"))
    with new_namespace() as databases:
        shared = {"toolbox-operator.dev/namespaces": namespace.name}
        databases.apply(with_metadata(admin_secret(database), annotations=shared))
        reference = {"name": "admin", "namespace": databases.name}
        namespace.apply(managed_source(database, "kept", adminSecretRef=reference))
        namespace.wait_ready("source/kept")
        before = record(namespace, name)
        try:
            release("uninstall", RELEASE)
            kubectl("delete", "namespace", SYSTEM.name)
        finally:
            install(values, "--create-namespace")

        namespace.kubectl("annotate", "source/kept", "toolbox-operator.dev/rotate=1")
        eventually(
            lambda: record(namespace, name)["password"] != before["password"], timeout=90, interval=0.3
        )
        assert record(namespace, name)["group"] == before["group"]
        assert database.server.sql("SELECT count(*) FROM pg_roles WHERE rolname LIKE 'tb_kept%'") == "3"
