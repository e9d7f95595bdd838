"""An open source, with a background task that checks it and the tools that run on it."""

import asyncio
import contextlib
import contextvars
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import msgspec

from toolbox_mcp import reasons, telemetry
from toolbox_mcp.catalog.model import SourceEntry
from toolbox_mcp.plugin import Source, SourceContext, SourceError, Tool, ToolError
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.plugin.errors import Inconclusive
from toolbox_mcp.plugin.sources import Changes, WatchedSource
from toolbox_mcp.secrets import credentials_in, redacted
from toolbox_mcp.sources.sql.config import SqlSourceConfig
from toolbox_mcp.sources.sql.database import Database
from toolbox_mcp.sources.sql.journal import Upkeep

logger = logging.getLogger(__name__)

CHECK_TIMEOUT = 12.0
HEALTHY_INTERVAL = 10.0
RETRY_INTERVALS = (0.25, 0.5, 1.0, 2.0, 4.0)
RECHECK_INTERVAL = 1.0
"""However many calls fail, they bring at most one check this often."""
LONGEST_BACKOFF = 16.0
# A fingerprint that takes longer than this is read so seldom that it costs a 200th of the time.
CHEAP_FINGERPRINT = 0.08
REST_PER_FINGERPRINT = 200
LONGEST_REST = 300.0
ROUNDS_PER_SERVER = 4
"""Each round may open a connection, and many sources may share a server."""

_gates: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


class Outage(msgspec.Struct, frozen=True):
    reason: str
    detail: str
    """For status and logs."""
    message: str
    """For agents."""


@dataclass(frozen=True, slots=True)
class Verification:
    """What the source made of a tool."""

    tool: Tool
    final: Tool | None = None
    fault: str = ""
    statement_info: StatementInfo | None = None
    """As of the last check that the tool passed."""
    conclusive: bool = True
    """False when the fault is only that a lock or a full pool kept the check from an answer."""

    @property
    def is_rejected(self) -> bool:
        return bool(self.fault) and self.conclusive


async def verify_tool(tool: Tool, source: Source, secrets: Sequence[str] = ()) -> Verification:
    """Check one tool against a source that has passed its `check`. Nothing is run. Raises SourceError."""
    if tool.verify is None:
        return Verification(tool)
    try:
        async with asyncio.timeout(CHECK_TIMEOUT):
            found = await tool.verify(source)
    except SourceError:
        raise
    except ToolError as error:
        fault = redacted(str(error), secrets)
        return Verification(tool, fault=fault, conclusive=not isinstance(error, Inconclusive))
    except TimeoutError:
        fault = f"checking it took over {CHECK_TIMEOUT:g} s; is a table locked?"
        return Verification(tool, fault=fault, conclusive=False)
    if isinstance(found, StatementInfo):
        return Verification(tool, statement_info=found)
    return Verification(tool, found)


def _names(verification: Verification) -> Sequence[str]:
    return verification.statement_info.names if verification.statement_info else ()


class LiveSource:
    def __init__(self, entry: SourceEntry, context: SourceContext, on_change: Callable[[], None]) -> None:
        self.entry = entry
        self.secrets = tuple(credentials_in(entry.config))
        self.checked = False
        self.failure: Outage | None = None
        self.warnings: Sequence[str] = ()
        self.verifications: dict[str, Verification] = {}
        self.fingerprint: str | None = None
        """Of the schema and grants that the tools are checked against. None if the source has none."""
        journal = entry.config.journal if isinstance(entry.config, SqlSourceConfig) else None
        self.upkeep = Upkeep(journal) if journal else None
        """Of its journal."""
        self.snapshots = 0
        """How many snapshots can still send calls here."""
        self.context = context
        self._source: Source | None = None
        self._tools: Mapping[str, Tool] = {}
        self._stale: dict[str, None] = {}
        """The tools to verify again, in order."""
        self._backoffs: dict[str, tuple[float, float]] = {}
        """For a tool whose check had no answer, how long it waits, and until when."""
        self._fingerprint_at = -math.inf
        self._sees_changes = True
        self._recheck_timer: asyncio.TimerHandle | None = None
        self._on_change = on_change
        self._wake = asyncio.Event()
        self._round = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start_checking(self) -> None:
        if self._task is None:
            # An empty context keeps the checks out of the trace of whatever started them.
            self._task = asyncio.create_task(self._supervise(), context=contextvars.Context())

    @property
    def source(self) -> Source:
        if self._source is None:
            self._source = self.entry.type.open(self.entry.config, self.context)
        return self._source

    def assign(self, tools: Mapping[str, Tool]) -> None:
        """Name the tools to verify."""
        self._tools = tools
        self.verifications = {
            name: verification
            for name, verification in self.verifications.items()
            if (tool := tools.get(name)) and (tool is verification.tool or tool is verification.final)
        }
        self._backoffs = {name: each for name, each in self._backoffs.items() if name in self.verifications}
        if len(self.verifications) < len(tools):
            self._wake.set()

    def check_soon(self) -> None:
        """A call could not reach the backend: check now, so that status follows."""
        if self.failure is None:
            self._wake.set()

    def prune_if_due(self) -> None:
        """A call uses the journal, which grows even where checks are seldom or turned off."""
        if self.upkeep and self.upkeep.is_due and self.failure is None:
            self._wake.set()

    def suspect(self, name: str) -> None:
        """A call failed as it would after a migration: check the source and that tool soon."""
        known = self.verifications.get(name)
        if known and known.tool.verify and (not known.fault or self._interval is None):
            self._stale[name] = None
            if self._recheck_timer is None:
                self._recheck_timer = asyncio.get_running_loop().call_later(
                    RECHECK_INTERVAL, self._wake.set, context=contextvars.Context()
                )

    async def refresh(self) -> None:
        """Returns once status follows the source as it is now."""
        self.start_checking()
        for _ in range(2):  # The round under way may have looked too early.
            self._fingerprint_at = -math.inf
            self._backoffs.clear()
            self._wake.set()
            await self._round.wait()

    async def verification_of(self, tool: str) -> Verification | None:
        """None if the source is down."""
        self.start_checking()
        while self.failure is None and tool in self._tools and tool not in self.verifications:
            await self._round.wait()
        return self.verifications.get(tool)

    async def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        if self._source is not None:
            try:
                await self._source.close()
            except Exception as error:
                logger.warning("source %s did not close cleanly: %s", self._name, self._failure(error).detail)

    @property
    def _name(self) -> str:
        return self.entry.config.name

    @property
    def _interval(self) -> float | None:
        config = self.entry.config
        if not isinstance(config, SqlSourceConfig):
            return HEALTHY_INTERVAL
        return None if config.check_interval == "never" else config.check_interval

    async def _supervise(self) -> None:
        failures = 0
        while True:
            self._wake.clear()
            if self._recheck_timer:
                self._recheck_timer.cancel()
                self._recheck_timer = None
            before = (self.checked, self.failure, self.warnings, dict(self.verifications))
            try:
                async with self._turn():
                    await self._probe()
                    await self._verify()
                failures, pause = 0, self._pause()
            except Exception as error:
                self._fail(self._failure(error))
                failures, pause = failures + 1, RETRY_INTERVALS[min(failures, len(RETRY_INTERVALS) - 1)]
            if before != (self.checked, self.failure, self.warnings, self.verifications):
                self._on_change()
            self._round.set()
            self._round.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), pause)

    def _pause(self) -> float | None:
        pauses = [until - time.monotonic() for _, until in self._backoffs.values()]
        if self._interval is not None:
            pauses.append(self._interval)
        return max(0.0, min(pauses)) if pauses else None

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        source = self.source
        if not (isinstance(source, WatchedSource) and source.server):
            yield
            return
        gate = _gates.setdefault(source.server, asyncio.Semaphore(ROUNDS_PER_SERVER))
        async with contextlib.AsyncExitStack() as stack:
            # Slow rounds of other sources must not leave this one unchecked.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HEALTHY_INTERVAL):
                    await stack.enter_async_context(gate)
            stack.callback(source.rest)
            yield

    async def _probe(self) -> None:
        """Check the source, and mark the tools that need a new check."""
        source = self.source
        if not isinstance(source, WatchedSource):
            await self._check()
            self._mark_unwatched(unwatched=True)
            return
        if self.failure is None and not self._is_fingerprint_due(source):
            changes = await self._changes(source)
            if not (changes and changes.reached):
                await self._keep_journal()
                return
        await self._check()
        self._fingerprint_at = time.monotonic()
        if (fingerprint := source.fingerprint) != self.fingerprint:
            changes = await self._changes(source) if self.verifications else None
            for name, each in self.verifications.items():
                if changes is None or each.fault or not _names(each) or name in changes.unknown:
                    self._stale[name] = None
            self.fingerprint = fingerprint
        self._mark_unwatched(unwatched=fingerprint is None or source.reads_files)

    def _is_fingerprint_due(self, source: WatchedSource) -> bool:
        if source.fingerprint_took < CHEAP_FINGERPRINT:
            return True
        # Only the fingerprint tells when a tool that has never passed may do so.
        is_awaited = any(each.fault and not _names(each) for each in self.verifications.values())
        is_needed = source.fingerprint and (is_awaited or not self._sees_changes)
        longest = LONGEST_BACKOFF if is_needed else LONGEST_REST
        rest = min(source.fingerprint_took * REST_PER_FINGERPRINT, longest)
        return time.monotonic() >= self._fingerprint_at + rest

    async def _changes(self, source: WatchedSource) -> Changes | None:
        """Marks the tools that a change has reached, since it is told only once."""
        tools = {name: names for name, each in self.verifications.items() if (names := _names(each))}
        async with asyncio.timeout(CHECK_TIMEOUT):
            changes = await source.changes(tools)
        self._sees_changes = changes is not None
        if changes:
            self._stale |= dict.fromkeys(changes.reached)
        return changes

    async def _keep_journal(self) -> list[str]:
        source = self.source
        return await self.upkeep.run(source) if self.upkeep and isinstance(source, Database) else []

    async def _check(self) -> None:
        connecting = self.failure is not None or not self.checked
        attributes = {"toolbox.source.name": self._name}
        span = telemetry.Span("toolbox/server/source/connect", attributes)
        with span if connecting else contextlib.nullcontext():
            async with asyncio.timeout(CHECK_TIMEOUT):
                warnings = [redacted(warning, self.secrets) for warning in await self.source.check()]
            warnings += await self._keep_journal()
        if connecting:
            logger.info("source %s is up", self._name)
        for warning in warnings:
            if warning not in self.warnings:
                logger.warning("source %s: %s", self._name, warning)
        self.checked, self.failure, self.warnings = True, None, warnings

    async def _verify(self) -> None:
        """New tools first. A long round breaks off, so that status shows what it has found so far."""
        tools, until = self._tools, time.monotonic() + HEALTHY_INTERVAL
        for name in dict.fromkeys(
            [*(name for name in tools if name not in self.verifications), *self._stale]
        ):
            if time.monotonic() > until:
                self._wake.set()
                return
            backoff, resumes = self._backoffs.get(name, (0.0, 0.0))
            if time.monotonic() < resumes:
                continue
            self._stale.pop(name, None)
            self._backoffs.pop(name, None)
            if name in tools:
                known = self.verifications.get(name)
                tool = known.tool if known else tools[name]
                try:
                    self._record(name, tools[name], await verify_tool(tool, self.source, self.secrets))
                except Exception:
                    self._stale[name] = None
                    raise
                finally:
                    if name in self._stale:
                        backoff = min(2 * backoff or RECHECK_INTERVAL, LONGEST_BACKOFF)
                        self._backoffs[name] = backoff, time.monotonic() + backoff

    def _mark_unwatched(self, *, unwatched: bool) -> None:
        """The tools that the fingerprint cannot speak for."""
        for name, each in self.verifications.items():
            if unwatched if each.fault else each.statement_info and each.statement_info.reads_files:
                self._stale[name] = None

    def _record(self, name: str, assigned: Tool, found: Verification) -> None:
        if self._tools.get(name) is not assigned:
            return
        known = self.verifications.get(name)
        if not found.conclusive:
            self._stale[name] = None
            if known:
                return
        if known and found.fault:
            found = replace(known, fault=found.fault, conclusive=True)
        if found.fault != (known.fault if known else ""):
            level = logging.WARNING if found.fault else logging.INFO
            logger.log(level, "tool %s: %s", name, found.fault or "its source accepts it again")
        self.verifications[name] = found

    def _fail(self, failure: Outage) -> None:
        if failure != self.failure:
            logger.error("source %s: %s", self._name, failure.detail)
        self.checked, self.failure = True, failure

    def _failure(self, error: Exception) -> Outage:
        if isinstance(error, SourceError):
            return Outage(
                error.reason, redacted(error.detail, self.secrets), redacted(str(error), self.secrets)
            )
        if isinstance(error, TimeoutError):
            detail = f"gave no answer within {CHECK_TIMEOUT:g} s; check its address and the network"
        else:
            detail = redacted(f"{type(error).__name__}: {error}", self.secrets)
        return Outage(reasons.UNREACHABLE, detail, "the source is not available; try again later")
