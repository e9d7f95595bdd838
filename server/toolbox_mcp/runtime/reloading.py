"""Builds each snapshot off the event loop, swaps it in, and closes what the last one no longer needs."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolbox_mcp import __version__, telemetry
from toolbox_mcp.access import Guard
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.entries import Catalog, SourceEntry
from toolbox_mcp.catalog.rendered import Reading
from toolbox_mcp.plugin import Sandbox, SourceContext, Tool
from toolbox_mcp.runtime.background import in_background
from toolbox_mcp.runtime.live_source import LiveSource
from toolbox_mcp.runtime.snapshot import Snapshot
from toolbox_mcp.screening import Screen

logger = logging.getLogger(__name__)

SETTLE_SECONDS = 5.0
"""How long after a load lists wait for tools whose parameters must come from their source."""

Subscriber = Callable[[Snapshot, Snapshot], None]


@dataclass(frozen=True, slots=True)
class RuntimeOptions:
    service_name: str = "toolbox"
    user_agent: str = f"toolbox-mcp/{__version__}"
    sql_commenter: bool = False
    checks_sources: bool = True
    """When false, a source is left alone until a call needs it."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Flags' values, which replace those of the catalog's settings."""


class Runtime:
    """Until the first load it serves nothing and is not ready."""

    def __init__(self, options: RuntimeOptions) -> None:
        self.ready = False
        self.changes = 0
        """Grows whenever the catalog or any health changes."""
        self._options = options
        self._reading = Reading((), Sandbox(Path.cwd()))
        self.snapshot = Snapshot(*self._prepare(self._reading, None), {})
        self._loaded = False
        self._settle_until = 0.0
        self._provisional: dict[str, LiveSource] = {}
        self._subscribers: list[Subscriber] = []
        self._swapping = asyncio.Lock()
        self._background: set[asyncio.Task[None]] = set()

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Call `subscriber` with the old and new snapshot at each swap, until the result is called."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    async def load(self, reading: Reading) -> None:
        async with self._swapping:
            with telemetry.Span("toolbox/server/reload" if self._loaded else "toolbox/server/init"):
                await self._swap(reading)
            self._settle_until = asyncio.get_running_loop().time() + SETTLE_SECONDS
        catalog = self.snapshot.catalog
        logger.info("serving %d tools from %d sources", len(catalog.tools), len(catalog.sources))
        if not self._loaded:
            self._loaded = self.ready = True

    async def settle(self) -> None:
        """Give provisional tools a moment to become final."""
        if not self._provisional:
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._settle_until):
                for name, live in list(self._provisional.items()):
                    await live.verdict_on(name)
                await asyncio.shield(self._adopt_final_tools())

    async def aclose(self) -> None:
        async with self._swapping:
            self._provisional = {}
            await asyncio.gather(*(live.close() for live in self.snapshot.sources.values()))
        await asyncio.gather(*self._background)

    def _prepare(
        self, reading: Reading, old: Snapshot | None, *finals: Any
    ) -> tuple[Catalog, Guard, Screen | None]:
        previous = old.catalog if old else None
        catalog = build_catalog(
            reading.documents, reading.sandbox, previous, revision=reading.revision, final_tools=finals
        )
        settings = catalog.settings.model_copy(update=self._options.settings)
        guard = Guard(
            auth_services=catalog.access.auth_services,
            policies=catalog.access.policies,
            broken=catalog.access.broken,
            mode=settings.access,
            rate_limits=settings.rate_limits,
            public_url=settings.public_url,
            previous=old.guard if old else None,
        )
        return replace(catalog, settings=settings), guard, Screen(settings.screening) or None

    async def _swap(self, reading: Reading) -> None:
        old = self.snapshot
        catalog, guard, screen = await in_background(self._prepare, reading, old, *self._final_tools())
        telemetry.configure(self._options.service_name, catalog.settings.telemetry)
        sources = {key: self._open(entry, old.sources.get(key)) for key, entry in catalog.sources.items()}
        self._reading = reading
        self.snapshot = new = Snapshot(catalog, guard, screen, sources, reading.credentials_revision)
        self._assign_tools(new)
        self.changes += 1
        _log_new_problems(old, new)
        for subscriber in list(self._subscribers):
            subscriber(old, new)
        old.retire(self._release)

    def _open(self, entry: SourceEntry, live: LiveSource | None) -> LiveSource:
        if live is None or live.entry != entry:
            options = self._options
            context = SourceContext(
                entry.sandbox, options.user_agent, options.sql_commenter, entry.tools, entry.embedding_models
            )
            live = LiveSource(entry, context, self._health_changed)
            if options.checks_sources:
                live.start_checking()
        live.snapshots += 1
        return live

    def _assign_tools(self, snapshot: Snapshot) -> None:
        tools: dict[str | None, dict[str, Tool]] = defaultdict(dict)
        for name, entry in snapshot.catalog.tools.items():
            tools[entry.source][name] = entry.tool
        self._provisional = {}
        for key, live in snapshot.sources.items():
            live.assign(tools[key])
            self._provisional |= {name: live for name, tool in tools[key].items() if tool.provisional}

    def _final_tools(self) -> list[tuple[Tool, Tool]]:
        verdicts = (verdict for live in self.snapshot.sources.values() for verdict in live.verdicts.values())
        return [(verdict.tool, verdict.final) for verdict in verdicts if verdict.final]

    def _health_changed(self) -> None:
        self.changes += 1
        if self._provisional:
            self._spawn(self._adopt_final_tools())

    async def _adopt_final_tools(self) -> None:
        async with self._swapping:
            verdicts = (live.verdicts.get(name) for name, live in self._provisional.items())
            if any(verdict and verdict.final for verdict in verdicts):
                await self._swap(self._reading)

    def _release(self, snapshot: Snapshot) -> None:
        for live in snapshot.sources.values():
            live.snapshots -= 1
            if not live.snapshots:
                self._spawn(live.close())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)


def _lacks_public_url(catalog: Catalog) -> bool:
    oauth = any(each.mcp_enabled and each.type != "kubernetes" for each in catalog.access.auth_services)
    return oauth and not catalog.settings.public_url


def _log_new_problems(old: Snapshot, new: Snapshot) -> None:
    known = {(problem.kind, problem.name, problem.message) for problem in old.catalog.problems}
    if _lacks_public_url(new.catalog) and not _lacks_public_url(old.catalog):
        logger.warning("OAuth clients cannot discover how to sign in: set --toolbox-url or publicUrl")
    for problem in new.catalog.problems:
        if (problem.kind, problem.name, problem.message) not in known:
            logger.log(logging.ERROR if problem.severity == "error" else logging.WARNING, "%s", problem)
