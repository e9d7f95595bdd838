"""The question that a person must accept before a tool runs, on any protocol version and replica."""

import hmac
import json
import secrets
from collections.abc import Mapping, Set
from functools import partial
from typing import Any

from pydantic import SecretStr

from toolbox_mcp.access.confirmations import CANNOT_ASK, CHECK_FIRST, Previewer, Unconfirmed
from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.plugin import InputRequest
from toolbox_mcp.protocol.context import McpRequest
from toolbox_mcp.protocol.elicitation import Ticket, signing_key
from toolbox_mcp.protocol.replicas import Replicas
from toolbox_mcp.runtime import Snapshot
from toolbox_mcp.templates import Template
from toolbox_mcp.templates.formatting import JsonText
from toolbox_mcp.templates.nodes import Output

CHANGED = (
    "the tool or its source was changed after the question was asked, so the call was not run; call it again"
)

_QUESTION = "confirm"
"""The key under which it is asked and answered."""
_LOOK_LIKE_QUOTES = frozenset("\u02ba\u02dd\u02ee\u05f4\u201c\u201d\u201e\u201f\u2033\u301d\u301e\uff02")


class Confirmation:
    """Of one call. It is good once, and for the definition that the person was asked about."""

    def __init__(self, request: McpRequest, entry: ToolEntry) -> None:
        self._request = request
        self._entry = entry
        self._refusal: str | None = None
        self._accepted = ""
        self.is_counted = False
        """Rate limits counted this call when it asked."""

    async def redeem(self) -> None:
        """Use the ticket that a retried request brings. A refusal waits for `obtain`, which is audited."""
        state = self._request.state
        if state is None or state.ticket is None or _QUESTION not in state.answers:
            return
        try:
            await self._use(state.ticket)
        except Unconfirmed as refusal:
            self._refusal = str(refusal)
        else:
            self.is_counted = _QUESTION in state.asked

    async def obtain(
        self, question: Template, arguments: Mapping[str, Any], preview: Previewer | None = None
    ) -> None:
        """Returns only if the person accepted. Raises Unconfirmed, or InputRequired to put the question."""
        request = self._request
        modes = request.capabilities.get("elicitation")
        if not isinstance(modes, Mapping) or (modes and "form" not in modes):
            raise Unconfirmed(CANNOT_ASK)
        if self._refusal:
            raise Unconfirmed(self._refusal)
        if request.state and request.state.ticket is None:
            request.state = None  # An answer counts only if this question was put.
        message, effect, state = wording(question, arguments), "", request.state
        if state and state.ticket and _QUESTION in state.answers:
            effect = state.ticket.effect
        elif preview:
            shown = await preview()
            message, effect = (
                "\n".join([message, "", *map(_on_one_line, shown.lines)]),
                self._keyed(shown.effect),
            )
        form = {"message": message, "requestedSchema": {"type": "object", "properties": {}}}
        asked = {_QUESTION: InputRequest("elicitation/create", form)}
        issue = partial(_issue, request.snapshot, self._entry, request.replicas, effect)
        if request.version.stateless:
            # A confirmed tool that asks for more has used its ticket, and goes on with the next.
            request.issue_ticket = issue
            answers = await request.ask(asked)
        else:
            ticket = await issue()
            answers = await request.ask(asked)
            await self._use(ticket)
        if answers[_QUESTION].get("action") != "accept":
            raise Unconfirmed("the person did not confirm the call, so it was not run")
        self._accepted = effect

    def has_accepted(self, effect: str) -> bool:
        return self._accepted == self._keyed(effect)

    def _keyed(self, effect: str) -> str:
        """The client can read a ticket, and could guess a masked value from a plain digest."""
        key = signing_key(self._request.snapshot.catalog.settings.state_key)
        return hmac.digest(key, f"effect {effect}".encode(), "sha256").hex()

    async def _use(self, ticket: Ticket) -> None:
        request = self._request
        is_held_here = await request.snapshot.guard.confirmations.take(ticket.id)
        if not (is_held_here or await request.replicas.take_ticket(ticket.id)):
            raise Unconfirmed(
                "the confirmation was already used, or is no longer known, as when the server that asked "
                f"is gone or out of reach. {CHECK_FIRST}"
            )
        # A call that waited for its answer still holds the catalog that it began with.
        snapshot = request.snapshot if request.version.stateless else request.runtime.snapshot
        entry = snapshot.catalog.tools.get(self._entry.name)
        if entry is None or _definition(snapshot, entry) != ticket.definition:
            raise Unconfirmed(CHANGED)


async def _issue(snapshot: Snapshot, entry: ToolEntry, replicas: Replicas, effect: str) -> Ticket:
    # A store's ticket names no replica, so that none is asked for it.
    ticket_id = secrets.token_hex(16) if snapshot.guard.store else replicas.question_id()
    await snapshot.guard.confirmations.issue(ticket_id)
    return Ticket(ticket_id, _definition(snapshot, entry), effect)


def _definition(snapshot: Snapshot, entry: ToolEntry) -> str:
    """A digest that is equal on every replica. It is keyed, since it covers credentials."""
    catalog = snapshot.catalog
    source = catalog.sources[entry.source].config.model_dump() if entry.source else None
    text = json.dumps([entry.config.model_dump(), source], default=_as_json)
    return hmac.digest(signing_key(catalog.settings.state_key), text.encode(), "sha256").hex()


def _as_json(value: Any) -> Any:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return sorted(map(str, value)) if isinstance(value, Set) else str(value)


def wording(question: Template, arguments: Mapping[str, Any]) -> str:
    """Each value is shown as JSON on one line, so that none can pass for the author's words."""
    return "".join(part if isinstance(part, str) else _shown(part) for part in question.parts(arguments))


def _shown(printed: Output) -> str:
    text = printed.text
    if isinstance(printed.value, str | list | dict) and not isinstance(printed.value, JsonText):
        text = json.dumps(printed.value, ensure_ascii=False)
    return _on_one_line(text)


def _on_one_line(text: str) -> str:
    return "".join(
        each if each.isprintable() and each not in _LOOK_LIKE_QUOTES else json.dumps(each)[1:-1]
        for each in text
    )
