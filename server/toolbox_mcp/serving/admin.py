"""The admin port: probes, metrics, and each object's health for the operator. It has no authentication."""

import secrets

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from toolbox_mcp import telemetry
from toolbox_mcp.runtime import Runtime
from toolbox_mcp.runtime.status import status_of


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
