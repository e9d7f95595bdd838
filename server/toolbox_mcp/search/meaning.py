"""Scores texts by the cosine of an embedding model's vectors, whenever the model answers in time."""

import asyncio
import logging
import math
import time
from array import array
from collections import OrderedDict
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import msgspec

from toolbox_mcp.plugin.call import Embedder
from toolbox_mcp.plugin.errors import SourceError
from toolbox_mcp.search.turns import map_in_turns

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 3.0
"""How long a search waits for the model before it goes by words alone."""
REST_SECONDS = 15.0
"""How long a model that failed is left alone."""

_BATCH = 32
_MOST_CHARACTERS = 1000
_FEWEST_CHARACTERS = 64
"""A text this short fits any model, so its refusal has another cause."""
_MOST_KEPT_NUMBERS = 8_000_000

Vector = Sequence[float]


class TextRefused(SourceError):
    """The model is up, but will not take one of the texts, usually for its length."""


class _Memory(msgspec.Struct):
    """What outlives an index, so that after an edit only the changed texts are sent."""

    vectors: OrderedDict[str, Vector] = msgspec.field(default_factory=OrderedDict)
    rests_until: float = 0.0

    def keep(self, text: str, vector: Vector) -> None:
        self.vectors[text] = vector
        if len(self.vectors) * len(vector) > _MOST_KEPT_NUMBERS:
            self.vectors.popitem(last=False)

    def failed(self, why: str) -> None:
        if time.monotonic() >= self.rests_until:
            logger.warning("searching by words alone for %d s: %s", REST_SECONDS, why)
        self.rests_until = time.monotonic() + REST_SECONDS


_memories: WeakKeyDictionary[Embedder, _Memory] = WeakKeyDictionary()


class MeaningIndex:
    def __init__(self, texts: Sequence[str], model: Embedder) -> None:
        self.model = model
        self._texts = texts
        self._memory = _memories.setdefault(model, _Memory())
        self._vectors: list[Vector] = []
        self._filling: asyncio.Task[None] | None = None
        self._patient_until = 0.0

    async def cosines(self, query: str) -> list[float] | None:
        """One for each text. None while the model is down, or is still reading the texts."""
        if time.monotonic() < self._memory.rests_until or not await self._is_filled():
            return None
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                asked = tuple(_unit((await self._embed([query[:_MOST_CHARACTERS]]))[0]))
        except TextRefused as error:
            # One caller's query must not take the model from the others.
            logger.warning("one search went by words alone: %s", error.detail)
            return None
        except SourceError as error:
            self._memory.failed(error.detail)
            return None
        except TimeoutError:
            self._memory.failed("the embedding model did not answer in time")
            return None
        try:
            return await map_in_turns(lambda vector: 1 - math.dist(asked, vector) ** 2 / 2, self._vectors)
        except ValueError:
            self._memory.failed("the embedding model's vectors changed in length")
            self._memory.vectors.clear()
            self._vectors, self._filling = [], None
            return None

    async def _embed(self, texts: Sequence[str]) -> Sequence[Vector]:
        """Only the model knows how many tokens a text has, so one that it refuses is halved until it fits."""
        try:
            return await self.model.embed(texts)
        except TextRefused:
            if len(texts) == 1 and len(texts[0]) <= _FEWEST_CHARACTERS:
                raise
        if len(texts) == 1:
            return await self._embed([texts[0][: len(texts[0]) // 2]])
        middle = len(texts) // 2
        return [*await self._embed(texts[:middle]), *await self._embed(texts[middle:])]

    async def _is_filled(self) -> bool:
        if len(self._vectors) < len(self._texts):
            if self._filling is None or self._filling.done():
                self._filling = asyncio.create_task(self._fill(self._vectors))
                self._patient_until = time.monotonic() + PATIENCE_SECONDS
            await asyncio.wait([self._filling], timeout=max(0, self._patient_until - time.monotonic()))
        return len(self._vectors) == len(self._texts)

    async def _fill(self, vectors: list[Vector]) -> None:
        while rest := self._texts[len(vectors) : len(vectors) + _BATCH]:
            batch = [text[:_MOST_CHARACTERS] for text in rest]
            known = {text: vector for text in batch if (vector := self._memory.vectors.get(text))}
            new = [text for text in dict.fromkeys(batch) if text not in known]
            try:
                answers = await self._embed(new) if new else ()
            except SourceError as error:
                self._memory.failed(error.detail)
                return
            for text, vector in zip(new, await map_in_turns(_unit, answers), strict=True):
                known[text] = vector
                self._memory.keep(text, vector)
            vectors.extend(known[text] for text in batch)
            await asyncio.sleep(0)


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector) or 1.0
    return array("f", [number / length for number in vector])
