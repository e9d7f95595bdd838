"""`python -m benchmarks.at_rest ENGINE`"""

import tempfile
import time

import click
import psutil

from tests.support.definitions import sql_tool
from tests.support.mysql import running_mysql
from tests.support.postgres import Postgres
from tests.support.server import Server
from tests.support.waiting import eventually

COLUMNS = "id int PRIMARY KEY, a int, b int, c int, d int, e int, f int, g int"


def share_of_a_core(pid, seconds):
    """Of a process, and of its children that live or have ended."""

    def used():
        parent = psutil.Process(pid)
        return sum(parent.cpu_times()[:4]) + sum(sum(each.cpu_times()[:2]) for each in parent.children())

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


@click.command(context_settings={"show_default": True})
@click.argument("engine", type=click.Choice(["postgres", "mysql"]))
@click.option("--tables", type=click.IntRange(100), help="Default 20000 on PostgreSQL, and 2000 on MySQL.")
@click.option("--tools", default=50, type=click.IntRange(1, 100))
@click.option("--seconds", default=120, type=click.IntRange(20))
def main(engine, tables, tools, seconds):
    """The database's CPU beside an idle server and without one, and how soon a dropped column shows."""
    tables = tables or (20_000 if engine == "postgres" else 2000)
    is_postgres = engine == "postgres"
    with Postgres(autovacuum="off") if is_postgres else running_mysql() as database:
        name = database.create_database("".join(f"CREATE TABLE t{n} ({COLUMNS});" for n in range(tables)))
        database.sql("VACUUM ANALYZE; CHECKPOINT" if is_postgres else "DO 0", name)
        pid = database.process.pid
        documents = [
            {"kind": "source", **database.source(name)},
            *(sql_tool(f"t{n}", f"SELECT a FROM t{n}", type=f"{engine}-sql") for n in range(tools)),
        ]
        with tempfile.TemporaryDirectory() as folder, Server(folder, documents) as server:

            def state():
                return server.status()["objects"]["tool/t0"]["state"]

            eventually(lambda: state() == "ready")
            time.sleep(25)  # The first rounds check each tool.
            beside = share_of_a_core(pid, seconds)
            database.sql("ALTER TABLE t0 DROP COLUMN a", name)
            changed = time.monotonic()
            eventually(lambda: state() == "failed", timeout=400, interval=0.2)
            noticed = time.monotonic() - changed
        alone = share_of_a_core(pid, 20)
    click.echo(f"{tables} tables, {tools} tools: {beside:.2%} of a core, and {alone:.2%} with no server")
    click.echo(f"A dropped column showed after {noticed:.1f} s")


main()
