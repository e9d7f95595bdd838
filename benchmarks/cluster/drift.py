"""How soon a migration shows in status, and what watching for one costs an idle database."""

import re
import time

from benchmarks.cluster.figures import Figure
from tests.support.cluster import new_namespace
from tests.support.cluster_objects import tool
from tests.support.cluster_serving import start_serving, unready_tools, wait_all_ready
from tests.support.waiting import eventually

TOOLS, TABLES, IDLE_SECONDS = 1000, 20, 40


def reports():
    parameter = {"name": "id", "type": "integer", "description": "The order's number."}
    for number in range(TOOLS):
        statement = f"SELECT {number} AS report, total FROM orders_{number % TABLES} WHERE id = $1"
        yield tool(f"report-{number}", statement, parameters=[parameter])


def log_statements(postgres, level):
    postgres.sql(
        f"ALTER SYSTEM SET log_statement = '{level}'; ALTER SYSTEM SET log_line_prefix = '%u ';"
        "SELECT pg_reload_conf()"
    )


def drift(postgres, _sizes):
    database = postgres.new_database()
    database.sql(
        "".join(f"CREATE TABLE orders_{n} (id int PRIMARY KEY, total numeric);" for n in range(TABLES))
    )

    def checks():
        """Each reads the catalogs, or a tool's statement, in a transaction of its own."""
        return len(re.findall(rf"^{database.user} LOG:  execute .*: BEGIN", postgres.log(), re.MULTILINE))

    with new_namespace("bench") as namespace:
        start_serving(namespace, database, replicas=1)
        namespace.apply(*reports())
        wait_all_ready(namespace, timeout=900)
        log_statements(postgres, "all")
        time.sleep(IDLE_SECONDS)
        idle = checks()
        # The worst moment for a migration is just after a check.
        eventually(lambda: checks() > idle)
        log_statements(postgres, "none")
        yield Figure(
            f"Checks by an idle pod with {TOOLS:,} Tools in {IDLE_SECONDS} s", idle, "", IDLE_SECONDS / 10
        )
        broken = {f"report-{number}" for number in range(0, TOOLS, TABLES)}
        for label, old, new, unready in (
            (f"From renaming a column to its {len(broken)} Tools not Ready", "total", "amount", broken),
            ("From undoing that to all Ready", "amount", "total", set()),
        ):
            database.sql(f"ALTER TABLE orders_0 RENAME {old} TO {new}")
            started = time.monotonic()
            eventually(lambda: set(unready_tools(namespace)) == unready, timeout=120, interval=1)  # noqa: B023
            yield Figure(label, time.monotonic() - started, "s", 30)
