"""Each TLS mode does what it says, against a server with a certificate for 127.0.0.1."""

import subprocess

import pytest

from tests.support.postgres import Postgres
from tests.support.postgres_tools import running, with_sql_tool
from tests.support.sql_tools import settled, value
from tests.support.waiting import eventually

ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Self-signed certificates, so that each is its own authority."""
    folder = tmp_path_factory.mktemp("certificates")
    for name in ("server", "client"):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        command = ["openssl", "req", "-x509", *key, *names, "-out", f"{name}.crt"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def secure(folder):
    database = Postgres(ssl="on", ssl_ca_file="client.crt")
    for name in ("server.crt", "server.key", "client.crt"):
        database.write(f"data/{name}", (folder / name).read_text())
    rules = ["local all all trust", "hostssl all client all cert", "host all postgres all scram-sha-256"]
    rules += ["hostssl all ldap all password", "hostnossl all plain all password"]
    database.write("data/pg_hba.conf", "\n".join(rules))
    with database:
        database.sql("CREATE ROLE client LOGIN")
        database.sql(
            "CREATE ROLE ldap LOGIN PASSWORD 'in-clear'; CREATE ROLE plain LOGIN PASSWORD 'in-clear'"
        )
        yield database


@pytest.fixture(scope="module")
def server(postgres, secure, folder, serve_module):
    ca, other, key = ((folder / name).read_text() for name in ("server.crt", "client.crt", "client.key"))
    client = {"user": "client", "password": None}
    files = {
        "sslmode": "verify-full",
        "sslrootcert": "server.crt",
        "sslcert": "client.crt",
        "sslkey": "client.key",
    }
    sources = {
        "default": {},
        "disable": {"queryParams": {"sslmode": "disable"}},
        "require": {"tls": {"mode": "require"}, "limits": {"timeout": "2s"}},
        "verify-ca": {"host": "localhost", "tls": {"mode": "verify-ca", "ca": ca}},
        "verify-full": {"tls": {"ca": ca}},
        "client-certificate": {**client, "tls": {"ca": ca, "cert": other, "key": key}},
        "files": {**client, "queryParams": files},
        "wrong-name": {"host": "localhost", "tls": {"ca": ca}},
        "wrong-authority": {"tls": {"mode": "require", "ca": other}},
        "unknown-authority": {"tls": {"mode": "verify-full"}},
        "no-tls-offered": {"port": postgres.port, "tls": {"mode": "require"}},
        "plain-over-tls": {"user": "ldap", "password": "in-clear"},
        "plain-by-default": {"user": "plain", "password": "in-clear"},
        "plain-on-purpose": {"user": "plain", "password": "in-clear", "tls": {"mode": "disable"}},
        "no-certificate": {**client, "tls": {"ca": ca}},
    }
    config = [
        each for name, fields in sources.items() for each in with_sql_tool(secure, "postgres", name, **fields)
    ]
    return serve_module(config, folder=folder)


@pytest.mark.parametrize(
    "name", ["default", "disable", "require", "verify-ca", "verify-full", "client-certificate", "files"]
)
def test_the_connection_is_encrypted_unless_that_is_disabled(server, name):
    assert value(server, name, sql=ENCRYPTED) is (name != "disable")


@pytest.mark.parametrize("name", ["wrong-name", "wrong-authority", "unknown-authority", "no-tls-offered"])
def test_a_server_that_cannot_prove_itself_is_not_used(server, name):
    assert settled(server, f"source/{name}")["reason"] == "TlsFailed"
    assert "no secure connection" in server.error(name, sql=ENCRYPTED)


def test_a_login_that_needs_a_certificate_fails_without_one(server):
    assert settled(server, "source/no-certificate")["reason"] == "LoginFailed"


def test_a_plain_password_goes_without_tls_only_where_disable_is_written_out(server):
    assert value(server, "plain-over-tls", sql=ENCRYPTED) is True
    assert value(server, "plain-on-purpose", sql=ENCRYPTED) is False
    status = settled(server, "source/plain-by-default")
    assert status["reason"] == "TlsFailed"
    assert "tls.mode: disable" in status["message"]


def test_large_results_and_timeouts_work_over_tls(server, secure):
    assert len(value(server, "verify-full", sql="SELECT repeat('x', 2000000)")) == 2_000_000
    assert "timed out" in server.error("require", sql="SELECT pg_sleep(138)")
    eventually(lambda: not running(secure, "(138)"))
    assert "Traceback" not in server.logs()


def test_direct_negotiation_connects_where_the_server_has_it(secure, serve):
    params = {"sslmode": "require", "sslnegotiation": "direct"}
    server = serve(with_sql_tool(secure, "postgres", queryParams=params))
    if int(secure.sql("SHOW server_version_num")) >= 170000:
        assert value(server, "db", sql=ENCRYPTED) is True
    else:
        assert settled(server, "source/db")["state"] == "failed"
