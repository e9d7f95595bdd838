"""examples/rows.yaml on two real pods, called by every customer through a rotation and a migration.

TEST_PAGILA names a gzipped dump of the Pagila sample database to use, and TEST_ROW_CALLS the number of calls.
"""

import gzip
import itertools
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Event

import pytest

from tests.support.cluster import node_address
from tests.support.cluster_traffic import CallFailed, Connection
from tests.support.issuer import Issuer
from tests.support.programs import ROOT
from tests.support.server import BIN
from tests.support.shop import shop
from tests.support.waiting import eventually

CALLS = int(os.environ.get("TEST_ROW_CALLS", "200"))
THREADS = 4
# Each as a caller writes it, and as the owner does for every caller at once.
CUSTOMERS_ASK = {
    "SELECT string_agg(rental_id::text, ',' ORDER BY rental_id) FROM rental": (
        "SELECT customer_id, string_agg(rental_id::text, ',' ORDER BY rental_id) FROM rental GROUP BY 1"
    ),
    "SELECT count(*) || '/' || sum(amount) FROM payment": (
        "SELECT customer_id, count(*) || '/' || sum(amount) FROM payment GROUP BY 1"
    ),
    "SELECT max(email) || max(title) FROM customer, rental JOIN inventory USING (inventory_id) NATURAL JOIN "
    "(SELECT film_id, title FROM film) f": (
        "SELECT customer_id, max(email) || max(title) FROM customer JOIN rental USING (customer_id)"
        " JOIN inventory USING (inventory_id) JOIN film USING (film_id) GROUP BY 1"
    ),
}
ANALYSTS_ASK = {
    "SELECT count(*) || '/' || sum(amount) FROM payment": (
        "SELECT store_id, count(*) || '/' || sum(amount) FROM payment JOIN rental USING (rental_id)"
        " JOIN inventory USING (inventory_id) GROUP BY 1"
    ),
    "SELECT count(*)::text FROM customer": "SELECT store_id, count(*) FROM customer GROUP BY 1",
}
MIGRATION = """
BEGIN;
ALTER TABLE rental ADD COLUMN note text;
ALTER TABLE payment ADD COLUMN tip numeric;
CREATE TABLE payment_p2030_01 PARTITION OF payment FOR VALUES FROM ('2030-01-01') TO ('2030-02-01');
CREATE TABLE refund (payment_id int);
CREATE INDEX ON rental (return_date);
COMMIT
"""


def load(database):
    database.server.sql(f"ALTER ROLE {database.user} CREATEROLE")
    if path := os.environ.get("TEST_PAGILA"):
        dump = gzip.decompress(Path(path).read_bytes()).decode()
        database.server.sql(dump.replace("OWNER TO postgres", f"OWNER TO {database.user}"), database.name)
        database.sql("ANALYZE")
    else:
        database.sql(shop(customers=12, rentals=60))


def apply_example(namespace, database, issuer):
    text = (ROOT / "examples/rows.yaml").read_text()
    ours = {
        r"5432": str(database.port),
        r"postgres\.databases\.svc": database.host,
        "pagila_owner": database.user,
        "pagila": database.name,
        "change-me": database.password,
        r"https://login\.example\.com": issuer.url,
    }
    for theirs, value in ours.items():
        text = re.sub(theirs, value, text)
    namespace.kubectl("apply", "--filename=-", stdin=text)


def expected(database, questions):
    return [
        (int(who), sql, answer)
        for sql, owners in questions.items()
        for who, answer in (line.split("|") for line in database.sql(owners).splitlines())
    ]


def ask(connection, tool, token, sql):
    connection.headers["Authorization"] = f"Bearer {token}"
    table = connection.rows(tool, sql=sql)
    [[value]] = table["rows"]
    return value


def test_each_caller_gets_their_own_rows_through_a_rotation_and_a_migration(namespace, database):
    load(database)
    with Issuer(node_address()) as issuer:
        apply_example(namespace, database, issuer)
        namespace.wait_ready("source/mine", "source/store", "toolset/customers", "toolset/analysts")
        namespace.wait_rollout("toolbox-default")
        urls = namespace.pod_urls()
        assert len(urls) == 2

        asked = expected(database, CUSTOMERS_ASK)
        tokens = {who: issuer.token(sub=f"c{who}", customer=who, groups=["customers"]) for who, _, _ in asked}
        cases = [("mine_query", tokens[who], sql, answer) for who, sql, answer in asked]
        for store, sql, answer in expected(database, ANALYSTS_ASK):
            cases.append(("store_query", issuer.token(store=store, groups=["analysts"]), sql, answer))
        numbers, changed = itertools.count(), Event()

        def call_in_turn(_):
            with closing(Connection(urls[0])) as first, closing(Connection(urls[1])) as second:
                while (number := next(numbers)) < CALLS or not changed.is_set():
                    tool, token, sql, answer = cases[number % len(cases)]
                    pod = (first, second)[(number + number // len(cases)) % 2]
                    assert ask(pod, tool, token, sql) == answer

        def login():
            return namespace.get("source/mine")["status"]["login"]

        with ThreadPoolExecutor(THREADS) as threads:
            calling = threads.map(call_in_turn, range(THREADS))
            try:
                former = login()
                namespace.kubectl("annotate", "source/mine", "source/store", "toolbox-operator.dev/rotate=1")
                database.sql(MIGRATION)
                eventually(lambda: former not in login(), timeout=90, interval=0.5)
            finally:
                changed.set()
            list(calling)
        print(f"{next(numbers) - THREADS} calls by {len(tokens)} customers and 2 analysts were all right")

        with closing(Connection(urls[0])) as pod:
            analyst = issuer.token(store=1, groups=["analysts"])
            for sql in "SELECT max(email) FROM customer", "TABLE payment_p2022_01", "TABLE refund":
                with pytest.raises(CallFailed, match="permission denied"):
                    ask(pod, "store_query", analyst, sql)
            with pytest.raises(CallFailed, match="HTTP 403"):
                ask(pod, "store_query", tokens[1], "SELECT 1")

    doctor = subprocess.run(
        [BIN / "toolbox-operator", "doctor", "-n", namespace.name], capture_output=True, text=True
    )
    assert "public.staff is neither filtered nor shared" in doctor.stdout
    assert not re.search(
        "v1:[0-9a-f]{64}", json.dumps(namespace.list("configmaps,sources")) + namespace.logs()
    )
