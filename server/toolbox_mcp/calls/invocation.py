"""One use of a tool, prompt or resource: who asks, and the steps that all three share."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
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
from toolbox_mcp.plugin.call import AuditDetails, Privacy
from toolbox_mcp.plugin.errors import Outcome, ToolboxError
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
    client: Client
    url_arguments: Mapping[str, str]
    confirmer: Confirmer | None = None
    """None where nobody can be asked."""
    # The rest is noted along the way, for the audit record.
    source: str | None = None
    rows: int | None = None
    failed: bool = False
    rule: str = ""
    write: Write = field(default_factory=Write)
    is_repeatable: bool = False
    """The tool has `once`."""
    replayed: str | None = None
    proposal: str | None = None
    """Each is the id of an entry in the journal."""
    decided_by: str | None = None
    verdict: str | None = None
    _target: Target = _NO_TARGET
    _began: float = 0.0
    _arguments: Mapping[str, Any] | None = None
    _ignored: Sequence[str] = ()
    _details: AuditDetails = field(default_factory=AuditDetails)
    _code: str | None = None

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
        decision: audit.Decision = "allowed"
        outcome: Outcome
        rule = self.rule
        if error is None:
            outcome = "error" if self.failed else "ok"
        elif isinstance(error, AccessDenied | Blocked):
            decision = "refused" if isinstance(error, AccessDenied) else "blocked"
            outcome, rule = "error", error.rule
        elif isinstance(error, asyncio.CancelledError):
            outcome = "cancelled"
        else:
            outcome = error.outcome if isinstance(error, ToolboxError) else "error"
        stored = None
        if error is not None and (stored := self.write.stored):
            outcomes.add_notice(error, stored, is_repeatable=self.is_repeatable)
        if self.source and isinstance(error, ToolError) and error.suggests_drift:
            self.snapshot.sources[self.source].suspect(self._target.name)
        config, info = self.snapshot.catalog.settings.audit, self._details.statement_info
        details = {
            "source": self.source,
            "reads": info and info.reads,
            "writes": info and info.writes,
            "tables_incomplete": True if info and info.partial else None,
            "claims": self._details.claims,
            "decision": decision,
            "rule": rule,
            "outcome": outcome,
            "code": self._code or None,
            "write": stored,
            "rows": self.rows,
            "duration_ms": round((perf_counter() - self._began) * 1e6) / 1000,
            "ignored": shortened(self._ignored) if self._ignored else None,
            "arguments": self._arguments,
            "statement": self._details.statement if config.statements else None,
        }
        if self.proposal or self.replayed:
            details |= {
                "proposal": self.proposal,
                "decided_by": self.decided_by,
                "verdict": self.verdict,
                "replayed": self.replayed,
            }
        keep = self.write.stored is not None or (config.required and decision != "refused")
        audit.record(self.snapshot.catalog, self.caller, self._target, details, keep=keep)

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
        self.rule = self.snapshot.guard.authorize(self.caller, self._target, bound)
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
            self._arguments = audit.recorded_arguments(plain)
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
        snapshot, target = self.snapshot, self._target
        live = snapshot.sources[source] if source else None
        claims = self.caller.claims_for(target)
        asked, limits = limits, outcomes.within_memory(limits)
        self.source = source
        self._details.caller, self._details.audited = self.caller.id, snapshot.catalog.settings.audit.enabled
        masked = snapshot.screen.masked_columns(target, self.caller) if snapshot.screen else frozenset()
        call = Call(
            target.name,
            arguments,
            claims,
            limits,
            self.client,
            telemetry.trace_carrier(),
            self.write,
            self._details,
            snapshot.catalog.search_model,
            Privacy(masked, bool(snapshot.catalog.access.auth_services)),
        )
        TURN.set(Turn(self.caller.id, target.name))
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
        self._code = error.code if isinstance(error, QueryError) else None
        if live and isinstance(error, SourceError):
            live.check_soon()
        message = redacted(str(error), (*secrets, *(live.secrets if live else ())))
        if self.write.refusal and isinstance(error, QueryError):
            cause = self.write.refusal if isinstance(self.write.refusal, Blocked) else _NO_AUDIT_LOG
            message += f" (the statement ran read-only, because {cause})"
        if screen := self.snapshot.screen:
            message = await screen.error(self._target, self.caller, message)
        error.args = (message,)
