"""A source's readable tables, kept current, and the ones among them that a query or a misspelt name means."""

import asyncio
import re
import time
from collections.abc import Collection, Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from heapq import nlargest
from itertools import islice
from weakref import WeakKeyDictionary

from msgspec import structs

from toolbox_mcp.plugin import Call
from toolbox_mcp.plugin.call import Embedder
from toolbox_mcp.search import Entry, Index
from toolbox_mcp.search.turns import map_in_turns
from toolbox_mcp.sources.sql.database import Database
from toolbox_mcp.sources.sql.schema import Table

# No fingerprint covers row counts, and some miss a comment or a key.
_LIFETIME_SECONDS = 60.0
# A search asks for the fingerprint itself, unless that would take over a twentieth of the time.
_REST_PER_CHECK = 20
_MOST_MATCHES = 1000
_LIFTING_MATCHES = 50
_JOINED_MATCHES = 3
_MOST_JOINS = 3


class TableIndex:
    """Copies of a table in several schemas, as for a schema per tenant, share one place."""

    def __init__(self, tables: Sequence[Table], copies: Sequence[Sequence[Table]]) -> None:
        self.tables = tables
        self._copies = copies
        self._places = {(it.schema, it.name): at for at, each in enumerate(copies) for it in each}
        self._neighbours: list[list[int]] = [[] for _ in copies]
        self._qualified: dict[str, int] = {}
        self._entries: list[Entry] = []
        self._index = Index(self._entries)

    @classmethod
    async def of(cls, tables: Sequence[Table], earlier: "TableIndex | None") -> "TableIndex":
        copies: dict[Hashable, list[Table]] = {}
        await map_in_turns(lambda table: copies.setdefault(_shape(table), []).append(table), tables)
        made = cls(tables, list(copies.values()))
        await map_in_turns(made._add, range(len(copies)))
        if earlier and earlier._entries == made._entries:
            made._entries, made._index = earlier._entries, earlier._index
        return made

    def _add(self, at: int) -> None:
        table = self._copies[at][0]
        for key in table.foreign_keys:
            if (other := self._places[key.schema, key.table]) != at:
                self._neighbours[at].append(other)
                self._neighbours[other].append(at)
        schemas = [each.schema for each in self._copies[at] if each.schema]
        self._qualified |= {f"{schema}.{table.name}".casefold(): at for schema in schemas}
        words = [table.comment, *schemas, *(column.name for column in table.columns)]
        words += [text for column in table.columns for text in (column.comment, *(column.labels or ()))]
        # The name counts twice, since `customer` must beat each table that has a `customer_id`.
        self._entries.append(Entry(table.name, " ".join(filter(None, [table.name, *words]))))

    def _shown(self, at: int, asked: Collection[str] = ()) -> Table:
        """The copy in a schema that was asked for, or else the first."""
        copies = self._copies[at]
        table = next((each for each in copies if each.schema.casefold() in asked), copies[0])
        others = tuple(each.schema for each in copies if each is not table)
        return structs.replace(table, also_in=others) if others else table

    def by_importance(self) -> list[Table]:
        """Tables that others are joined to come first, then large ones."""
        weights = [
            (-len(near), -(copies[0].rows or 0))
            for near, copies in zip(self._neighbours, self._copies, strict=True)
        ]
        return [self._shown(at) for at in sorted(range(len(weights)), key=weights.__getitem__)]

    async def search(self, query: str, limit: int, model: Embedder | None) -> list[Table]:
        """Best first. The tables that join the best matches take the place of the worst."""
        scores = await self._index.search(query, model)
        limit = min(limit, _MOST_MATCHES)
        best = list(islice(scores, max(limit, _LIFTING_MATCHES)))
        if not best:
            return []
        # A table that is joined to a match is likely to be needed with it.
        lifted = {at: scores[at] for at in best}
        for at in reversed(best):
            lifted |= {near: scores.get(near, 0) + max(scores[at], 0) / 2 for near in self._neighbours[at]}
        bare = re.sub('["`]', "", query.strip().casefold())
        first = self._qualified.get(bare, best[0])
        ranked = list(dict.fromkeys([first, *nlargest(limit, lifted, key=lifted.__getitem__)]))
        needed = [first]
        for at in best[:_JOINED_MATCHES]:
            if at not in needed and len(needed) + len(path := self._path(at, needed)) <= limit:
                needed += path
        spare = [at for at in ranked if at not in needed][: limit - len(needed)]
        chosen = {*needed, *spare}
        asked = {bare.partition(".")[0], *bare.split()}
        return [self._shown(at, asked) for at in dict.fromkeys([*ranked, *needed]) if at in chosen]

    def _path(self, start: int, goals: Sequence[int]) -> list[int]:
        """`start`, and the fewest tables that join it to one of the goals. Empty if it is far from all."""
        paths = {start: [start]}
        edge = [start]
        for _ in range(_MOST_JOINS):
            reached = []
            for at in edge:
                for near in self._neighbours[at]:
                    if near in goals:
                        return paths[at]
                    if near not in paths:
                        paths[near] = [*paths[at], near]
                        reached.append(near)
            edge = reached
        return []


def _shape(table: Table) -> Hashable:
    """All that is shown of a table, but for its size and the name of its own schema."""
    own = f"{table.schema}."
    columns = tuple((it.name, it.type.removeprefix(own), it.comment, it.labels) for it in table.columns)
    references = frozenset(
        structs.replace(key, schema="") if key.schema == table.schema else key for key in table.foreign_keys
    )
    return table.name, table.kind, table.comment, columns, table.primary_key, table.unique, references


class _IndexCache:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._index: TableIndex | None = None
        self._fingerprint: str | None = None
        self._expires = self._next_check = 0.0

    async def current(self, database: Database, call: Call) -> TableIndex:
        async with self._lock:
            if (began := time.monotonic()) >= self._next_check:
                await database.check()
                self._next_check = began + _REST_PER_CHECK * min(time.monotonic() - began, 0.5)
            fingerprint = database.fingerprint
            if not self._index or fingerprint != self._fingerprint or began > self._expires:
                self._index = await TableIndex.of(await database.read_tables(call), self._index)
                self._fingerprint, self._expires = fingerprint, time.monotonic() + _LIFETIME_SECONDS
            return self._index


_caches: WeakKeyDictionary[Database, _IndexCache] = WeakKeyDictionary()


async def current_tables(database: Database, call: Call) -> TableIndex:
    """Shared by all the tools and callers of a source, which have one login."""
    return await _caches.setdefault(database, _IndexCache()).current(database, call)


async def nearest(wanted: str, names: Iterable[str]) -> list[str]:
    """The three most like `wanted` in spelling, and none that is unlike it."""
    wanted = wanted[:64].casefold()
    matcher = SequenceMatcher(None, "", wanted)

    def likeness(name: str) -> tuple[float, str]:
        matcher.set_seq1(folded := name[:64].casefold())
        within = min(len(wanted), len(folded)) > 2 and (wanted in folded or folded in wanted)
        return (matcher.ratio() if within or matcher.quick_ratio() >= 0.5 else 0) + within / 2, name

    scored = await map_in_turns(likeness, dict.fromkeys(names))
    return [name for score, name in nlargest(3, scored) if score >= 0.5]
