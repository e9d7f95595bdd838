"""`python -m benchmarks.harm CASE`"""

import asyncio
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from statistics import mean

import click
import psutil

from benchmarks.local.backends import DelayingProxy
from tests.support.definitions import parameter
from tests.support.neighbour import ORDERS, neighbour
from tests.support.postgres import Postgres
from tests.support.postgres_tools import source, tool
from tests.support.server import Server
from tests.support.waiting import eventually
from toolbox_operator import logins
from toolbox_operator.render.managed import Access, AdminLogin, LoginRequest, QualifiedName

DISTANCE = 0.0013
READER = {"user": "reader", "password": "reader-secret"}
MAKE_READER = "CREATE ROLE reader LOGIN PASSWORD 'reader-secret'; GRANT SELECT ON orders TO reader;"


@click.group(context_settings={"show_default": True})
def main():
    """What the server and the operator do to a large PostgreSQL with default limits.

    A second application reads and writes meanwhile, and one failure of its fails the run.
    """


@contextmanager
def database(script):
    with Postgres(max_connections="100", shared_buffers="128MB") as postgres:
        postgres.sql(ORDERS + script)
        yield postgres


@contextmanager
def second_application(postgres, table="orders"):
    with neighbour(postgres, "postgres", table=table) as rounds:
        yield
    click.echo(f"The second application: {len(rounds)} rounds, no failure, the longest {max(rounds):.2f} s")


def events(partitions, indexed=()):
    return f"""
    CREATE TABLE events (day int, total int, a int, b int, ssn int) PARTITION BY LIST (day);
    {"".join(f"CREATE INDEX ON events ({column});" for column in indexed)}
    SELECT format('CREATE TABLE events_%s PARTITION OF events FOR VALUES IN (%1$s)', day)
    FROM generate_series(1, {partitions}) day \\gexec
    INSERT INTO events VALUES (1, 0);
    """


def states(server):
    return {each["state"] for each in server.status()["objects"].values()}


def watch(postgres, server, seconds):
    """Prints what an idle server holds and uses."""
    held = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader'"
    process, began = psutil.Process(server.process.pid), time.monotonic()
    before = sum(process.cpu_times()[:2])
    printed = postgres.sql(f"{held}; SELECT FROM pg_sleep(0.02);" * (seconds * 50))
    share = (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - began)
    connections = list(map(int, printed.split()))
    click.echo(f"Connections: {mean(connections):.2f} on average, {max(connections)} at most")
    click.echo(f"The server's CPU: {share:.1%} of a core")
    assert states(server) == {"ready"}


@main.command()
@click.option("--sources", default=200, type=click.IntRange(1))
@click.option("--seconds", default=30, type=click.IntRange(10))
def idle(sources, seconds):
    """Many idle Sources on one server."""
    with database(MAKE_READER) as postgres, second_application(postgres):
        names = [f"db{n}" for n in range(sources)]
        documents = [
            *(source(postgres, "postgres", name=name, **READER) for name in names),
            *(tool(name, "SELECT total FROM orders") | {"source": name} for name in names),
        ]
        with tempfile.TemporaryDirectory() as folder, Server(folder, documents) as server:
            eventually(lambda: states(server) == {"ready"}, timeout=120, interval=1)
            watch(postgres, server, seconds)


@main.command()
@click.option("--partitions", default=4000, type=click.IntRange(1))
@click.option("--seconds", default=30, type=click.IntRange(10))
def check(partitions, seconds):
    """Tools on a table with many partitions and three indexes, which lose a grant."""
    script = f"{events(partitions, ('a', 'b', 'ssn'))} {MAKE_READER} GRANT SELECT, DELETE ON events TO reader"
    with database(script) as postgres, second_application(postgres, "events_1"):
        day = parameter("day", "integer")
        documents = [
            source(postgres, "postgres", **READER),
            tool("read", "SELECT a FROM events WHERE day = $1", day),
            tool("purge", "DELETE FROM events WHERE day = $1", day),
        ]
        with tempfile.TemporaryDirectory() as folder, Server(folder, documents) as server:
            eventually(lambda: states(server) == {"ready"})
            watch(postgres, server, seconds)
            postgres.sql("REVOKE SELECT ON events FROM reader")
            revoked = time.monotonic()
            eventually(lambda: "failed" in states(server), timeout=400, interval=0.2)
            click.echo(f"A revoked grant showed after {time.monotonic() - revoked:.1f} s")
        assert "out of shared memory" not in postgres.log()


class MemoryStore:
    def __init__(self):
        self.data = {}

    async def save(self, data):
        self.data = dict(data)


async def measure(label, work):
    stalls = [0.0]

    async def tick():
        while True:
            began = time.monotonic()
            await asyncio.sleep(0.01)
            stalls.append(time.monotonic() - began - 0.01)

    ticking, began, cpu = asyncio.create_task(tick()), time.monotonic(), time.process_time()
    await work
    ticking.cancel()
    click.echo(
        f"{label}: {time.monotonic() - began:.1f} s, with {time.process_time() - cpu:.2f} s of CPU; "
        f"the event loop's longest stall was {max(stalls):.2f} s"
    )


@main.command()
@click.option("--partitions", default=20_000, type=click.IntRange(1))
def login(partitions):
    """A managed login over many partitions, 1.3 ms away, which then gets an excluded column."""
    with database(events(partitions)) as postgres, DelayingProxy(postgres.port) as proxy:
        proxy.delay = DISTANCE
        request = LoginRequest(
            cluster="benchmark",
            namespace="shop",
            source="events",
            engine="postgres",
            admin_secret="admin",
            admin=AdminLogin(postgres.host, proxy.port, "postgres", postgres.user, postgres.password),
            database="postgres",
            access=Access(schemas=("public",)),
            rotate_every=None,
            rotate_token="",
            deletion_policy="Retain",
        )
        hiding = replace(request.access, exclude=(QualifiedName("public", "events", "ssn"),))
        store = MemoryStore()

        async def run(label, access, expected):
            for each in (label, "The next run", "A run with nothing changed"):
                await measure(each, logins.reconcile(replace(request, access=access), store, frozenset()))
            may_read = f"has_column_privilege('{store.data['group']}', oid, '{{}}', 'SELECT')"
            counts = ", ".join(f"count(*) FILTER (WHERE {may_read.format(name)})" for name in ("a", "ssn"))
            assert postgres.sql(f"SELECT {counts} FROM pg_class WHERE relispartition") == expected

        with second_application(postgres, "events_1"):
            asyncio.run(run("Granting", request.access, f"{partitions}|{partitions}"))
            asyncio.run(run("Excluding a column", hiding, f"{partitions}|0"))


if __name__ == "__main__":
    main()
