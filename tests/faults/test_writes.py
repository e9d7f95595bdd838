"""Whatever goes wrong, each answer and audit record is true about what the database stored.

FAULT_WRITES sets how many writes the engines share, and FAULT_SEED which faults they meet. `-s` shows counts.
"""

import asyncio
import json
import os
import re
from collections import Counter

import pytest

from tests.faults import engines
from tests.faults.engines import PARTS
from tests.faults.traffic import Write, config, plan, send_all
from tests.support.server import Server
from tests.support.sql_tools import settled

ENGINES = ["PostgreSQL", "PgBouncer", "MariaDB", "SQLite"]
WRITES = int(os.environ.get("FAULT_WRITES", 2000))
SEED = int(os.environ.get("FAULT_SEED", 1))

NOTICES = {
    "The write was committed": "committed",
    "Part of the write was committed": "partial",
    "The outcome is unknown": "unknown",
}
# Each write is one statement, so none can be partial.
MAY_STORE = {"success": {PARTS}, "committed": {PARTS}, "unknown": {0, PARTS}, "error": {0}, "partial": set()}


def text(write):
    return json.dumps(write.answer)


def answered(write):
    """What the caller was told, or None if it had hung up."""
    if write.answer is None:
        return None
    if "result" in write.answer and not write.answer["result"].get("isError"):
        return "success"
    return next((outcome for words, outcome in NOTICES.items() if words in text(write)), "error")


def audited(write):
    """A caller can hang up before the server has read its call, which then leaves no record."""
    if not write.audits:
        return "error"
    return "success" if write.audits[0]["outcome"] == "ok" else write.audits[0].get("write", "error")


def untruth(write):
    if len(write.audits) > 1 or (write.answer and not write.audits):
        return f"has {len(write.audits)} audit records"
    if answered(write) not in (None, audited(write)):
        return f"was answered as {answered(write)} and audited as {audited(write)}"
    if write.rows_stored not in MAY_STORE[audited(write)]:
        return f"was reported as {audited(write)} and stored {write.rows_stored} rows"
    return None


def refused(write, fault, words):
    """The database itself said no, so the answer must not hide behind "unknown"."""
    return write.fault == fault and answered(write) == "error" and re.search(words, text(write), re.I)


def stopped(write):
    return write.audits and write.audits[0]["outcome"] == "cancelled"


def lost(write):
    return write.struck and answered(write) != "success"


# How to tell that a fault really happened to a write.
SIGNS = {
    "pool full": lambda write: refused(write, "full pool", "the source is busy"),
    "deadline passed": lambda write: write.fault == "deadline" and "timed out" in text(write),
    "cancelled": lambda write: write.fault == "cancel" and stopped(write),
    "hung up": lambda write: write.fault == "hang-up" and stopped(write),
    "constraint failed": lambda write: refused(write, "constraint", "foreign key"),
    "lock not had": lambda write: refused(write, "lock", "lock timeout|lock wait timeout|locked"),
}
RETURNING_SIGNS = {
    "rows cut": lambda write: write.rows_stored and "limit of 1 rows" in text(write),
    "bytes cut": lambda write: write.rows_stored and "limit of 1000 bytes" in text(write),
}
NETWORK_SIGNS = {
    "killed": lambda write: write.fault == "kill" and lost(write),
    "dropped before the commit": lambda write: (
        write.fault == "drop" and lost(write) and not write.rows_stored
    ),
    "dropped after the commit": lambda write: write.fault == "drop" and lost(write) and write.rows_stored,
}


@pytest.fixture(params=ENGINES)
def engine(request, tmp_path):
    if request.param == "SQLite":
        yield engines.Sqlite(tmp_path)
    elif request.param == "MariaDB":
        yield engines.Mariadb(request.getfixturevalue("mysql"))
    elif request.param == "PostgreSQL":
        yield engines.Postgres(request.getfixturevalue("postgres"))
    else:
        postgres = request.getfixturevalue("postgres")
        with postgres.pgbouncer(pool_size=6) as pooler:
            yield engines.Postgres(postgres, pooler)


async def run(writes, engine, folder):
    """Send the writes, and note on each what was recorded and stored once everything has stopped."""
    async with engine.running():
        documents = config(engine)
        # The proxy runs on this loop, so whatever blocks goes to a thread.
        server = await asyncio.to_thread(Server, folder, documents, "--logging-format=json")
        try:
            for each in documents[1:]:
                status = await asyncio.to_thread(settled, server, f"{each['kind']}/{each['name']}")
                assert status["state"] == "ready", status
            await send_all(writes, engine, server.url)
        finally:
            await asyncio.to_thread(server.stop)
    for line in server.logs().splitlines():
        if line.startswith("{") and (record := json.loads(line))["message"] == "audit":
            writes[record["arguments"]["id"]].audits.append(record)
    for id, count in engine.stored().items():
        writes[id].rows_stored = count
    for id in engine.proxy.dropped if engine.proxy else ():
        writes[id].struck = True


@pytest.mark.timeout(300 + WRITES // 50)
async def test_every_answer_and_audit_record_is_true_about_what_was_stored(engine, tmp_path, request):
    writes = plan(WRITES // len(ENGINES), SEED, has_network=bool(engine.proxy))
    await run(writes, engine, tmp_path)

    outcomes = Counter((answered(write) or "hung up", write.rows_stored > 0) for write in writes)
    signs = SIGNS | (RETURNING_SIGNS if engine.returning else {}) | (NETWORK_SIGNS if engine.proxy else {})
    seen = {name: sum(1 for write in writes if sign(write)) for name, sign in signs.items()}
    counts = {
        f"{name}, {'stored' if stored else 'not stored'}": n for (name, stored), n in sorted(outcomes.items())
    }
    print(f"\n{request.node.callspec.id}: {len(writes)} writes\n  outcomes: {counts}\n  faults: {seen}")

    untrue = [f"{untruth(write)}: {write}" for write in writes if untruth(write)]
    assert not untrue, f"{len(untrue)} writes were misreported, such as:\n" + "\n".join(untrue[:8])
    assert all(seen.values()), seen
    # Another write's kill or drop may strike one, but not many.
    undisturbed = [answered(write) for write in writes if write.fault == "none"]
    assert undisturbed.count("success") > 0.9 * len(undisturbed)


OK = {"result": {"content": []}}


def failure(message):
    return {"result": {"isError": True, "content": [{"type": "text", "text": message}]}}


@pytest.mark.parametrize(
    ("answer", "audits", "rows_stored", "report"),
    [
        (OK, [{"outcome": "ok"}], 0, "success and stored 0"),
        (OK, [{"outcome": "ok"}], 2 * PARTS, "success and stored 6"),
        (OK, [], PARTS, "0 audit records"),
        (OK, [{"outcome": "error"}], PARTS, "audited as error"),
        (failure("busy"), [{"outcome": "error"}], PARTS, "error and stored 3"),
        (failure("busy"), [{"outcome": "error", "write": "unknown"}], 0, "audited as unknown"),
        (failure("The write was committed"), [{"outcome": "error", "write": "committed"}], 0, "stored 0"),
        (failure("The outcome is unknown"), [{"outcome": "error", "write": "unknown"}], 1, "stored 1"),
        (None, [{"outcome": "cancelled"}], PARTS, "error and stored 3"),
    ],
)
def test_a_misreported_write_would_be_noticed(answer, audits, rows_stored, report):
    assert report in untruth(Write(0, "none", "count", answer=answer, audits=audits, rows_stored=rows_stored))
