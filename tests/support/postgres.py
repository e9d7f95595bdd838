"""Real PostgreSQL and PgBouncer servers for tests and benchmarks."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.ports import free_port
from tests.support.programs import UNPRIVILEGED, program
from tests.support.waiting import eventually

# Such as postgres-13. Unset, the tests use the system's server.
VERSION = os.environ.get("TEST_POSTGRES")
SETTINGS = {
    "fsync": "off",
    "max_connections": "200",
    "shared_buffers": "32MB",
    "shared_preload_libraries": "pg_stat_statements",
    "timezone": "UTC",
    "wal_level": "logical",
}


class Daemon:
    """A server process with a folder and a port of its own."""

    stop_signal = signal.SIGTERM

    def __init__(self, host="127.0.0.1"):
        self.host = host
        self.folder = Path(tempfile.mkdtemp(prefix="toolbox-postgres-"))
        self._own(self.folder)
        self.port = free_port(self.host)
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def write(self, name, text):
        """Put a private file where the server can read it."""
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o600)
        self._own(path)
        return path

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, cwd=self.folder, **UNPRIVILEGED
            )
        eventually(self._is_ready)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def log(self):
        return (self.folder / "log").read_text()

    def _is_ready(self):
        assert self.process.poll() is None, self.log()
        probe = [program("pg_isready"), "-q", "-h", self.host, "-p", str(self.port), "-U", "postgres"]
        return subprocess.run(probe).returncode == 0

    def _own(self, path):
        if UNPRIVILEGED:
            shutil.chown(path, UNPRIVILEGED["user"], UNPRIVILEGED["group"])


class Postgres(Daemon):
    """`user` is a superuser. Over TCP every login needs its password."""

    user = "postgres"
    password = "superuser-secret"
    stop_signal = signal.SIGINT

    def __init__(self, host="127.0.0.1", **settings):
        super().__init__(host)
        self.settings = (
            SETTINGS | {"listen_addresses": host, "unix_socket_directories": self.folder} | settings
        )
        self._names = itertools.count(1)
        options = [
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
        ]
        password = f"--pwfile={self.write('password', self.password)}"
        command = [program("initdb", VERSION), "-D", "data", "-U", self.user, password, *options]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **UNPRIVILEGED)
        self.write("data/pg_hba.conf", "local all,replication all trust\nhost all all all scram-sha-256\n")

    def command(self):
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        return [program("postgres", VERSION), "-D", "data", "-p", str(self.port), *settings]

    def sql(self, script, database="postgres"):
        """Run statements with psql as the superuser, and return what it prints."""
        address = ["-h", self.folder, "-p", str(self.port), "-U", self.user, "-d", database]
        command = [program("psql"), "-qAtX", "-v", "ON_ERROR_STOP=1", *address]
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def rows(self, query, database="postgres"):
        return json.loads(self.sql(f"SELECT coalesce(json_agg(q), '[]') FROM ({query}) q", database))

    def create_database(self, script=""):
        """Make a new database, run the script in it, and return its name."""
        name = f"test_{next(self._names)}"
        self.sql(f"CREATE DATABASE {name};\n\\connect {name}\n{script}")
        return name

    def source(self, database="postgres", **fields):
        """The fields of a source for this server, without `kind`."""
        address = {"host": self.host, "port": self.port, "database": database}
        return {
            "name": "db",
            "type": "postgres",
            **address,
            "user": self.user,
            "password": self.password,
        } | fields

    def replica(self):
        """A standby that is not started yet."""
        replica = Postgres(self.host)
        shutil.rmtree(replica.folder / "data")
        address = ["-h", self.folder, "-p", str(self.port), "-U", self.user]
        backup = [program("pg_basebackup", VERSION), *address, "-D", "data", "-R", "--no-sync", "-c", "fast"]
        subprocess.run(backup, cwd=replica.folder, check=True, **UNPRIVILEGED)
        return replica

    @contextmanager
    def pgbouncer(self, pool_size=1, login=None):
        with PgBouncer(self, pool_size, login or (self.user, self.password)) as pooler:
            yield pooler


class PgBouncer(Daemon):
    """Transaction pooling, with default settings otherwise."""

    def __init__(self, postgres, pool_size, login):
        super().__init__()
        users = self.write("users", '"{}" "{}"\n'.format(*login))
        lines = [
            "[databases]",
            f"* = host={postgres.host} port={postgres.port}",
            "[pgbouncer]",
            f"listen_addr = {self.host}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            f"auth_file = {users}",
            "pool_mode = transaction",
            f"default_pool_size = {pool_size}",
        ]
        self._settings = self.write("pgbouncer.ini", "\n".join(lines))

    def command(self):
        return [program("pgbouncer"), self._settings]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server
