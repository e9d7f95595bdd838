"""Rate limits. A count is one number, the time at which its allowance is whole again (GCRA)."""

import math
from collections.abc import Hashable, Sequence
from time import monotonic
from typing import TYPE_CHECKING

from toolbox_mcp.access.config import RateLimitConfig, Subject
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
        # Half a microsecond is let pass, which is more than the arithmetic loses.
        self._most_owed = config.period - self._cost + 5e-7
        self._whole_at: dict[Hashable, float] = {}
        self._swept_at = -math.inf

    def subject(self, caller: Caller, target: Target) -> Hashable | None:
        """Whose count a call goes to. None if the limit does not cover it."""
        config = self.config
        if not target.is_among(config.targets):
            return None
        if config.subjects is not None and not _counts(config.subjects, caller):
            return None
        per = config.per
        return caller.id if "caller" in per else "", (target.kind, target.name) if "tool" in per else ()

    def wait(self, subject: Hashable, now: float) -> float:
        """Seconds until one more call fits; zero or less when it does."""
        owed = self._whole_at.get(self._key(subject, now), now) - now
        return owed - self._most_owed

    def spend(self, subject: Hashable, now: float) -> None:
        key = self._key(subject, now)
        self._whole_at[key] = max(self._whole_at.get(key, now), now) + self._cost

    def _key(self, subject: Hashable, now: float) -> Hashable:
        if subject in self._whole_at or len(self._whole_at) < MAX_COUNTS:
            return subject
        if now - self._swept_at >= _SWEEP_INTERVAL:
            self._whole_at = {known: at for known, at in self._whole_at.items() if at > now}
            self._swept_at = now
        # Evicting a live count would reset it, so newcomers share one until there is room.
        return subject if len(self._whole_at) < MAX_COUNTS else _OVERFLOW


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
    counts = [(limit, subject) for limit in limits if (subject := limit.subject(caller, target))]
    _check_here(counts, now := monotonic())
    if store and counts:
        waits = await store.count(
            [((limit.definition, who), limit.config.requests, limit.config.period) for limit, who in counts]
        )
        now = monotonic()
        if waits is None:
            _check_here(counts, now)  # Other calls were admitted while this one waited.
        elif max(waits) > 0:
            raise _too_many(*max(zip(waits, (limit.name for limit, _ in counts), strict=True)))
    for limit, subject in counts:
        limit.spend(subject, now)


def _check_here(counts: Sequence[tuple[RateLimit, Hashable]], now: float) -> None:
    for limit, subject in counts:
        if limit.wait(subject, now) > 0:
            raise _too_many(*max((limit.wait(subject, now), limit.name) for limit, subject in counts))


def _too_many(wait: float, rule: str) -> AccessDenied:
    seconds = math.ceil(wait)
    return AccessDenied(429, f"too many calls; try again in {seconds} s", rule, {"Retry-After": str(seconds)})


def _counts(subjects: Sequence[Subject], caller: Caller) -> bool:
    """A caller cannot escape a limit on a group by leaving out its token or claim."""
    if caller.claims_matching(subjects):
        return True
    missing = caller.missing_for(subjects)
    is_about_claims = any(each.groups or each.claims for each in subjects)
    return is_about_claims and missing is not None and not missing.has_other_token
