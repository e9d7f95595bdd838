"""One use of a tool, prompt or resource: who asks, and the steps that all three share."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from time import perf_counter
from types import TracebackType
from typing import Any, Literal, Protocol, Self, TypeVar

from msgspec import Struct, field

from toolbox_mcp import telemetry
from toolbox_mcp.access import ANONYMOUS, AccessDenied, Caller, Target
from toolbox_mcp.access.confirmations import CANNOT_ASK, Previewer, Unconfirmed
from toolbox_mcp.budget import BUDGET, SMALL_RESULT
from toolbox_mcp.calls import audit, outcomes
from toolbox_mcp.calls.unknown_arguments import check_unknown, shortened
from toolbox_mcp.catalog.model import Group, ToolEntry
from toolbox_mcp.plugin import Call, Client, Content, Limits, SourceError, ToolError, Write
from toolbox_mcp.plugin.call import AuditDetails, Privacy, SilentClient, StatementInfo
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.runtime import Snapshot
from toolbox_mcp.runtime.live_source import LiveSource
from toolbox_mcp.screening import Blocked
from toolbox_mcp.secrets import redacted
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.pool import TURN, Turn
from toolbox_mcp.telemetry.instruments import EXECUTION_DURATION
from toolbox_mcp.templates import Template

T = TypeVar("T")

_LONGEST_QUOTE = 256
_NO_TARGET = Target(kind="tool", name="")
_allowed = partial(audit.Record, decision="allowed", rule="", outcome="ok")


class NotFound(ToolboxError):
    """The request's group has no such tool, prompt or resource."""


_NO_AUDIT_LOG = "the server cannot write its audit log now"


class InvalidParams(ToolboxError):
    """The application, and not the model, made a mistake."""


class Confirmer(Protocol):
    """Puts the question of a tool with `confirm`."""

    is_counted: bool
    """The call brings an answer, and rate limits counted it when it asked."""

    async def obtain(
        self, question: Template, arguments: Mapping[str, Any], preview: Previewer | None = None
    ) -> None:
        """Returns only if the call may run."""

    def has_accepted(self, effect: str) -> bool:
        """Whether it is that of the preview which the person saw."""


async def identify(snapshot: Snapshot, headers: Mapping[str, str], route: str = "") -> Caller:
    """`headers` have lower-case names. Raises AccessDenied."""
    try:
        return await snapshot.guard.identify(headers, route)
    except AccessDenied as refusal:
        audit.record_refusal(snapshot.catalog, ANONYMOUS, None, refusal.rule)
        raise


class Invocation(Struct):
    """What a route hands to the pipeline. The steps run inside `with invocation.audited(target)`."""

    snapshot: Snapshot
    caller: Caller
    group: Group
    client: Client = SilentClient()
    url_arguments: Mapping[str, str] = {}
    confirmer: Confirmer | None = None
    """None where nobody can be asked."""
    write: Write = field(default_factory=Write)
    record: audit.Record = field(default_factory=_allowed)
    """The steps fill it in as they go."""
    is_repeatable: bool = False
    """The tool has `once`."""
    _target: Target = _NO_TARGET
    _began: float = 0.0
    _ignored: Sequence[str] = ()
    _details: AuditDetails | None = None

    def not_found(self, kind: Literal["tool", "prompt", "resource"], name: str, message: str) -> NotFound:
        """Audit a request for what is not there, and return the error, with the name in place of `{}`."""
        name = name[:_LONGEST_QUOTE]
        audit.record_refusal(self.snapshot.catalog, self.caller, Target(kind=kind, name=name), "notFound")
        return NotFound(message.format(name))

    def audited(self, target: Target) -> Self:
        """Leaving the `with` block writes the audit record, whatever happened."""
        self._target = target
        self._began = perf_counter()
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _kind: type[BaseException] | None, error: BaseException | None, _trace: TracebackType | None
    ) -> None:
        record, catalog = self.record, self.snapshot.catalog
        if error is not None:
            self._note_failure(error)
        config = catalog.settings.audit
        if not config.enabled:
            return
        if details := self._details:
            if info := details.statement_info or (details.tables and StatementInfo.of(*details.tables)):
                record.reads, record.writes = info.reads, info.writes
                record.tables_incomplete = info.partial or None
            record.claims = details.claims
            if config.statements:
                record.statement = details.statement
        if self._ignored:
            record.ignored = shortened(self._ignored)
        record.duration_ms = round((perf_counter() - self._began) * 1e6) / 1000
        keep = self.write.stored is not None or (config.required and record.decision != "refused")
        audit.write(record, catalog, self.caller, self._target, keep)

    def _note_failure(self, error: BaseException) -> None:
        record = self.record
        if isinstance(error, AccessDenied | Blocked):
            record.decision = "refused" if isinstance(error, AccessDenied) else "blocked"
            record.outcome, record.rule = "error", error.rule
        elif isinstance(error, asyncio.CancelledError):
            record.outcome = "cancelled"
        else:
            record.outcome = error.outcome if isinstance(error, ToolboxError) else "error"
        if stored := self.write.stored:
            record.write = stored
            outcomes.add_notice(error, stored, is_repeatable=self.is_repeatable)
        if record.source and isinstance(error, ToolError) and error.suggests_drift:
            self.snapshot.sources[record.source].suspect(self._target.name)

    def is_open(self) -> bool:
        """Whether `admit` and `authorize` have nothing to do, and so may be left out."""
        snapshot = self.snapshot
        return not snapshot.reads_arguments and snapshot.guard.is_open(self._target)

    async def admit(self) -> None:
        """Comes before any look at the arguments, so that their errors tell a refused caller nothing."""
        self.snapshot.guard.admit(self.caller, self._target)
        await self.throttle()

    async def throttle(self) -> None:
        if not (self.confirmer and self.confirmer.is_counted):
            await self.snapshot.guard.throttle(self.caller, self._target)

    def ignore_unknown(
        self, unknown: Sequence[str], arguments: Mapping[str, Any], offered: Sequence[str]
    ) -> None:
        """Note the `unknown` arguments for the audit record. Raises ArgumentError for one that is refused."""
        refuse = self.snapshot.catalog.settings.unknown_arguments == "refuse"
        check_unknown(unknown, arguments, offered, refuse=refuse)
        self._ignored = (*self._ignored, *unknown)

    async def authorize(self, bound: dict[str, Any], trusted: Collection[str] = ()) -> dict[str, Any]:
        """Screen the arguments, and put them to the policies. Returns those to run with."""
        bound = await self.screened(bound, trusted)
        self.record.rule = self.snapshot.guard.authorize(self.caller, self._target, bound)
        return bound

    async def screened(self, bound: dict[str, Any], trusted: Collection[str] = ()) -> dict[str, Any]:
        """The `trusted` ones reach neither a scanner nor the audit record."""
        snapshot, caller = self.snapshot, self.caller
        config = snapshot.catalog.settings.audit
        if config.required and (refusal := await audit.refusal_without_log(config)):
            raise refusal
        plain = {name: value for name, value in bound.items() if name not in trusted} if trusted else bound
        if snapshot.screen:
            plain = dict(await snapshot.screen.arguments(self._target, caller, plain))
            bound = bound | plain
        if config.arguments:
            self.record.arguments = audit.recorded_arguments(plain)
        return bound

    async def confirm(
        self, entry: ToolEntry, bound: Mapping[str, Any], preview: Previewer | None = None
    ) -> None:
        """Returns only if a person accepts the tool's question."""
        if self.confirmer is None or entry.confirmation is None:
            raise Unconfirmed(CANNOT_ASK)
        shown = {key: value for key, value in bound.items() if key not in entry.signature.trusted_names}
        await self.confirmer.obtain(entry.confirmation, shown, preview)

    async def run(
        self,
        work: Callable[[Any, Call], Awaitable[T]],
        source: str | None,
        arguments: Mapping[str, Any],
        limits: Limits,
        secrets: Iterable[str] = (),
    ) -> T:
        """Run within the time limit. An error's text is cleaned of secrets, and screened."""
        snapshot, target, caller = self.snapshot, self._target, self.caller
        catalog, privacy = snapshot.catalog, snapshot.privacy
        live = snapshot.sources[source] if source else None
        asked, limits = limits, outcomes.within_memory(limits)
        self.record.source = source
        self._details = self._details or AuditDetails(caller.id, catalog.settings.audit.enabled)
        if snapshot.screen:
            privacy = Privacy(snapshot.screen.masked_columns(target, caller), privacy.among_others)
        call = Call(
            target.name,
            arguments,
            caller.claims_for(target),
            limits,
            self.client,
            telemetry.trace_carrier(),
            self.write,
            self._details,
            catalog.search_model,
            privacy,
        )
        TURN.set(Turn(caller.id, target.name))
        began, failure = perf_counter(), ""
        try:
            result = await snapshot.deadlines.within(
                limits.timeout, work(live.source if live else None, call)
            )
        except TimeoutError:
            failure, stopped = ToolError.__name__, "" if self.write.stored else ", and was stopped"
            raise ToolError(f"the call timed out after {limits.timeout:g} s{stopped}") from None
        except BaseException as error:
            failure = type(error).__name__
            if isinstance(error, ToolError):
                await self._clean(error, live, secrets)
            raise
        finally:
            if target.kind == "tool":
                EXECUTION_DURATION.observe(perf_counter() - began, (target.name, failure))
        if limits is not asked:
            outcomes.explain_cut(result, asked, limits)
        if (size := outcomes.size_of(result)) > SMALL_RESULT or BUDGET.leases:
            await outcomes.fit(result, size, screened=bool(snapshot.screen), wrote=bool(self.write.stored))
        if isinstance(result, Content) and result.is_error:
            known = (*secrets, *(live.secrets if live else ()))
            result.blocks = [
                {**block, "text": redacted(block["text"], known)} if "text" in block else block
                for block in result.blocks
            ]
        return result

    async def _clean(self, error: ToolError, live: LiveSource | None, secrets: Iterable[str]) -> None:
        self.record.code = (error.code or None) if isinstance(error, QueryError) else None
        if live and isinstance(error, SourceError):
            live.check_soon()
        message = redacted(str(error), (*secrets, *(live.secrets if live else ())))
        if self.write.refusal and isinstance(error, QueryError):
            cause = self.write.refusal if isinstance(self.write.refusal, Blocked) else _NO_AUDIT_LOG
            message += f" (the statement ran read-only, because {cause})"
        if screen := self.snapshot.screen:
            message = await screen.error(self._target, self.caller, message)
        error.args = (message,)
