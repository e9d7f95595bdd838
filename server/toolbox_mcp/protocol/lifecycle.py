"""The methods with which a client introduces itself and says what it wants to hear."""

from toolbox_mcp.protocol.descriptions import present
from toolbox_mcp.protocol.exchange import Exchange
from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, RpcError
from toolbox_mcp.protocol.listings import cache_hints
from toolbox_mcp.protocol.notices import LISTS, MAX_SUBSCRIPTIONS, Listener
from toolbox_mcp.protocol.params import Interests, JsonObject
from toolbox_mcp.protocol.results import SERVER_INFO, Result
from toolbox_mcp.protocol.sessions import Session
from toolbox_mcp.protocol.versions import APPS_EXTENSION, TOOLBOX_EXTENSION, VERSIONS, handshake_version

_CAPABILITIES: JsonObject = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


async def initialize(exchange: Exchange) -> Result:
    version = handshake_version(exchange.params.protocol_version)
    exchange.link.begin_session(Session(version, exchange.params.capabilities or {}))
    exchange.operation.version = version.name
    introduction = _introduction(exchange, APPS_EXTENSION)
    return Result.of({"protocolVersion": version.name, "serverInfo": SERVER_INFO, **introduction})


async def discover(exchange: Exchange) -> Result:
    introduction = _introduction(exchange, TOOLBOX_EXTENSION, APPS_EXTENSION)
    hints = cache_hints(exchange, exchange.group)
    return Result.of({"supportedVersions": list(VERSIONS), **introduction, **hints})


def _introduction(exchange: Exchange, *extensions: str) -> JsonObject:
    enabled: JsonObject = {
        name: {} for name in extensions if name not in exchange.options.disabled_extensions
    }
    capabilities = _CAPABILITIES | present(extensions=enabled)
    return present(capabilities=capabilities, instructions=exchange.group.description)


async def ping(exchange: Exchange) -> Result:
    return Result()


async def set_log_level(exchange: Exchange) -> Result:
    if session := exchange.link.session:
        session.log_level = exchange.params.level
    return Result()


async def subscribe(exchange: Exchange) -> Result:
    if session := exchange.link.session:
        uris = session.subscriptions.union(_watchable(exchange, {exchange.params.uri}))
        _check_count(len(uris))
        session.subscriptions |= uris
    return Result()


async def unsubscribe(exchange: Exchange) -> Result:
    if session := exchange.link.session:
        session.subscriptions.discard(exchange.params.uri)
    return Result()


async def listen(exchange: Exchange) -> Listener:
    if not exchange.link.can_push:
        raise RpcError(INVALID_REQUEST, "subscriptions/listen needs Accept: text/event-stream", status=406)
    wanted: Interests = exchange.params.notifications
    _check_count(len(wanted.resource_subscriptions))
    flags = (wanted.tools_list_changed, wanted.prompts_list_changed, wanted.resources_list_changed)
    lists = [name for name, flag in zip(LISTS, flags, strict=True) if flag]
    uris = _watchable(exchange, set(wanted.resource_subscriptions))
    tag = {"io.modelcontextprotocol/subscriptionId": exchange.request_id}
    listener = Listener(exchange.link, exchange.caller, lists, uris, tag)
    listener.tell("notifications/subscriptions/acknowledged", notifications=Interests(*flags, uris))
    return listener


def _watchable(exchange: Exchange, uris: set[str]) -> tuple[str, ...]:
    resources = exchange.group.resources.values()
    return tuple(entry.uri for entry in resources if entry.uri in uris and exchange.may_see(entry.target))


def _check_count(subscriptions: int) -> None:
    if subscriptions > MAX_SUBSCRIPTIONS:
        raise RpcError(INVALID_PARAMS, f"a client may subscribe to at most {MAX_SUBSCRIPTIONS} resources")
