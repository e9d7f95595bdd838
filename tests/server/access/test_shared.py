"""Three real servers that share a real Valkey. CONFIRMED_WRITES sets the size of the largest test."""

import asyncio
import contextlib
import itertools
import os
import random
import re
from collections import Counter

import aiohttp
import pytest
import redis
from pydantic import SecretStr, ValidationError

from tests.support.certificates import self_signed
from tests.support.definitions import parameter
from tests.support.guarded import settings
from tests.support.neighbour import throughout
from tests.support.ports import free_port, is_listening
from tests.support.postgres_tools import source, tool
from tests.support.programs import ROOT
from tests.support.relay import Relay
from tests.support.stores import VALKEY_PASSWORD, valkey_server
from tests.support.waiting import eventually
from tests.support.wire import HANDSHAKE, STATELESS, Wire, texts
from toolbox_mcp.access import ANONYMOUS, AccessDenied, Guard, Target
from toolbox_mcp.access.config import RateLimitConfig, SharedStateConfig
from toolbox_mcp.access.confirmations import Unconfirmed
from toolbox_mcp.access.shared import SharedState

WRITES = int(os.environ.get("CONFIRMED_WRITES", "150"))
ASKS = {"elicitation": {}}
ACCEPT = {"action": "accept"}
READ = Target("tool", "read")


class Valkey:
    """One that can be stopped, and started again at the same address with no data."""

    def __init__(self):
        self.port = free_port()
        self.config = {"url": f"redis://127.0.0.1:{self.port}", "password": VALKEY_PASSWORD}
        self._running = contextlib.ExitStack()

    def start(self):
        self._running.enter_context(valkey_server(port=self.port))
        self.admin = self._running.enter_context(
            redis.Redis("127.0.0.1", self.port, password=VALKEY_PASSWORD)
        )

    def stop(self):
        self._running.close()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def silent(self):
        self.admin.client_pause(120_000, all=False)
        try:
            yield
        finally:
            self.admin.client_unpause()


@pytest.fixture(scope="module")
def valkey():
    store = Valkey()
    store.start()
    yield store
    store.stop()


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.create_database("CREATE TABLE writes (name text)")


@pytest.fixture(scope="module")
def replicas(serve_module, valkey, postgres, database):
    write = "INSERT INTO writes SELECT $1 FROM generate_series(1, $2::int)"
    guards = {"confirm": {"message": "Write {{.name}}?"}, "limits": {"maxAffectedRows": 1}}
    limits = [
        {"requests": 100, "period": "1000h", "targets": [{"tools": [name]}]}
        for name in ("scarce", "in_outage")
    ]
    limits.append({"requests": 3, "period": "1000h", "targets": [{"tools": ["rare"]}]})
    catalog = [
        source(postgres, database),
        tool("write", write, parameter("name"), parameter("rows", "integer"), **guards),
        tool("rare", "SELECT 1 AS one", confirm={"message": "Run it?"}),
        *(tool(name, "SELECT 1 AS one") for name in ("read", "scarce", "in_outage")),
        settings(stateKey="one-toolbox", sharedState=valkey.config, rateLimits=limits),
    ]
    servers = [serve_module(catalog) for _ in range(3)]
    yield servers
    assert not any(VALKEY_PASSWORD[:8] in server.logs() or "Traceback" in server.logs() for server in servers)


@pytest.fixture
def stored(postgres, database):
    postgres.sql("TRUNCATE writes", database)
    return lambda: Counter(postgres.sql("SELECT name FROM writes", database).split())


@pytest.fixture
async def call():
    """`call(server, tool, arguments, asked)` gives the result, or the HTTP status of a refusal."""

    async def send(server, name, arguments=None, asked=None):
        wire = Wire(server.url, STATELESS, ASKS)
        answer = (
            {"inputResponses": {"confirm": ACCEPT}, "requestState": asked["requestState"]} if asked else {}
        )
        body = wire.message("tools/call", name=name, arguments=arguments or {}, **answer)
        headers = wire.headers | {"mcp-method": "tools/call", "mcp-name": name}
        async with session.post(f"{server.url}/mcp", json=body, headers=headers) as reply:
            return (await reply.json())["result"] if reply.status == 200 else reply.status

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=24)) as session:
        yield send


@pytest.mark.timeout(1200)
async def test_retried_concurrent_writes_are_committed_once_and_within_their_limit(replicas, call, stored):
    chance, at_once = random.Random(1), asyncio.Semaphore(8)
    # Each goes to every replica at once and to one of them twice, and is then retried once more.
    plans = [
        (f"w{n}", chance.choice([1, 1, 1, 2, 27]), *chance.choices(replicas, k=3)) for n in range(WRITES)
    ]

    async def write(name, rows, asker, twice, late):
        arguments = {"name": name, "rows": rows}
        async with at_once:
            asked = await call(asker, "write", arguments)
            results = await asyncio.gather(
                *(call(each, "write", arguments, asked) for each in (*replicas, twice))
            )
            results.append(await call(late, "write", arguments, asked))
        [ran] = [result for result in results if "already used" not in "".join(texts(result))]
        assert ran.get("isError", False) == (rows > 1), ran
        assert rows == 1 or f" {rows} rows" in texts(ran)[0]

    await asyncio.gather(*itertools.starmap(write, plans))
    assert stored() == Counter(name for name, rows, *_ in plans if rows == 1)
    print(f"{WRITES} writes, each answered 5 times: {stored().total()} committed once, the rest rolled back")


async def test_a_limit_of_100_admits_100_across_three_replicas(replicas, call):
    results = await asyncio.gather(*(call(server, "scarce") for _ in range(100) for server in replicas))
    assert Counter(result if result == 429 else texts(result)[0] for result in results) == {
        '{"one":1}': 100,
        429: 200,
    }


async def test_a_confirmed_call_counts_once_and_each_replay_counts_too(replicas, call):
    first, second, _ = replicas
    questions = [await call(first, "rare") for _ in range(2)]
    assert texts(await call(second, "rare", None, questions[0])) == ['{"one":1}']
    assert "already used" in texts(await call(second, "rare", None, questions[0]))[0]
    assert [await call(second, "rare", None, asked) for asked in (None, questions[0])] == [429, 429]
    assert texts(await call(second, "rare", None, questions[1])) == ['{"one":1}']


async def test_with_the_store_stopped_nothing_is_committed_and_reads_go_on(replicas, valkey, call, stored):
    arguments = {"name": "a", "rows": 1}
    asked = await call(replicas[0], "write", arguments)
    older = Wire(f"{replicas[0].url}/mcp", HANDSHAKE, ASKS)
    with older.open("tools/call", name="write", arguments=arguments) as messages:
        question = next(messages)
        with valkey.stopped():
            older.post({"id": question["id"], "result": ACCEPT})
            assert "sharedState is down" in texts(next(messages)["result"])[0]
            for server in replicas:
                for answered in asked, None:
                    assert "sharedState is down" in texts(await call(server, "write", arguments, answered))[0]
                assert texts(await call(server, "read")) == ['{"one":1}']
                counted = await asyncio.gather(*(call(server, "in_outage") for _ in range(105)))
                assert counted.count(429) == 5
                assert server.logs().count("rate limits count for each replica") == 1
    # The store is back, without its data.
    assert "no longer known" in texts(await call(replicas[1], "write", arguments, asked))[0]
    assert not stored()
    await call(replicas[2], "write", arguments, await call(replicas[1], "write", arguments))
    assert stored() == {"a": 1}


def test_status_follows_the_store_with_no_call_made(serve, postgres, database):
    store = Valkey()
    tools = [tool("asks", "SELECT 1", confirm={"message": "Run it?"}), tool("read", "SELECT 1")]
    server = serve([source(postgres, database), *tools, settings(sharedState=store.config)])

    def seen():
        objects, metrics = server.status()["objects"], server.http.get(f"{server.admin_url}/metrics").text
        states = [objects[name]["reason"] or objects[name]["state"] for name in ("tool/asks", "tool/read")]
        return *states, "is down (" in str(objects), *re.findall(r"shared_state_up\{\} (\d)", metrics)

    eventually(lambda: seen() == ("SharedStateDown", "ready", True, "0"))
    store.start()
    try:
        eventually(lambda: seen() == ("ready", "ready", False, "1"))
    finally:
        store.stop()


@pytest.fixture
async def guard_of():
    """Guards in this process, each as if in a replica of its own."""
    guards = []

    def build(config, *limits, key="key", previous=None):
        options = {
            "shared_state": config and SharedStateConfig.model_validate(config),
            "rate_limits": list(map(RateLimitConfig.model_validate, limits)),
        }
        guards.append(Guard(**options, state_key=SecretStr(key), previous=previous))
        return guards[-1]

    yield build
    await asyncio.gather(*(guard.store.close() for guard in guards if guard.store))


async def admits(guard, target=READ):
    try:
        await guard.throttle(ANONYMOUS, target)
    except AccessDenied:
        return False
    return True


async def test_reads_do_not_wait_for_a_silent_store_and_count_together_when_it_is_back(valkey, guard_of):
    limit = {"requests": 1, "period": "1h", "per": ["tool"]}
    first, second = guard_of(valkey.config, limit), guard_of(valkey.config, limit)
    with valkey.silent():
        assert await admits(first)
        # Finished at its first step, so it has waited for nothing.
        with pytest.raises(StopIteration):
            first.throttle(ANONYMOUS, Target("tool", "next")).send(None)
    async with asyncio.timeout(30):
        for target in (Target("tool", str(number)) for number in itertools.count()):
            if await admits(first, target) and not await admits(second, target):
                break
            await asyncio.sleep(0.05)


async def test_a_refusal_says_when_to_come_back_and_counts_against_no_limit(valkey, guard_of):
    limits = {"requests": 2, "period": "2h", "per": []}, {"name": "each", "requests": 1, "per": ["tool"]}
    first, second = guard_of(valkey.config, *limits), guard_of(valkey.config, *limits)
    assert await admits(first)
    with pytest.raises(AccessDenied) as caught:
        await second.throttle(ANONYMOUS, READ)
    assert caught.value.rule == "rateLimit/each"
    assert 30 < int(caught.value.headers["Retry-After"]) <= 60
    assert [await admits(second, Target("tool", name)) for name in "ab"] == [True, False]


async def test_two_toolboxes_on_one_store_count_apart_and_every_key_expires(valkey, guard_of):
    guards = [guard_of(valkey.config, {"requests": 1, "period": "3h"}, key=key) for key in "aba"]
    assert [await admits(guard) for guard in guards] == [True, True, False]
    await guards[0].confirmations.issue("a")
    assert -1 not in map(valkey.admin.ttl, valkey.admin.keys())


@pytest.mark.parametrize("adds_store", [True, False])
async def test_adding_or_removing_the_store_revives_no_confirmation(valkey, guard_of, adds_store):
    before = guard_of(None if adds_store else valkey.config)
    after = guard_of(valkey.config if adds_store else None, previous=before)
    await before.confirmations.issue("a")
    assert await before.confirmations.take("a")
    assert not await after.confirmations.take("a")


async def test_confirmations_go_on_after_a_failover_behind_one_address(valkey):
    old = Valkey()
    old.start()
    with contextlib.ExitStack() as stack:
        stack.callback(old.stop)
        address = stack.enter_context(Relay(old.port))
        config = SharedStateConfig.model_validate(old.config | {"url": f"redis://127.0.0.1:{address.port}"})
        store = SharedState(config, b"failover")
        stack.enter_context(throughout(lambda: valkey.admin.incr("visits") and valkey.admin.get("visits")))
        await asyncio.gather(*(store.put(f"before {number}", 60) for number in range(4)))
        valkey.admin.script_flush()
        old.admin.replicaof("127.0.0.1", valkey.port)
        address.target = valkey.port
        assert await store.count([("calls", 5, 60.0)]) is not None
        await asyncio.gather(*(store.put(f"after {number}", 60) for number in range(4)))
        assert await store.take("after 0") and store.outage is None
        await store.close()


async def test_a_wrong_password_is_named_as_the_cause_and_not_printed(valkey, guard_of, caplog):
    with pytest.raises(Unconfirmed):
        await guard_of(valkey.config | {"password": "canary"}).confirmations.issue("a")
    assert "invalid username-password" in caplog.text
    assert "canary" not in caplog.text


async def test_tls_needs_a_trusted_certificate(guard_of, tmp_path):
    (certificate, key), port = self_signed(tmp_path), free_port()
    tls = (
        "--tls-port",
        port,
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    )
    config = {"url": f"rediss://127.0.0.1:{port}/2", "username": "default", "password": VALKEY_PASSWORD}
    with valkey_server(options=tls):
        eventually(lambda: is_listening("127.0.0.1", port))
        trusting = guard_of(config | {"ca": certificate.read_text()}).confirmations
        await trusting.issue("a")
        assert await trusting.take("a")
        with pytest.raises(Unconfirmed):
            await guard_of(config).confirmations.issue("a")


@pytest.mark.parametrize(
    "url",
    [
        "redis://:canary@store",
        "redis://store?password=canary",
        "http://store",
        "store:6379",
        "redis://s:canary",
    ],
)
def test_a_faulty_url_is_refused_and_not_repeated(url):
    with pytest.raises(ValidationError, match="must") as caught:
        SharedStateConfig(url=url)
    assert "canary" not in str(caught.value)


async def test_a_user_with_only_the_documented_rights_can_count_and_confirm():
    [rights] = re.findall(r"its user needs `(.*?)`", (ROOT / "docs/reference/access.md").read_text())
    with valkey_server(options=["--user", "narrow", "on", ">word", *rights.split()]) as address:
        store = SharedState(
            SharedStateConfig(url=f"redis://{address}", username="narrow", password="word"), b""
        )
        assert await store.count([("caller", 1, 60.0)]) == [0]
        await store.put("ticket", 60)
        assert await store.take("ticket")
        await store.close()
