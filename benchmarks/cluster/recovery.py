"""How long faults last. That they cost no call is for the cluster tests to show."""

import time
from contextlib import suppress

from benchmarks.cluster.figures import Figure
from tests.support import cluster_operator as operator
from tests.support.cluster import new_namespace
from tests.support.cluster_faults import kill_operator
from tests.support.cluster_objects import constant_tool
from tests.support.cluster_serving import start_serving, wait_served
from tests.support.cluster_traffic import CallFailed, rows


def failover(postgres, _):
    with new_namespace("bench") as namespace:
        start_serving(namespace, postgres.new_database())
        leader = operator.leader()
        killed = time.monotonic()
        kill_operator(leader)
        namespace.apply(constant_tool("steady", 2))
        wait_served(namespace, "steady", 2)
        yield Figure("Leader killed, to an edit being served", time.monotonic() - killed, "s", 20)


def outage(postgres, _):
    with new_namespace("bench") as namespace:
        start_serving(namespace, postgres.new_database())
        postgres.stop()
        stopped = time.monotonic()
        namespace.wait_unready("source/db", saying="Unreachable")
        yield Figure("Database stopped, to its Source saying so", time.monotonic() - stopped, "s", 30)

        called = time.monotonic()
        with suppress(CallFailed):
            rows(namespace.url(), "steady")
        yield Figure("A call's wait for its error meanwhile", time.monotonic() - called, "s")

        postgres.start()
        started = time.monotonic()
        namespace.wait_ready("source/db")
        yield Figure("Database started, to its Source being Ready", time.monotonic() - started, "s", 30)
