"""A second application on a test's database, which must not notice what the server does to it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from tests.support.postgres import Postgres

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, total int); INSERT INTO orders VALUES (1, 0);"
# The longest that a lost call with a timeout of 3 seconds may hold a lock.
LONGEST_WAIT = 10


def patiently(server, database, statements):
    """Run statements that fail if they wait for a lock for too long."""
    if isinstance(server, Postgres):
        limit = f"SET LOCAL lock_timeout = '{LONGEST_WAIT}s'"
        return server.sql(f"BEGIN; {limit}; {statements}; COMMIT", database)
    limits = f"innodb_lock_wait_timeout = {LONGEST_WAIT}, lock_wait_timeout = {LONGEST_WAIT}"
    return server.sql(f"SET {limits}; {statements}", database)


def neighbour(server, database, pooler=None, table="orders"):
    """Reads and writes a table's `total`, each time on a new connection, and through `pooler` if given."""
    if pooler:
        database = f"postgresql://{server.user}:{server.password}@{pooler.host}:{pooler.port}/{database}"
    work = f"UPDATE {table} SET total = total + 1; SELECT total FROM {table}"
    return throughout(lambda: patiently(server, database, work))


@contextmanager
def throughout(work):
    """Repeats `work` from before the block until after it, and lists the seconds that each round took.

    A round that fails, fails the block.
    """
    done, rounds = Event(), []

    def once():
        began = time.monotonic()
        work()
        rounds.append(time.monotonic() - began)

    def repeat():
        while not done.wait(0.2):
            once()
        once()

    once()
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(repeat)
        try:
            yield rounds
        finally:
            done.set()
        working.result()
