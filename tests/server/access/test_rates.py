"""Rate limits on one replica."""

import pytest

from toolbox_mcp.access import AccessDenied, Caller, Guard, Identity, Target, rates
from toolbox_mcp.access.config import GoogleConfig, RateLimitConfig

SERVICES = [GoogleConfig(name="corp", type="google", client_id="app")]
ALICE = Caller([Identity("corp", {}, "alice", frozenset({"staff"}))])
BOB, POD = (Caller([Identity("corp", {}, name, frozenset())]) for name in ("bob", "pod"))
SEARCH, BOOK = Target("tool", "search", read_only=True), Target("tool", "book")


async def status(guard, caller=ALICE, target=SEARCH):
    try:
        await guard.throttle(caller, target)
    except AccessDenied as refused:
        return refused.status
    return 200


def limited(*limits, previous=None):
    return Guard(
        SERVICES, rate_limits=[RateLimitConfig.model_validate(limit) for limit in limits], previous=previous
    )


async def test_a_rate_limit_says_when_to_come_back(clock):
    guard = limited({"requests": 3, "period": "1m"})
    assert [await status(guard) for _ in range(3)] == [200] * 3
    with pytest.raises(AccessDenied) as caught:
        await guard.throttle(ALICE, SEARCH)
    assert (caught.value.status, caught.value.headers) == (429, {"Retry-After": "20"})
    clock.passed += 20
    assert [await status(guard), await status(guard)] == [200, 429]
    clock.passed += 6000
    assert [await status(guard) for _ in range(4)] == [200, 200, 200, 429]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [429, 429, 200]),
        ({"per": ["tool"]}, [429, 200, 429]),
        ({"per": ["caller", "tool"]}, [429, 200, 200]),
        ({"per": []}, [429, 429, 429]),
        ({"per": [], "subjects": [{"groups": ["staff"]}], "targets": [{"readOnly": True}]}, [429, 200, 200]),
    ],
)
async def test_calls_are_counted_by_caller_or_tool(clock, fields, expected):
    guard = limited({"requests": 1, **fields})
    assert await status(guard) == 200
    assert [await status(guard), await status(guard, target=BOOK), await status(guard, BOB)] == expected


async def test_a_refused_call_uses_up_nothing_and_a_reload_gives_nothing_back(clock):
    limits = {"requests": 2, "per": []}, {"requests": 1}
    guard = limited(*limits)
    assert [await status(guard), await status(guard), await status(guard, BOB)] == [200, 429, 200]
    assert await status(limited(*reversed(limits), previous=guard), POD) == 429


async def test_past_the_bound_newcomers_share_a_count_and_nobody_is_reset(clock, monkeypatch):
    monkeypatch.setattr(rates, "MAX_COUNTS", 2)
    guard, crowd = limited({"requests": 1}), [Caller([Identity("corp", {}, str(n))]) for n in range(5)]
    assert [await status(guard, caller) for caller in (*crowd, crowd[0])] == [200, 200, 200, 429, 429, 429]
    clock.passed += 60
    assert [await status(guard, caller) for caller in crowd[3:]] == [200, 200]


@pytest.mark.parametrize("subject", [{"groups": ["staff"]}, {"authService": "gone"}])
async def test_a_limit_counts_a_caller_that_it_cannot_rule_out(clock, subject):
    guard = limited({"requests": 1, "subjects": [subject]})
    silent = Caller([Identity("corp", {}, "eve")])
    assert [await status(guard, silent), await status(guard, silent)] == [200, 429]
