"""Telling connected clients that the catalog has changed."""

import asyncio
from collections.abc import Collection, Iterator
from typing import Any

from toolbox_mcp.access import Caller
from toolbox_mcp.catalog.entries import Catalog, Group, ResourceEntry
from toolbox_mcp.protocol.jsonrpc import notification
from toolbox_mcp.protocol.link import Link
from toolbox_mcp.protocol.params import JsonObject
from toolbox_mcp.runtime import Runtime, Snapshot

LISTS = ("tools", "prompts", "resources")
MAX_SUBSCRIPTIONS = 100

_KEEP_ALIVE_SECONDS = 15


class Listener:
    """Equal notices merge while they wait, so a client that does not read costs little memory."""

    def __init__(
        self,
        link: Link,
        caller: Caller,
        lists: Collection[str],
        uris: Collection[str],
        tag: JsonObject | None,
    ) -> None:
        self.link = link
        self.caller = caller
        self.lists = lists
        self.uris = uris
        self.tag = tag
        """The `_meta` that marks the messages of a subscriptions/listen request."""
        self.waiting: dict[bytes, None] = {}
        self.woken = asyncio.Event()

    @classmethod
    def for_session(cls, link: Link, caller: Caller) -> "Listener":
        assert link.session is not None
        return cls(link, caller, LISTS, link.session.subscriptions, None)

    def tell(self, method: str, **params: Any) -> None:
        if self.tag or (self.link.session and self.link.session.initialized):
            self.waiting[notification(method, {**params, "_meta": self.tag} if self.tag else params)] = None
            self.woken.set()


class Notices:
    def __init__(self, runtime: Runtime) -> None:
        self._listeners: set[Listener] = set()
        self._ended = False
        runtime.subscribe(self._announce)

    async def relay(self, listener: Listener) -> None:
        """Send the listener's notices until the server ends."""
        self._listeners.add(listener)
        try:
            while listener.waiting or not self._ended:
                waiting, listener.waiting = listener.waiting, {}
                for notice in waiting:
                    await listener.link.push(notice)
                await self._rest(listener)
        finally:
            self._listeners.discard(listener)

    def end(self) -> None:
        self._ended = True
        for listener in self._listeners:
            listener.woken.set()

    async def _rest(self, listener: Listener) -> None:
        if listener.waiting or self._ended:
            return
        listener.woken.clear()
        try:
            async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                await listener.woken.wait()
        except TimeoutError:
            await listener.link.keep_alive()

    def _announce(self, old: Snapshot, new: Snapshot) -> None:
        before, after = old.catalog, new.catalog
        groups = {listener.link.group for listener in self._listeners}
        lists = {name: list(_changed_lists(before, after, name)) for name in groups}
        resources = {name: list(_changed_resources(before, after, name)) for name in groups}
        for listener in self._listeners:
            for name in lists[listener.link.group]:
                if name in listener.lists:
                    listener.tell(f"notifications/{name}/list_changed")
            for entry in resources[listener.link.group]:
                if entry.uri in listener.uris and new.guard.visible(listener.caller, entry.target):
                    listener.tell("notifications/resources/updated", uri=entry.uri)


def _changed_lists(before: Catalog, after: Catalog, group: str) -> Iterator[str]:
    rules_changed = (before.access, before.settings.access) != (after.access, after.settings.access)
    contents = zip(
        LISTS, _contents(before.groups.get(group)), _contents(after.groups.get(group)), strict=True
    )
    return (name for name, old, new in contents if rules_changed or old != new)


def _contents(group: Group | None) -> tuple[list[Any], ...]:
    if group is None:
        return [], [], []
    resources = [*group.resources.values(), *group.templates.values()]
    return list(group.tools.values()), list(group.prompts.values()), resources


def _changed_resources(before: Catalog, after: Catalog, group: str) -> Iterator[ResourceEntry]:
    old, new = (each.groups[group].resources if group in each.groups else {} for each in (before, after))
    for name, entry in (*old.items(), *new.items()):
        if name not in old or name not in new or old[name].config != new[name].config:
            yield entry
