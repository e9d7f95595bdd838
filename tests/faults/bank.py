"""A bank on three replicas, with customers, an approver, and a rival who writes to the same accounts."""

import asyncio
import contextlib
import json
import random
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass, field

import asyncmy
import asyncpg

from tests.faults.proxy import CommitCutter
from tests.support.accounts import MANAGERS, TRANSFER, proposal_tools
from tests.support.definitions import parameter
from tests.support.server import Server
from tests.support.waiting import eventually
from tests.support.wire import STATELESS, texts

ACCOUNTS, OPENING_BALANCE, LIMIT = 60, 1000, 100
RESERVE = 0
"""The account from which the rival pays."""
OPENING = dict.fromkeys(range(1, ACCOUNTS + 1), OPENING_BALANCE) | {RESERVE: 10**6}
# Nothing makes a reference unique, so a transfer that ran twice shows.
SCRIPT = f"""
CREATE TABLE movement (reference int, account int, balance int);
DELETE FROM account;
INSERT INTO account (id, balance) VALUES {", ".join(map(str, OPENING.items()))};
"""
STEPS = [
    *TRANSFER[:2],
    {
        "statement": "INSERT INTO movement SELECT ?, id, balance FROM account WHERE id IN (?, ?)",
        "parameters": ["reference", "payer", "payee"],
    },
    TRANSFER[3],
]
ARGUMENTS = "reference", "payer", "payee", "amount"
SHOW = {
    "statement": "SELECT id, balance FROM account WHERE id IN (?, ?) ORDER BY id",
    "parameters": ["payer", "payee"],
}
CUSTOMERS, AT_ONCE, MOST_CALLS = 50, 6, 200
PROPOSAL, REPLAYED = "toolbox-operator.dev/proposal", "toolbox-operator.dev/replayed"
META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
}
# What an error means, by its words.
ERRORS = {
    "waits as proposal": "waiting",
    "was declined": "declined",
    "too little money": "too little money",
    "person did not confirm": "not confirmed",
    "outcome is unknown": "outcome unknown",
    "approval is void": "approval void",
    "rows have changed": "rows changed",
    "no longer waits": "decided already",
    "is your own": "own proposal",
}
PAID = {"paid", "replayed"}
UNPAID = {"declined", "too little money", "not confirmed", "left waiting"}


@dataclass
class Transfer:
    """What is to happen, and then what did. An effect is the balances before and after, by account."""

    reference: int
    payer: int
    payee: int
    amount: int
    asks: bool
    confirms: bool
    verdict: bool | None
    copies: int
    gives_up: bool
    rival_writes: int
    endings: list = field(default_factory=list)
    results: list = field(default_factory=list)
    confirmed: list = field(default_factory=list)
    approved: list = field(default_factory=list)


def plan(count, seed):
    choose = random.Random(seed)
    return [
        Transfer(
            reference,
            *choose.sample(range(1, ACCOUNTS + 1), 2),
            amount=choose.choices([choose.randint(1, LIMIT), choose.randint(LIMIT + 1, 1500)], [4, 1])[0],
            asks=choose.random() < 0.4,
            confirms=choose.random() < 0.9,
            verdict=choose.choices([True, False, None], [6, 2, 2])[0],
            copies=choose.choices([1, 2, 3], [17, 2, 1])[0],
            gives_up=choose.random() < 0.2,
            rival_writes=choose.choices([0, 1, 2], [7, 2, 1])[0],
        )
        for reference in range(count)
    ]


def catalog(bank, issuer, source):
    parameters = [parameter(name, "integer") for name in ARGUMENTS]
    approval = {"condition": f"arguments.amount > {LIMIT}", "approvers": MANAGERS}
    confirm = {"message": "Pay {{.amount}}?", "show": SHOW}
    return [
        source,
        {"kind": "authService", **issuer.service()},
        bank.tool("asks", STEPS, parameters, once={}, approval=approval, confirm=confirm),
        bank.tool("pays", STEPS, parameters, once={}, approval=approval | {"show": SHOW}),
        *proposal_tools(),
    ]


def effect_in(question):
    rows = r'\{"id":(\d+),"balance":(\d+)\}'
    return [{int(id): int(n) for id, n in re.findall(rows, part)} for part in question.split("After:")]


async def post(port, token, params):
    """The reply. Written by hand, since an HTTP client would cost more than the server does."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params | {"_meta": META}}
    body = json.dumps(message)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        writer.write(
            f"POST /mcp HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncorp_token: {token}\r\nconnection: close\r\n"
            f"content-type: application/json\r\naccept: application/json\r\ncontent-length: {len(body)}\r\n"
            f"mcp-protocol-version: {STATELESS}\r\nmcp-method: tools/call\r\nmcp-name: {params['name']}\r\n"
            f"\r\n{body}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        return json.loads(await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))


def is_ready(replica):
    return {each["state"] for each in replica.status()["objects"].values()} == {"ready"}


def meaning(result):
    if not result.get("isError"):
        return "replayed" if result.get("_meta", {}).get(REPLAYED) else "paid"
    text = texts(result)[0]
    known = (name for words, name in ERRORS.items() if re.search(words, text, re.IGNORECASE))
    return next(known, f"failed: {text[:110]}")


class BusinessDay:
    """`events` counts each answer and fault, and `gifts` what the rival paid to each account."""

    def __init__(self, bank, issuer, folder, seed):
        self._bank, self._issuer, self._folder = bank, issuer, folder
        self._random = random.Random(seed)
        self._replicas = []
        # Customers are managers too, so only the rule about one's own proposals stops them.
        self._tokens = [self._token(f"customer-{n}") for n in range(CUSTOMERS)]
        self._approver = self._token("approver")
        self.events, self.gifts = Counter(), Counter()

    def _token(self, subject):
        return self._issuer.token(sub=subject, groups=["managers"], exp=2**32)

    async def run(self, transfers):
        source, cuts = self._bank.source, Counter()
        async with contextlib.AsyncExitStack() as stack:
            if self._bank.engine != "sqlite":
                proxy = CommitCutter(source["host"], source["port"], self._random, share=0.04)
                await stack.enter_async_context(proxy)
                source, cuts = source | {"port": proxy.port, "tls": {"mode": "disable"}}, proxy.cuts
            self._catalog = catalog(self._bank, self._issuer, source)
            self._write = await stack.enter_async_context(self._rivals_connection())
            self._rivals_turn = asyncio.Lock()
            stack.push_async_callback(self._stop_replicas)
            async with asyncio.TaskGroup() as starts:
                for _ in range(3):
                    starts.create_task(self._start_replica())
            await self._serve(transfers)
        self.events += cuts

    async def _serve(self, transfers):
        waiting = iter(transfers)
        between_kills = min(1000, len(transfers) // 3 + 1)

        async def work():
            for transfer in waiting:
                if transfer.reference % between_kills == between_kills - 1 and len(self._replicas) > 1:
                    tasks.create_task(self._kill_replica())
                copies = (self._pursue(transfer) for _ in range(transfer.copies))
                transfer.endings = await asyncio.gather(*copies)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(AT_ONCE):
                tasks.create_task(work())

    async def _start_replica(self):
        # The proxy runs on this loop, so whatever blocks goes to a thread.
        folder = self._folder.mktemp("replica")
        replica = await asyncio.to_thread(Server, folder, self._catalog)
        try:
            # The proxy may cut its first connection, so it can be failed for a moment.
            await asyncio.to_thread(eventually, lambda: is_ready(replica), timeout=60)
        finally:
            self._replicas.append(replica)

    async def _kill_replica(self):
        replica = self._replicas.pop(self._random.randrange(len(self._replicas)))
        replica.process.kill()
        self.events["replica killed"] += 1
        await asyncio.to_thread(replica.stop)
        await self._start_replica()

    async def _stop_replicas(self):
        await asyncio.gather(*(asyncio.to_thread(replica.stop) for replica in self._replicas))

    @contextlib.asynccontextmanager
    async def _rivals_connection(self):
        """A function that runs a statement."""
        bank = self._bank
        login = {key: bank.source.get(key) for key in ("host", "port", "user", "password", "database")}
        if bank.engine == "postgres":
            connection = await asyncpg.connect(**login | {"port": int(login["port"])})
            yield connection.execute
            await connection.close()
        elif bank.engine == "mysql":
            async with asyncmy.connect(**login, autocommit=True) as connection, connection.cursor() as cursor:
                yield cursor.execute
        else:
            yield lambda statement: asyncio.to_thread(bank.sql, statement)

    async def _interfere(self, transfer):
        if not transfer.rival_writes:
            return
        transfer.rival_writes -= 1
        account = self._random.choice([transfer.payer, transfer.payee])
        try:
            async with self._rivals_turn:
                await self._write(
                    f"UPDATE account SET balance = balance + CASE id WHEN {RESERVE} THEN -1 ELSE 1 END "
                    f"WHERE id IN ({RESERVE}, {account})"
                )
        except (asyncmy.errors.OperationalError, sqlite3.OperationalError) as error:
            assert re.search("Deadlock|is locked", str(error))
            self.events["rival got no lock"] += 1
            return
        self.gifts[account] += 1
        self.events["rival wrote"] += 1

    async def _call(self, transfer, token, tool, arguments, accepts, accepted):
        """What the answer means, and the result. The effect that the person accepts goes into `accepted`."""
        port = self._random.choice(self._replicas).port
        params = {"name": tool, "arguments": arguments}
        try:
            reply = await post(port, token, params)
            if asked := reply.get("result", {}).get("inputRequests"):
                if accepts:
                    accepted.append(effect_in(asked["confirm"]["params"]["message"]))
                params["requestState"] = reply["result"]["requestState"]
                params["inputResponses"] = {"confirm": {"action": "accept" if accepts else "decline"}}
                # The rival's write races with the answer, so it lands before, among or after the steps.
                rival = asyncio.create_task(self._interfere(transfer))
                try:
                    reply = await post(port, token, params)
                finally:
                    await rival
        except (ConnectionError, asyncio.IncompleteReadError):
            return "no reply", {}
        assert "result" in reply, reply
        return meaning(reply["result"]), reply["result"]

    async def _pursue(self, transfer):
        """Calls until there is an answer, and returns that."""
        token = self._tokens[transfer.reference % CUSTOMERS]
        tool = "asks" if transfer.asks else "pays"
        arguments = {name: getattr(transfer, name) for name in ARGUMENTS}
        for _ in range(MOST_CALLS):
            accepted = []
            answer, result = await self._call(transfer, token, tool, arguments, transfer.confirms, accepted)
            self.events[answer] += 1
            # Only these calls may have committed, so what the others were shown proves nothing.
            if answer in ("paid", "outcome unknown", "no reply"):
                transfer.confirmed += accepted
            if answer in PAID:
                transfer.results.append(json.loads(texts(result)[0])["balance"])
            if answer in PAID | UNPAID:
                return answer
            if answer == "waiting" and transfer.verdict is None:
                await self._decide(transfer, token, result["_meta"][PROPOSAL], True, [])
                await self._call(transfer, token, tool, arguments, transfer.confirms, transfer.confirmed)
                return "left waiting"
            if answer == "waiting":
                approved = transfer.approved if transfer.verdict else []
                proposal = result["_meta"][PROPOSAL]
                await self._decide(transfer, self._approver, proposal, transfer.verdict, approved)
            elif transfer.gives_up:
                return "gave up"
        raise AssertionError(f"no answer after {MOST_CALLS} calls, but {result}: {transfer}")

    async def _decide(self, transfer, token, proposal, approve, accepted):
        arguments = {"id": proposal, "approve": approve}
        answer, result = await self._call(transfer, token, "decide-proposal", arguments, True, accepted)
        if answer == "paid":
            answer = json.loads(texts(result)[0])["state"]
        self.events[f"decision: {answer}"] += 1
