"""How long an edit takes to be served by every replica, and what the operator writes for it."""

import statistics
import time

from benchmarks.cluster.figures import Figure
from tests.support.cluster import new_namespace
from tests.support.cluster_meters import wait_until_quiet, writes
from tests.support.cluster_objects import constant_tool, tool, toolset
from tests.support.cluster_serving import start_serving, wait_all_ready
from tests.support.cluster_traffic import serves, steady_traffic
from tests.support.waiting import eventually


def filler(count):
    """Tools of an ordinary size, each different."""
    parameter = {"name": "city", "type": "string", "description": "The city to search in."}
    for number in range(count):
        yield tool(
            f"filler-{number}",
            f"SELECT {number} AS report, relname FROM pg_class WHERE relname = $1 ORDER BY 2 LIMIT 20",
            description=f"Report {number}: lists the hotels of a city, with their prices and ratings.",
            parameters=[parameter],
        )


def seconds_to_served(namespace, urls, version):
    """Counts from when the API server has accepted the edit, which leaves out kubectl's own start."""
    namespace.apply(constant_tool("edited", version))
    accepted = time.monotonic()
    eventually(lambda: serves(urls, "edited", version), timeout=120, interval=0.02)
    return time.monotonic() - accepted


def measure_edits(database, tools, edits, median_target, p95_target=None):
    with new_namespace("bench") as namespace:
        objects = [constant_tool("edited", 0), toolset("few", "edited", "steady"), *filler(tools - 2)]
        start_serving(namespace, database, *objects, replicas=2)
        wait_all_ready(namespace, timeout=600)
        urls, containers = namespace.pod_urls(), namespace.containers()
        before = wait_until_quiet()
        seconds = []
        with steady_traffic(namespace.url(), "edited") as traffic:
            for version in range(1, edits + 1):
                seconds.append(seconds_to_served(namespace, urls, version))
                namespace.wait_ready("tool/edited")
        written = writes() - before
        restarts = len(namespace.containers() - containers)

    label = f"{tools:,} Tools, 2 replicas, {edits} edits"
    p95 = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    yield Figure(f"Edit to served, median ({label})", statistics.median(seconds), "s", median_target)
    yield Figure("The same, p95", p95, "s", p95_target)
    yield Figure("Tool statuses written for each edit", written["tools/status"] / edits, at_most=2)
    yield Figure("All writes for each edit", (written.total() - edits) / edits)
    yield Figure(f"Failed calls, of {len(traffic.answers):,}", len(traffic.failures), at_most=0)
    yield Figure("Pods restarted", restarts, at_most=0)


def edit(postgres, sizes):
    return measure_edits(postgres.new_database(), 20, sizes.edits, median_target=1, p95_target=2)


def edit_large(postgres, sizes):
    return measure_edits(postgres.new_database(), sizes.tools, sizes.edits, median_target=2)
