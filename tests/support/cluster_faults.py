"""Things that go wrong in a cluster, on demand."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.support.cluster import pod_url, run
from tests.support.cluster_meters import process
from tests.support.cluster_objects import tool
from tests.support.cluster_operator import SYSTEM
from tests.support.cluster_traffic import Connection, accepts_connections
from tests.support.waiting import eventually

POOL_KEEPS_MILLISECONDS = 17_000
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


def watch_ports(pod, silent_for=POOL_KEEPS_MILLISECONDS):
    """A watch sends nothing after its request, and stays open for longer than an idle pooled connection."""
    sockets = ["ss", "--tcp", "--info", "--numeric", "--oneline", "state", "established", "dport", ":443"]
    listing = run("nsenter", "--target", process(pod).pid, "--net", *sockets)
    found = re.findall(r":(\d+) +\S+:443 .* lastsnd:(\d+)", listing)
    return [port for port, silence in found if int(silence) > silent_for]


@contextmanager
def watches_silenced(pod):
    """Drops their packets with no reset, as a firewall that has forgotten them does."""
    # The watches start within moments of each other, so once the first is this old, all are told apart.
    eventually(lambda: watch_ports(pod, POOL_KEEPS_MILLISECONDS + 2000), timeout=60, interval=1)
    address, ports = pod["status"]["podIP"], watch_ports(pod)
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
