"""The ASGI application: its routes, behind the Host and Origin checks."""

from collections.abc import Awaitable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from toolbox_mcp import telemetry
from toolbox_mcp.access import METADATA_PATH
from toolbox_mcp.protocol import asgi, origins
from toolbox_mcp.protocol.api import serve_api
from toolbox_mcp.protocol.asgi import Receive, Scope, Send, json_reply, problem
from toolbox_mcp.protocol.dispatch import Dispatcher
from toolbox_mcp.protocol.jsonrpc import INVALID_REQUEST, Reply, RpcError
from toolbox_mcp.protocol.options import Options
from toolbox_mcp.protocol.sse import Sse
from toolbox_mcp.protocol.streamable import HttpLink, StreamableHttp
from toolbox_mcp.runtime import Runtime
from toolbox_mcp.telemetry import instruments

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

_CHALLENGE_PATH = "/.well-known/openai-apps-challenge"
_TEXT = {"content-type": "text/plain; charset=utf-8"}


class App:
    def __init__(self, runtime: Runtime, options: Options, extra_routes: Sequence["BaseRoute"]) -> None:
        self._runtime = runtime
        self._options = options
        self._extra_routes = extra_routes
        self._dispatcher = Dispatcher(runtime, options)
        self._streamable = StreamableHttp(self._dispatcher)
        self._sse = Sse(self._dispatcher)

    def end_streams(self) -> None:
        """Close the streams that would stay open for ever. Running calls go on."""
        self._dispatcher.notices.end()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        headers = asgi.read_headers(scope)
        path = scope["path"]
        reply: Reply | None
        try:
            # A probe names the pod's address as its host.
            if path not in ("/healthz", "/readyz"):
                send = self._check_sender(headers, send)
            if scope["method"] == "OPTIONS" and "origin" in headers:
                reply = Reply(b"", 200, origins.preflight_headers(headers))
            elif route := _mcp_route(path):
                link = HttpLink(scope, receive, send, headers)
                link.group, is_sse = route
                reply = await self._serve_mcp(link, is_sse)
            elif path == "/api" or path.startswith("/api/"):
                link = HttpLink(scope, receive, send, headers)
                reply = await serve_api(self._runtime, self._dispatcher, link)
            else:
                reply = self._page(scope["method"], path) or await self._serve_extra(scope, receive, send)
        except RpcError as error:
            reply = error.reply()
        except asgi.Disconnected:
            return
        if reply:
            await asgi.respond(send, reply)

    def _check_sender(self, headers: dict[str, str], send: Send) -> Send:
        allowed_hosts = self._options.allowed_hosts
        host, origin = headers.get("host", ""), headers.get("origin")
        if not origins.is_host_allowed(host, allowed_hosts):
            raise RpcError(INVALID_REQUEST, "this Host is not allowed; add it to --allowed-hosts", status=403)
        if origin is None:
            return send
        settings = self._runtime.snapshot.catalog.settings
        if origins.is_origin_allowed(origin, (*self._options.allowed_origins, *settings.allowed_origins)):
            return asgi.adding_headers(send, origins.cors_headers(origin))
        if origins.is_own_origin(origin, host, allowed_hosts, settings.public_url):
            return send
        reason = "this Origin is not allowed; add it to --allowed-origins or the allowedOrigins setting"
        raise RpcError(INVALID_REQUEST, reason, status=403)

    def _serve_mcp(self, link: HttpLink, is_sse: bool) -> Awaitable[Reply | None]:
        if is_sse or link.scope["method"] != "POST":
            return self._serve_other_method(link, is_sse)
        traced = "traceparent" in link.headers or telemetry.exports_traces()
        return self._post_in_span(link) if traced else self._post(link)

    async def _serve_other_method(self, link: HttpLink, is_sse: bool) -> Reply | None:
        method = link.scope["method"]
        if method == "GET":
            await (self._sse.open(link) if is_sse else self._streamable.get(link))
            return None
        if is_sse or method != "DELETE":
            return _not_allowed("GET" if is_sse else "GET, POST, DELETE")
        return await self._streamable.delete(link)

    async def _post(self, link: HttpLink) -> Reply | None:
        try:
            reply = await (self._sse.post(link) if link.sse_id else self._streamable.post(link))
        except RpcError as error:
            reply = error.reply()
        if reply and reply.status >= 400:
            instruments.HTTP_REJECTIONS.add(str(reply.status))
        return reply

    async def _post_in_span(self, link: HttpLink) -> Reply | None:
        parent, state = link.headers.get("traceparent"), link.headers.get("tracestate")
        with telemetry.Transport("sse" if link.sse_id else "http", parent, state) as span:
            reply = await self._post(link)
            span.status = reply.status if reply else 200
            return reply

    def _page(self, method: str, path: str) -> Reply | None:
        if path == "/":
            reply = Reply(b"toolbox-mcp is running. Connect an MCP client to /mcp.\n", headers=_TEXT)
        elif path == "/healthz" or (path == "/readyz" and self._runtime.ready):
            reply = json_reply({"status": "ok"})
        elif path == "/readyz":
            reply = json_reply({"status": "not ready"}, 503)
        elif path == _CHALLENGE_PATH and self._options.openai_apps_challenge is not None:
            reply = Reply(self._options.openai_apps_challenge, headers=_TEXT)
        elif path == METADATA_PATH or path.startswith(f"{METADATA_PATH}/"):
            reply = self._resource_metadata()
        else:
            return None
        return reply if method in ("GET", "HEAD") else _not_allowed("GET, HEAD")

    def _resource_metadata(self) -> Reply:
        if self._options.resource_metadata is not None:
            return Reply(self._options.resource_metadata)
        metadata = self._runtime.snapshot.guard.resource_metadata()
        return json_reply(metadata) if metadata else problem(404, "no auth service has mcpEnabled")

    async def _serve_extra(self, scope: Scope, receive: Receive, send: Send) -> Reply | None:
        for route in self._extra_routes:
            match, matched_scope = route.matches(scope)
            if match.name != "NONE":
                await route.handle({**scope, **matched_scope}, receive, send)
                return None
        return problem(404, "no such route")


def build_app(runtime: Runtime, options: Options, extra_routes: Sequence["BaseRoute"] = ()) -> App:
    return App(runtime, options, extra_routes)


@lru_cache(maxsize=64)
def _mcp_route(path: str) -> tuple[str, bool] | None:
    """The group, and whether the path is that of its SSE stream."""
    if path != "/mcp" and not path.startswith("/mcp/"):
        return None
    route = path[4:].removesuffix("/")
    group = route.removesuffix("/sse")[1:]
    return None if "/" in group else (group, route.endswith("/sse"))


def _not_allowed(methods: str) -> Reply:
    return problem(405, f"this route takes {methods}", {"allow": methods})
