"""What the operator costs as the catalog grows, and when it has nothing to do."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks.cluster.edits import filler
from benchmarks.cluster.figures import Figure
from tests.support import cluster_operator as operator
from tests.support.cluster import new_namespace
from tests.support.cluster_meters import cpu_seconds, memory, peak_memory, wait_until_quiet, writes
from tests.support.cluster_serving import start_serving, wait_all_ready


@dataclass(frozen=True)
class Cost:
    apply_seconds: float
    ready_seconds: float
    operator_cpu: float
    operator_memory: float
    server_memory: float


def fresh_leader():
    """A new process, whose memory owes nothing to an earlier benchmark."""
    wait_until_quiet(timeout=600)
    with operator.stopped():
        pass
    return operator.leader()


def cost_of(postgres, tools):
    leader = fresh_leader()
    with new_namespace("bench") as namespace:
        start_serving(namespace, postgres.new_database())
        cpu, started = cpu_seconds(leader), time.monotonic()
        namespace.apply(*filler(tools))
        applied = time.monotonic() - started
        wait_all_ready(namespace, timeout=900)
        ready = time.monotonic() - started
        return Cost(
            applied, ready, cpu_seconds(leader) - cpu, peak_memory(leader), peak_memory(namespace.pods()[0])
        )


def bulk(postgres, sizes):
    few, many = sizes.tools // 10, sizes.tools
    small, large = cost_of(postgres, few), cost_of(postgres, many)
    yield Figure(f"`kubectl apply` of {many:,} Tools", large.apply_seconds, "s")
    yield Figure("From its start to all Ready", large.ready_seconds, "s", 1.5 * large.apply_seconds + 10)
    yield Figure(f"Operator CPU to make {few:,} Tools Ready", small.operator_cpu, "s")
    yield Figure(f"The same for {many:,}", large.operator_cpu, "s", 10 * small.operator_cpu)
    yield Figure(f"Operator's peak memory, {few:,} Tools", small.operator_memory, "MiB", 250)
    yield Figure(f"The same for {many:,}", large.operator_memory, "MiB", 250)
    yield Figure(f"Server's peak memory, {few:,} Tools", small.server_memory, "MiB")
    yield Figure(f"The same for {many:,}", large.server_memory, "MiB")


def idle(postgres, sizes):
    leader = fresh_leader()
    with ExitStack() as namespaces:
        for _ in range(sizes.namespaces):
            namespace = namespaces.enter_context(new_namespace("bench"))
            # With the default request, a node with 2 cores has no room for 20 servers.
            start_serving(namespace, postgres.new_database(), resources={"requests": {"cpu": "10m"}})
        before = wait_until_quiet()
        cpu = cpu_seconds(leader)
        time.sleep(sizes.idle_seconds)
        share = 100 * (cpu_seconds(leader) - cpu) / sizes.idle_seconds
        label = f"{sizes.namespaces} idle namespaces, {sizes.idle_seconds} s"
        yield Figure(f"Writes besides the Lease ({label})", (writes() - before).total(), at_most=0)
        yield Figure("Operator CPU meanwhile", share, "% of a core", 2)
        yield Figure("Operator memory meanwhile", memory(leader), "MiB", 250)
