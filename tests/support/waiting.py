"""Waiting on conditions."""

import time


def eventually(condition, timeout=30.0, interval=0.05):
    """Return the condition's first true value. A failed assertion in it counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
            failure = AssertionError(f"still {value!r} after {timeout:g} s")
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(interval)
