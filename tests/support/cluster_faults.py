"""Things that go wrong in a cluster, on demand."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.support.waiting import eventually

from tests.support.cluster import pod_url, run
from tests.support.cluster_meters import process
from tests.support.cluster_objects import tool
from tests.support.cluster_operator import SYSTEM
from tests.support.cluster_traffic import Connection, accepts_connections

GATE = """
CREATE TABLE gate (open boolean);
CREATE FUNCTION wait_at_gate() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
    WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.1); END LOOP;
    RETURN 'through';
END $$;
"""


def kill_operator(pod):
    """As when its node dies: it gets no chance to release the Lease, and does not come back."""
    process(pod).kill()
    SYSTEM.kubectl("delete", "pod", pod["metadata"]["name"], "--force", "--grace-period=0")


@contextmanager
def api_server_down():
    run("scripts/cluster", "api", "stop")
    try:
        yield
    finally:
        run("scripts/cluster", "api", "start")


def idle_ports(address):
    """A pod's connections to the API server that carry nothing while its Lease is renewed: its watches."""

    def seconds_left():
        flows = run("conntrack", "--dump", "--proto", "tcp", "--src", address, "--dport", "443")
        return {port: int(left) for left, port in re.findall(r"(\d+) ESTABLISHED .*?sport=(\d+)", flows)}

    before = seconds_left()
    time.sleep(5)
    # A packet sets a connection's countdown back to its start.
    return [port for port, left in seconds_left().items() if left <= before.get(port, 0) - 4]


@contextmanager
def watches_silenced(pod):
    """Drops their packets with no reset, as a firewall that has forgotten them does."""
    address = pod["status"]["podIP"]
    ports = idle_ports(address)
    assert ports, f"{address} has no idle connection to the API server"
    with ExitStack() as rules:
        for port in ports:
            flow = ["-p", "tcp", "-m", "conntrack", "--ctorigsrc", address, "--ctorigsrcport", port]
            for chain in ("PREROUTING", "OUTPUT"):
                rule = [chain, "--table", "mangle", *flow, "--jump", "DROP"]
                run("iptables", "--wait", "--insert", *rule)
                rules.callback(run, "iptables", "--wait", "--delete", *rule)
        yield


@contextmanager
def query_outlasting(pod, namespace, database):
    """Keeps a query running on a pod until the pod has stopped listening, and expects its answer."""
    database.sql(GATE)
    namespace.apply(tool("gated", "SELECT wait_at_gate() AS state", limits={"timeout": "3m"}))
    namespace.wait_ready("tool/gated")
    url = pod_url(pod)
    connection = Connection(url, timeout=180)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(connection.rows, "gated")
        try:
            eventually(lambda: database.connections("wait_event = 'PgSleep'"))
            yield
            eventually(lambda: not accepts_connections(url), timeout=150, interval=0.2)
        finally:
            database.sql("INSERT INTO gate VALUES (true)")
        assert answer.result() == [{"state": "through"}]
    connection.close()
    database.sql("DROP FUNCTION wait_at_gate; DROP TABLE gate")
