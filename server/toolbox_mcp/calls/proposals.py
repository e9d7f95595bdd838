"""What an approver does: `list-proposals` and `decide-proposal`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from toolbox_mcp.access import AccessDenied, Caller
from toolbox_mcp.access.confirmations import Preview
from toolbox_mcp.calls.audit import refusal_without_log
from toolbox_mcp.calls.invocation import Invocation
from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.plugin import ArgumentError, Call, Result, RowCollector, Rows, ToolError
from toolbox_mcp.plugin.call import find_claim
from toolbox_mcp.screening import Blocked, Screen
from toolbox_mcp.sources.sql.config import SqlSourceConfig
from toolbox_mcp.sources.sql.database import Database
from toolbox_mcp.sources.sql.journal import MOST_LISTED, Entry, Journal, State
from toolbox_mcp.sources.sql.privacy import masked_in

_LONGEST_REASON = 1000
_ID_LENGTH = 32


def source_of(invocation: Invocation, entry: ToolEntry) -> SqlSourceConfig:
    config = invocation.snapshot.catalog.sources[entry.source or ""].config
    assert isinstance(config, SqlSourceConfig)
    return config


def require_identity(invocation: Invocation, rule: str) -> None:
    identities = invocation.caller.identities
    if not identities:
        raise invocation.snapshot.guard.needs_token(invocation.caller, rule)
    if not identities[0].subject:
        raise AccessDenied(403, "this tool must tell callers apart, and the token has no subject", rule)


def names_of(caller: Caller) -> list[str]:
    """A person may have tokens of several services, which at best agree on an address."""
    names = [Caller([identity]).id for identity in caller.identities]
    addresses = (identity.claims.get("email") for identity in caller.identities)
    return [*names, *(each.casefold() for each in addresses if each and isinstance(each, str))]


def effect_text(shown: Sequence[Result], changed: int) -> list[str]:
    """The lines of a question. `shown` are the rows before and after, or neither."""
    lines = []
    for title, rows in zip(("Before:", "After:"), shown, strict=False):
        assert isinstance(rows, Rows)
        lines += [title, *([item.decode() for item in rows.items] or ["(no rows)"])]
    return [*lines, f"Rows changed: {changed}"]


class Approver:
    """The caller of `entry`, which is a tool of one of the two types."""

    def __init__(self, invocation: Invocation, entry: ToolEntry) -> None:
        require_identity(invocation, "approval")
        self._invocation = invocation
        self._entry = entry
        config = source_of(invocation, entry).journal
        assert config
        self._config = config
        self._tools = {
            name: tool
            for name, tool in invocation.snapshot.catalog.tools.items()
            if tool.guards
            and tool.config.source == entry.config.source
            and invocation.caller.claims_matching(tool.guards.approvers)
        }

    async def list_proposals(self) -> Rows:
        return await self._invocation.run(self._list, self._entry.source, {}, self._entry.limits)

    async def _list(self, database: Database, call: Call) -> Rows:
        waiting, is_cut = list[Entry](), False
        for name in self._tools:
            entries, has_more = await Journal(database, self._config).waiting_for(name)
            waiting += (each for each in entries if self._may_see(each) and not self._is_own(each))
            is_cut = is_cut or has_more
        collector = RowCollector(call.limits)
        for proposal in sorted(waiting, key=lambda each: each.id):
            if not collector.add(msgspec.json.encode(await self._as_row(database, call, proposal))):
                break
        rows = collector.rows
        if is_cut and not rows.truncated:
            rows.truncated = f"the limit of {MOST_LISTED} proposals for each tool"
        rows.advice = "Decide these to see the rest."
        return rows

    async def _as_row(self, database: Database, call: Call, proposal: Entry) -> dict[str, Any]:
        row: dict[str, Any] = {"id": proposal.id, "tool": proposal.tool, "caller": proposal.caller}
        try:
            arguments, *shown = await self._screened(database, call, proposal)
        except Blocked as blocked:
            row["withheld"] = f"{blocked.rule} blocks what it shows"
        else:
            row["arguments"] = msgspec.Raw(arguments.items[0])
            for name, rows in zip(("before", "after"), shown, strict=False):
                row[name] = list(map(msgspec.Raw, rows.items))
        return row | {
            "rowsChanged": proposal.details.rows_changed,
            "proposedAt": _time(proposal.created_at),
            "expiresAt": _time(proposal.expires_at),
        }

    async def decide_proposal(self, bound: Mapping[str, Any]) -> Rows:
        invocation, entry = self._invocation, self._entry
        reason: str | None = bound["reason"] or None
        if reason and (len(reason) > _LONGEST_REASON or "\0" in reason):
            raise ArgumentError(f'parameter "reason" must be text of at most {_LONGEST_REASON} characters')
        state: State = "approved" if bound["approve"] else "declined"

        async def find(database: Database, _call: Call) -> Entry:
            is_id = len(bound["id"]) == _ID_LENGTH and bound["id"].isascii() and bound["id"].isalnum()
            found = await Journal(database, self._config).find("id", bound["id"]) if is_id else None
            if not (found and self._may_see(found)):
                raise ToolError("there is no such proposal that you may decide")
            if self._is_own(found):
                raise ToolError("this proposal is your own, so someone else must decide it")
            if found.state != "waiting":
                raise ToolError(f"this proposal no longer waits: it is {found.state}")
            if found.has_expired:
                raise ToolError("this proposal no longer waits: it is lapsed")
            return found

        proposal = await invocation.run(find, entry.source, bound, entry.limits)
        invocation.record.proposal = proposal.id

        async def describe(database: Database, call: Call) -> Preview:
            arguments, *shown = await self._screened(database, call, proposal)
            lines = [
                f"Caller: {msgspec.json.encode(proposal.caller).decode()}",
                f"Tool: {proposal.tool}",
                f"Arguments: {arguments.items[0].decode()}",
                *effect_text(shown, proposal.details.rows_changed),
            ]
            return Preview(lines, proposal.id)

        async def decide(database: Database, call: Call) -> Rows:
            journal = Journal(database, self._config)
            if not await journal.decide(proposal, state, invocation.caller.id, reason, call.write):
                raise ToolError("this proposal no longer waits: it has just been decided, or has lapsed")
            return Rows([msgspec.json.encode({"id": proposal.id, "state": state})])

        await invocation.confirm(
            entry, bound, lambda: invocation.run(describe, entry.source, bound, entry.limits)
        )
        if refusal := await refusal_without_log(invocation.snapshot.catalog.settings.audit):
            raise refusal
        rows = await invocation.run(decide, entry.source, bound, entry.limits)
        invocation.record.verdict = state
        return rows

    def _may_see(self, proposal: Entry) -> bool:
        tool, caller, details = self._tools.get(proposal.tool), self._invocation.caller, proposal.details
        # A proposal is good only for the tool as it was defined then.
        if not (tool and tool.guards and tool.guards.definition == details.definition):
            return False
        own = caller.claims_for(tool.target)
        return bool(caller.claims_matching(tool.guards.for_all_rows)) or all(
            _includes(find_claim(own, name), theirs) for name, theirs in details.claims.items()
        )

    def _is_own(self, proposal: Entry) -> bool:
        return not set(names_of(self._invocation.caller)).isdisjoint(proposal.details.names)

    async def _screened(self, database: Database, call: Call, proposal: Entry) -> list[Rows]:
        """The arguments as a row, then the rows before and after, under the rules of both tools."""
        screen = self._invocation.snapshot.screen or Screen()
        caller, details = self._invocation.caller, proposal.details
        target = self._tools[proposal.tool].target
        masked = call.privacy.masked | screen.masked_columns(target, caller)
        call = replace(call, privacy=replace(call.privacy, masked=masked))
        parts = [Rows([bytes(details.arguments)])]
        for stored in filter(None, (details.before, details.after)):
            parts.append(replace(stored.as_rows(), masked=await masked_in(database, stored.sql, call)))
        screened = []
        for part in parts:
            rows = await screen.result(self._entry.target, caller, await screen.result(target, caller, part))
            assert isinstance(rows, Rows)
            screened.append(rows)
        return screened


def _includes(own: Any, theirs: Any) -> bool:
    """Whether one value of a claim reaches all the rows that another does."""
    wanted, held = (each if isinstance(each, list) else [each] for each in (theirs, own))
    return set(map(str, wanted)) <= {str(each) for each in held if each is not None}


def _time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
