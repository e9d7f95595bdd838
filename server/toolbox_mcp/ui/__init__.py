"""The web UI: static files that act as an MCP client in the browser, and a health report for them."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from toolbox_mcp.runtime import Runtime
from toolbox_mcp.tool_tests import TestResult, run_tests
from toolbox_mcp.ui.health import health_response, is_author

Endpoint = Callable[[Request], Awaitable[Response]]

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "cache-control": "no-cache",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}

# With Trusted Types required and no policy for them, the browser refuses to turn any string into markup.
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; frame-src 'self'; "
    "img-src 'self' data:; media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# An App's code runs here, so the document has no origin however it is opened. It adds the App's own limits.
_FRAME_POLICY = "sandbox allow-scripts; frame-ancestors 'self'"

_encode = msgspec.json.Encoder(decimal_format="number").encode


def routes(runtime: Runtime) -> list[Route]:
    """They answer 404 while the `ui` setting is off, so that a reload can turn it on."""

    def route(path: str, endpoint: Endpoint, method: str = "GET") -> Route:
        async def if_enabled(request: Request) -> Response:
            if runtime.snapshot.catalog.settings.ui:
                return await endpoint(request)
            return JSONResponse({"error": "the web UI is off; turn it on with --ui or the ui setting"}, 404)

        return Route(path, if_enabled, methods=[method])

    return [
        route("/ui", _to_folder),
        route("/ui/health", lambda request: health_response(runtime, request)),
        route("/ui/tests", lambda request: tests_response(runtime, request), "POST"),
        route("/ui/{name:path}", file_response),
    ]


async def _to_folder(_request: Request) -> Response:
    # Relative, like every address in the UI, so that it works under a proxy's path prefix.
    return RedirectResponse("ui/")


@cache
def _files() -> dict[str, bytes]:
    folder = Path(__file__).with_name("static")
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in _MEDIA_TYPES}


async def file_response(request: Request) -> Response:
    name = request.path_params["name"] or "index.html"
    if name not in _files():
        return JSONResponse({"error": "no such route"}, 404)
    policy = _FRAME_POLICY if name == "frame.html" else _PAGE_POLICY
    headers = {**_HEADERS, "content-security-policy": policy}
    return Response(_files()[name], headers=headers, media_type=_MEDIA_TYPES[Path(name).suffix])


async def tests_response(runtime: Runtime, request: Request) -> Response:
    if not is_author(runtime, request):
        return JSONResponse({"error": "tests run only from a preview's own page, at localhost"}, 403)
    tool = request.query_params.get("tool", "")
    with runtime.snapshot as snapshot:
        if tool not in snapshot.catalog.tools:
            return JSONResponse({"error": "no such tool is served"}, 404)
        # A rate limit would fail a sound test.
        results = await run_tests(replace(snapshot, guard=snapshot.guard.without_rate_limits()), tool)
    return JSONResponse({"results": list(map(_shown, results))})


def _shown(result: TestResult) -> dict[str, Any]:
    shown = {
        "name": result.name,
        "outcome": result.outcome,
        "message": result.message,
        "file": result.file,
        "line": result.line,
    }
    if result.expected is None and result.actual is None:
        return shown
    # As text, because a browser would round a large number.
    return shown | {"expected": _encode(result.expected).decode(), "actual": _encode(result.actual).decode()}
