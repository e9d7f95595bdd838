"""Every method that the server answers."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from msgspec.json import Decoder

from toolbox_mcp.protocol import completion, lifecycle, listings, params, uses
from toolbox_mcp.protocol.exchange import Exchange
from toolbox_mcp.protocol.notices import Listener
from toolbox_mcp.protocol.results import Result


class Method(NamedTuple):
    params: Decoder[Any]
    answer: Callable[[Exchange], Awaitable[Result | Listener]]
    stateless: bool | None = None
    """Set for a method that only one era has."""
    lists_tools: bool = False
    """Wait for the tools whose parameters are still being fetched."""


PLAIN_PARAMS = Decoder(params.Params)
_LISTING = Decoder(params.Listing)
_INVOCATION = Decoder(params.Invocation)
_ADDRESSED = Decoder(params.Addressed)

METHODS = {
    "initialize": Method(Decoder(params.Initialize), lifecycle.initialize, stateless=False),
    "ping": Method(PLAIN_PARAMS, lifecycle.ping, stateless=False),
    "logging/setLevel": Method(Decoder(params.SetLevel), lifecycle.set_log_level, stateless=False),
    "resources/subscribe": Method(_ADDRESSED, lifecycle.subscribe, stateless=False),
    "resources/unsubscribe": Method(_ADDRESSED, lifecycle.unsubscribe, stateless=False),
    "server/discover": Method(PLAIN_PARAMS, lifecycle.discover, stateless=True),
    "subscriptions/listen": Method(Decoder(params.Listen), lifecycle.listen, stateless=True),
    "groups/list": Method(_LISTING, listings.list_groups, stateless=True),
    "groups/get": Method(Decoder(params.Named), listings.get_group, stateless=True, lists_tools=True),
    "tools/list": Method(_LISTING, listings.lister("tools"), lists_tools=True),
    "prompts/list": Method(_LISTING, listings.lister("prompts")),
    "resources/list": Method(_LISTING, listings.lister("resources")),
    "resources/templates/list": Method(_LISTING, listings.lister("resourceTemplates")),
    "tools/call": Method(_INVOCATION, uses.call_tool),
    "prompts/get": Method(_INVOCATION, uses.get_prompt),
    "resources/read": Method(_ADDRESSED, uses.read_resource),
    "completion/complete": Method(Decoder(params.Complete), completion.complete),
}
