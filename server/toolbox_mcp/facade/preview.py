"""Serving a rendered catalog on this machine, with the web UI."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from toolbox_mcp import telemetry
from toolbox_mcp.catalog.model import CatalogInput, Document
from toolbox_mcp.catalog.problems import UnreadableCatalog
from toolbox_mcp.catalog.rendered import RenderedCatalog, RenderedCredentials, input_of
from toolbox_mcp.plugin import Sandbox
from toolbox_mcp.runtime import RuntimeOptions
from toolbox_mcp.serving import CannotListen
from toolbox_mcp.serving.process import ServerOptions, serve
from toolbox_mcp.serving.reloading import Origin


def local_input(
    catalog: RenderedCatalog, credentials: RenderedCredentials, refused: Iterable[Document], sandbox: Sandbox
) -> CatalogInput:
    """What a pod would read, but in this machine's `sandbox`, and with the `refused` to report."""
    as_in_pod = input_of(catalog, credentials)
    return replace(as_in_pod, documents=[*as_in_pod.documents, *refused], sandbox=sandbox)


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
