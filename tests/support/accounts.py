"""A small bank on each engine that has steps, and callers who have tokens and can answer questions."""

import contextlib
import json
import sqlite3

from tests.support.definitions import parameter
from tests.support.sql_tools import sqlite_source
from tests.support.waiting import eventually
from tests.support.wire import STATELESS, Wire, texts

ENGINES = ("postgres", "mysql", "sqlite")
SCHEMA = """
CREATE TABLE account (id int PRIMARY KEY, balance int CHECK (balance >= 0), ssn varchar(20));
CREATE TABLE ledger (payer int, payee int, amount int, note varchar(200));
INSERT INTO account VALUES (1, 1000, '111-11-1111'), (2, 1000, '222-22-2222'), (3, 1000, '333-33-3333');
"""
TRANSFER = [
    {
        "statement": "UPDATE account SET balance = balance - ? WHERE id = ? AND balance >= ?",
        "parameters": ["amount", "payer", "amount"],
        "expect": {"rowsAffected": 1},
        "otherwise": "There is too little money.",
    },
    {
        "statement": "UPDATE account SET balance = balance + ? WHERE id = ?",
        "parameters": ["amount", "payee"],
        "expect": {"rowsAffected": 1},
    },
    {
        "statement": "INSERT INTO ledger VALUES (?, ?, ?, ?)",
        "parameters": ["payer", "payee", "amount", "note"],
    },
    {"statement": "SELECT balance FROM account WHERE id = ?", "parameters": ["payer"]},
]
PARAMETERS = [
    parameter("payer", "integer", default=1),
    parameter("payee", "integer", default=2),
    parameter("amount", "integer"),
    parameter("note", default=""),
]
SHOW = {
    "statement": "SELECT id, balance, ssn AS code FROM account WHERE id IN (?, ?) ORDER BY id",
    "parameters": ["payer", "payee"],
}
MANAGERS = [{"authService": "corp", "groups": ["managers"]}]


class Bank:
    """`source` has a journal. `sql` runs as the database's owner."""

    def __init__(self, engine, postgres, mysql, folder, script=""):
        self.engine, self._postgres, self._mysql = engine, postgres, mysql
        if engine == "postgres":
            self.database = postgres.create_database(SCHEMA + script)
            source = {"kind": "source", **postgres.source(self.database)}
        elif engine == "mysql":
            self.database = mysql.create_database(SCHEMA + script)
            source = mysql.source(self.database)
        else:
            self.database = folder / "bank.db"
            with contextlib.closing(sqlite3.connect(self.database)) as owner:
                owner.executescript(SCHEMA + script)
            source = sqlite_source(self.database)
        self.source = source | {"name": "db", "journal": {}}

    def sql(self, statement):
        """The rows, with each value as text."""
        if self.engine == "postgres":
            return [line.split("|") for line in self._postgres.sql(statement, self.database).splitlines()]
        if self.engine == "mysql":
            rows = self._mysql.sql(statement, self.database)
        else:
            with contextlib.closing(sqlite3.connect(self.database, isolation_level=None)) as owner:
                rows = owner.execute(statement).fetchall()
        return [["" if value is None else str(value) for value in row] for row in rows or ()]

    def balances(self):
        return [int(balance) for (balance,) in self.sql("SELECT balance FROM account ORDER BY id")]

    def tool(self, name, steps=TRANSFER, parameters=PARAMETERS, **fields):
        """Its SQL is written with `?` on every engine."""
        body = {"steps": steps} if isinstance(steps, list) else {"statement": steps}
        tool = {"kind": "tool", "name": name, "source": "db", "type": f"{self.engine}-sql"}
        return self._numbered(tool | {"description": name, "parameters": parameters, **body, **fields})

    def _numbered(self, value, key=None):
        if isinstance(value, dict):
            return {name: self._numbered(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self._numbered, value))
        if key == "statement" and self.engine == "postgres":
            first, *rest = value.split("?")
            return first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))
        return value


def proposal_tools():
    return [{"kind": "tool", "name": name, "type": name, "source": "db"} for name in PROPOSAL_TYPES]


PROPOSAL_TYPES = ("list-proposals", "decide-proposal")


def wait_until_ready(server):
    def states():
        found = server.status()["objects"]
        return all(each["state"] != "pending" for each in found.values()) and found

    unready = {name: each for name, each in eventually(states).items() if each["state"] != "ready"}
    assert not unready, unready


def signed(token):
    """Headers for the auth service corp, with or without mcpEnabled."""
    return {"corp_token": token, "authorization": f"Bearer {token}"}


class Person:
    """`question` is the last one that they were asked."""

    def __init__(self, server, token=None, version=STATELESS):
        self.wire = Wire(f"{server.url}/mcp", version, {"elicitation": {}}, token and signed(token))
        self.question = None

    def call(self, tool, /, *, answer="accept", meanwhile=lambda: None, **arguments):
        """The result. `meanwhile` runs while a question is open."""
        self.question = None
        with self.wire.open("tools/call", name=tool, arguments=arguments) as messages:
            message = next(messages)
            if "method" in message:
                self.question = message["params"]["message"]
                meanwhile()
                self.wire.post({"id": message["id"], "result": {"action": answer}})
                message = next(messages)
        assert "result" in message, message
        if not (asked := message["result"].get("inputRequests")):
            return message["result"]
        self.question = asked["confirm"]["params"]["message"]
        meanwhile()
        return self.wire.result(
            "tools/call",
            name=tool,
            arguments=arguments,
            inputResponses={"confirm": {"action": answer}},
            requestState=message["result"]["requestState"],
        )

    def rows(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result.get("isError"), result
        return list(map(json.loads, texts(result)))

    def error(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result.get("isError"), result
        return texts(result)[0]

    def propose(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result.get("isError") and "call again" in texts(result)[0], result
        return result["_meta"]["toolbox-operator.dev/proposal"]
