"""A second application on a test's database, which must not notice what the server does to it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from tests.support.postgres import Postgres

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, total int); INSERT INTO orders VALUES (1, 0);"
LONGEST_WAIT = 15


def patiently(server, database, statements):
    """Run statements that fail if they wait for a lock for too long."""
    if isinstance(server, Postgres):
        return server.sql(f"SET lock_timeout = '{LONGEST_WAIT}s'; {statements}", database)
    limits = f"innodb_lock_wait_timeout = {LONGEST_WAIT}, lock_wait_timeout = {LONGEST_WAIT}"
    return server.sql(f"SET {limits}; {statements}", database)


@contextmanager
def neighbour(server, database):
    """Reads and writes `orders` throughout, each time on a new connection. Its failure fails the test."""
    done = Event()

    def work():
        while True:
            patiently(server, database, "UPDATE orders SET total = total + 1; SELECT total FROM orders")
            if done.wait(0.2):
                return

    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        try:
            yield
        finally:
            done.set()
        working.result()
