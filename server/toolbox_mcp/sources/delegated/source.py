"""An open delegated source: keeps one child running, and sends it calls."""

import asyncio
import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import aiohttp
import msgspec

from toolbox_mcp.plugin import ArgumentError, Call, Rows, SourceContext, SourceError, ToolError
from toolbox_mcp.secrets import (
    credentials_in,
    leaves,
    redacted,
    redacted_json,
    spellings_of,
    unmistakable_credentials,
)
from toolbox_mcp.sources.delegated import wire
from toolbox_mcp.sources.delegated.child import Child, StartFailure
from toolbox_mcp.sources.delegated.config import DelegatedSourceConfig
from toolbox_mcp.sources.delegated.launching import Launcher, without_preamble

_FIRST_DELAY = 0.1
_LONGEST_DELAY = 10.0
_STEADY_SECONDS = 1.0
_SECONDS_BETWEEN_PINGS = 2.0
_BROKEN_EXCHANGE = (aiohttp.ClientError, msgspec.DecodeError, TimeoutError)

log = logging.getLogger(__name__)

_PLACE_KEY = re.compile(r"host|address|uri|url|user|connectionstring", re.IGNORECASE)
_AUTHORITY = re.compile(r"://(?:([^:/]*)(?::.*)?@)?([^/?]*)")
_SOCKET_ADDRESS = re.compile(r"(?:\b\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f:]+\]):\d+")


class DelegatedSource:
    def __init__(self, config: DelegatedSourceConfig, context: SourceContext) -> None:
        self._name = config.name
        self._read_only = config.read_only
        self._launcher = Launcher(config, context)
        self._messages = ChildMessages(config.own_fields, *context.embedding_models)
        self._listings: Mapping[str, Mapping[str, Any]] = {}
        self._state: tuple[aiohttp.ClientSession, Child] | SourceError = _unavailable("not started")
        self._settled = asyncio.Event()
        self._supervisor: asyncio.Task[None] | None = None

    async def check(self) -> Sequence[str]:
        await self._running()
        return ()

    async def close(self) -> None:
        if self._supervisor:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])

    async def listing(self, name: str) -> Mapping[str, Any]:
        """The tool as the child lists it. Raises ToolError if the child refused it."""
        await self._running()
        if name not in self._listings:
            reason = self._explained(self._launcher.rejected.get(name, "it does not list the tool"))
            raise ToolError(f"Toolbox refused the tool's definition: {self._messages.for_agent(reason)}")
        return self._listings[name]

    async def call(self, name: str, call: Call, *, batched: bool) -> Rows:
        hints = (await self.listing(name)).get("annotations") or {}
        may_write = not (self._read_only or hints.get("readOnlyHint"))
        session, child = await self._running()
        try:
            rows = await wire.call_tool(session, child, name, call, may_write)
            if batched:
                wire.check_commands(rows)
        except ArgumentError:
            raise
        except ToolError as error:
            raise ToolError(self._messages.for_agent(str(error))) from None
        except _BROKEN_EXCHANGE as error:
            raise SourceError(
                "the source stopped during the call",
                f"Toolbox broke off a call ({type(error).__name__})",
            ) from None
        if may_write:
            call.write.committed()
        self._messages.redact(rows)
        return rows

    async def _running(self) -> tuple[aiohttp.ClientSession, Child]:
        """Waits only for the first start. While a child is being replaced, the last failure stands."""
        if self._supervisor is None:
            self._supervisor = asyncio.create_task(self._supervise())
        await self._settled.wait()
        if isinstance(self._state, SourceError):
            raise SourceError(str(self._state), self._state.detail, self._state.reason)
        return self._state

    async def _supervise(self) -> None:
        delay = _FIRST_DELAY
        connector = aiohttp.TCPConnector(limit=0)  # With a limit, slow calls would hold up the pings.
        async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session:
            while True:
                try:
                    served = await self._run_child(session)
                except StartFailure as failure:
                    self._settle(_unavailable(self._explained(str(failure))))
                except SourceError as error:
                    self._settle(error)
                else:
                    delay = _FIRST_DELAY if served > _STEADY_SECONDS else delay
                await asyncio.sleep(delay)
                delay = min(delay * 2, _LONGEST_DELAY)

    async def _run_child(self, session: aiohttp.ClientSession) -> float:
        """Returns, once the child is dead, the seconds for which it served."""
        child = await self._launcher.launch()
        try:
            self._listings = await wire.list_tools(session, child)
            self._settle((session, child))
            started = time.monotonic()
            reason = self._explained(await _watch(session, child))
            log.warning("source %s: %s; restarting it", self._name, reason)
            self._settle(_unavailable(reason))
            return time.monotonic() - started
        except _BROKEN_EXCHANGE:
            raise StartFailure("Toolbox started, but did not list its tools") from None
        finally:
            await child.stop()

    def _settle(self, state: tuple[aiohttp.ClientSession, Child] | SourceError) -> None:
        self._state = state
        self._settled.set()

    def _explained(self, message: str) -> str:
        return self._messages.for_status(without_preamble(message))


async def _watch(session: aiohttp.ClientSession, child: Child) -> str:
    """Returns why the child no longer serves."""
    while not child.ended.done():
        await asyncio.wait([child.ended], timeout=_SECONDS_BETWEEN_PINGS)
        if not (child.ended.done() or await wire.is_answering(session, child) or child.ended.done()):
            child.kill()
            return "Toolbox stopped answering"
    return child.ended.result()


def _unavailable(detail: str) -> SourceError:
    return SourceError("the source is unavailable", detail)


class ChildMessages:
    def __init__(self, *definitions: Mapping[str, Any]) -> None:
        self._secrets = set(credentials_in(definitions))
        self._in_results = spellings_of(unmistakable_credentials(definitions))
        self._places = set(_places_in(definitions))

    def for_status(self, message: str) -> str:
        """Only the first line, since a parse error goes on to quote the lines around the fault."""
        return redacted(message, self._secrets).partition("\n")[0][:1000]

    def redact(self, rows: Rows) -> None:
        rows.items = redacted_json(rows.items, self._in_results, is_cut=False)

    def for_agent(self, message: str) -> str:
        # A user called app is no reason to blank a part of "application".
        places = [each for each in self._places if re.search(rf"(?<!\w){re.escape(each)}(?!\w)", message)]
        return redacted(message, [*self._secrets, *places, *_SOCKET_ADDRESS.findall(message)])


def _places_in(definitions: Any) -> Iterator[str]:
    for path, value in leaves(definitions):
        if value and isinstance(value, str) and any(_PLACE_KEY.search(str(key)) for key in path):
            user, hosts = found.groups("") if (found := _AUTHORITY.search(value)) else ("", value)
            yield from (value, user, *(re.sub(r":\d+$", "", host) for host in hosts.split(",")))
