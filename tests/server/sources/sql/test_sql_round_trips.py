"""How often a call goes to its database, and that sending commands together changes no answer."""

from statistics import median

import pytest

from tests.support.definitions import parameter
from tests.support.engines import ITEMS, sql_tool
from tests.support.relay import Relay
from tests.support.sql_tools import settled

ID = parameter("id", "integer")
READ, WRITE = "SELECT code FROM items WHERE id = ", "UPDATE items SET stock = stock + 1 WHERE id = "


def tools(engine, slot):
    table = parameter("table", allowedValues=["items"])
    bound = {"parameters": [ID]}
    fields = {
        "read": {"statement": READ + slot} | bound,
        "one_row": {"statement": READ + slot, "limits": {"maxRows": 1}} | bound,
        "template": {"statement": READ.replace("items", "{{.table}}") + slot, "templateParameters": [table]}
        | bound,
        "write": {"statement": WRITE + slot} | bound,
        "bounded": {"statement": WRITE + slot, "limits": {"maxAffectedRows": 1}} | bound,
        "sql": {},
        "query": {"type": f"{engine}-query"},
    }
    return [sql_tool(engine, f"{engine}_{name}", **each) for name, each in fields.items()]


def checked(server):
    """The checks of its tools have ended, so they add no trips."""
    for key in server.status()["objects"]:
        settled(server, key)
    return server


@pytest.fixture(scope="module")
def relays(postgres, mysql):
    with Relay(postgres.port) as to_postgres, Relay(mysql.port) as to_mysql:
        yield {"postgres": to_postgres, "mysql": to_mysql}


@pytest.fixture(scope="module")
def server(serve_module, postgres, mysql, relays):
    sources = [
        {"kind": "source", **postgres.source(postgres.create_database(ITEMS), name="postgres")},
        mysql.source(mysql.create_database(ITEMS), "mysql"),
    ]
    relayed = [each | {"port": relays[each["name"]].port, "pool": {"maxConnections": 1}} for each in sources]
    return checked(serve_module([*relayed, *tools("postgres", "$1"), *tools("mysql", "?")]))


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
@pytest.mark.parametrize(
    ("tool", "arguments", "trips"),
    [
        ("read", {"id": 1}, 1),
        ("template", {"id": 1, "table": "items"}, 1),
        ("sql", {"sql": READ + "1"}, 1),
        ("query", {"sql": f"WITH found AS ({READ}1) SELECT * FROM found"}, 1),
        ("write", {"id": 1}, 2),
        ("sql", {"sql": WRITE + "1"}, 2),
        ("bounded", {"id": 1}, 2),
    ],
)
def test_a_read_takes_one_round_trip_and_a_write_one_more(server, relays, engine, tool, arguments, trips):
    def flights():
        before = relays[engine].flights
        server.rows(f"{engine}_{tool}", **arguments)
        return relays[engine].flights - before

    # The median leaves out the first call's lookups, and a health check that falls in between.
    assert median(flights() for _ in range(15)) == trips


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_a_call_gets_nothing_of_the_limits_or_errors_of_the_one_before(server, engine):
    for _ in range(2):
        assert server.rows(f"{engine}_one_row", id=2) == [{"code": 2}]
        assert len(server.rows(f"{engine}_sql", sql="SELECT * FROM items")) == 5
        assert "missing" in server.error(f"{engine}_sql", sql="SELECT missing FROM items")
        assert "missing" in server.error(f"{engine}_sql", sql="DELETE FROM missing")
        server.rows(f"{engine}_write", id=5)
    assert server.rows(f"{engine}_sql", sql="SELECT stock FROM items WHERE id = 5") == [{"stock": 2}]


def test_mysql_stays_in_step_when_its_answers_come_in_pieces(serve, mysql):
    class Trickle(Relay):
        piece = 7

    wide = ", ".join(f"{number} AS c{number}" for number in range(255))
    many = "FROM items a, items b, items c, items d"
    with Trickle(mysql.port) as relay:
        source = mysql.source(mysql.create_database(ITEMS), "mysql", port=relay.port, tls={"mode": "disable"})
        server = serve([source | {"pool": {"maxConnections": 1}}, *tools("mysql", "?")])
        number = checked(server).rows("mysql_sql", sql="SELECT CONNECTION_ID()")
        assert len(server.rows("mysql_sql", sql=f"SELECT {wide}")[0]) == 255
        assert "Division by 0" in str(server.call("mysql_sql", sql=f"SELECT sum(a.id / d.stock) {many}"))
        failing = f"SELECT a.id / d.stock, IF(a.id + b.id + c.id + d.id = 20, ~0 + a.id, 0) {many}"
        assert "out of range" in server.error("mysql_sql", sql=failing)
        assert "missing" in server.error("mysql_sql", sql="SELECT missing")
        server.rows("mysql_bounded", id=5)
        assert server.rows("mysql_sql", sql="SELECT CONNECTION_ID()") == number


def test_behind_a_proxy_mysql_gets_one_command_at_a_time(serve, mysql):
    """A proxy greets with a connection number of its own."""

    class Proxy(Relay):
        def changed(self, data):
            if data[3:5] != b"\0\x0a":
                return data
            number = data.index(0, 5) + 1
            return data[:number] + b"\xff\xff\xff\x7f" + data[number + 4 :]

    with Proxy(mysql.port) as proxy:
        source = mysql.source(mysql.create_database(ITEMS), "mysql", port=proxy.port)
        server = checked(serve([source, *tools("mysql", "?")]))

        def flights():
            before = proxy.flights
            assert server.rows("mysql_read", id=3) == [{"code": 3}]
            return proxy.flights - before

        # The last call's reset and settings, and then preparing and running.
        assert median(flights() for _ in range(15)) == 4
        server.rows("mysql_bounded", id=5)
        assert "missing" in server.error("mysql_sql", sql="DELETE FROM missing")
        assert server.rows("mysql_sql", sql="SELECT stock FROM items WHERE id = 5") == [{"stock": 1}]
