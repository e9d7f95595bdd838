"""What the pipeline is told about a request, and the errors that belong to the protocol."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from toolbox_mcp.access import ANONYMOUS, Caller, Refused, Target
from toolbox_mcp.calls import audit
from toolbox_mcp.catalog.entries import Group
from toolbox_mcp.plugin import Client
from toolbox_mcp.runtime import Snapshot

_LONGEST_QUOTE = 256


class NotFound(Exception):
    """The request's group has no such tool, prompt or resource."""


class InvalidParams(Exception):
    """The application, and not the model, made a mistake."""


class Request(Struct):
    snapshot: Snapshot
    caller: Caller
    group: Group
    client: Client
    url_arguments: Mapping[str, str]

    def miss(self, kind: Literal["tool", "prompt", "resource"], name: str, message: str) -> NotFound:
        """Audit a request for what is not there, and return the error, with the name in place of `{}`."""
        catalog, name = self.snapshot.catalog, name[:_LONGEST_QUOTE]
        target = Target(kind=kind, name=name)
        audit.record(
            catalog.settings.audit, self.caller, target, "refused", "notFound", revision=catalog.revision
        )
        return NotFound(message.format(name))


async def identify(snapshot: Snapshot, headers: Mapping[str, str]) -> Caller:
    """`headers` have lower-case names. Raises Refused."""
    try:
        return await snapshot.guard.identify(headers)
    except Refused as refusal:
        catalog = snapshot.catalog
        audit.record(
            catalog.settings.audit, ANONYMOUS, None, "refused", refusal.rule, revision=catalog.revision
        )
        raise
