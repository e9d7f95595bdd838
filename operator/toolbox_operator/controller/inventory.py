"""What one namespace holds, as last read.

Watch events are only hints about which kinds to list again: a watch can miss a deletion, and a list cannot.
So that nothing depends on them, each resync compares what is held with the versions that the API server has.
"""

import asyncio
from collections.abc import Iterator, Mapping

from toolbox_operator.api.kinds import AUTOSCALER, KIND_BY_NAME, OWN_KINDS, POD, TOOLBOX, WATCHED_KINDS, Kind
from toolbox_operator.api.names import LAST_APPLIED_ANNOTATION, ROTATE_ANNOTATION
from toolbox_operator.api.objects import Object
from toolbox_operator.controller.client import Cluster
from toolbox_operator.render.default_toolbox import is_unadopted


def significance(target: Object | None) -> object:
    """What must differ for a change to deserve a pass. The operator's statuses and nudges do not."""
    if target is None:
        return None
    kind, metadata = KIND_BY_NAME[target.kind], target.metadata
    identity = (metadata.uid, metadata.labels, metadata.deletion_timestamp)
    if kind is POD:
        return identity, target.status
    if kind is AUTOSCALER:
        # Its status follows the load, and it has no generation.
        return identity, metadata.owner_references, target.spec
    if kind in OWN_KINDS:
        unadopted = kind is TOOLBOX and is_unadopted(target)
        annotations = [metadata.annotations.get(key) for key in (ROTATE_ANNOTATION, LAST_APPLIED_ANNOTATION)]
        return identity, metadata.generation, annotations, unadopted
    return metadata.resource_version


class Inventory:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster = cluster
        self.namespace = namespace
        self._objects: dict[Kind, dict[str, Object]] = {kind: {} for kind in WATCHED_KINDS}
        self._hints: dict[tuple[Kind, str], object] = {}
        self._newest: dict[Kind, int] = {}
        self._outdated: set[Kind] = set()

    def __getitem__(self, kind: Kind) -> Mapping[str, Object]:
        return self._objects[kind]

    def of(self, *kinds: Kind) -> Iterator[Object]:
        for kind in kinds:
            yield from self._objects[kind].values()

    def hint(self, target: Object, deleted: bool) -> bool:
        """Note a watch event, and return whether it tells of something new."""
        kind = KIND_BY_NAME[target.kind]
        self._saw(kind, target)
        hint = self._hints[kind, target.name] = None if deleted else significance(target)
        return hint != significance(self[kind].get(target.name))

    def compare(self, kind: Kind, versions: Mapping[str, int]) -> bool:
        """Note the versions that a resync found, by name, and return whether they tell of something new."""
        if differs := versions != {name: each.version for name, each in self[kind].items()}:
            self._outdated.add(kind)
        return differs

    def stale_kinds(self) -> set[Kind]:
        """The kinds whose events, or whose last resync, disagree with what is held."""
        hints = self._hints.items()
        hinted = {kind for (kind, name), hint in hints if hint != significance(self[kind].get(name))}
        return hinted | self._outdated

    def record(self, written: Object) -> None:
        """Take in the reply to a write, so that its watch event is no news."""
        kind = KIND_BY_NAME[written.kind]
        self._saw(kind, written)
        self._objects[kind][written.name] = written

    def forget(self, deleted: Object) -> None:
        self._objects[KIND_BY_NAME[deleted.kind]].pop(deleted.name, None)

    async def refresh(self) -> None:
        # No version is known to be past a deletion that the watch missed.
        since = {kind: None if kind in self._outdated else self._newest[kind] for kind in self.stale_kinds()}
        outdated, self._hints, self._outdated = self._outdated, {}, set()
        held = self._significance(outdated)
        await self._list(since)
        # If one watch missed a Tool, another may have missed the policy that came with it.
        if self._significance(outdated) != held:
            await self.reload()

    async def reload(self) -> None:
        """List everything as it is now, trusting no watch."""
        self._hints, self._newest, self._outdated = {}, {}, set()
        await self._list(dict.fromkeys(WATCHED_KINDS))

    def _significance(self, kinds: set[Kind]) -> dict[str, object]:
        return {each.id: significance(each) for each in self.of(*kinds)}

    async def _list(self, versions: Mapping[Kind, int | None]) -> None:
        lists = (self._cluster.list(kind, self.namespace, version) for kind, version in versions.items())
        # All end before a failure is raised, or each retry would queue its lists behind the last one's.
        for kind, listed in zip(versions, await asyncio.gather(*lists, return_exceptions=True), strict=True):
            if isinstance(listed, BaseException):
                raise listed
            self._objects[kind] = {each.name: each for each in listed}
            for each in listed:
                self._saw(kind, each)

    def _saw(self, kind: Kind, target: Object) -> None:
        self._newest[kind] = max(self._newest.get(kind, 0), target.version)
