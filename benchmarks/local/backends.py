"""The databases and the API that both servers call. Each starts when it is first needed."""

import asyncio
import contextlib
import json
import sqlite3
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb

from tests.support.http_api import api_source
from tests.support.mysql import running_mysql
from tests.support.ports import free_port, is_listening
from tests.support.postgres import Postgres
from tests.support.programs import program
from tests.support.sql_tools import sqlite_source
from tests.support.waiting import eventually

HOTELS = 10_000


def hotel(number):
    return {
        "id": number,
        "name": f"Hotel number {number}",
        "city": f"City {number % 50}",
        "stars": number % 5 + 1,
        "price": 50.25 + number % 400,
        "email": f"desk{number}@example.com",
    }


def hotels(first, count):
    return [hotel(number) for number in range(first, first + count)]


_SCHEMA = f"""
CREATE TABLE hotels (id int PRIMARY KEY, name text, city text, stars smallint, price float8, email text);
INSERT INTO hotels VALUES {", ".join(str(tuple(row.values())) for row in hotels(1, HOTELS))};
CREATE TABLE visits (id int PRIMARY KEY, total int);
INSERT INTO visits SELECT id, 0 FROM hotels;
"""
_MANY_TABLES = "".join(f"CREATE TABLE other_{n} (id int PRIMARY KEY, name text);" for n in range(2000))


@dataclass(frozen=True)
class Backend:
    source: dict
    pid: int | None = None
    """None when it runs inside the server."""


class Backends(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    @cached_property
    def postgres_server(self):
        return self.enter_context(Postgres(shared_preload_libraries="", autovacuum="off"))

    @cached_property
    def postgres(self):
        server = self.postgres_server
        source = server.source(server.create_database(_SCHEMA + "VACUUM ANALYZE"))
        return Backend({"kind": "source"} | source, server.process.pid)

    @cached_property
    def mysql_server(self):
        return self.enter_context(running_mysql(lambda _: ["--performance-schema=OFF"]))

    @cached_property
    def mysql(self):
        server = self.mysql_server
        return Backend(server.source(server.create_database(_SCHEMA)), server.process.pid)

    @cached_property
    def sqlite(self):
        return self._sqlite("hotels.db", _SCHEMA)

    @cached_property
    def wide_sqlite(self):
        return self._sqlite("wide.db", _SCHEMA + _MANY_TABLES)

    def _sqlite(self, name, script):
        with contextlib.closing(sqlite3.connect(self.folder / name)) as owner:
            owner.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {script} COMMIT")
        # Both servers use the file, and Toolbox waits for no lock unless it is told to.
        return Backend(sqlite_source(f"file:{self.folder / name}?_pragma=busy_timeout(5000)"))

    @cached_property
    def duckdb(self):
        path = str(self.folder / "hotels.duckdb")
        with duckdb.connect(path) as owner:
            owner.execute(_SCHEMA)
        return Backend({"kind": "source", "name": "db", "type": "duckdb", "database": path, "readOnly": True})

    @cached_property
    def http(self):
        """nginx serves a file for each hotel, and answers a booking with the length of its body."""
        port, files = free_port(), self.folder / "api"
        files.mkdir()
        (files / "all").write_text(json.dumps(hotels(1, 1000)))
        for row in hotels(1, HOTELS):
            (files / str(row["id"])).write_text(json.dumps(row))
        uses = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
        (self.folder / "nginx.conf").write_text(f"""
            user nobody nogroup; daemon off; master_process off; pid {self.folder}/pid; events {{}}
            http {{
              access_log off; default_type application/json;
              {" ".join(f"{use}_temp_path {self.folder}/tmp;" for use in uses)}
              server {{
                listen 127.0.0.1:{port};
                location /hotels/ {{ alias {files}/; }}
                location /bookings {{ return 200 '{{"bytes": $content_length}}'; }}
              }}
            }}""")
        command = [program("nginx"), "-e", "stderr", "-c", self.folder / "nginx.conf"]
        process = self.enter_context(subprocess.Popen(command))
        self.callback(process.kill)
        eventually(lambda: is_listening("127.0.0.1", port))
        return Backend(api_source(f"http://127.0.0.1:{port}/", "db"), process.pid)


class DelayingProxy:
    """Leads to a port on loopback, and adds `delay` seconds to each round trip."""

    def __init__(self, target):
        self.target, self.port, self.delay = target, free_port(), 0.0
        self._loop, self._ended = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve()])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self):
        async with await asyncio.start_server(self._join, "127.0.0.1", self.port):
            await self._ended.wait()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _join(self, from_client, to_client):
        from_target, to_target = await asyncio.open_connection("127.0.0.1", self.target)
        await asyncio.gather(self._pass_on(from_client, to_target), self._pass_on(from_target, to_client))

    async def _pass_on(self, reader, writer):
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                self._loop.call_later(self.delay / 2, writer.write, data)
        await asyncio.sleep(self.delay)
        writer.close()
