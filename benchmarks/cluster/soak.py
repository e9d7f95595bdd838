"""Many open connections under load while the catalog keeps changing."""

import itertools
import resource
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from benchmarks.cluster.figures import Figure
from tests.support.cluster import new_namespace
from tests.support.cluster_meters import memory, process
from tests.support.cluster_objects import constant_tool
from tests.support.cluster_serving import start_serving, wait_served
from tests.support.cluster_traffic import Connection

CALLERS = 8


def call_in_turn(url, connections, deadline):
    """Keeps this many connections open, and uses one after another. Returns calls and failures."""
    calls = failures = 0
    with ExitStack() as stack:
        opened = [stack.enter_context(closing(Connection(url))) for _ in range(connections)]
        for connection in itertools.cycle(opened):
            if time.monotonic() > deadline:
                break
            calls += 1
            try:
                failures += connection.rows("steady") != [{"value": 1}]
            except Exception:
                failures += 1
                connection.close()
    return calls, failures


def growth(samples):
    """The last quarter against the second; the first is the warm-up."""
    quarter = max(len(samples) // 4, 1)
    return statistics.median(samples[-quarter:]) - statistics.median(samples[quarter : 2 * quarter])


def soak(postgres, sizes):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with new_namespace("bench") as namespace, ThreadPoolExecutor(CALLERS) as threads:
        start_serving(namespace, postgres.new_database())
        (pod,) = namespace.pods()
        deadline = time.monotonic() + sizes.soak_seconds
        each = sizes.connections // CALLERS
        callers = [threads.submit(call_in_turn, namespace.url(), each, deadline) for _ in range(CALLERS)]
        memories, descriptors = [], []
        while time.monotonic() < deadline - 5:
            namespace.apply(constant_tool("edited", len(memories)))
            wait_served(namespace, "edited", len(memories))
            memories.append(memory(pod))
            descriptors.append(process(pod).num_fds())
            time.sleep(1)
        calls, failures = map(sum, zip(*(caller.result() for caller in callers), strict=True))

    label = f"{each * CALLERS:,} connections, {sizes.soak_seconds} s, {len(memories)} reloads"
    yield Figure(f"Failed calls, of {calls:,} ({label})", failures, at_most=0)
    yield Figure("Server memory at the end", memories[-1], "MiB")
    yield Figure("Its growth after warm-up", growth(memories), "MiB", 5)
    yield Figure("Open descriptors at the end", descriptors[-1])
    yield Figure("Their growth after warm-up", growth(descriptors), at_most=CALLERS)
