"""A write that is shown before it is committed, applied only once, or approved by a second person."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from decimal import MAX_PREC, Context, Decimal
from typing import Any, TypeVar

import msgspec

from toolbox_mcp.access.confirmations import Preview
from toolbox_mcp.calls.audit import recorded_arguments, refusal_without_log
from toolbox_mcp.calls.invocation import Invocation
from toolbox_mcp.calls.proposals import Approver, effect_text, names_of, require_identity, source_of
from toolbox_mcp.catalog.model import ToolEntry, WriteGuards
from toolbox_mcp.plugin import Call, Rows, ToolError
from toolbox_mcp.plugin.call import find_claim
from toolbox_mcp.plugin.values import rounded
from toolbox_mcp.screening import Screen
from toolbox_mcp.secrets import redacted_json, spellings_of
from toolbox_mcp.sources.sql.config import ApprovalConfig, WriteToolConfig
from toolbox_mcp.sources.sql.database import Database
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.journal import MOST_STORED_BYTES, Details, Entry, Journal, StoredRows, Taken
from toolbox_mcp.sources.sql.privacy import masked_in
from toolbox_mcp.sources.sql.steps import Attempt

T = TypeVar("T")

_MOST_ROUNDS = 4
_encode = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class AwaitsApproval(ToolError):
    outcome = "awaiting_approval"

    def __init__(self, proposal: str) -> None:
        super().__init__(
            f"this call needs a second person's approval, and has changed nothing. It waits as proposal "
            f"{proposal}. Once that is approved, call again with the same arguments."
        )


class EffectChanged(QueryError):
    def __init__(self, since: str, advice: str) -> None:
        message = f"the rows have changed since {since}, so nothing was stored; {advice}"
        super().__init__(message, "EffectChanged")


class _ApprovalOutdated(EffectChanged):
    def __init__(self) -> None:
        super().__init__("the call was proposed", "its approval is void, so call again to propose it anew")


async def run_guarded(
    invocation: Invocation,
    entry: ToolEntry,
    guards: WriteGuards,
    bound: Mapping[str, Any],
    secrets: Sequence[str],
) -> Rows:
    invocation.snapshot.sources[entry.source or ""].prune_if_due()
    if isinstance(entry.config, WriteToolConfig):
        return await _GuardedWrite(invocation, entry, entry.config, guards, bound, secrets).run()
    approver = Approver(invocation, entry)
    return await (approver.list_proposals() if entry.tool.read_only else approver.decide_proposal(bound))


def _canonical(value: Any) -> Any:
    """With one spelling for each number, so that a retry which sends 2.0 for 2 is still a repeat."""
    if isinstance(value, Mapping):
        return {key: _canonical(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_canonical, value))
    if type(value) in (int, float, Decimal):
        return Decimal(str(value or 0)).normalize(Context(prec=MAX_PREC))
    return value


class _GuardedWrite(msgspec.Struct, dict=True):
    """One call. `_secrets` are its secure values."""

    _invocation: Invocation
    _entry: ToolEntry
    _config: WriteToolConfig
    _guards: WriteGuards
    _bound: Mapping[str, Any]
    _secrets: Sequence[str]

    def __post_init__(self) -> None:
        invocation, entry, bound = self._invocation, self._entry, self._bound
        self._shown = {key: bound[key] for key in bound if key not in entry.signature.trusted_names}
        self._source = source_of(invocation, entry)
        claims = invocation.caller.claims_for(entry.target)
        self._row_claims = {name: find_claim(claims, name) for name in self._source.claim_names}
        call = [
            self._source.name,
            entry.name,
            invocation.caller.id,
            self._row_claims,
            entry.signature.escape(bound),
        ]
        self._key = hashlib.sha256(_encode(_canonical(call))).hexdigest()
        """Equal for two calls that would do the same."""
        self._is_confirmed = entry.confirmation is None

    async def run(self) -> Rows:
        invocation, config = self._invocation, self._config
        if invocation.write.trial or not (config.once or config.approval):
            await self._confirm()
            return await self._commit(None)
        require_identity(invocation, "once" if config.once else "approval")
        invocation.is_repeatable = config.once is not None
        approval = config.approval if self._needs_approval() else None
        # Most calls are no repeats, so the journal is read first only where a person would be troubled.
        earlier = await self._find() if approval or config.confirm else None
        for _ in range(_MOST_ROUNDS):
            if earlier and earlier.state == "done":
                return await self._replay(earlier)
            if earlier:
                await self._require_approved(earlier)
            try:
                await self._confirm()
                if approval and not earlier:
                    invocation.record.proposal = await self._propose(approval)
                    raise AwaitsApproval(invocation.record.proposal)
                return await self._commit(earlier)
            except Taken:
                earlier = await self._find()
            except _ApprovalOutdated:
                if earlier and await self._release(earlier):
                    raise
                earlier = await self._find()
            except QueryError:
                # It may have failed for the very reason that the first call succeeded.
                earlier = await self._find() if config.once and not invocation.write.stored else None
                if not (earlier and earlier.state == "done"):
                    raise
        raise Taken

    def _needs_approval(self) -> bool:
        """A condition that fails counts as true."""
        if (condition := self._guards.condition) is None:
            return True
        arguments = {name: rounded(value) for name, value in self._bound.items() if value is not None}
        claims = self._invocation.caller.claims_for(self._entry.target)
        return condition.evaluate({"arguments": arguments, "claims": claims}) is not False

    async def _require_approved(self, proposal: Entry) -> None:
        self._invocation.record.proposal = proposal.id
        if proposal.state == "waiting":
            raise AwaitsApproval(proposal.id)
        self._invocation.record.decided_by = proposal.decided_by
        if proposal.state != "approved":
            reason = f", with the reason {_encode(proposal.reason).decode()}" if proposal.reason else ""
            if screen := self._invocation.snapshot.screen:
                reason = await screen.error(self._entry.target, self._invocation.caller, reason)
            raise ToolError(f"proposal {proposal.id} was declined{reason}, so the call was not run")

    async def _confirm(self) -> None:
        if not self._is_confirmed:
            preview = self._preview if self._config.confirm and self._config.confirm.show else None
            await self._invocation.confirm(self._entry, self._bound, preview)
            self._is_confirmed = True

    async def _preview(self) -> Preview:
        attempt = await self._dry_run()
        effect, screen = attempt.effect, self._invocation.snapshot.screen or Screen()
        shown = []
        for rows in attempt.shown:
            rows.items = redacted_json(rows.items, spellings_of(self._secrets), is_cut=False)
            shown.append(await screen.result(self._entry.target, self._invocation.caller, rows))
        return Preview(effect_text(shown, attempt.changed), effect)

    async def _dry_run(self) -> Attempt:
        attempts = []

        async def keep(attempt: Attempt) -> bool:
            attempts.append(attempt)
            return False

        await self._run_steps(keep)
        return attempts[-1]

    def _check_confirmed(self, attempt: Attempt) -> None:
        confirmer, confirm = self._invocation.confirmer, self._config.confirm
        if confirm and confirm.show and not (confirmer and confirmer.has_accepted(attempt.effect)):
            raise EffectChanged("the person was shown them", "call again to ask anew")

    async def _propose(self, approval: ApprovalConfig) -> str:
        if len(_encode(self._shown)) > MOST_STORED_BYTES:
            raise ToolError(f"an approver can be shown at most {MOST_STORED_BYTES} bytes of arguments")
        await self._require_log()
        attempt = await self._dry_run()
        self._check_confirmed(attempt)
        caller, details = self._invocation.caller.id, self._details(attempt)
        return await self._with_journal(
            lambda journal: journal.propose(self._key, self._entry.name, caller, approval.within, details)
        )

    async def _commit(self, approved: Entry | None) -> Rows:
        once, invocation = self._config.once, self._invocation
        key, seconds = (self._key, once.within) if once else (None, 0.0)

        async def check_and_record(attempt: Attempt) -> bool:
            if approved and attempt.effect != approved.details.effect:
                raise _ApprovalOutdated
            self._check_confirmed(attempt)
            if invocation.write.trial or not self._source.journal:
                return True
            journal, transaction = Journal(attempt.database, self._source.journal), attempt.transaction
            result = StoredRows.of(attempt.result, attempt.result_sql, self._secrets)
            if approved:
                await journal.apply(transaction, approved, key, seconds, result)
            else:
                tool, caller = self._entry.name, invocation.caller.id
                await journal.record(transaction, key, tool, caller, seconds, self._details(attempt), result)
            return True

        await self._require_log()
        return await self._run_steps(check_and_record)

    def _details(self, attempt: Attempt) -> Details:
        arguments = _encode(self._shown)
        if len(arguments) > MOST_STORED_BYTES:
            arguments = _encode(recorded_arguments(self._shown))
        return Details(
            self._guards.definition,
            names_of(self._invocation.caller),
            self._row_claims,
            msgspec.Raw(arguments),
            attempt.effect,
            attempt.changed,
            *(StoredRows.of(rows, attempt.show_sql, self._secrets) for rows in attempt.shown),
        )

    async def _find(self) -> Entry | None:
        """The earlier call that still holds this one's key."""
        for _ in range(_MOST_ROUNDS):
            found = await self._with_journal(lambda journal: journal.find("call_key", self._key))
            if found is None:
                return None
            is_outdated = found.state != "done" and found.details.definition != self._guards.definition
            if not (found.has_expired or is_outdated):
                return found
            if await self._release(found):
                return None
        raise Taken

    async def _release(self, entry: Entry) -> bool:
        return await self._with_journal(lambda journal: journal.release(entry))

    async def _replay(self, first: Entry) -> Rows:
        async def masked(database: Database, call: Call) -> Rows:
            stored = first.result
            rows = stored.as_rows()
            rows.masked, rows.replayed = await masked_in(database, stored.sql, call), True
            return rows

        self._invocation.record.replayed = first.id
        return await self._run(masked)

    async def _require_log(self) -> None:
        if refusal := await refusal_without_log(self._invocation.snapshot.catalog.settings.audit):
            raise refusal

    async def _run_steps(self, before_commit: Callable[[Attempt], Awaitable[bool]]) -> Rows:
        self._invocation.write.before_commit = before_commit
        try:
            result = await self._run(self._entry.tool.run)
        finally:
            self._invocation.write.before_commit = None
        assert isinstance(result, Rows)
        return result

    async def _with_journal(self, work: Callable[[Journal], Awaitable[T]]) -> T:
        config = self._source.journal
        assert config
        return await self._run(lambda database, _: work(Journal(database, config)))

    async def _run(self, work: Callable[[Any, Call], Awaitable[T]]) -> T:
        entry = self._entry
        arguments = entry.signature.escape(self._bound)
        return await self._invocation.run(work, entry.source, arguments, entry.limits, self._secrets)
