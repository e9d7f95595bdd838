"""Every method that the server answers. `METHODS`, at the end, names the handler of each."""

import base64
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from msgspec.json import Decoder
from msgspec.structs import replace

from toolbox_mcp import calls
from toolbox_mcp.catalog.discovery import CALL_TOOL, FIND_TOOLS
from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.plugin import Content, ToolError
from toolbox_mcp.plugin.model import as_text
from toolbox_mcp.plugin.values import read_fraction
from toolbox_mcp.protocol import listings, subscriptions
from toolbox_mcp.protocol.confirmation import CHANGED, Confirmation
from toolbox_mcp.protocol.context import McpRequest
from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, RpcError, encode, shorten
from toolbox_mcp.protocol.listings import cache_hints, describe_app, present
from toolbox_mcp.protocol.negotiation import check_header, check_parameter, mirrored_parameters
from toolbox_mcp.protocol.params import (
    Addressed,
    Complete,
    Initialize,
    JsonObject,
    Listen,
    Listing,
    Named,
    NamedCall,
    Params,
    SetLevel,
)
from toolbox_mcp.protocol.results import (
    SERVER_INFO,
    RpcResult,
    block_for,
    content_result,
    error_result,
    rows_result,
)
from toolbox_mcp.protocol.sessions import McpSession
from toolbox_mcp.protocol.subscriptions import Subscriber
from toolbox_mcp.protocol.versions import APPS_EXTENSION, TOOLBOX_EXTENSION, VERSIONS, handshake_version

# Tools, prompts and resources


async def call_tool(request: McpRequest) -> RpcResult:
    params: NamedCall = request.params
    version = request.version
    if request.group.searched and params.name in (FIND_TOOLS.name, CALL_TOOL.name):
        _check_name(request, params.name)
        try:
            if params.name == FIND_TOOLS.name:
                return await _find_tools(request)
            name, arguments = calls.unwrap(request.invocation(), params.arguments or {})
        except (calls.NotFound, ToolError) as error:
            # Here the model chose the name, so it is the one to be told.
            request.span.fail("tool_error")
            return error_result(str(error))
        params = replace(params, name=name, arguments=arguments)
    entry = request.group.tools.get(params.name)
    if entry:
        request.span.target = entry.name
    _resume(request, request.params.name)
    confirmation = None
    if entry:
        _check_tool_call(request, entry, params)
        if entry.confirmation is not None:
            confirmation = Confirmation(request, entry)
            await confirmation.redeem()
        elif request.state and request.state.ticket:
            request.span.fail("tool_error")
            return error_result(CHANGED)
    invocation = request.invocation(confirmation)
    try:
        result = await calls.call_tool(
            invocation,
            params.name,
            params.arguments or {},
            params.secure_arguments or {},
        )
    except ToolError as error:
        request.span.fail("tool_error")
        return error_result(
            str(error), invocation.record.proposal if error.outcome == "awaiting_approval" else None
        )
    if isinstance(result, Content):
        if result.is_error:
            request.span.fail("tool_error")
        elif entry and entry.config.structured_content and not entry.tool.output_schema:
            # The published schema is that of rows, and clients hold the result to it.
            result = Content(result.blocks, {"rows": [dict(block) for block in result.blocks]})
        return content_result(result, version)
    own_format = entry.config.result_format if entry else None
    result_format = (
        own_format or request.options.result_format or request.snapshot.catalog.settings.result_format
    )
    structured = entry is not None and entry.is_structured and version.structured_content
    # In the default format only structured content says how many rows a write changed.
    structured = structured or (result.affected is not None and request.is_web_ui)
    return await rows_result(result, result_format, structured)


async def _find_tools(request: McpRequest) -> RpcResult:
    request.span.target = FIND_TOOLS.name
    found = await calls.find_tools(
        request.invocation(), request.params.arguments or {}, with_secure=request.has_toolbox_extension
    )
    audience = listings.Audience(request.version, request.shows_apps)
    described = [listings.describe_tool(each, audience, request.context.url_arguments) for each in found]
    return content_result(Content([{"type": "text", "text": encode(described).decode()}]), request.version)


def _check_tool_call(request: McpRequest, entry: ToolEntry, params: NamedCall) -> None:
    stateless = request.version.stateless
    if entry.signature.secure_names and not request.has_toolbox_extension:
        if stateless and request.may_see(entry.target):
            request.require_toolbox_extension(f'the tool "{entry.name}" has secure parameters, so it')
        raise RpcError(INVALID_PARAMS, f'invalid tool name: tool with name "{entry.name}" does not exist')
    if stateless and request.context.routed:
        cache, key = request.snapshot.cache, ("mirrored", entry.name)
        if key not in cache:
            cache[key] = tuple(mirrored_parameters(entry.signature.input_schema()))
        if cache[key] and request.may_see(entry.target):
            for parameter in cache[key]:
                check_parameter(request.context.headers, parameter, params.arguments)


async def get_prompt(request: McpRequest) -> RpcResult:
    params: NamedCall = request.params
    entry = request.group.prompts.get(params.name)
    if entry:
        request.span.target = entry.name
    _resume(request, params.name)
    messages = await calls.get_prompt(request.invocation(), params.name, params.arguments or {})
    carried = [{**message, "content": block_for(request.version, message["content"])} for message in messages]
    return RpcResult.of({**present(description=entry and entry.config.description), "messages": carried})


async def read_resource(request: McpRequest) -> RpcResult:
    params: Addressed = request.params
    _resume(request, params.uri)
    try:
        entry, body = await calls.read_resource(request.invocation(), params.uri)
    except calls.NotFound as error:
        raise RpcError(request.version.resource_not_found, str(error), {"uri": shorten(params.uri)}) from None
    app = describe_app(entry.config) if entry.config.ui else None
    content = {
        "uri": params.uri,
        "mimeType": entry.mime_type,
        **({"text": body} if isinstance(body, str) else {"blob": base64.b64encode(body).decode()}),
        **present(_meta=present(ui=app)),
    }
    hints = cache_hints(request, request.group)
    if hints and (entry.config.source or params.input_responses):
        hints["ttlMs"] = 0
    return RpcResult.of({**hints, "contents": [content]})


def _resume(request: McpRequest, name: str) -> None:
    if request.version.stateless:
        _check_name(request, name)
        request.resume()


def _check_name(request: McpRequest, name: str) -> None:
    if request.version.stateless and request.context.routed:
        check_header(request.context.headers, "mcp-name", name)


# Completion


_MAX_COMPLETIONS = 100


async def complete(request: McpRequest) -> RpcResult:
    """A prompt's argument is completed from its allowed values."""
    params: Complete = request.params
    typed = params.argument.value.casefold()
    choices = _choices(request, params) if params.ref.type == "ref/prompt" else []
    values = [choice for choice in choices if choice.casefold().startswith(typed)]
    completion = {
        "values": values[:_MAX_COMPLETIONS],
        "total": len(values),
        "hasMore": len(values) > _MAX_COMPLETIONS,
    }
    return RpcResult.of({"completion": completion})


def _choices(request: McpRequest, params: Complete) -> list[str]:
    entry = request.group.prompts.get(params.ref.name)
    if entry is None or not request.may_see(entry.target):
        raise RpcError(INVALID_PARAMS, f'prompt with name "{shorten(params.ref.name)}" does not exist')
    schema = entry.signature.input_schema()["properties"].get(params.argument.name, {})
    values = [True, False] if schema.get("type") == "boolean" else []
    if schema:
        values = entry.signature.choices.get(params.argument.name, values)
    return [as_text(value) for value in values]


# Lifecycle


_CAPABILITIES: JsonObject = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


async def initialize(request: McpRequest) -> RpcResult:
    version = handshake_version(request.params.protocol_version)
    request.context.begin_session(McpSession(version, request.params.capabilities or {}))
    request.span.version = version.name
    introduction = _introduction(request, APPS_EXTENSION)
    return RpcResult.of({"protocolVersion": version.name, "serverInfo": SERVER_INFO, **introduction})


async def discover(request: McpRequest) -> RpcResult:
    introduction = _introduction(request, TOOLBOX_EXTENSION, APPS_EXTENSION)
    hints = cache_hints(request, request.group)
    return RpcResult.of({"supportedVersions": list(VERSIONS), **introduction, **hints})


def _introduction(request: McpRequest, *extensions: str) -> JsonObject:
    enabled: JsonObject = {name: {} for name in extensions if name not in request.options.disabled_extensions}
    capabilities = _CAPABILITIES | present(extensions=enabled)
    return present(capabilities=capabilities, instructions=request.group.description)


async def ping(request: McpRequest) -> RpcResult:
    return RpcResult()


async def set_log_level(request: McpRequest) -> RpcResult:
    if session := request.context.session:
        session.log_level = request.params.level
    return RpcResult()


# The table


class Method(NamedTuple):
    params: Decoder[Any]
    answer: Callable[[McpRequest], Awaitable[RpcResult | Subscriber]]
    stateless: bool | None = None
    """Set for a method that only one era has."""
    lists_tools: bool = False
    """Wait for the tools whose parameters are still being fetched."""


PLAIN_PARAMS = Decoder(Params)
_LISTING = Decoder(Listing)
_INVOCATION = Decoder(NamedCall, float_hook=read_fraction)
_ADDRESSED = Decoder(Addressed)

METHODS = {
    "initialize": Method(Decoder(Initialize), initialize, stateless=False),
    "ping": Method(PLAIN_PARAMS, ping, stateless=False),
    "logging/setLevel": Method(Decoder(SetLevel), set_log_level, stateless=False),
    "resources/subscribe": Method(_ADDRESSED, subscriptions.subscribe, stateless=False),
    "resources/unsubscribe": Method(_ADDRESSED, subscriptions.unsubscribe, stateless=False),
    "server/discover": Method(PLAIN_PARAMS, discover, stateless=True),
    "subscriptions/listen": Method(Decoder(Listen), subscriptions.listen, stateless=True),
    "groups/list": Method(_LISTING, listings.list_groups, stateless=True),
    "groups/get": Method(Decoder(Named), listings.get_group, stateless=True, lists_tools=True),
    "tools/list": Method(_LISTING, partial(listings.list_section, "tools"), lists_tools=True),
    "prompts/list": Method(_LISTING, partial(listings.list_section, "prompts")),
    "resources/list": Method(_LISTING, partial(listings.list_section, "resources")),
    "resources/templates/list": Method(_LISTING, partial(listings.list_section, "resourceTemplates")),
    "tools/call": Method(_INVOCATION, call_tool),
    "prompts/get": Method(_INVOCATION, get_prompt),
    "resources/read": Method(_ADDRESSED, read_resource),
    "completion/complete": Method(Decoder(Complete), complete),
}
