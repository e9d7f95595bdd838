"""What a database's own types are made of, looked up once each."""

from collections.abc import Awaitable, Callable, Collection

from toolbox_mcp.sources.postgres.arguments import as_array
from toolbox_mcp.sources.postgres.messages import Fields, read_columns
from toolbox_mcp.sources.postgres.rows import RowEncoder
from toolbox_mcp.sources.postgres.values import BUILT_IN, TEXT, Codec, array_of

Fetch = Callable[[str, Fields], Awaitable[list[Fields]]]

_MOST_ENCODERS = 1000
_LOOKUP = """
WITH RECURSIVE wanted(oid) AS (
    SELECT pg_catalog.unnest($1::pg_catalog.oid[])
    UNION
    SELECT greatest(typbasetype, typelem) FROM pg_catalog.pg_type JOIN wanted USING (oid)
)
SELECT oid, typbasetype, CASE WHEN typoutput = 'pg_catalog.array_out'::regproc THEN typelem END, typdelim
FROM pg_catalog.pg_type JOIN wanted USING (oid)
"""


class Types:
    def __init__(self) -> None:
        self.encoders: dict[bytes, RowEncoder] = {}
        """By RowDescription."""
        self._parts: dict[int, tuple[int, int, bytes]] = {}
        """A domain's base type, or an array's element type and delimiter."""

    async def new_encoder(self, description: bytes, fetch: Fetch) -> RowEncoder:
        columns = read_columns(description)
        await self._learn([oid for _, oid in columns], fetch)
        if len(self.encoders) > _MOST_ENCODERS:
            self.encoders.clear()
        encoder = self.encoders[description] = RowEncoder([(name, self._codec(oid)) for name, oid in columns])
        return encoder

    async def are_arrays(self, oids: Collection[int], fetch: Fetch) -> list[bool]:
        await self._learn(oids, fetch)
        return [self._is_array(oid) for oid in oids]

    async def _learn(self, oids: Collection[int], fetch: Fetch) -> None:
        unknown = [oid for oid in oids if oid not in BUILT_IN and oid not in self._parts]
        if not unknown:
            return
        for oid, base, element, delimiter in await fetch(_LOOKUP, [as_array(unknown)]):
            self._parts[int(oid or 0)] = (int(base or 0), int(element or 0), delimiter or b",")

    def _codec(self, oid: int) -> Codec:
        base, element, delimiter = self._parts.get(oid, (0, 0, b""))
        if base:
            return self._codec(base)
        return array_of(self._codec(element), delimiter) if element else BUILT_IN.get(oid, TEXT)

    def _is_array(self, oid: int) -> bool:
        base, element, _ = self._parts.get(oid, (0, 0, b""))
        return self._is_array(base) if base else bool(element)
