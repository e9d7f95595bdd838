"""Which tools a change to the schema can reach, so that the others need no new check.

A tool reaches whatever has the name of a word in its SQL, and from there whatever a view, a function or a
policy names. That errs towards reaching too much, and takes no parser.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from toolbox_mcp.plugin.sources import Changes

_WORD = re.compile(r"[^\W\d][\w$]*|\d+[^\W\d][\w$]*")
# Matched at each quote, since one in a string or a comment may have no partner.
_QUOTED = re.compile(r"""(?=(["`])((?:(?!\1).|\1\1){1,128})\1)""", re.DOTALL)
_EVERYTHING = ""


class Definition(NamedTuple):
    """A table, view or function. The one with no name stands for what any tool may depend on."""

    name: str
    version: str
    text: str | None
    """Names whatever it uses. None if the login may not see that."""


ReadDefinitions = Callable[[Collection[str]], Awaitable[Iterable[Definition]]]


def names_in_text(sql: str) -> tuple[str, ...]:
    """Whatever may be a name, as it is written and in lower case."""
    words = {*_WORD.findall(sql), *(name.replace(quote * 2, quote) for quote, name in _QUOTED.findall(sql))}
    return tuple(sorted(map(sys.intern, words | set(map(str.lower, words)))))


class Reach:
    def __init__(self) -> None:
        self._asked: set[str] = set()
        self._known: Mapping[str, set[Definition]] = {}

    async def changes(self, tools: Mapping[str, Collection[str]], read: ReadDefinitions) -> Changes:
        """Since the last time, for tools with these names in their SQL. At first, everything has changed."""
        found: dict[str, set[Definition]] = defaultdict(set)
        users: dict[str, set[str]] = defaultdict(set)
        needed = {_EVERYTHING}.union(*tools.values())
        # What was needed the last time is asked for at once, which usually makes this a single query.
        asked, asking = set[str](), needed | self._asked
        while asking:
            for each in await read(asking):
                found[key := each.name.lower()].add(each)
                for name in names_in_text(each.text or ""):
                    users[name.lower()].add(key)
                    needed.add(name)
            asked |= asking
            asking = needed - asked
        changed = {key for key in {*found, *self._known} if found.get(key) != self._known.get(key)}
        # What is asked for the first time may have been dropped since its tool was checked.
        changed |= {name.lower() for name in needed - self._asked}
        opaque = {key for key, some in found.items() if any(each.text is None for each in some)}
        self._asked, self._known = needed, found
        if _EVERYTHING in changed:
            return Changes(tools.keys(), ())
        return Changes(_reaching(changed, users, tools), _reaching(opaque, users, tools))


def _reaching(
    targets: Collection[str], users: Mapping[str, set[str]], tools: Mapping[str, Collection[str]]
) -> list[str]:
    reaching, edge = set(targets), set(targets)
    while edge:
        edge = {user for name in edge for user in users.get(name, ())} - reaching
        reaching |= edge
    return [tool for tool, names in tools.items() if not reaching.isdisjoint(names)] if reaching else []
