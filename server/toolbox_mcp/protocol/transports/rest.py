"""Toolbox's older REST API, served under /api with --enable-api."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import msgspec

from toolbox_mcp import __version__, calls
from toolbox_mcp.access import AccessDenied, Caller
from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.catalog.parameters import MissingToken
from toolbox_mcp.plugin import Content, Parameter, ToolError
from toolbox_mcp.plugin.parameters import Item
from toolbox_mcp.plugin.values import read_fraction
from toolbox_mcp.protocol.cancellation import CancelScope
from toolbox_mcp.protocol.dispatch import Dispatcher, identify
from toolbox_mcp.protocol.jsonrpc import (
    Response,
    RpcError,
    encode,
    excess,
    internal_error,
    make_room,
    read_value,
    shorten,
)
from toolbox_mcp.protocol.params import JsonObject
from toolbox_mcp.protocol.results import array_text, truncation_notice
from toolbox_mcp.protocol.transports.asgi import json_reply, problem
from toolbox_mcp.protocol.transports.http import HttpContext
from toolbox_mcp.runtime import Runtime, Snapshot

_ARGUMENTS = msgspec.json.Decoder(JsonObject, float_hook=read_fraction)


async def serve_api(runtime: Runtime, dispatcher: Dispatcher, context: HttpContext) -> Response | None:
    if not dispatcher.options.enable_api:
        return problem(410, "/api is off; use /mcp, or start the server with --enable-api")
    try:
        if context.scope["method"] == "GET":
            await runtime.settle()
        with runtime.snapshot as snapshot:
            return await _route(snapshot, await identify(snapshot, context), dispatcher, context)
    except RpcError as error:
        return problem(400 if error.status == 200 else error.status, error.message, error.headers)
    except AccessDenied as refusal:
        return problem(refusal.status, refusal.message, refusal.headers)
    except calls.NotFound as error:
        return problem(404, str(error))


async def _route(
    snapshot: Snapshot, caller: Caller, dispatcher: Dispatcher, context: HttpContext
) -> Response | None:
    match context.scope["method"], *context.scope["path"].removesuffix("/").split("/")[2:]:
        case "POST", "tool", name, "invoke":
            if (entry := snapshot.catalog.tools.get(name)) and entry.signature.secure_names:
                return _no_such_tool(name)
            body = await context.read_json(dispatcher.options.max_request_bytes)
            await make_room(body)
            if reason := excess(body):
                return problem(400, reason)
            arguments = read_value(body, _ARGUMENTS, "arguments")
            invocation = calls.Invocation(snapshot, caller, snapshot.catalog.groups[""])
            with CancelScope(dispatcher.in_flight, context, name) as scope:
                return await _invoke(invocation, name, arguments)
            return _result({"error": scope.message})
        case "GET", "toolset":
            return _manifest(await _offered(snapshot, caller, snapshot.catalog.groups[""].tools.values()))
        case "GET", "toolset", name:
            if name not in snapshot.catalog.groups:
                return problem(404, f'toolset "{shorten(name)}" does not exist')
            return _manifest(await _offered(snapshot, caller, snapshot.catalog.groups[name].tools.values()))
        case "GET", "tool", name:
            entry = snapshot.catalog.groups[""].tools.get(name)
            offered = await _offered(snapshot, caller, [entry] if entry else [])
            return _manifest(offered) if offered else _no_such_tool(name)
    return problem(404, "no such route")


async def _offered(snapshot: Snapshot, caller: Caller, entries: Iterable[ToolEntry]) -> list[ToolEntry]:
    # This API has no channel for secure arguments.
    plain = [entry for entry in entries if not entry.signature.secure_names]
    return list(compress(plain, await snapshot.guard.visible_among(caller, [each.target for each in plain])))


def _no_such_tool(name: str) -> Response:
    return problem(404, f'invalid tool name: tool with name "{shorten(name)}" does not exist')


def _manifest(entries: Iterable[ToolEntry]) -> Response:
    tools = {
        entry.name: {
            "description": entry.description,
            "parameters": [
                _describe(each) for each in entry.signature.parameters if not each.value_from_param
            ],
            "authRequired": entry.config.auth_required,
        }
        for entry in entries
    }
    # The list may be this caller's own, and a cache cannot tell that from a <name>_token header.
    return json_reply({"serverVersion": __version__, "tools": tools}, headers={"cache-control": "private"})


def _describe(item: Item, required: bool | None = None) -> JsonObject:
    required = item.required and item.default is None if required is None else required
    described: JsonObject = {
        "name": item.name,
        "type": "object" if item.type == "map" else item.type,
        "required": required,
        "description": item.description,
        "authServices": [each.name for each in item.auth_services] if isinstance(item, Parameter) else [],
    }
    if item.default is not None:
        described["default"] = item.default
    if item.items:
        described["items"] = _describe(item.items, required)
    if item.type == "map":
        described["additionalProperties"] = {"type": item.value_type} if item.value_type else True
    return described


async def _invoke(invocation: calls.Invocation, name: str, arguments: JsonObject) -> Response:
    try:
        result = await calls.call_tool(invocation, name, arguments, {})
    except MissingToken as error:
        return problem(401, str(error))
    except (ToolError, calls.InvalidParams) as error:
        return _result({"error": str(error)})
    except (AccessDenied, calls.NotFound):
        raise
    except Exception as crash:
        return _result({"error": internal_error(crash, has_secrets=False).message})
    if isinstance(result, Content):
        values = [block.get("text", block) for block in result.blocks]
        return _result({"error": values[0] if len(values) == 1 else values} if result.is_error else values)
    if result.single and result.items and not result.truncated:
        return json_reply({"result": result.items[0].decode()})
    beside: JsonObject = {"rowsAffected": 0} if result.changed_nothing else {}
    if result.replayed:
        beside["replayed"] = True
    if result.warnings:
        beside["warnings"] = result.warnings
    if result.truncated:
        beside["truncated"] = truncation_notice(result)
    after = b"," + encode(beside)[1:] if beside else b"}"
    return Response(b"".join(await array_text(result.items, b'{"result":', after)))


def _result(value: Any) -> Response:
    return json_reply({"result": encode(value).decode()})
