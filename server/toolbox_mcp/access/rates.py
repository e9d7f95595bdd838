"""Rate limits. A count is one number, the time at which its allowance is whole again (GCRA)."""

import math
from collections.abc import Hashable, Iterable, Sequence
from time import monotonic
from typing import TYPE_CHECKING

from toolbox_mcp.access.config import RateLimitConfig
from toolbox_mcp.access.errors import AccessDenied
from toolbox_mcp.access.identity import Caller, Target

if TYPE_CHECKING:
    from toolbox_mcp.access.shared import SharedState

MAX_COUNTS = 20_000
_SWEEP_INTERVAL = 1.0
_OVERFLOW = "overflow"


class RateLimit:
    def __init__(self, config: RateLimitConfig, name: str) -> None:
        self.config = config
        self.name = name
        self.definition = config.model_dump_json()
        self._cost = config.period / config.requests
        self._whole_at: dict[Hashable, float] = {}
        self._swept_at = -math.inf

    def subject(self, caller: Caller, target: Target) -> Hashable:
        per = self.config.per
        return caller.id if "caller" in per else "", (target.kind, target.name) if "tool" in per else ()

    def key(self, key: Hashable, now: float) -> Hashable:
        if key in self._whole_at or len(self._whole_at) < MAX_COUNTS:
            return key
        if now - self._swept_at >= _SWEEP_INTERVAL:
            self._whole_at = {known: at for known, at in self._whole_at.items() if at > now}
            self._swept_at = now
        # Evicting a live count would reset it, so newcomers share one until there is room.
        return key if len(self._whole_at) < MAX_COUNTS else _OVERFLOW

    def wait(self, key: Hashable, now: float) -> float:
        """Seconds until one more call fits; zero or less when it does."""
        owed = max(self._whole_at.get(key, now) - now, 0)
        return round(owed + self._cost - self.config.period, 6)

    def spend(self, key: Hashable, now: float) -> None:
        self._whole_at[key] = max(self._whole_at.get(key, now), now) + self._cost


def carry_over(configs: Sequence[RateLimitConfig], previous: Sequence[RateLimit]) -> list[RateLimit]:
    """An unchanged limit keeps its counts, so that a reload hands out no fresh allowance."""
    spare, limits = list(previous), []
    for position, config in enumerate(configs):
        name = f"rateLimit/{config.name or position}"
        if limit := next((old for old in spare if old.config == config), None):
            spare.remove(limit)
            limit.name = name
        limits.append(limit or RateLimit(config, name))
    return limits


async def spend(
    limits: Sequence[RateLimit], caller: Caller, target: Target, store: "SharedState | None"
) -> None:
    """Count a call against every limit that covers it, or raise AccessDenied and count it against none.

    A replica counts what it admits even with a store. So a flood does not reach the store, and an outage
    hands out no fresh allowance.
    """
    counts = [
        (limit, limit.subject(caller, target))
        for limit in limits
        if target.is_among(limit.config.targets) and _counts(limit.config, caller)
    ]
    _check_here(counts)
    if store and counts:
        waits = await store.count(
            [((limit.definition, who), limit.config.requests, limit.config.period) for limit, who in counts]
        )
        if waits is None:
            _check_here(counts)  # Other calls were admitted while this one waited.
        else:
            _check(zip(waits, (limit.name for limit, _ in counts), strict=True))
    now = monotonic()
    for limit, subject in counts:
        limit.spend(limit.key(subject, now), now)


def _check_here(counts: Sequence[tuple[RateLimit, Hashable]]) -> None:
    now = monotonic()
    _check((limit.wait(limit.key(subject, now), now), limit.name) for limit, subject in counts)


def _check(waits: Iterable[tuple[float, str]]) -> None:
    wait, name = max(waits, default=(0, ""))
    if wait > 0:
        seconds = math.ceil(wait)
        raise AccessDenied(
            429, f"too many calls; try again in {seconds} s", name, {"Retry-After": str(seconds)}
        )


def _counts(limit: RateLimitConfig, caller: Caller) -> bool:
    """A caller cannot escape a limit on a group by leaving out its token or claim."""
    if caller.claims_matching(limit.subjects):
        return True
    missing = caller.missing_for(limit.subjects or ())
    is_about_claims = any(each.groups or each.claims for each in limit.subjects or ())
    return is_about_claims and missing is not None and not missing.has_other_token
