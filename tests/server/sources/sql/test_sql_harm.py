"""A busy, idle or dead server does its database no harm. A second application works beside each case."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pytest

from tests.support.definitions import sql_tool
from tests.support.neighbour import ORDERS, neighbour, patiently
from tests.support.waiting import eventually

NUMBERS = (
    f"CREATE TABLE numbers (n int); INSERT INTO numbers VALUES {', '.join(f'({n})' for n in range(1000))};"
)
CROSS_JOIN = "SELECT max(a.n + b.n + c.n + d.n) AS runaway FROM numbers a, numbers b, numbers c, numbers d"


@dataclass
class Site:
    """A database of its own, and a source that leads to it."""

    server: Any
    database: str
    source: dict

    @property
    def type(self):
        return self.source["type"]

    def tool(self, name, statement=None, *parameters, **fields):
        """Without a statement, it runs the caller's SQL."""
        source = self.source["name"]
        if statement:
            return sql_tool(name, statement, *parameters, type=f"{self.type}-sql", on=source, **fields)
        kind = {"kind": "tool", "type": f"{self.type}-execute-sql", "description": "Runs SQL."}
        return {**kind, "name": name, "source": source, **fields}

    def sql(self, statements):
        return patiently(self.server, self.database, statements)

    def running(self, pattern):
        """How many statements that match the database is running."""
        if self.type == "postgres":
            among = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
            return int(self.sql(f"SELECT count(*) FROM {among} AND state = 'active' AND query ~ '{pattern}'"))
        among = "information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
        return self.sql(f"SELECT count(*) FROM {among} AND info RLIKE '{pattern}'")[0][0]

    def sleep(self, seconds):
        """A condition that takes this long, and is true."""
        return f"pg_sleep({seconds}) IS NOT NULL" if self.type == "postgres" else f"SLEEP({seconds}) = 0"


@pytest.fixture(scope="module")
def pooler(postgres):
    with postgres.pgbouncer(pool_size=12) as running:
        yield running


@pytest.fixture
def open_site(request):
    with ExitStack() as stack:

        def open_one(name):
            server = request.getfixturevalue("mysql" if name == "mysql" else "postgres")
            database = server.create_database(ORDERS + NUMBERS)
            source = {"kind": "source", **server.source(database, name=name)}
            if name == "pgbouncer":
                source["port"] = request.getfixturevalue("pooler").port
            stack.enter_context(neighbour(server, database))
            return Site(server, database, source)

        yield open_one


@pytest.fixture(params=["postgres", "pgbouncer", "mysql"])
def site(request, open_site):
    return open_site(request.param)


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "killed"])
def test_the_database_ends_the_transactions_and_queries_of_a_lost_server(serve, site, fate):
    limits = {"timeout": "3s"}
    work = {
        "holder": f"UPDATE orders SET total = -1000 WHERE id = 1 AND {site.sleep(2)} AND 'holder' <> ''",
        "runaway": CROSS_JOIN,
        # Its rows fill the socket once nobody reads them.
        "flood": f"SELECT repeat('x', 1000) flood FROM numbers a, numbers b WHERE (SELECT {site.sleep(2)})",
    }
    site.source["limits"] = limits | {"maxRows": 1_000_000}
    server = serve([site.source, *(site.tool(name, sql) for name, sql in work.items())])
    with ThreadPoolExecutor(len(work)) as callers:
        try:
            for name in work:
                callers.submit(server.call, name)
            eventually(lambda: site.running("holder|runaway|flood") == len(work))
            server.process.send_signal(fate)
            eventually(lambda: not site.running("holder|runaway|flood"), timeout=15, interval=0.2)
            site.sql("ALTER TABLE numbers ADD added int; UPDATE orders SET total = total + 1")
        finally:
            server.process.kill()
    assert not site.sql("SELECT id FROM orders WHERE total < 0")


def test_each_call_has_the_backstop_of_its_own_timeout_or_a_stricter_one_of_the_source(serve, site):
    if site.type == "postgres":
        setting, stricter = "setting::int FROM pg_settings WHERE name = 'statement_timeout'", "1min"
        site.source["queryParams"] = {"statement_timeout": stricter}
    elif site.server.mariadb:
        setting = "CAST(@@max_statement_time * 1000 AS SIGNED)"
        site.source["queryParams"] = {"max_statement_time": 60}
    else:
        setting = "@@max_execution_time"
        site.source["queryParams"] = {"max_execution_time": 60_000}
    sql, expected = f"SELECT ({'SELECT ' + setting}) AS ms", {"5s": 7000, "30s": 32_000, "1h": 60_000}
    site.source |= {"pool": {"maxConnections": 1}, "readOnly": True}
    fixed = [site.tool(f"fixed_{each}", sql, limits={"timeout": each}) for each in expected]
    free = [site.tool(f"free_{each}", limits={"timeout": each}) for each in expected]
    server = serve([site.source, *fixed, *free])
    for timeout, milliseconds in expected.items():
        for _ in range(2):
            assert server.rows(f"fixed_{timeout}") == [{"ms": milliseconds}]
            assert server.rows(f"free_{timeout}", sql=sql) == [{"ms": milliseconds}]
