"""Logins, TLS, outages and the checks behind a source's status."""

import socket
import subprocess

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import mysql_tool
from tests.support.mysql import running_mysql
from tests.support.sql_tools import settled, value, with_execute_sql
from tests.support.waiting import eventually

PASSWORD = "pä55 wörd's"
CIPHER = "SHOW SESSION STATUS LIKE 'Ssl_cipher'"


@pytest.fixture(scope="module")
def secure():
    """A server of this module's own, with TLS. Each certificate is its own authority."""

    def certificates(folder):
        for name in ("server", "client"):
            key = ["-newkey", "rsa:2048", "-nodes", "-keyout", f"{name}.key"]
            names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
            command = ["openssl", "req", "-x509", *key, *names, "-out", f"{name}.crt"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        (folder / "server.key").chmod(0o644)
        files = {"cert": "server.crt", "key": "server.key", "ca": "client.crt"}
        return [f"--ssl-{flag}={folder / name}" for flag, name in files.items()]

    with running_mysql(certificates) as server:
        server.sql(
            "CREATE DATABASE shop; CREATE TABLE shop.items (id INT); CREATE TABLE shop.hidden (id INT);"
            f'CREATE USER reader IDENTIFIED BY "{PASSWORD}"; GRANT SELECT ON shop.items TO reader;'
            f'CREATE USER writer IDENTIFIED BY "{PASSWORD}";'
            "GRANT SELECT, UPDATE (id) ON shop.items TO writer;"
            "CREATE USER leaver; GRANT SELECT ON shop.* TO leaver; GRANT SELECT ON shop.items TO leaver;"
            "CREATE USER certified REQUIRE X509; GRANT SELECT ON shop.* TO certified"
        )
        yield server


@pytest.fixture(scope="module")
def server(secure, mysql, serve_module):
    ca, other, key = (
        (secure.folder / name).read_text() for name in ("server.crt", "client.crt", "client.key")
    )
    certified = {"user": "certified", "password": None}
    plain = {"port": mysql.port, "database": ""}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sources = {
            "db": {},
            "reader": {"user": "reader", "password": PASSWORD, "readOnly": True},
            "writer": {"user": "writer", "password": PASSWORD, "readOnly": True},
            "leaver": {"user": "leaver", "password": None},
            "wrong-password": {"user": "reader", "password": "not-the-password"},
            "silent": {"port": silent.getsockname()[1], "queryParams": {"timeout": "300ms"}},
            "tuned": {
                "queryParams": {"time_zone": "'+09:00'", "parseTime": True, "collation": "utf8mb4_bin"}
            },
            "mistuned": {"queryParams": {"time_zoen": "'+09:00'"}},
            "disable": {"queryParams": {"tls": False}},
            "skip-verify": {"queryParams": {"tls": "skip-verify"}},
            "verify-ca": {"host": "localhost", "tls": {"mode": "verify-ca", "ca": ca}},
            "verify-full": {"tls": {"ca": ca}},
            "client-certificate": {**certified, "tls": {"ca": ca, "cert": other, "key": key}},
            "no-certificate": {**certified, "tls": {"ca": ca}},
            "wrong-name": {"host": "localhost", "tls": {"ca": ca}},
            "wrong-authority": {"tls": {"ca": other}},
            "unknown-authority": {"queryParams": {"tls": True}},
            "no-tls-offered": {**plain, "tls": {"mode": "require"}},
        }
        pairs = (with_execute_sql(secure.source("shop", name) | fields) for name, fields in sources.items())
        tools = [
            mysql_tool("misspelt", "SELECT idd FROM items"),
            mysql_tool("add", "INSERT items VALUES (1)"),
        ]
        yield serve_module([*(each for pair in pairs for each in pair), *tools])


@pytest.mark.parametrize("name", ["db", "skip-verify", "verify-ca", "verify-full", "client-certificate"])
def test_the_connection_is_encrypted(server, name):
    assert server.rows(name, sql=CIPHER)[0]["Value"]


def test_encryption_can_be_turned_off(server):
    assert not server.rows("disable", sql=CIPHER)[0]["Value"]


@pytest.mark.parametrize(
    ("name", "reason", "words"),
    [
        ("wrong-password", "LoginFailed", "reader"),
        ("no-certificate", "LoginFailed", "certified"),
        ("wrong-name", "TlsFailed", "mismatch"),
        ("wrong-authority", "TlsFailed", "certificate"),
        ("unknown-authority", "TlsFailed", "certificate"),
        ("no-tls-offered", "TlsFailed", "does not offer TLS"),
        ("silent", "Unreachable", "did not answer"),
        ("mistuned", "Unreachable", "time_zoen"),
    ],
)
def test_status_says_why_a_source_is_down_and_the_agent_learns_no_address(server, name, reason, words):
    status = settled(server, f"source/{name}")
    assert (status["reason"], words in status["message"]) == (reason, True), status
    told = server.error(name, sql="SELECT 1")
    assert not any(secret in told for secret in ("127.0.0.1", "localhost", "reader", "certified", "admin"))


def test_an_error_keeps_its_code_and_message_but_not_the_account(server):
    error = server.error("reader", sql="SELECT * FROM hidden")
    assert "Error 1142 (42000): SELECT command denied to user (hidden) for table" in error


@pytest.mark.parametrize(
    ("name", "warnings"), [("db", ["superuser"]), ("writer", ["can write to `shop`.`items`"]), ("reader", [])]
)
def test_a_login_with_more_rights_than_it_needs_is_warned_of(server, name, warnings):
    shown = settled(server, f"source/{name}")["warnings"]
    assert all(words in warning for words, warning in zip(warnings, shown, strict=True))


def test_a_revoked_privilege_reaches_a_pooled_connection(server, secure):
    assert server.rows("leaver", sql="SELECT * FROM hidden") == []
    secure.sql("REVOKE SELECT ON shop.* FROM leaver")
    eventually(lambda: "denied" in server.error("leaver", sql="SELECT * FROM hidden"), interval=0.25)


def test_statements_are_checked_without_being_run(server, secure):
    assert "Unknown column 'idd'" in settled(server, "tool/misspelt")["message"]
    assert settled(server, "tool/add")["state"] == "ready"
    assert secure.sql("SELECT * FROM shop.items") == []


def test_session_variables_hold_for_every_call(server):
    for _ in range(2):
        assert server.rows("tuned", sql="SELECT @@time_zone AS zone, 'a' = 'A' AS same") == [
            {"zone": "+09:00", "same": 0}
        ]


@pytest.mark.parametrize(
    "params",
    [
        {"allowAllFiles": True},
        {"tls": "custom"},
        {"timeout": 5},
        {"collation": "latin1_bin"},
        {"multiStatements": "perhaps"},
        {"tx_read_only": 0},
        {"character_set_client": "gbk"},
        {"time_zone": "'UTC', GLOBAL max_connections = 1"},
        {"wait_timeout = 1, @@GLOBAL.wait_timeout": 1},
    ],
    ids=str,
)
def test_a_query_parameter_that_is_unsafe_or_wrong_is_refused_at_load(mysql, params):
    [problem] = problems_in(mysql.source("any", queryParams=params))
    assert problem.path == ("queryParams", *params)


def test_a_restart_heals_unaided(server, secure):
    up = [name for name in server.tools() if settled(server, f"tool/{name}")["state"] == "ready"]
    up.remove("add")
    secure.stop()
    try:
        assert "127.0.0.1" not in server.error("db", sql="SELECT 1")
    finally:
        secure.start()
    for name in up:
        eventually(lambda name=name: value(server, name, sql="SELECT 1") == 1)
    eventually(lambda: server.status()["objects"]["source/db"]["state"] == "ready")
