"""What each kind of call costs both servers: their CPU, the database's, and round trips."""

import contextlib
import time
from collections import defaultdict

from benchmarks.local.backends import DelayingProxy
from benchmarks.local.contenders import OURS, TOOLBOX, Contender, cpu_seconds, turns
from benchmarks.local.figures import CallCost, Figure
from benchmarks.local.workloads import sql_tool
from tests.support.issuer import Issuer
from tests.support.otlp import Receiver
from tests.support.waiting import eventually

_SHORTEST_DELAY = 0.02
_CHECKED = (1, 42, 1999)
# Spans leave often, so that each round pays for its own.
_OTLP = {"OTEL_EXPORTER_OTLP_INSECURE": "true", "OTEL_BSP_SCHEDULE_DELAY": "100"}


class _Sink(Receiver):
    """Counts exports without decoding them, which would take CPU from the database."""

    taken = 0

    def take(self, export):
        self.taken += export.signal == "traces"


async def race(workload, plan):
    backend = getattr(plan.backends, workload.backend)
    async with contextlib.AsyncExitStack() as stack:
        proxy = None
        if "port" in backend.source and workload.method == "tools/call" and workload.transport == "http":
            proxy = stack.enter_context(DelayingProxy(backend.source["port"]))
        issuer = stack.enter_context(Issuer()) if workload.signed_in else None
        sinks = [stack.enter_context(_Sink()) if workload.traced else None for _ in range(2)]
        servers = [
            await stack.enter_async_context(_contender(name, workload, backend, proxy, issuer, sink))
            for name, sink in zip((OURS, TOOLBOX), sinks, strict=True)
        ]
        async with _checking_answers(workload, servers):
            server_cpu, backend_cpu = await _measure_cpu(workload, servers, backend, plan)
            trips = [await _count_trips(workload, server, proxy) for server in servers] if proxy else None
        if workload.traced and not all(sink.taken for sink in sinks):
            raise RuntimeError("a server exported no traces")
    return CallCost(Figure(workload.title, *server_cpu, at_most=workload.at_most), backend_cpu, trips)


def _contender(name, workload, backend, proxy, issuer, sink):
    ours, options = name == OURS, {}
    config = workload.catalog(backend.source, ours=ours)
    if proxy:
        config += workload.catalog(
            backend.source | {"name": "far", "port": proxy.port}, ours=ours, name="far"
        )
    if not workload.answer:
        total = sql_tool(backend.source["type"], "SELECT sum(total) AS total FROM visits")
        config.append({"kind": "tool", "name": "visits", "source": "db", "description": "Counts."} | total)
    if issuer:
        config = [each | {"authRequired": ["corp"]} if each["kind"] == "tool" else each for each in config]
        config.append({"kind": "authService"} | issuer.service())
        options["headers"] = {"corp_token": issuer.token()}
    if sink:
        options |= {"flags": ["--telemetry-otlp", sink.url.removeprefix("http://")], "env": _OTLP}
    config += workload.documents + (workload.our_documents if ours else ())
    return Contender(name, config, workload.transport, **options)


@contextlib.asynccontextmanager
async def _checking_answers(workload, servers):
    """Answers are right before and after the load, each write is stored, and each call of ours is audited."""
    ours = servers[0]
    if workload.answer:
        await _check_answers(workload, servers)
        yield
        await _check_answers(workload, servers)
    else:
        request = workload.request(1) | {"params": {"name": "visits", "arguments": {}}}
        [before] = await ours.answer(request)
        yield
        writes = sum(server.calls for server in servers) - 1
        [after] = await ours.answer(request)
        if int(after["total"]) - int(before["total"]) != writes:
            raise RuntimeError(f"{writes} writes took the visits from {before} to {after}")
    if workload.method == "tools/call":
        eventually(lambda: ours.audit_records() >= ours.calls)


async def _check_answers(workload, servers):
    for n in _CHECKED:
        answers = [await server.answer(workload.request(n)) for server in servers]
        if workload.method == "tools/list":
            is_right = answers[0] == answers[1] and len(answers[0]) == workload.tools
        else:
            is_right = answers == [(workload.our_answer or workload.answer)(n), workload.answer(n)]
        if not is_right:
            raise RuntimeError(f"{workload.name}: call {n} got a wrong answer: {[it[:2] for it in answers]}")


async def _measure_cpu(workload, servers, backend, plan):
    """Microseconds a call in each round: of each server, and of the backend on behalf of each."""
    requests = {server: server.requests(workload) for server in servers}
    for server in servers:
        await server.load(requests[server], plan.seconds)  # Fills the pool, and warms the caches.
    own, behind = defaultdict(list), defaultdict(list)
    for server in turns(servers, plan.rounds):
        pids = [server.process.pid, *filter(None, [backend.pid])]
        before = list(map(cpu_seconds, pids))
        calls = len(await server.load(requests[server], plan.seconds))
        for found, pid, began in zip((own, behind), pids, before, strict=False):
            found[server].append(1e6 * (cpu_seconds(pid) - began) / calls)
    return [own[server] for server in servers], [behind[server] for server in servers] if behind else None


async def _count_trips(workload, server, proxy):
    """The round trips that a reply waits for, from how much later it comes when each is delayed."""

    async def fastest(delay, numbers):
        proxy.delay, seconds = delay, []
        for n in numbers:
            time.sleep(1.5 * delay)  # What follows the last reply is no part of this call.
            began = time.perf_counter()
            await server.answer(workload.request(n, "far"))
            seconds.append(time.perf_counter() - began)
        return min(seconds)

    near = await fastest(0, range(1, 6))
    delay = max(_SHORTEST_DELAY, 5 * near)
    return round((await fastest(delay, range(6, 9)) - near) / delay)


async def launch(plan):
    """From launch to a first answer, as when a desktop client starts the server."""
    source = plan.backends.postgres.source
    env = {
        f"POSTGRES_{key.upper()}": str(source[key])
        for key in ("host", "port", "database", "user", "password")
    }
    arguments = {"name": "execute_sql", "arguments": {"sql": "SELECT 1 AS one"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": arguments}
    spent = {OURS: [], TOOLBOX: []}
    for name in turns(list(spent), plan.rounds):
        async with Contender(name, None, "stdio", flags=["--prebuilt", "postgres"], env=env) as server:
            if await server.answer(request) != [{"one": 1}]:
                raise RuntimeError(f"{name} gave a wrong first answer")
            spent[name].append(1e6 * server.cpu_seconds())
    return CallCost(Figure("Launch to a first answer, `--stdio --prebuilt`", *spent.values(), at_most=4))
