"""Builds each snapshot off the event loop, swaps it in, and closes what the last one no longer needs."""

import asyncio
import contextlib
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from toolbox_mcp import __version__, telemetry
from toolbox_mcp.access import Guard
from toolbox_mcp.catalog.model import Catalog, CatalogInput, SourceEntry
from toolbox_mcp.catalog.problems import Problem
from toolbox_mcp.plugin import Sandbox, SourceContext, Tool
from toolbox_mcp.runtime.last_good import LastGood
from toolbox_mcp.runtime.live_source import LiveSource, Verification
from toolbox_mcp.runtime.snapshot import Snapshot, row_types_of, with_final_tools, without_unsupported
from toolbox_mcp.screening import Screen

logger = logging.getLogger(__name__)

SETTLE_SECONDS = 5.0
"""How long after a load lists wait for tools whose parameters must come from their source."""

# The loop gives up the interpreter's lock several times in each call, and waits this long to get it back.
_TURN_SECONDS = 0.0001

_running = 0
_usual_turn_seconds = 0.0

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class RuntimeOptions:
    service_name: str = "toolbox"
    user_agent: str = f"toolbox-mcp/{__version__}"
    sql_commenter: bool = False
    checks_sources: bool = True
    """When false, a source is left alone until a call needs it."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Flags' values, which replace those of the catalog's settings."""
    preview: bool = False
    """Whoever reaches the port is the author, and may describe a caller. For a loopback port only."""


class Runtime:
    """Until the first load it serves nothing and is not ready."""

    def __init__(self, options: RuntimeOptions) -> None:
        self.ready = False
        self.changes = 0
        """Grows whenever the catalog or any health changes."""
        self.refusal: Sequence[Problem] = ()
        """Why the newest files are not the ones being served."""
        self.is_preview = options.preview
        self._options = options
        self._input = CatalogInput((), Sandbox(Path.cwd()))
        self._last_good = LastGood()
        self.snapshot = Snapshot(*self._prepare(self._input, None, {}), {})
        self._loaded = False
        self._settle_until = 0.0
        self._provisional: dict[str, LiveSource] = {}
        """The tools whose source decides their parameters, their result types, or whether they are listed."""
        self.subscribers: list[Callable[[Snapshot, Snapshot], None]] = []
        """Each is called with the old and the new snapshot at each swap."""
        self._swapping = asyncio.Lock()
        self._background: set[asyncio.Task[None]] = set()

    @property
    def problems(self) -> list[Problem]:
        """What `validate` reports, and what only building the catalog here could show."""
        told = {(each.object, each.severity) for each in self._input.problems}
        built = (each for each in self.snapshot.catalog.problems if (each.id, each.severity) not in told)
        return [*self._input.problems, *built]

    async def load(self, catalog_input: CatalogInput) -> None:
        async with self._swapping:
            with telemetry.Span("toolbox/server/reload" if self._loaded else "toolbox/server/init"):
                await self._swap(catalog_input)
            self._settle_until = asyncio.get_running_loop().time() + SETTLE_SECONDS
        catalog = self.snapshot.catalog
        logger.info("serving %d tools from %d sources", len(catalog.tools), len(catalog.sources))
        if not self._loaded:
            self._loaded = self.ready = True

    async def settle(self) -> None:
        """Give provisional tools a moment to become final."""
        if not self._provisional or asyncio.get_running_loop().time() > self._settle_until:
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._settle_until):
                for name, live in list(self._provisional.items()):
                    await live.verification_of(name)
                await asyncio.shield(self._adopt_final_tools())

    async def aclose(self) -> None:
        async with self._swapping:
            self._provisional, self._last_good = {}, LastGood()
            await asyncio.gather(*(live.close() for live in self.snapshot.sources.values()))
            if store := self.snapshot.guard.store:
                await store.close()
        await asyncio.gather(*self._background)

    def _prepare(
        self, catalog_input: CatalogInput, old: Snapshot | None, verifications: Mapping[str, Verification]
    ) -> tuple[Catalog, Guard, Screen | None]:
        catalog = self._last_good.build(catalog_input, old.catalog if old else None)
        catalog = without_unsupported(with_final_tools(catalog, verifications), verifications)
        settings = catalog.settings.model_copy(update=self._options.settings)
        guard = Guard(
            auth_services=catalog.access.auth_services,
            policies=catalog.access.policies,
            broken=catalog.access.broken,
            mode=settings.access,
            rate_limits=settings.rate_limits,
            public_url=settings.public_url,
            shared_state=settings.shared_state,
            state_key=settings.state_key,
            previous=old.guard if old else None,
            preview=self.is_preview,
        )
        return replace(catalog, settings=settings), guard, Screen(settings.screening) or None

    async def _swap(self, catalog_input: CatalogInput) -> None:
        old = self.snapshot
        self._last_good.note(old.sources)
        catalog, guard, screen = await in_background(self._prepare, catalog_input, old, self._verifications())
        await in_background(telemetry.configure, self._options.service_name, catalog.settings.telemetry)
        sources = {key: self._open(entry, old.sources.get(key)) for key, entry in catalog.sources.items()}
        if guard.store and self._options.checks_sources:
            guard.store.on_change = self._health_changed
            guard.store.watch()
        self._input = catalog_input
        self.snapshot = new = Snapshot(
            catalog, guard, screen, sources, catalog_input.credentials_revision, self._last_good.edits
        )
        self._assign_tools(new)
        self.changes += 1
        _log_new_problems(old, new)
        for subscriber in self.subscribers:
            subscriber(old, new)
        old.retire(self._release)
        if new.edits:
            # A source may have answered while this snapshot was being built.
            self._spawn(self._adopt_final_tools())

    def _open(self, entry: SourceEntry, live: LiveSource | None) -> LiveSource:
        if live is None or live.entry != entry:
            options = self._options
            context = SourceContext(
                entry.sandbox, options.user_agent, options.sql_commenter, entry.tools, entry.embedding_models
            )
            if live and live.entry.type is entry.type:
                context = replace(context, kept=live.context.kept)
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
            edits = (each for each in snapshot.edits.values() if each.entry and each.entry.source == key)
            live.assign(tools[key] | {e.key: e.entry.tool for e in edits if e.entry and e.is_held})
            for name, tool in tools[key].items():
                is_typed = tool.verify and snapshot.catalog.tools[name].config.structured_content
                if tool.provisional or is_typed or name in snapshot.optional:
                    self._provisional[name] = live

    def _verifications(self) -> dict[str, Verification]:
        """A copy, by tool, since the sources' checks go on while the next snapshot is built."""
        sources = self.snapshot.sources.values()
        return {name: each for live in sources for name, each in live.verifications.items()}

    def _health_changed(self) -> None:
        self.changes += 1
        if self._provisional or self.snapshot.edits:
            self._spawn(self._adopt_final_tools())

    async def _adopt_final_tools(self) -> None:
        async with self._swapping:
            is_due = self.snapshot.edits and self._last_good.note(self.snapshot.sources)
            if is_due or any(map(self._is_outdated, self._provisional)):
                await self._swap(self._input)

    def _is_outdated(self, name: str) -> bool:
        catalog, verification = self.snapshot.catalog, self._provisional[name].verifications.get(name)
        entry = catalog.tools[name]
        if verification is None or verification.final:
            return bool(verification and entry.tool.provisional)
        if name in self.snapshot.optional and verification.is_rejected != (name in catalog.unsupported):
            return True
        return entry.row_types != row_types_of(entry, verification, catalog)

    def _release(self, snapshot: Snapshot) -> None:
        if (store := snapshot.guard.store) and store is not self.snapshot.guard.store:
            self._spawn(store.close())
        for live in snapshot.sources.values():
            live.snapshots -= 1
            if not live.snapshots:
                self._spawn(live.close())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)


async def in_background(work: Callable[..., T], *arguments: Any) -> T:
    """Long work in a thread, which takes short turns so that calls go on being answered."""
    global _running, _usual_turn_seconds
    if not _running:
        _usual_turn_seconds = sys.getswitchinterval()
    _running += 1
    sys.setswitchinterval(_TURN_SECONDS)
    try:
        return await asyncio.to_thread(work, *arguments)
    finally:
        _running -= 1
        if not _running:
            sys.setswitchinterval(_usual_turn_seconds)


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
