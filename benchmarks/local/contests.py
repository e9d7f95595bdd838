"""What the CPU for a call does not show: waiting, memory, starting, and what Toolbox cannot be asked."""

import asyncio
import contextlib
import os
import time
from collections import defaultdict
from dataclasses import replace
from statistics import quantiles

import duckdb

from benchmarks.local.contenders import ALL_CORES, OTHER_CORES, OURS, TOOLBOX, Contender, turns
from benchmarks.local.figures import Figure
from benchmarks.local.load import HttpClient
from benchmarks.local.workloads import ID, LIST, ON_DUCKDB, ONE_ROW, THOUSAND_ROWS, sql_tool
from tests.support.guarded import ALLOW_EVERYONE, policy, settings
from tests.support.server import config_text

_LARGE_CATALOG = replace(ONE_ROW, tools=5000)
_SLOW_ROUNDS = 3


@contextlib.asynccontextmanager
async def _pair(config, **options):
    async with Contender(OURS, config, **options) as ours, Contender(TOOLBOX, config, **options) as theirs:
        yield ours, theirs


def _catalog(workload, plan, name="work"):
    return workload.catalog(getattr(plan.backends, workload.backend).source, ours=True, name=name)


def _p99_ms(latencies):
    return 1000 * quantiles(latencies, n=100, method="inclusive")[-1]


@contextlib.contextmanager
def _sharing_all_cores(plan):
    """The load and the database's new processes."""

    def use(cores):
        for process in (0, plan.backends.postgres.pid):
            os.sched_setaffinity(process, cores)

    use(ALL_CORES)
    try:
        yield
    finally:
        use(OTHER_CORES)


async def unpinned(plan):
    for label, workload in (("1 row", ONE_ROW), ("1,000 rows", THOUSAND_ROWS)):
        rates, tails = defaultdict(list), defaultdict(list)
        with _sharing_all_cores(plan):
            async with _pair(_catalog(workload, plan), cores=ALL_CORES) as servers:
                requests = {server: server.requests(workload) for server in servers}
                for server in servers:
                    await server.load(requests[server], plan.seconds)
                for server in turns(servers, plan.rounds):
                    began = time.perf_counter()
                    latencies = await server.load(requests[server], 2 * plan.seconds)
                    rates[server].append(len(latencies) / (time.perf_counter() - began))
                    tails[server].append(_p99_ms(latencies))
        yield Figure(f"{label}, not pinned: calls per second", *rates.values())
        yield Figure(f"{label}, not pinned: p99, ms", *tails.values(), at_most=1)


async def memory(plan):
    rows = _catalog(THOUSAND_ROWS, plan, "rows")[1:]
    resident = defaultdict(list)
    async with _pair(_catalog(LIST, plan) + rows) as servers:
        for server in turns(servers, _SLOW_ROUNDS):
            for workload, name in ((THOUSAND_ROWS, "rows"), (LIST, "work")):
                await server.load(server.requests(workload, name), plan.seconds)
            resident[server].append(server.resident_mib())
    yield Figure("Resident memory with 500 tools, after load, MiB", *resident.values(), at_most=0.6)


async def start(plan):
    config, seconds = config_text(_catalog(_LARGE_CATALOG, plan)), defaultdict(list)
    for name in turns([OURS, TOOLBOX], _SLOW_ROUNDS):
        async with Contender(name, config) as server:
            await server.answer(ONE_ROW.request(1))
            seconds[name].append(time.perf_counter() - server.launched)
    yield Figure("Start to first answer with 5,000 tools, s", *seconds.values(), at_most=0.4)


async def rules(plan):
    """The CPU of lists, with a rule for every ten tools and with none."""
    source, *tools = _catalog(_LARGE_CATALOG, plan)
    tools = [tool | {"labels": {"team": f"team-{n // 10}"}} for n, tool in enumerate(tools)]
    allows = [ALLOW_EVERYONE | {"targets": [{"labels": {"team": f"team-{n}"}}]} for n in range(500)]
    policies = [policy(f"teams-{n}", *allows[n : n + 50]) for n in range(0, 500, 50)]
    retired = policy("retired", {"effect": "deny", "condition": 'target.labels.team == "retired"'})
    configs = [
        config_text([source, *tools, *guards])
        for guards in ([*policies, retired, settings(access="Policy")], [])
    ]
    first, later = defaultdict(list), defaultdict(list)
    for config in turns(configs, _SLOW_ROUNDS):
        async with Contender(OURS, config) as server:
            await _until_idle(server)
            for found in (first, later):
                before = server.cpu_seconds()
                if len(await server.answer(LIST.request(1))) != len(tools):
                    raise RuntimeError("the list lacks some tools")
                found[config].append(1000 * (server.cpu_seconds() - before))
    name = "list of 5,000 tools under 501 rules, beside none: CPU, ms"
    yield Figure(f"The first {name}", *first.values(), at_most=4, against_toolbox=False)
    yield Figure(f"A later {name}", *later.values(), at_most=2, good_enough=10, against_toolbox=False)


async def _until_idle(server):
    """A server has the database check each statement after it starts."""
    before = -1
    while (now := server.cpu_seconds()) - before > 0.005:
        before = now
        await asyncio.sleep(0.2)


async def embedded(plan):
    """DuckDB, which Toolbox lacks, beside its library alone."""
    for workload in ON_DUCKDB:
        served, alone = [], []
        async with Contender(OURS, _catalog(workload, plan)) as server:
            if await server.answer(workload.request(1)) != workload.answer(1):
                raise RuntimeError(f"{workload.name} got a wrong answer")
            requests = server.requests(workload)
            for _ in range(plan.rounds):
                before = server.cpu_seconds()
                calls = len(await server.load(requests, plan.seconds))
                served.append(1e6 * (server.cpu_seconds() - before) / calls)
                alone.append(_library_microseconds(plan.backends.duckdb.source["database"], workload, calls))
        name = f"{workload.title}, beside the library alone: CPU, µs"
        yield Figure(name, served, alone, at_most=2, against_toolbox=False)


def _library_microseconds(path, workload, calls):
    with duckdb.connect(path, read_only=True, config={"threads": 1}) as library:
        library.execute("SELECT * FROM hotels WHERE id > ?", [0]).fetchall()
        before = time.process_time()
        for arguments in map(workload.arguments, range(1, calls + 1)):
            sql = arguments.pop("sql", None) or workload.tool["statement"]
            library.execute(sql, list(arguments.values())).fetchall()
        return 1e6 * (time.process_time() - before) / calls


async def disturbed(plan):
    """A small call's wait while the server does something large."""
    brochures = sql_tool("postgres", "SELECT *, repeat(name, 60) AS brochure FROM hotels WHERE id >= $1", ID)
    config = _catalog(_LARGE_CATALOG, plan) + _catalog(replace(ONE_ROW, tool=brochures), plan, "large")[1:]
    editions = [config_text(config + _catalog(ONE_ROW, plan, f"edition_{n}")[1:]) for n in range(2)]
    async with Contender(OURS, editions[0]) as server:
        other, requests, served = HttpClient(server), server.requests(ONE_ROW), 0
        await other.open()

        async def reload():
            nonlocal served
            served = 1 - served
            server.rewrite(editions[served])
            probe = other.encode(ONE_ROW.request(1, f"edition_{served}"))
            while b'"result"' not in await other.exchange(probe):
                await asyncio.sleep(0.05)

        async def fetch():
            assert b"truncated" in (await other.exchange(other.encode(ONE_ROW.request(1, "large"))))[-500:]

        async def p99_during(work):
            load = asyncio.create_task(server.load(requests, 1))
            while not load.done():
                await work()
            return _p99_ms(load.result())

        await _until_idle(server)
        quiet, reloading, encoding, returning = [], [], [], []
        for _ in range(_SLOW_ROUNDS):
            quiet.append(_p99_ms(await server.load(requests, 1)))
            reloading.append(await p99_during(reload))
            encoding.append(await p99_during(fetch))
            # A full collection follows within 2 s of the last large result, and must not count as quiet.
            returning.append(_p99_ms(await server.load(requests, 3)))
        other.close()
    for what, found in (("5,000 tools reload", reloading), ("8 MiB results are encoded", encoding)):
        name = f"1 row while {what}, beside undisturbed: p99, ms"
        yield Figure(name, found, quiet, at_most=3, good_enough=25, against_toolbox=False)
    name = "1 row while their memory is given back, beside undisturbed: p99, ms"
    yield Figure(name, returning, quiet, against_toolbox=False)


CONTESTS = {each.__name__: each for each in (unpinned, memory, start, rules, embedded, disturbed)}
