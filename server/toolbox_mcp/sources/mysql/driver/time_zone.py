"""A session's time zone. The server sends a TIMESTAMP in it, and does not say what its offset is."""

import re
from bisect import bisect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise
from typing import Any

Fetch = Callable[[str], Awaitable[Sequence[tuple[Any, ...]]]]

_WEEK = 7 * 86400
_LAST_INSTANT = 2**31 - 1
_INSTANT = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)")


@dataclass(frozen=True, slots=True, eq=False)
class TimeZone:
    offsets: Sequence[int]
    """In seconds. Each of `changes` leads to the next."""
    changes: Sequence[int] = ()

    def with_offset(self, local: str) -> str:
        """A zero date stays as it is, and so does the hour that repeats when clocks go back."""
        try:
            moment = datetime.fromisoformat(local)
        except ValueError:
            return local
        fitting = self.offsets
        if self.changes:
            seconds = moment.replace(tzinfo=UTC).timestamp()
            fitting = [
                offset
                for offset in set(self.offsets)
                if seconds - offset <= _LAST_INSTANT
                and offset == self.offsets[bisect(self.changes, seconds - offset)]
            ]
        if len(fitting) != 1:
            return local
        return local + (timezone(timedelta(seconds=fitting[0])).tzname(None).removeprefix("UTC") or "Z")

    def without_offset(self, value: Any) -> Any:
        """An instant in this zone as its local time, which means the same to the server."""
        instant = _INSTANT.fullmatch(value) if isinstance(value, str) else None
        if instant and self.with_offset(instant[1]) == value.replace("+00:00", "Z"):
            return instant[1]
        return value


def with_numeric_offset(value: Any) -> Any:
    """MySQL reads +00:00, but not Z."""
    is_utc = isinstance(value, str) and value.endswith("Z") and _INSTANT.fullmatch(value)
    return f"{value[:-1]}+00:00" if is_utc else value


async def read_time_zone(name: str, fetch: Fetch) -> TimeZone:
    """Only the server knows the rules of its own zone, so it is asked when the offset changes."""
    if name == "UTC":
        return TimeZone([0])
    if name.startswith(("+", "-")):
        return TimeZone(await _offsets_at([_WEEK], fetch))
    weeks = [*range(1, _LAST_INSTANT, _WEEK), _LAST_INSTANT]
    offsets = await _offsets_at(weeks, fetch)
    spans, following = [], []
    for (start, before), (end, after) in pairwise(zip(weeks, offsets, strict=True)):
        if before != after:
            spans.append((start, end))
            following.append(after)
    while any(end - start > 1 for start, end in spans):
        middles = [(start + end) // 2 for start, end in spans]
        found = await _offsets_at(middles, fetch)
        spans = [
            (start, middle) if offset == after else (middle, end)
            for (start, end), middle, offset, after in zip(spans, middles, found, following, strict=True)
        ]
    return TimeZone([offsets[0], *following], [end for _, end in spans])


async def _offsets_at(instants: Sequence[int], fetch: Fetch) -> list[int]:
    offsets = ", ".join(f"TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({at})) - {at}" for at in instants)
    [(joined,)] = await fetch(f"SELECT CONCAT_WS(' ', {offsets}) LIMIT 1")
    return list(map(int, joined.split()))
