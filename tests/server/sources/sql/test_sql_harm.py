"""A busy, idle or dead server does its database no harm. A second application works beside each case."""

import random
import re
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import psutil
import pytest

from tests.support import guides
from tests.support.accounts import Person
from tests.support.definitions import parameter, sql_tool
from tests.support.neighbour import ORDERS, neighbour, patiently
from tests.support.waiting import eventually
from tests.support.wire import HANDSHAKE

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
            pooler = request.getfixturevalue("pooler") if name == "pgbouncer" else None
            source["port"] = (pooler or server).port
            stack.enter_context(neighbour(server, database, pooler))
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


def test_a_server_that_freezes_between_steps_or_while_it_asks_leaves_no_lock(serve, site):
    hold = {"statement": "UPDATE orders SET total = -1000 WHERE id = 1"}
    slow = {"statement": f"SELECT 1 AS midway FROM numbers WHERE n = 0 AND {site.sleep(2)}"}
    confirm = {"message": "Go on?", "show": {"statement": "SELECT id FROM orders FOR UPDATE"}}
    site.source["limits"] = {"timeout": "3s"}
    guarded = site.tool("") | {"type": f"{site.type}-sql"}
    stepped = guarded | {"name": "stepped", "steps": [hold, slow, hold]}
    server = serve([site.source, stepped, guarded | {"name": "asking", **hold, "confirm": confirm}])

    def write_while_frozen():
        server.process.send_signal(signal.SIGSTOP)
        try:
            site.sql("UPDATE orders SET total = total + 1")
        finally:
            server.process.send_signal(signal.SIGCONT)

    person = Person(server, version=HANDSHAKE)
    assert person.error("asking", answer="decline", meanwhile=write_while_frozen)
    assert "Go on?" in person.question
    with ThreadPoolExecutor(1) as caller:
        call = caller.submit(server.error, "stepped")
        eventually(lambda: site.running("midway"))
        write_while_frozen()
        assert "unknown" not in call.result()
    assert not site.sql("SELECT id FROM orders WHERE total < 0")


def test_the_guides_event_ends_the_write_of_a_killed_server(serve, open_site):
    site = open_site("mysql")
    [event] = (each for each in guides.blocks(guides.page("database"), "sql") if "CREATE EVENT" in each)
    event = event.replace("DELIMITER //", "").replace("//", "").replace("DELIMITER ;", "")
    ours = {"'writer'": f"'{site.server.user}' AND db = '{site.database}'", "40": "1", "5 SECOND": "1 SECOND"}
    for theirs, value in ours.items():
        assert theirs in event
        event = event.replace(theirs, value)
    server = serve([site.source, site.tool("runaway", f"INSERT INTO numbers {CROSS_JOIN}")])
    with ThreadPoolExecutor(1) as caller:
        caller.submit(server.call, "runaway")
        eventually(lambda: site.running("runaway"))
        server.process.kill()
    site.sql(f"SET GLOBAL event_scheduler = ON; {event.strip()}")
    try:
        eventually(lambda: not site.running("runaway"), timeout=15, interval=0.2)
    finally:
        site.sql("DROP EVENT end_lost_writes; SET GLOBAL event_scheduler = DEFAULT")
    assert site.sql("SELECT count(*) FROM numbers") == [(1000,)]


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


def runaway(chance):
    """A query that joins `numbers` to itself so often that it would run for a minute, or for years."""
    names = "abcdef"[: chance.randint(3, 6)]
    tables = chance.choice([", ", " CROSS JOIN "]).join(f"numbers {name}" for name in names)
    total = " + ".join(f"{name}.n" for name in names)
    query = chance.choice(
        [
            f"SELECT max({total}) AS n FROM {tables}",
            f"SELECT {total} AS n FROM {tables} ORDER BY 1 DESC LIMIT 1",
            f"SELECT count(*) AS n FROM {tables} WHERE {total} < 0",
        ]
    )
    return chance.choice(
        [
            query,
            f"WITH q AS ({query}) SELECT * FROM q",
            f"SELECT 1 UNION ALL SELECT n FROM ({query}) q",
            f"SELECT id FROM orders WHERE total > ({query})",
            f"INSERT INTO numbers {query}",
            f"UPDATE orders SET total = ({query})",
        ]
    )


def test_max_cost_refuses_a_callers_runaway_before_it_runs_and_says_why(serve, site):
    site.sql("ANALYZE numbers" if site.type == "postgres" else "ANALYZE TABLE numbers")
    recommended = 10_000_000 if site.type == "postgres" else 100_000_000
    site.source["limits"] = {"maxCost": recommended, "timeout": "5s"}
    mark = "$1" if site.type == "postgres" else "?"
    joined = f"{CROSS_JOIN} WHERE c.n <> {mark} AND a.n < {{{{.most}}}}"
    most = parameter("most", "integer")
    tools = [
        site.tool("sql"),
        site.tool("query") | {"type": f"{site.type}-query"},
        site.tool("joined", joined, parameter("n", "integer"), templateParameters=[most]),
        site.tool("fixed", "SELECT count(*) AS n FROM numbers a, numbers b", limits={"maxCost": 1}),
    ]
    server, chance = serve([site.source, *tools]), random.Random(25)
    refusal = rf"its estimated cost is [\d,]+, and maxCost is {recommended:,}. The costliest part is \w"
    for sql in (runaway(chance) for _ in range(40)):
        assert re.search(refusal, server.error("sql", sql=sql)), sql
    assert re.search(refusal, server.error("query", sql=CROSS_JOIN))
    assert "maxCost" in server.error("joined", most=1000, n=1)
    for hiding in ("EXPLAIN ANALYZE {}", "CREATE TABLE kept AS {}", "CALL anything()"):
        assert "cannot be estimated" in server.error("sql", sql=hiding.format(CROSS_JOIN))
    complaint = "syntax error" if site.type == "postgres" else "cannot be estimated"
    assert complaint in server.error("sql", sql=f"ANALYZE {CROSS_JOIN}")

    assert server.rows("fixed") == [{"n": 1_000_000}]
    assert "maxCost has no effect" in server.status()["objects"]["tool/fixed"]["warnings"][0]
    assert "absent" in server.error("sql", sql="SELECT * FROM absent")
    assert "syntax" in server.error("sql", sql="SELECT n, FROM numbers")
    for sql in (
        "INSERT INTO numbers VALUES (-1)",
        "DELETE FROM numbers WHERE n = 0; -- the first",
        f"EXPLAIN {CROSS_JOIN}",
        f"CREATE VIEW later AS {CROSS_JOIN}",
        "CREATE TABLE parts (id int)",
    ):
        assert not server.call("sql", sql=sql).get("isError"), sql
    assert server.rows("query", sql="SELECT min(n) AS n, count(*) AS c FROM numbers") == [
        {"n": -1, "c": 1000}
    ]


def test_the_slow_calls_of_one_tool_leave_a_connection_for_another_tool(serve, site):
    site.source |= {"pool": {"maxConnections": 4, "acquireTimeout": "200ms"}, "limits": {"timeout": "10s"}}
    stuck = site.tool("stuck", f"SELECT 1 AS stuck FROM numbers WHERE n = 0 AND {site.sleep(30)}")
    server = serve([site.source, stuck, site.tool("quick", "SELECT 1 AS one")])
    eventually(lambda: server.status()["objects"]["tool/quick"]["state"] == "ready")
    with ThreadPoolExecutor(4) as callers:
        try:
            calls = [callers.submit(server.error, "stuck") for _ in range(4)]
            assert "their share" in next(as_completed(calls)).result()
            eventually(lambda: site.running("stuck") == 3)
            assert server.rows("quick") == [{"one": 1}]
        finally:
            server.process.kill()


def test_idle_sources_hold_no_connection_and_follow_drift_as_often_as_they_are_told(serve, site):
    site.sql("CREATE TABLE notes (id int)")
    site.source["pool"] = {"idleTimeout": "1s"}
    sources = [site.source | {"name": each, "checkInterval": each} for each in ("1s", "never")]
    tool = site.tool("", "SELECT id FROM notes")
    server = serve([*sources, *(tool | {"name": each["name"], "source": each["name"]} for each in sources)])

    def states():
        return [server.status()["objects"][f"tool/{each}"]["state"] for each in ("1s", "never")]

    def held():
        connections = psutil.Process(server.process.pid).net_connections()
        return [each for each in connections if site.source["port"] in each.raddr]

    eventually(lambda: states() == ["ready", "ready"] and not held())
    assert server.rows("1s") == server.rows("never") == []
    eventually(lambda: server.rows("never") == [] and held())
    eventually(lambda: not held())
    site.sql("DROP TABLE notes")
    eventually(lambda: states() == ["failed", "ready"], timeout=8)
    assert "notes" in server.error("never")
    eventually(lambda: states() == ["failed", "failed"])
