"""The ways in which one field's change is judged. Each takes the field's name and its two values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from toolbox_operator.changes.values import Opaque, line_changes, said, same

Severity = Literal["breaking", "widening", "compatible"]
BREAKING: Severity = "breaking"
WIDENING: Severity = "widening"
COMPATIBLE: Severity = "compatible"
SEVERITIES = (BREAKING, WIDENING, COMPATIBLE)
"""The gravest first."""


class Verdict(NamedTuple):
    severity: Severity
    sentence: str
    lines: str = ""
    """Changed text, for the reviewer to read."""


Judge = Callable[[str, Any, Any], Iterable[Verdict]]


def transition(name: str, old: Any, new: Any) -> str:
    if isinstance(old, Opaque) and isinstance(new, Opaque):
        return f"{name} changes"
    return f"{name} changes from {said(old)} to {said(new)}"


def _because(sentence: str, consequence: str) -> str:
    return f"{sentence}, so {consequence}" if consequence else sentence


def always(*severities: Severity, so: str = "") -> Judge:
    return lambda name, old, new: [Verdict(e, _because(transition(name, old, new), so)) for e in severities]


def unshown(*severities: Severity, so: str = "") -> Judge:
    """For a field that is long or free in form, and so may hold anything."""
    return lambda name, _old, _new: [Verdict(each, _because(f"{name} changes", so)) for each in severities]


def shown(*severities: Severity) -> Judge:
    return lambda name, old, new: [Verdict(e, f"{name} changes", line_changes(old, new)) for e in severities]


def unrated(name: str, old: Any, new: Any) -> Iterator[Verdict]:
    is_nested = isinstance(old, list | dict) or isinstance(new, list | dict)
    sentence = f"{name} changes" if is_nested else transition(name, old, new)
    yield Verdict(BREAKING, f"{sentence}; its effect cannot be judged, so it counts as breaking")


def switch(on: Severity, off: Severity, *, on_means: str = "", off_means: str = "") -> Judge:
    """For a flag, or for a field that is either set or not."""

    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if isinstance(old, Opaque) or isinstance(new, Opaque):
            yield from EITHER(name, old, new)
            return
        if isinstance(new, bool):
            sentence = f"{name} is now {said(new)}"
        else:
            sentence = f"{name} is {'added' if new else 'removed'}"
        yield Verdict(on if new else off, _because(sentence, on_means if new else off_means))

    return judge


def guard(on_means: str = "", off_means: str = "") -> Judge:
    """A switch that restricts callers while it is on."""
    return switch(BREAKING, WIDENING, on_means=on_means, off_means=off_means)


def ranked(*loosest_first: Any) -> Judge:
    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if old not in loosest_first or new not in loosest_first:
            yield from EITHER(name, old, new)
        else:
            is_stricter = loosest_first.index(new) > loosest_first.index(old)
            yield Verdict(BREAKING if is_stricter else WIDENING, transition(name, old, new))

    return judge


def bound(sign: int) -> Judge:
    """1 for the most that is allowed and -1 for the least. Unset is no bound."""

    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if new is not None and (old is None or sign * new < sign * old):
            yield Verdict(BREAKING, f"{transition(name, old, new)}, which allows less")
        else:
            yield Verdict(WIDENING, f"{transition(name, old, new)}, which allows more")

    return judge


def listing(
    gain: Severity, loss: Severity, gained: str = "", lost: str = "", *, globs: bool = False
) -> Judge:
    """`gained` and `lost` are sentences with {} for the entries. With `globs`, `a.*` includes `a.b`."""

    def beyond(entries: Sequence[Any], others: Sequence[Any]) -> list[Any]:
        stems = tuple(e[:-1] for e in others if globs and isinstance(e, str) and e.endswith("*"))
        rest = (each for each in entries if not any(same(each, other) for other in others))
        return [each for each in rest if not (isinstance(each, str) and each.startswith(stems))]

    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if entries := beyond(new or [], old or []):
            yield Verdict(gain, gained.format(said(entries)) or f"{name} gains {said(entries)}")
        if entries := beyond(old or [], new or []):
            yield Verdict(loss, lost.format(said(entries)) or f"{name} loses {said(entries)}")

    return judge


def only(name: str, old: Any, new: Any) -> Iterable[Verdict]:
    """A list of what is allowed, where an empty one allows anything."""
    if not old:
        return [Verdict(BREAKING, f"{name} now admits only {said(new)}")]
    if not new:
        return [Verdict(WIDENING, f"{name} is removed, so it admits more than {said(old)}")]
    return PERMITS(name, old, new)


def reach(more: Severity, less: Severity, *, unset_is_all: bool = True) -> Judge:
    """For a rule's subjects or targets: a list of selectors, any of which may match."""

    def includes(wide: Any, narrow: Any) -> bool:
        if unset_is_all and not (wide and narrow):
            return not wide
        return all(any(_selects_all_of(a, b) for a in wide or ()) for b in narrow or ())

    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if not includes(old, new):
            yield Verdict(more, f"{transition(name, old, new)}, which takes in more")
        if not includes(new, old):
            yield Verdict(less, f"{transition(name, old, new)}, which leaves some out")

    return judge


_NAMED = ("tools", "prompts", "resources")
"""A target's lists that count as one."""


def _selects_all_of(wide: Mapping[str, Any], narrow: Mapping[str, Any]) -> bool:
    def includes(wanted: Any, given: Any) -> bool:
        if isinstance(wanted, list) and isinstance(given, list):
            return all(each in wanted for each in given)
        if isinstance(wanted, dict) and isinstance(given, dict):
            return all(given.get(key) == each for key, each in wanted.items())
        return wanted is None or same(wanted, given)

    if any(map(wide.get, _NAMED)):
        lists = [(wide.get(key) or [], narrow[key]) for key in _NAMED if narrow.get(key)]
        if not lists or not all("*" in wanted or includes(wanted, given) for wanted, given in lists):
            return False
    return all(includes(wanted, narrow.get(key)) for key, wanted in wide.items() if key not in _NAMED)


def condition(more: Severity, less: Severity) -> Judge:
    """Two expressions cannot be ordered, so a changed one may match both more and less."""
    return lambda name, old, new: shown(*[more] * bool(old), *[less] * bool(new))(name, old, new)


HARMLESS = always(COMPATIBLE)
EITHER = always(BREAKING, WIDENING)
PERMITS = listing(WIDENING, BREAKING)
RESTRICTS = listing(BREAKING, WIDENING)
OPENS = switch(WIDENING, BREAKING)
CLOSES = guard()
AT_MOST = bound(1)
AT_LEAST = bound(-1)
