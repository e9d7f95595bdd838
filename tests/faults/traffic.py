"""Seeded writes that each meet one fault, sent to a real server."""

import asyncio
import contextlib
import json
import random
from dataclasses import dataclass, field

import aiohttp

from tests.faults import proxy
from tests.faults.engines import ABSENT_PARENT, FREE_PARENT, LOCKED_PARENT
from tests.support.definitions import parameter, sql_tool


@dataclass(frozen=True)
class Fault:
    share: int
    """How many of a hundred draws meet it."""
    source: str = "db"
    parent: int = FREE_PARENT
    pause: float = 0
    """The longest that the statement takes, in seconds."""
    burst: int = 1
    needs_network: bool = False


FAULTS = {
    "none": Fault(56),
    "full pool": Fault(2, "narrow", pause=0.03, burst=4),
    "deadline": Fault(6, "hasty", pause=0.06),
    "cancel": Fault(6, pause=0.04),
    # The server looks for callers who have left only every 50 ms.
    "hang-up": Fault(3, pause=0.15),
    "constraint": Fault(6, parent=ABSENT_PARENT),
    "lock": Fault(6, "impatient", parent=LOCKED_PARENT),
    "kill": Fault(5, pause=0.08, needs_network=True),
    "drop": Fault(10, needs_network=True),
}
SOURCES = {
    "db": {},
    "impatient": {},
    "narrow": {"pool": {"maxConnections": 1, "acquireTimeout": "5ms"}},
    "hasty": {"limits": {"timeout": "30ms"}},
}
# Any fault may meet any of these results.
RESULT_LIMITS = {"count": {}, "rows": {}, "cut-rows": {"maxRows": 1}, "cut-bytes": {"maxBytes": 1000}}


def config(engine):
    parameters = [parameter("id", "integer"), parameter("parent", "integer"), parameter("note")]
    parameters.append(parameter("pause", "float"))
    documents = [{"kind": "settings", "audit": {"arguments": True}}]
    for name, fields in SOURCES.items():
        source = engine.source(impatient=name == "impatient") | {"kind": "source", "name": name} | fields
        documents.append(source)
        for result, limits in RESULT_LIMITS.items():
            columns = engine.wide_value if result == "cut-bytes" else engine.returning
            returns = engine.returning and result != "count"
            statement = engine.statement + (f" RETURNING {columns}" if returns else "")
            fields = {"on": name, "type": f"{source['type']}-sql", "limits": limits}
            documents.append(sql_tool(f"{name}.{result}", statement, *parameters, **fields))
    return documents


@dataclass
class Write:
    id: int
    fault: str
    result: str
    pause: float = 0
    delay: float = 0
    """How long after the call its cancel, hang-up or kill comes."""
    drop_step: int = proxy.NEVER
    answer: dict | None = None
    """The JSON-RPC response, unless the caller hung up first."""
    struck: bool = False
    """Its kill found a session, or its connection was dropped."""
    audits: list = field(default_factory=list)
    rows_stored: int = 0


def plan(count, seed, has_network):
    chance = random.Random(seed)
    deck = [
        name
        for name, each in FAULTS.items()
        if has_network or not each.needs_network
        for _ in range(each.share)
    ]
    writes = []
    while len(writes) < count:
        for name in chance.sample(deck, len(deck)):
            for _ in range(FAULTS[name].burst):
                pause = chance.uniform(0, FAULTS[name].pause)
                delay = pause * chance.uniform(0, 1.2)
                result = chance.choice(list(RESULT_LIMITS))
                step = chance.randrange(4) if name == "drop" else proxy.NEVER
                writes.append(Write(len(writes), name, result, pause, delay, step))
    return writes[:count]


async def send_all(writes, engine, url):
    waiting = iter(writes)

    async def caller():
        async with aiohttp.ClientSession() as http:
            for write in waiting:
                await _send(write, engine, http, f"{url}/mcp")

    await asyncio.gather(*(caller() for _ in range(engine.callers)))


async def _send(write, engine, http, url):
    async def post(method, params, **id):
        async with http.post(
            url, json={"jsonrpc": "2.0", "method": method, "params": params, **id}
        ) as response:
            return await response.read()

    async def call():
        fault = FAULTS[write.fault]
        note = proxy.mark(write.id, write.drop_step)
        arguments = {"id": write.id, "parent": fault.parent, "note": note, "pause": write.pause}
        params = {"name": f"{fault.source}.{write.result}", "arguments": arguments}
        write.answer = json.loads(await post("tools/call", params, id=write.id))

    async with engine.locked() if write.fault == "lock" else contextlib.nullcontext():
        calling = asyncio.create_task(call())
        if write.fault in ("cancel", "hang-up", "kill"):
            await asyncio.wait([calling], timeout=write.delay)
        if write.fault == "cancel":
            await post("notifications/cancelled", {"requestId": write.id})
        elif write.fault == "kill":
            while not calling.done():
                write.struck |= await engine.kill_sleepers() > 0
                await asyncio.wait([calling], timeout=0.01)
        elif write.fault == "hang-up":
            calling.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await calling
