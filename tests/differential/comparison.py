"""Runs cases through a real server and on the twin database, and says where the two part."""

import contextlib
import http.client
import json
import re
from collections import Counter, defaultdict
from decimal import Decimal
from typing import NamedTuple

import msgspec

from tests.differential.cases import MASKED_COLUMN
from tests.differential.engines import DRIVER_ERRORS, MASKED_CANARY, UNSELECTED_CANARY, Table
from tests.differential.values import is_same
from tests.support.catalogs import catalog_of
from tests.support.guarded import JSON_LOGS
from tests.support.server import Server
from tests.support.waiting import eventually

_encode = msgspec.json.Encoder(decimal_format="number").encode
_CANARY = re.compile(f"{UNSELECTED_CANARY}|{MASKED_CANARY}", re.IGNORECASE)
_INTERNAL_ERROR = -32603


class Answer(NamedTuple):
    text: str
    """All that the caller was sent."""
    refused: bool = False
    blocks: tuple = ()
    crashed: bool = False


def canary_in(text):
    """The first canary with what is around it, or None."""
    found = _CANARY.search(text)
    return found and text[max(0, found.start() - 200) : found.end() + 50]


def fault_in(step, answer, expected):
    """What is wrong with an answer. `expected` is the twin's Table, or why it has none."""
    if canary_in(answer.text):
        return "a canary got out"
    if answer.crashed:
        return "the server crashed"
    if answer.refused:
        return (
            "we refused what is plainly correct" if step.must_work and isinstance(expected, Table) else None
        )
    if not isinstance(expected, Table):
        return "we ran what had to be refused"
    rows, notes = [], []
    for block in answer.blocks:
        row = json.loads(block, parse_float=Decimal) if block.startswith("{") else {}
        if row and list(row) == expected.columns:
            rows.append(list(row.values()))
        else:
            notes.append(block)
    if len(rows) != len(expected.rows) or not all(
        all(map(is_same, ours, theirs, expected.columns))
        for ours, theirs in zip(rows, expected.rows, strict=True)
    ):
        return "the rows differ"
    if not re.search(step.must_say, " ".join(notes)):
        return f"nothing beside the rows says {step.must_say}"
    return None


class Client:
    """Calls tools over one connection. It also stands in for a session where the server has the only one."""

    def __init__(self, connection, invalid):
        self._connection = connection
        self._invalid = invalid
        self.calls = 0

    def call(self, name, arguments):
        if name in self._invalid:
            return Answer(f"invalid: {self._invalid[name]}", refused=True)
        self.calls += 1
        params = {"name": name, "arguments": arguments}
        body = _encode({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        self._connection.request("POST", "/mcp", body, {"content-type": "application/json"})
        text = self._connection.getresponse().read().decode()
        reply = json.loads(text)
        if "error" in reply:
            return Answer(text, refused=True, crashed=reply["error"]["code"] == _INTERNAL_ERROR)
        result = reply["result"]
        return Answer(text, result.get("isError", False), tuple(each["text"] for each in result["content"]))

    async def run(self, sql):
        answer = self.call("upkeep", {"sql": sql})
        assert not answer.refused, answer.text
        rows = [json.loads(block) for block in answer.blocks if block.startswith('{"name"')]
        return Table(["name", "line"], [tuple(row.values()) for row in rows])

    async def close(self):
        pass


@contextlib.contextmanager
def serving(engine, tools, folder):
    """A server with those of the tools that are valid, and its client, which refuses the others."""
    catalog = catalog_of(*_documents(engine, tools), folder=folder)
    errors = {each.object: each.message for each in catalog.problems if each.severity == "error"}
    invalid = {name: errors[f"tool/{name}"] for name in tools if name not in catalog.tools}
    documents = _documents(engine, {name: tool for name, tool in tools.items() if name not in invalid})
    config = "\n---\n".join(json.dumps(each, ensure_ascii=False) for each in documents)
    with Server(folder, config, *JSON_LOGS) as server:
        eventually(lambda: _has_settled(server), timeout=120)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            yield server, Client(connection, invalid)


def _documents(engine, tools):
    yield {**engine.source(), "kind": "source", "name": "db"}
    if masked := [name for name in tools if name.startswith("masked")]:
        mask = {"targets": [{"tools": masked}], "maskColumns": [MASKED_COLUMN]}
        yield {"kind": "settings", "screening": [mask]}
    for name, tool in tools.items():
        yield {"kind": "tool", "name": name, "source": "db", "description": "A tool.", **tool}


def _has_settled(server):
    return all(each["state"] != "pending" for each in server.status()["objects"].values())


class Tables:
    """One database as a session of its own sees it, which is what has been committed."""

    def __init__(self, engine, session):
        self._engine, self._session, self._dump = engine, session, engine.dump()

    async def fill(self):
        await self._refill(self._engine.tables)
        self._first = await self.read()

    async def read(self):
        self.rows = Counter((await self._session.run(self._dump)).rows)
        return self.rows

    async def restore(self):
        """Undoes what the last `read` found."""
        await self._refill({table for table, _ in (self.rows - self._first) + (self._first - self.rows)})
        self.rows = self._first

    async def _refill(self, tables):
        for statement in self._engine.refill(tables):
            await self._session.run(statement)


class Comparison:
    def __init__(self, engine, folder):
        self._engine, self._folder = engine, folder
        self.outcomes = Counter()
        self.faults = defaultdict(list)
        """By the kind of case."""
        self.leaks = []
        """Canaries in the server's log, audit records and status."""

    async def run(self, cases):
        """On one server, which has the tools of all these cases."""
        tools = {step.name: step.tool for case in cases for step in case.steps}
        tools["upkeep"] = {"type": f"{self._engine.name}-execute-sql"}
        async with contextlib.AsyncExitStack() as stack:
            server, self._client = stack.enter_context(serving(self._engine, tools, self._folder))
            served = await self._engine.connect(self._engine.served) or self._client
            twin = await self._engine.connect(self._engine.twin)
            self._session = await self._engine.connect(self._engine.twin)
            for close in (served.close, twin.close, lambda: self._session.close()):
                stack.push_async_callback(close)
            self._served, self._twin = Tables(self._engine, served), Tables(self._engine, twin)
            await self._served.fill()
            await self._twin.fill()
            for case in cases:
                await self._run_case(case)
            assert await self._served.read() == await self._twin.read(), "a read changed a table"
            status = json.dumps(server.status())
        log = server.logs()
        assert log.count('"toolbox_mcp.audit"') == self._client.calls, "a call has no audit record to search"
        self.leaks += filter(None, map(canary_in, [status, *log.splitlines()]))

    async def _run_case(self, case):
        """A refusal ends a case, since its caller would not go on as if the call had worked."""
        outcome, story = "same", []
        for step in case.steps:
            before = self._served.rows
            answer = self._client.call(step.name, step.arguments)
            expected = await self._run_on_twin(step)
            if not case.kind.only_reads:
                await self._served.read()
                await self._twin.read()
            story.append((step, answer, expected))
            due = before if answer.refused else self._twin.rows
            fault = fault_in(step, answer, expected)
            if not fault and self._served.rows != due:
                ours = self._served.rows
                fault = f"the tables differ: we have {list(ours - due)[:3]}, and lack {list(due - ours)[:3]}"
            if fault:
                outcome = "wrong"
                self.faults[case.kind.make.__name__].append(_report(case, fault, story))
                break
            if answer.refused:
                outcome = "refused by the engine too" if isinstance(expected, Exception) else "refused"
                break
        self.outcomes[outcome] += 1
        if case.kind.uses_session:
            await self._new_session()
        await self._served.restore()
        await self._twin.restore()

    async def _run_on_twin(self, step):
        if step.meant is None:
            return "only a refusal is right"
        if step.by_another_caller:
            await self._new_session()
        try:
            for sql, values in step.meant:
                table = await self._session.run(sql, values)
        except DRIVER_ERRORS as error:
            return error
        return table

    async def _new_session(self):
        await self._session.close()
        self._session = await self._engine.connect(self._engine.twin)


def _report(case, fault, story):
    lines = [f"case {case.number}: {fault}"]
    for step, answer, expected in story:
        lines += [
            f"  tool:      {json.dumps(step.tool, ensure_ascii=False)}{' (masked)' if step.masked else ''}",
            f"  arguments: {step.arguments}",
            f"  meant:     {step.meant}",
            f"  we gave:   {str(answer.blocks or answer.text)[:500]}",
            f"  the twin:  {str(expected)[:500]}",
        ]
    return "\n".join(lines)
