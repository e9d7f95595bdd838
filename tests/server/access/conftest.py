import time

import pytest

from tests.support.issuer import Issuer
from toolbox_mcp.access import keys, rates, services


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


class Clock:
    """Stands still until it is moved."""

    def __init__(self):
        self.passed = 0.0


@pytest.fixture
def clock(monkeypatch):
    clock, start = Clock(), time.time()
    monkeypatch.setattr(keys, "monotonic", lambda: clock.passed)
    monkeypatch.setattr(rates, "monotonic", lambda: clock.passed)
    monkeypatch.setattr(services, "time", lambda: start + clock.passed)
    return clock
