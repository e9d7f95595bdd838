"""Logins, TLS, session settings, outages, failover and the checks behind a source's status."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import mysql_tool, parameter
from tests.support.mysql import running_mysql
from tests.support.relay import Relay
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
            "CREATE USER clerk; GRANT ALL ON shop.* TO clerk; CREATE TABLE shop.orders (id INT);"
            "CREATE USER certified REQUIRE X509; GRANT SELECT ON shop.* TO certified"
        )
        yield server


@pytest.fixture(scope="module")
def relay(secure):
    with Relay(secure.port) as relay:
        yield relay


@contextmanager
def globally(database_server, settings):
    database_server.sql("SET " + ", ".join(f"GLOBAL {name} = {value}" for name, value in settings.items()))
    try:
        yield
    finally:
        database_server.sql("SET " + ", ".join(f"GLOBAL {name} = DEFAULT" for name in settings))


@pytest.fixture(scope="module")
def server(secure, mysql, relay, serve_module):
    ca, other, key = (
        (secure.folder / name).read_text() for name in ("server.crt", "client.crt", "client.key")
    )
    certified = {"user": "certified", "password": None}
    clerk = {"user": "clerk", "password": None}
    plain = {"port": mysql.port, "database": ""}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sources = {
            "db": {},
            "reader": {"user": "reader", "password": PASSWORD, "readOnly": True},
            "writer": {"user": "writer", "password": PASSWORD, "readOnly": True},
            "leaver": {"user": "leaver", "password": None},
            "clerk": clerk,
            "relayed": {**clerk, "port": relay.port, "limits": {"timeout": "10s"}},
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
            mysql_tool("order", "SELECT * FROM orders WHERE id = ?", parameter("id", "integer"), on="clerk"),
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


def test_what_init_connect_sets_holds_for_every_call_and_it_runs_once(server, secure):
    script = "SET time_zone = '+09:00', div_precision_increment = 2, autocommit = 0; INSERT hidden VALUES (1)"
    with globally(secure, {"init_connect": f'"{script}"'}):
        server.rows("clerk", sql="DO 0")  # Closes the connection.
        for _ in range(3):
            row = server.rows("clerk", sql="SELECT @@time_zone AS zone, 1 / 3 AS third")
            assert row == [{"zone": "+09:00", "third": "0.33"}]
            server.rows("clerk", sql="INSERT orders VALUES (1)")
    assert secure.sql("SELECT count(*) FROM orders", "shop") == [(3,)]
    assert len(secure.sql("SELECT * FROM hidden", "shop")) < 3


def test_the_servers_defaults_neither_lose_a_write_nor_cut_rows(server, secure):
    secure.sql("CREATE PROCEDURE two() BEGIN INSERT orders VALUES (2); SELECT 1 UNION SELECT 2; END", "shop")
    with globally(secure, {"autocommit": 0, "sql_select_limit": 1}):
        for _ in range(2):
            assert len(server.rows("clerk", sql="CALL two()")) == 2
            server.rows("clerk", sql="INSERT orders VALUES (2)")
    assert secure.sql("SELECT count(*) FROM orders WHERE id = 2", "shop") == [(4,)]


def test_a_change_of_sql_mode_reaches_the_guard_of_a_pooled_connection(server, secure):
    assert value(server, "reader", sql="SELECT '\\''") == "'"
    with globally(secure, {"sql_mode": "'NO_BACKSLASH_ESCAPES'"}):
        server.rows("reader", sql="SELECT 1")
        assert "ambiguous" in server.error("reader", sql="SELECT '\\''")


def test_a_statement_follows_a_migration_at_once(server, secure):
    assert server.rows("order", id=7) == []
    secure.sql("ALTER TABLE orders MODIFY id BIGINT; INSERT orders VALUES (3000000000)", "shop")
    assert server.rows("order", id=3_000_000_000) == [{"id": 3_000_000_000}]


def test_no_call_fails_when_idle_connections_have_gone_silent(server, secure, relay):
    with ThreadPoolExecutor() as threads:
        overlapping = "SELECT CONNECTION_ID() + SLEEP(0.2)"
        ids = list(threads.map(lambda _: value(server, "relayed", sql=overlapping), range(3)))
    relay.silence()
    # Only a connection that has lain idle for a second is doubted.
    fresh = f"SELECT id FROM information_schema.processlist WHERE id IN {tuple(ids)} AND time < 2"
    eventually(lambda: not secure.sql(fresh))
    assert [value(server, "relayed", sql="SELECT 1") for _ in range(3)] == [1, 1, 1]


def test_a_write_follows_a_failover_and_runs_once(server, secure, mysql, relay):
    mysql.sql("CREATE DATABASE shop; CREATE TABLE shop.orders (id INT)")
    mysql.sql("CREATE USER clerk; GRANT ALL ON shop.* TO clerk")
    try:
        with globally(secure, {"read_only": 1}):
            error = server.error("relayed", sql="INSERT orders VALUES (9)")
            assert "1290" in error and "committed" not in error
            assert value(server, "relayed", sql="SELECT @@port") == secure.port
            relay.target = mysql.port
            server.rows("relayed", sql="INSERT orders VALUES (9)")
        assert mysql.sql("SELECT * FROM shop.orders") == [(9,)]
    finally:
        relay.target = secure.port
        mysql.sql("DROP DATABASE shop; DROP USER clerk")


def test_a_restart_heals_unaided(server, secure):
    up = [name for name in server.tools() if settled(server, f"tool/{name}")["state"] == "ready"]
    up = [name for name in up if name not in ("add", "order", "relayed")]
    secure.stop()
    try:
        assert "127.0.0.1" not in server.error("db", sql="SELECT 1")
    finally:
        secure.start()
    for name in up:
        eventually(lambda name=name: value(server, name, sql="SELECT 1") == 1)
    eventually(lambda: server.status()["objects"]["source/db"]["state"] == "ready")
