"""The methods that use something: calling a tool, getting a prompt and reading a resource."""

import base64

from toolbox_mcp import calls
from toolbox_mcp.catalog.entries import ToolEntry
from toolbox_mcp.plugin import Content, ToolError
from toolbox_mcp.protocol.descriptions import describe_app, present
from toolbox_mcp.protocol.exchange import Exchange
from toolbox_mcp.protocol.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, RpcError, shorten
from toolbox_mcp.protocol.listings import cache_hints
from toolbox_mcp.protocol.params import Addressed, Invocation
from toolbox_mcp.protocol.results import Result, block_for, content_result, failure, rows_result
from toolbox_mcp.protocol.routing_headers import check_header, check_parameter, mirrored_parameters


async def call_tool(exchange: Exchange) -> Result:
    params: Invocation = exchange.params
    version = exchange.version
    entry = exchange.group.tools.get(params.name)
    if entry:
        exchange.operation.target = entry.name
    if version.stateless:
        # A confirmation counts only as the answer to a question that was put.
        _resume(exchange, params.name, unasked_answers=not (entry and entry.confirmation))
    if entry:
        _check_tool_call(exchange, entry, params)
    try:
        result = await calls.call_tool(
            exchange.request(), params.name, params.arguments or {}, params.secure_arguments or {}
        )
    except (calls.NotFound, calls.InvalidParams) as error:
        raise RpcError(INVALID_PARAMS, str(error)) from None
    except ToolError as error:
        exchange.operation.fail("tool_error")
        return failure(str(error))
    if isinstance(result, Content):
        if result.is_error:
            exchange.operation.fail("tool_error")
        elif entry and entry.config.structured_content and not entry.tool.output_schema:
            # The published schema is that of rows, and clients hold the result to it.
            result = Content(result.blocks, {"rows": [dict(block) for block in result.blocks]})
        return content_result(result, version)
    result_format = exchange.options.result_format or exchange.snapshot.catalog.settings.result_format
    structured = bool(
        entry and version.structured_content and (entry.config.structured_content or entry.app_uri)
    )
    return await rows_result(result, result_format, structured)


def _check_tool_call(exchange: Exchange, entry: ToolEntry, params: Invocation) -> None:
    stateless = exchange.version.stateless
    if entry.signature.secure_names and not exchange.has_toolbox_extension:
        if stateless and exchange.may_see(entry.target):
            exchange.require_toolbox_extension(f'the tool "{entry.name}" has secure parameters, so it')
        raise RpcError(INVALID_PARAMS, f'invalid tool name: tool with name "{entry.name}" does not exist')
    if stateless and exchange.link.routed:
        cache, key = exchange.snapshot.cache, ("mirrored", entry.name)
        if key not in cache:
            cache[key] = tuple(mirrored_parameters(entry.signature.input_schema()))
        if cache[key] and exchange.may_see(entry.target):
            for parameter in cache[key]:
                check_parameter(exchange.link.headers, parameter, params.arguments)


async def get_prompt(exchange: Exchange) -> Result:
    params: Invocation = exchange.params
    entry = exchange.group.prompts.get(params.name)
    if entry:
        exchange.operation.target = entry.name
    _resume(exchange, params.name)
    try:
        messages = await calls.get_prompt(exchange.request(), params.name, params.arguments or {})
    except (calls.NotFound, calls.InvalidParams) as error:
        raise RpcError(INVALID_PARAMS, str(error)) from None
    except ToolError as error:
        raise RpcError(INTERNAL_ERROR, str(error)) from None
    carried = [
        {**message, "content": block_for(exchange.version, message["content"])} for message in messages
    ]
    return Result.of({**present(description=entry and entry.config.description), "messages": carried})


async def read_resource(exchange: Exchange) -> Result:
    params: Addressed = exchange.params
    _resume(exchange, params.uri)
    try:
        entry, body = await calls.read_resource(exchange.request(), params.uri)
    except calls.NotFound as error:
        raise RpcError(
            exchange.version.resource_not_found, str(error), {"uri": shorten(params.uri)}
        ) from None
    except calls.InvalidParams as error:
        raise RpcError(INVALID_PARAMS, str(error)) from None
    except ToolError as error:
        raise RpcError(INTERNAL_ERROR, str(error)) from None
    app = describe_app(entry.config) if entry.config.ui else None
    content = {
        "uri": params.uri,
        "mimeType": entry.mime_type,
        **({"text": body} if isinstance(body, str) else {"blob": base64.b64encode(body).decode()}),
        **present(_meta=present(ui=app)),
    }
    hints = cache_hints(exchange, exchange.group)
    if hints and (entry.config.source or params.input_responses):
        hints["ttlMs"] = 0
    return Result.of({**hints, "contents": [content]})


def _resume(exchange: Exchange, name: str, unasked_answers: bool = True) -> None:
    if exchange.version.stateless:
        if exchange.link.routed:
            check_header(exchange.link.headers, "mcp-name", name)
        exchange.resume(unasked_answers)
