"""Telling connected clients that the catalog has changed, and the methods with which they ask to hear."""

import asyncio
from collections.abc import Collection, Iterator
from itertools import compress
from typing import Any

from msgspec import Struct, field

from toolbox_mcp.access import Caller
from toolbox_mcp.catalog.model import Catalog, Group, ResourceEntry
from toolbox_mcp.protocol.context import McpRequest, RequestContext
from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, RpcError, notification
from toolbox_mcp.protocol.params import Interests, JsonObject
from toolbox_mcp.protocol.results import RpcResult
from toolbox_mcp.runtime import Runtime, Snapshot

LISTS = ("tools", "prompts", "resources")
MAX_SUBSCRIPTIONS = 100

_KEEP_ALIVE_SECONDS = 15


class Subscriber(Struct, eq=False):
    """Equal notifications merge while they wait, so a client that never reads costs little memory."""

    context: RequestContext
    caller: Caller
    lists: Collection[str]
    uris: Collection[str]
    tag: JsonObject | None
    """The `_meta` that marks the messages of a subscriptions/listen request."""
    waiting: dict[bytes, None] = field(default_factory=dict)
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    @classmethod
    def for_session(cls, context: RequestContext, caller: Caller) -> "Subscriber":
        assert context.session is not None
        return cls(context, caller, LISTS, context.session.subscriptions, None)

    def notify(self, method: str, **params: Any) -> None:
        if self.tag or (self.context.session and self.context.session.initialized):
            self.waiting[notification(method, {**params, "_meta": self.tag} if self.tag else params)] = None
            self.woken.set()


class Notifier:
    def __init__(self, runtime: Runtime) -> None:
        self._subscribers: set[Subscriber] = set()
        self._ended = False
        runtime.subscribers.append(self._announce)

    async def relay(self, subscriber: Subscriber) -> None:
        """Send the subscriber's notifications until the server ends."""
        self._subscribers.add(subscriber)
        try:
            while subscriber.waiting or not self._ended:
                waiting, subscriber.waiting = subscriber.waiting, {}
                for message in waiting:
                    await subscriber.context.push(message)
                await self._rest(subscriber)
        finally:
            self._subscribers.discard(subscriber)

    def end(self) -> None:
        self._ended = True
        for subscriber in self._subscribers:
            subscriber.woken.set()

    async def _rest(self, subscriber: Subscriber) -> None:
        if subscriber.waiting or self._ended:
            return
        subscriber.woken.clear()
        try:
            async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                await subscriber.woken.wait()
        except TimeoutError:
            await subscriber.context.keep_alive()

    def _announce(self, old: Snapshot, new: Snapshot) -> None:
        before, after = old.catalog, new.catalog
        groups = {subscriber.context.group for subscriber in self._subscribers}
        lists = {name: list(_changed_lists(before, after, name)) for name in groups}
        resources = {name: list(_changed_resources(before, after, name)) for name in groups}
        for subscriber in self._subscribers:
            for name in lists[subscriber.context.group]:
                if name in subscriber.lists:
                    subscriber.notify(f"notifications/{name}/list_changed")
            for entry in resources[subscriber.context.group]:
                if entry.uri in subscriber.uris and new.guard.visible(subscriber.caller, entry.target):
                    subscriber.notify("notifications/resources/updated", uri=entry.uri)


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
    return [group.searched, group.pinned, *group.tools.values()], list(group.prompts.values()), resources


def _changed_resources(before: Catalog, after: Catalog, group: str) -> Iterator[ResourceEntry]:
    old, new = (each.groups[group].resources if group in each.groups else {} for each in (before, after))
    for name, entry in (*old.items(), *new.items()):
        if name not in old or name not in new or old[name].config != new[name].config:
            yield entry


# Methods


async def subscribe(request: McpRequest) -> RpcResult:
    if session := request.context.session:
        watchable = await _watchable(request, {request.params.uri})
        uris = session.subscriptions.union(watchable)
        _check_count(len(uris))
        session.subscriptions |= uris
    return RpcResult()


async def unsubscribe(request: McpRequest) -> RpcResult:
    if session := request.context.session:
        session.subscriptions.discard(request.params.uri)
    return RpcResult()


async def listen(request: McpRequest) -> Subscriber:
    if not request.context.can_push:
        raise RpcError(INVALID_REQUEST, "subscriptions/listen needs Accept: text/event-stream", status=406)
    wanted: Interests = request.params.notifications
    _check_count(len(wanted.resource_subscriptions))
    flags = (wanted.tools_list_changed, wanted.prompts_list_changed, wanted.resources_list_changed)
    lists = [name for name, flag in zip(LISTS, flags, strict=True) if flag]
    uris = await _watchable(request, set(wanted.resource_subscriptions))
    tag = {"io.modelcontextprotocol/subscriptionId": request.id}
    subscriber = Subscriber(request.context, request.caller, lists, uris, tag)
    subscriber.notify("notifications/subscriptions/acknowledged", notifications=Interests(*flags, uris))
    return subscriber


async def _watchable(request: McpRequest, uris: set[str]) -> tuple[str, ...]:
    named = [entry for entry in request.group.resources.values() if entry.uri in uris]
    visible = await request.snapshot.guard.visible_among(request.caller, [entry.target for entry in named])
    return tuple(entry.uri for entry in compress(named, visible))


def _check_count(subscriptions: int) -> None:
    if subscriptions > MAX_SUBSCRIPTIONS:
        raise RpcError(INVALID_PARAMS, f"a client may subscribe to at most {MAX_SUBSCRIPTIONS} resources")
