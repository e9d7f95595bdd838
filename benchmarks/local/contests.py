"""Each contest runs both servers in turn, round after round, and yields its figures."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

from benchmarks.local import workloads
from benchmarks.local.contenders import ALL_CORES, OTHER_CORES, OURS, TOOLBOX, Contender
from benchmarks.local.figures import Figure
from benchmarks.local.load import measure
from benchmarks.local.workloads import AGGREGATE, LIST, ONE_ROW, THOUSAND_ROWS, catalog
from tests.support.issuer import Issuer
from tests.support.otlp import Receiver
from tests.support.postgres import Postgres
from tests.support.server import config_text


@dataclass(frozen=True)
class Plan:
    postgres: Postgres
    source: dict
    rounds: int
    seconds: int


@contextlib.contextmanager
def _pair(config, our_config=None, **settings):
    with (
        Contender(OURS, our_config or config, ONE_ROW, **settings) as ours,
        Contender(TOOLBOX, config, ONE_ROW, **settings) as theirs,
    ):
        yield ours, theirs


@contextlib.contextmanager
def _unpinned_pair(plan):
    """The servers, the load, and the database's new processes share all cores."""

    def use(cores):
        for process in (0, plan.postgres.process.pid):
            os.sched_setaffinity(process, cores)

    use(ALL_CORES)
    try:
        with _pair(catalog(plan.source, 20), cores=ALL_CORES) as servers:
            yield servers
    finally:
        use(OTHER_CORES)


def _check_agreement(servers, request):
    ours, theirs = servers
    if ours.answer(request) != theirs.answer(request):
        raise RuntimeError(f"the servers' answers to {request} differ")


def _turns(servers, rounds):
    for number in range(rounds):
        yield from reversed(servers) if number % 2 else servers


def _race(plan, servers, request, after_each=lambda server: None):
    """Returns a function that makes a figure of one field of the samples."""
    _check_agreement(servers, request)
    samples = {server: [] for server in servers}
    for server in servers:
        measure(server, request, plan.seconds)  # Warms caches and pools, and outlasts the checks at start.
    for server in _turns(servers, plan.rounds):
        samples[server].append(measure(server, request, plan.seconds))
        after_each(server)
    ours = servers[0]
    if request is not LIST and ours.audit_records() < sum(sample.calls for sample in samples[ours]):
        raise RuntimeError("the log has fewer audit records than there were calls")

    def figure(name, field, **target):
        return Figure(name, *([getattr(sample, field) for sample in samples[s]] for s in servers), **target)

    return figure


def small(plan):
    with _pair(catalog(plan.source, 20)) as servers:
        figure = _race(plan, servers, ONE_ROW)
    yield figure("1 row: calls per CPU-second", "per_cpu_second", at_least=1.4)
    yield figure("1 row: calls per second", "per_second", at_least=1.2)
    yield figure("1 row: p50, ms", "p50_ms")
    yield figure("1 row: p99, ms", "p99_ms", at_most=1)


def unpinned(plan):
    with _unpinned_pair(plan) as servers:
        for label, request in (("1 row", ONE_ROW), ("1,000 rows", THOUSAND_ROWS)):
            figure = _race(plan, servers, request)
            yield figure(f"{label}, not pinned: calls per CPU-second", "per_cpu_second")
            yield figure(f"{label}, not pinned: calls per second", "per_second")
            yield figure(f"{label}, not pinned: p99, ms", "p99_ms")


def aggregate(plan):
    explained = f"EXPLAIN {workloads.AGGREGATE_SQL.replace('$1', '10000')}"
    if "Parallel" not in plan.postgres.sql(explained, plan.source["database"]):
        raise RuntimeError("PostgreSQL does not plan the aggregate as a parallel query")

    def milliseconds(server):
        began = time.perf_counter()
        server.answer(AGGREGATE)
        return 1000 * (time.perf_counter() - began)

    with _unpinned_pair(plan) as servers:
        _check_agreement(servers, AGGREGATE)
        found = {server: [] for server in servers}
        for server in _turns(servers, plan.rounds):
            found[server].append(median(milliseconds(server) for _ in range(5 * plan.seconds)))
    yield Figure("Aggregate over 600,000 rows, not pinned: ms", *found.values(), at_most=1.05)


def read_only(plan):
    with _pair(catalog(plan.source, 20), catalog(plan.source | {"readOnly": True}, 20)) as servers:
        figure = _race(plan, servers, ONE_ROW)
    yield figure("1 row, `readOnly` on ours alone: calls per CPU-second", "per_cpu_second", at_least=0.8)


class _Sink(Receiver):
    """Counts exports without decoding them, which would take CPU from the database."""

    taken = 0

    def take(self, export):
        self.taken += export.signal == "traces"


def traced(plan):
    with Issuer() as issuer, _Sink() as sink:
        settings = {
            "flags": ["--telemetry-otlp", sink.url.removeprefix("http://")],
            "env": {"OTEL_EXPORTER_OTLP_INSECURE": "true", "OTEL_BSP_SCHEDULE_DELAY": "1000"},
            "headers": {"corp_token": issuer.token()},
        }

        def check_traces_arrived(server):
            if not sink.taken:
                raise RuntimeError(f"{server.name} exported no traces")
            sink.taken = 0

        with _pair(catalog(plan.source, 20, auth_service=issuer.service()), **settings) as servers:
            figure = _race(plan, servers, ONE_ROW, check_traces_arrived)
    yield figure("1 row with a JWT and OTLP: calls per CPU-second", "per_cpu_second", at_least=0.5)


def large(plan):
    resident = {OURS: [], TOOLBOX: []}
    with _pair(catalog(plan.source, 500)) as servers:
        rows = _race(plan, servers, THOUSAND_ROWS)
        lists = _race(plan, servers, LIST, lambda server: resident[server.name].append(server.resident_mib()))
    yield rows("1,000 rows: calls per CPU-second", "per_cpu_second", at_least=5)
    yield lists("List of 500 tools: calls per CPU-second", "per_cpu_second", at_least=20)
    yield Figure("Resident memory with 500 tools, after load, MiB", *resident.values(), at_most=0.6)


def start(plan):
    config, seconds = config_text(catalog(plan.source, 5000)), {OURS: [], TOOLBOX: []}
    for _ in range(plan.rounds):
        for name, found in seconds.items():
            with Contender(name, config, ONE_ROW) as server:
                found.append(server.start_seconds)
    yield Figure("Start to first answer with 5,000 tools, s", *seconds.values(), at_most=0.4)


def disturbed(plan):
    editions = [config_text(catalog(plan.source, 5000, edition=number)) for number in range(2)]
    with Contender(OURS, editions[0], ONE_ROW) as server:
        served = 0

        def reload():
            nonlocal served
            served = 1 - served
            server.rewrite(editions[served])
            probe = ONE_ROW | {"params": ONE_ROW["params"] | {"name": f"edition_{served}"}}
            while b'"result"' not in server.send(probe):
                time.sleep(0.05)

        def fetch():
            assert b"truncated" in server.send(workloads.PAST_THE_BYTE_LIMIT)[-500:]

        measure(server, ONE_ROW, 3 * plan.seconds)  # Outlasts the check of 5,000 statements.
        quiet, reloading, encoding, returning = [], [], [], []
        for _ in range(plan.rounds):
            quiet.append(measure(server, ONE_ROW, plan.seconds).p99_ms)
            reloading.append(_p99_during(reload, server, plan))
            encoding.append(_p99_during(fetch, server, plan))
            # A full collection follows within 2 s of the last large result, and must not count as quiet.
            returning.append(measure(server, ONE_ROW, 3).p99_ms)
    for what, found in (("5,000 tools reload", reloading), ("8 MiB results are encoded", encoding)):
        name = f"1 row while {what}: p99, ms"
        yield Figure(name, found, quiet, at_most=3, good_enough=25, against_toolbox=False)
    yield Figure("1 row while their memory is given back: p99, ms", returning, quiet, against_toolbox=False)


def _p99_during(work, server, plan):
    """`work` is repeated, back to back, for the whole measurement."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            work()

    with ThreadPoolExecutor() as pool:
        repeating = pool.submit(repeat)
        try:
            return measure(server, ONE_ROW, plan.seconds).p99_ms
        finally:
            stop.set()
            repeating.result()


CONTESTS = {
    each.__name__: each for each in (small, read_only, traced, large, aggregate, start, unpinned, disturbed)
}
