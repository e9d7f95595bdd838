"""CPU for a call under row filters, beside the same call with the filter written out and no row security.

Run it with `python -m benchmarks.row_filters`. The tables have a million rentals and a million payments.
"""

import asyncio
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from tests.operator.logins.conftest import PostgresSite
from tests.support.cluster_traffic import Connection
from tests.support.definitions import parameter
from tests.support.issuer import Issuer
from tests.support.postgres import Postgres
from tests.support.postgres_tools import tool
from tests.support.row_filters import OWN, ManagedSource
from tests.support.server import Server
from tests.support.shop import shop
from tests.support.sql_tools import settled

TABLES = shop(customers=40_000, rentals=1_000_000)
CALLS, ROUNDS = 200, 41
# Each as a caller under filters writes it, and with the filter written out.
QUERIES = {
    "one row": (
        "SELECT * FROM rental WHERE rental_id = 7",
        "SELECT * FROM rental WHERE rental_id = 7 AND customer_id = {}",
    ),
    "25 rows": ("SELECT * FROM rental", "SELECT * FROM rental WHERE customer_id = {}"),
    "through": (
        "SELECT sum(amount) FROM payment",
        "SELECT sum(amount) FROM payment JOIN rental r USING (rental_id) WHERE r.customer_id = {}",
    ),
}


async def definitions(postgres):
    site, twin = PostgresSite(postgres), PostgresSite(postgres)
    for each in site, twin:
        # As a replica, it does not check each row against its foreign keys.
        each.sql(f"SET session_replication_role = replica; SET ROLE {each.request.admin.username}; {TABLES}")
        each.sql("VACUUM")
    own, plain = (
        await ManagedSource(site, rows=OWN).reconcile(),
        await ManagedSource(twin, "plain").reconcile(),
    )
    documents = [*own.definitions(readOnly=True), *plain.definitions(readOnly=True)]
    claim = parameter("id", type="integer", authServices=[{"name": "corp", "field": "customer"}])
    for number, (filtered, written_out) in enumerate(QUERIES.values()):
        documents.append(tool(f"own{number}", filtered, on="own"))
        documents.append(tool(f"plain{number}", written_out.format("$1"), claim, on="plain"))
    return documents


def usage(pids):
    """Microseconds of CPU, and how often the processes have waited."""
    tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    waits = (task.joinpath("status").read_text().split("\nvoluntary_ctxt_switches:")[1] for task in tasks)
    return (
        sum(int(task.joinpath("schedstat").read_text().split()[0]) for task in tasks) / 1000,
        sum(int(text.split()[0]) for text in waits),
    )


def measure(connection, server, postgres, name, arguments):
    """For one call: the server's CPU, the database's, and how often the database waited for the server."""
    backends = postgres.sql("SELECT pid FROM pg_stat_activity WHERE usename ~ '^tb_'").split()
    before = usage([server.process.pid])[0], *usage(backends)
    for _ in range(CALLS):
        assert not connection.rpc("tools/call", {"name": name, "arguments": arguments}).get("isError")
    after = usage([server.process.pid])[0], *usage(backends)
    return [(late - early) / CALLS for early, late in zip(before, after, strict=True)]


def compare(label, connection, server, postgres, calls):
    answers = [connection.rpc("tools/call", {"name": name, "arguments": given}) for name, given in calls]
    assert answers[0] == answers[1], answers
    rounds = [[measure(connection, server, postgres, *call) for call in calls] for _ in range(ROUNDS)]
    own, plain = (
        [statistics.median(each) for each in zip(*side, strict=True)] for side in zip(*rounds, strict=True)
    )
    ratio = statistics.median(sum(filtered[:2]) / sum(unfiltered[:2]) for filtered, unfiltered in rounds)
    print(
        f"{label:20} filtered {own[0]:4.0f} + {own[1]:4.0f} µs, "
        f"unfiltered {plain[0]:4.0f} + {plain[1]:4.0f} µs: "
        f"{ratio:.2f} times; {own[2]:.1f} and {plain[2]:.1f} round trips"
    )


def main():
    with Postgres() as postgres, Issuer() as issuer, tempfile.TemporaryDirectory() as folder:
        documents = [{"kind": "authService", **issuer.service()}, *asyncio.run(definitions(postgres))]
        with (
            Server(folder, documents) as server,
            closing(Connection(f"{server.url}/mcp", {"corp_token": issuer.token(customer=7)})) as connection,
        ):
            settled(server, "tool/own0")
            print("CPU of the server + the database")
            for number, (label, (filtered, written_out)) in enumerate(QUERIES.items()):
                fixed = [(f"own{number}", {}), (f"plain{number}", {})]
                compare(f"fixed, {label}", connection, server, postgres, fixed)
                free = [("own", {"sql": filtered}), ("plain", {"sql": written_out.format(7)})]
                compare(f"free SQL, {label}", connection, server, postgres, free)


if __name__ == "__main__":
    main()
