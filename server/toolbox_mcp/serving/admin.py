"""The admin port: probes, metrics, and each object's health for the operator. It has no authentication."""

import secrets
from collections import Counter

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from toolbox_mcp import telemetry
from toolbox_mcp.runtime import Runtime
from toolbox_mcp.runtime.status import status_of, statuses
from toolbox_mcp.telemetry import instruments


def admin_app(runtime: Runtime) -> Starlette:
    process = secrets.token_hex(4)

    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(_: Request) -> Response:
        return JSONResponse({"status": "ok" if runtime.ready else "not ready"}, 200 if runtime.ready else 503)

    async def metrics(_: Request) -> Response:
        return Response(telemetry.metrics_text(), media_type=telemetry.METRICS_CONTENT_TYPE)

    async def status(request: Request) -> Response:
        headers = {"ETag": f'"{process}-{runtime.changes}"'}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(msgspec.json.encode(status_of(runtime.snapshot)), 200, headers, "application/json")

    endpoints = (healthz, readyz, metrics, status)
    return Starlette(routes=[Route(f"/{endpoint.__name__}", endpoint) for endpoint in endpoints])


def publish_health(runtime: Runtime) -> None:
    """Have the gauges read the current snapshot whenever they are collected."""

    def objects() -> dict[tuple[str, ...], float]:
        return dict(Counter((document.kind, status.state) for document, status in statuses(runtime.snapshot)))

    def sources() -> dict[tuple[str, ...], float]:
        return {
            (key,): live.failure is None for key, live in runtime.snapshot.sources.items() if live.checked
        }

    def tools() -> dict[tuple[str, ...], float]:
        return {
            (name,): not each.fault
            for live in runtime.snapshot.sources.values()
            for name, each in live.verifications.items()
            if each.tool.verify and each.conclusive and name in runtime.snapshot.catalog.tools
        }

    def shared_state() -> dict[tuple[str, ...], float]:
        store = runtime.snapshot.guard.store
        return {(): store.outage is None} if store else {}

    instruments.SHARED_STATE_UP.watch(shared_state)
    instruments.TOOL_SERVED.watch(lambda: {(name,): 1 for name in runtime.snapshot.catalog.tools})
    instruments.TOOL_ACCEPTED.watch(tools)
    instruments.CATALOG_OBJECTS.watch(objects)
    instruments.SOURCE_UP.watch(sources)
