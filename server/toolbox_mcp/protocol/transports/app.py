"""The ASGI application: its routes, behind the Host and Origin checks."""

import ipaddress
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from toolbox_mcp import telemetry
from toolbox_mcp.access import METADATA_PATH
from toolbox_mcp.access.resource import path_prefix
from toolbox_mcp.protocol.context import ProtocolOptions
from toolbox_mcp.protocol.dispatch import Dispatcher
from toolbox_mcp.protocol.jsonrpc import INVALID_REQUEST, Response, RpcError
from toolbox_mcp.protocol.replicas import ANSWER_PATH, TICKET_PATH
from toolbox_mcp.protocol.transports import asgi
from toolbox_mcp.protocol.transports.asgi import Receive, Scope, Send, json_reply, problem
from toolbox_mcp.protocol.transports.http import ACCEPTED, HttpContext, McpRoute, StreamableHttp
from toolbox_mcp.protocol.transports.rest import serve_api
from toolbox_mcp.protocol.transports.sse import Sse
from toolbox_mcp.runtime import Runtime
from toolbox_mcp.telemetry import instruments

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

_CHALLENGE_PATH = "/.well-known/openai-apps-challenge"
_TEXT = {"content-type": "text/plain; charset=utf-8"}

_UNDER_PREFIX = re.compile(rf"(/mcp|/api|/ui|{re.escape(METADATA_PATH)})(/|$)")
_FOR_ANY_HOST = frozenset(("/healthz", "/readyz", ANSWER_PATH, TICKET_PATH))
"""A probe or a replica names the pod's address as its host."""
_EXPOSED = "Mcp-Session-Id, WWW-Authenticate, Retry-After"


class App:
    def __init__(
        self, runtime: Runtime, options: ProtocolOptions, extra_routes: Sequence["BaseRoute"] = ()
    ) -> None:
        self._runtime = runtime
        self._options = options
        self._extra_routes = extra_routes
        self._checks_host = "*" not in options.allowed_hosts
        self._dispatcher = Dispatcher(runtime, options)
        self._streamable = StreamableHttp(self._dispatcher)
        self._sse = Sse(self._dispatcher, self._public_url)

    def end_streams(self) -> None:
        """Close the streams that would stay open for ever, since the port is closing. Running calls go on."""
        self._dispatcher.notifier.end()
        self._dispatcher.server_requests.abandon("the server began to shut down")

    def stop_calls(self) -> None:
        """End the running calls, each with an answer that says what became of its write."""
        self._dispatcher.in_flight.shut_down()

    def _public_url(self) -> str | None:
        return self._runtime.snapshot.catalog.settings.public_url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = asgi.read_headers(scope)
        route = _mcp_route(scope["path"]) or self._route_under_prefix(scope)
        message: HttpContext | None = None
        try:
            if ("origin" in headers or self._checks_host) and scope["path"] not in _FOR_ANY_HOST:
                send = self._check_sender(headers, send)
            if route and scope["method"] == "POST" and not route.is_sse:
                message = HttpContext(scope, receive, send, headers, route)
                post = self._sse.post if message.sse_id else self._streamable.post
                traced = "traceparent" in headers or telemetry.exports_traces()
                reply = await (_post_in_span(post, message) if traced else post(message))
            else:
                reply = await self._serve_other(scope, receive, send, headers, route)
        except RpcError as error:
            reply = error.reply()
        except asgi.Disconnected:
            return
        if reply:
            if reply.status >= 400 and message:
                instruments.HTTP_REJECTIONS.add(str(reply.status))
            await asgi.respond(send, reply)

    def _route_under_prefix(self, scope: Scope) -> McpRoute | None:
        """Takes a proxy's prefix off the path: not every proxy does, and a client may come past the proxy."""
        if public_url := self._public_url():
            rest = scope["path"].removeprefix(unquote(path_prefix(public_url)))
            if _UNDER_PREFIX.match(rest):
                scope["path"] = rest
                return _mcp_route(rest)
        return None

    def _check_sender(self, headers: dict[str, str], send: Send) -> Send:
        allowed_hosts = self._options.allowed_hosts
        host, origin = headers.get("host", ""), headers.get("origin")
        if not is_host_allowed(host, allowed_hosts):
            raise RpcError(INVALID_REQUEST, "this Host is not allowed; add it to --allowed-hosts", status=403)
        if origin is None:
            return send
        settings = self._runtime.snapshot.catalog.settings
        if is_origin_allowed(origin, (*self._options.allowed_origins, *settings.allowed_origins)):
            return asgi.adding_headers(send, cors_headers(origin))
        if is_own_origin(origin, host, allowed_hosts, settings.public_url):
            return send
        reason = "this Origin is not allowed; add it to --allowed-origins or the allowedOrigins setting"
        raise RpcError(INVALID_REQUEST, reason, status=403)

    async def _serve_other(
        self, scope: Scope, receive: Receive, send: Send, headers: dict[str, str], route: McpRoute | None
    ) -> Response | None:
        """Any request but the POST of an MCP message."""
        method, path = scope["method"], scope["path"]
        if method == "OPTIONS" and "origin" in headers:
            return Response(b"", 200, preflight_headers(headers))
        if route:
            context = HttpContext(scope, receive, send, headers, route)
            if method == "GET":
                await (self._sse.open(context) if route.is_sse else self._streamable.get(context))
                return None
            if route.is_sse or method != "DELETE":
                return _not_allowed("GET" if route.is_sse else "GET, POST, DELETE")
            return await self._streamable.delete(context)
        if path == "/api" or path.startswith("/api/"):
            return await serve_api(
                self._runtime, self._dispatcher, HttpContext(scope, receive, send, headers)
            )
        if path == ANSWER_PATH and method == "POST":
            sealed = await asgi.read_body(receive, headers, 2 * self._options.max_request_bytes)
            is_taken = self._dispatcher.receive_forwarded(sealed)
            return ACCEPTED if is_taken else problem(400, "no request awaits this")
        if path == TICKET_PATH and method == "POST":
            receipt = await self._dispatcher.give_up_ticket(await asgi.read_body(receive, headers, 4096))
            return Response(receipt, 202) if receipt else problem(400, "no such confirmation is open")
        return await self._page(method, path) or await self._serve_extra(scope, receive, send)

    async def _page(self, method: str, path: str) -> Response | None:
        if path == "/":
            reply = Response(b"toolbox-mcp is running. Connect an MCP client to /mcp.\n", headers=_TEXT)
        elif path == "/healthz" or (path == "/readyz" and self._runtime.ready):
            reply = json_reply({"status": "ok"})
        elif path == "/readyz":
            reply = json_reply({"status": "not ready"}, 503)
        elif path == _CHALLENGE_PATH and self._options.openai_apps_challenge is not None:
            reply = Response(self._options.openai_apps_challenge, headers=_TEXT)
        elif path == METADATA_PATH or path.startswith(f"{METADATA_PATH}/"):
            reply = await self._resource_metadata(path.removeprefix(METADATA_PATH))
        else:
            return None
        return reply if method in ("GET", "HEAD") else _not_allowed("GET, HEAD")

    async def _resource_metadata(self, path: str) -> Response:
        if self._options.resource_metadata is not None:
            return Response(self._options.resource_metadata)
        # A client that builds the address itself puts the prefix here.
        paths = path.removeprefix(unquote(path_prefix(self._public_url() or ""))), path
        route = next(filter(_mcp_route, paths), "")
        metadata = await self._runtime.snapshot.guard.resource_metadata(route)
        return json_reply(metadata) if metadata else problem(404, "no auth service has mcpEnabled")

    async def _serve_extra(self, scope: Scope, receive: Receive, send: Send) -> Response | None:
        for route in self._extra_routes:
            match, matched_scope = route.matches(scope)
            if match.name != "NONE":
                await route.handle({**scope, **matched_scope}, receive, send)
                return None
        return problem(404, "no such route")


async def _post_in_span(
    post: Callable[[HttpContext], Awaitable[Response | None]], context: HttpContext
) -> Response | None:
    parent, state = context.headers.get("traceparent"), context.headers.get("tracestate")
    with telemetry.TransportSpan("sse" if context.sse_id else "http", parent, state) as span:
        try:
            reply = await post(context)
        except RpcError as error:
            reply = error.reply()
        span.status = reply.status if reply else 200
        return reply


@lru_cache(maxsize=16)
def _mcp_route(path: str) -> McpRoute | None:
    if path != "/mcp" and not path.startswith("/mcp/"):
        return None
    rest = path[4:].removesuffix("/")
    group = rest.removesuffix("/sse")[1:]
    return None if "/" in group else McpRoute(path, group, rest.endswith("/sse"))


def _not_allowed(methods: str) -> Response:
    return problem(405, f"this route takes {methods}", {"allow": methods})


# Which Host and Origin headers are served, and what browsers are told about it


def host_name(host: str) -> str:
    """A Host header without its port."""
    host = host.lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def is_host_allowed(host: str, allowed_hosts: Collection[str]) -> bool:
    return "*" in allowed_hosts or _is_listed(host, allowed_hosts)


def is_origin_allowed(origin: str, allowed_origins: Collection[str]) -> bool:
    return any(allowed == "*" or allowed.lower().rstrip("/") == origin.lower() for allowed in allowed_origins)


def is_own_origin(origin: str, host: str, allowed_hosts: Collection[str], public_url: str | None) -> bool:
    """Whether the request comes from a page of this server, such as its UI.

    That Origin equals Host is not enough: it does too after DNS rebinding. The name must also be one that an
    outsider cannot point here.
    """
    origin = origin.lower()
    if public_url and origin == "{}://{}".format(*urlsplit(public_url.lower())[:2]):
        return True
    if origin not in (f"http://{host.lower()}", f"https://{host.lower()}"):
        return False
    return host_name(host) == "localhost" or _is_address(host_name(host)) or _is_listed(host, allowed_hosts)


def cors_headers(origin: str) -> dict[str, str]:
    return {
        "access-control-allow-origin": origin,
        "access-control-expose-headers": _EXPOSED,
        "vary": "Origin",
    }


def preflight_headers(request_headers: Mapping[str, str]) -> dict[str, str]:
    # Token and parameter headers are named by the catalog, so allow whichever the page asks for.
    return {
        "access-control-allow-methods": "GET, POST, DELETE",
        "access-control-allow-headers": request_headers.get("access-control-request-headers", ""),
        "access-control-max-age": "300",
    }


def _is_listed(host: str, allowed_hosts: Collection[str]) -> bool:
    return any(host_name(host) in (allowed.lower(), host_name(allowed)) for allowed in allowed_hosts)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
