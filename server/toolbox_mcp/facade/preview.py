"""Serving a rendered catalog on this machine, with the web UI, and testing its tools."""

from collections.abc import Callable
from pathlib import Path

from toolbox_mcp import telemetry
from toolbox_mcp.catalog.model import CatalogInput
from toolbox_mcp.catalog.problems import UnreadableCatalog
from toolbox_mcp.catalog.rendered import input_of
from toolbox_mcp.cli.test import report_options, run_and_report
from toolbox_mcp.runtime import RuntimeOptions
from toolbox_mcp.serving.process import ServerOptions, serve
from toolbox_mcp.serving.reloading import Origin


def serve_locally(
    read: Callable[[], CatalogInput],
    watched: Callable[[], list[Path]],
    *,
    port: int,
    admin_port: int | None,
    reload: bool,
) -> None:
    """Serve on loopback until a signal comes. Raises UnreadableCatalog or CannotListen."""
    telemetry.logs.setup()
    settings = {"ui": True, "public_url": f"http://127.0.0.1:{port}" if port else None}
    runtime = RuntimeOptions(settings=settings, preview=True)
    serve(
        Origin(read, watched),
        ServerOptions(runtime=runtime, address="127.0.0.1", port=port, admin_port=admin_port, reload=reload),
    )
