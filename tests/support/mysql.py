"""A real MariaDB server for the tests, or the MySQL server that TEST_MYSQL names, such as mysql-8.4."""

import asyncio
import itertools
import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import asyncmy
import pytest

from tests.support.ports import free_port
from tests.support.programs import UNPRIVILEGED, program

VERSION = os.environ.get("TEST_MYSQL")
SMALL = [
    "--innodb-buffer-pool-size=16M",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=0",
    "--skip-log-bin",
]


class MysqlServer:
    """`user` may do everything. `files` is a folder that the server is allowed to write to."""

    host = "127.0.0.1"
    user = "admin"
    password = "admin-pa55word"

    def __init__(self, folder, flags=()):
        self.folder = folder
        self.files = folder / "files"
        self.mariadb = not VERSION
        self._flags = flags
        self._numbers = itertools.count()
        self.process = None
        self.port = free_port(self.host)

    def install(self):
        self.files.mkdir()
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS {self.user}@'%' IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO {self.user}@'%' WITH GRANT OPTION;\n"
        )
        if self.mariadb:
            command = [*self._command("mariadb-install-db"), "--skip-test-db"]
        else:
            command = [*self._command("mysqld"), "--initialize-insecure"]
        if UNPRIVILEGED:
            for path in (self.folder, self.files):
                shutil.chown(path, UNPRIVILEGED["user"], UNPRIVILEGED["group"])
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, **UNPRIVILEGED)
        assert done.returncode == 0, done.stdout + done.stderr

    def _command(self, name):
        own = (
            ["--innodb-log-file-size=8M"]
            if self.mariadb
            else ["--loose-mysqlx=OFF", "--auto-generate-certs=OFF"]
        )
        return [program(name, VERSION), "--no-defaults", f"--datadir={self.folder}/data", *SMALL, *own]

    def start(self):
        log = self.folder / "server.log"
        command = [
            *self._command("mariadbd" if self.mariadb else "mysqld"),
            f"--bind-address={self.host}",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            f"--init-file={self.folder}/init.sql",
            f"--secure-file-priv={self.files}",
            f"--tmpdir={self.folder}",
            f"--log-error={log}",
            "--character-set-server=utf8mb4",
            "--max-allowed-packet=256M",
            "--performance-schema=ON",
            "--skip-name-resolve",
            *self._flags,
        ]
        self.process = subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **UNPRIVILEGED
        )
        deadline = time.monotonic() + 120
        while not self._answers():
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)

    def _answers(self):
        try:
            return bool(self.sql("SELECT 1"))
        except asyncmy.errors.OperationalError:
            return False

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def sql(self, statements, database=None, **login):
        """Run statements on a connection of their own, and return the rows of the last."""

        async def run():
            settings = {"user": self.user, "password": self.password, **login}
            async with (
                asyncmy.connect(
                    host=self.host,
                    port=self.port,
                    database=database,
                    autocommit=True,
                    allow_public_key_retrieval=True,
                    **settings,
                ) as connection,
                connection.cursor() as cursor,
            ):
                await cursor.execute(statements)
                rows = await cursor.fetchall()
                while await cursor.nextset():
                    rows = await cursor.fetchall()
                return list(rows)

        # A thread of its own lets plain and async tests alike call this.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, run()).result()

    def create_database(self, statements=""):
        name = f"db{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}; USE {name}; {statements}".strip())
        return name

    def source(self, database, name="db", **fields):
        """A source document for tools.yaml."""
        address = {"host": self.host, "port": self.port, "database": database}
        login = {"user": self.user, "password": self.password}
        return {"kind": "source", "name": name, "type": "mysql", **address, **login, **fields}


@contextmanager
def running_mysql(configure=lambda folder: ()):
    """`configure` may put files in the server's folder, and returns further flags."""
    # Not under pytest's tmp_path, which an unprivileged user cannot enter.
    with tempfile.TemporaryDirectory(prefix="toolbox-mysql-") as folder:
        server = MysqlServer(Path(folder), configure(Path(folder)))
        server.install()
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def mysql():
    with running_mysql() as server:
        yield server
