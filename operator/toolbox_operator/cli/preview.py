"""`toolbox-operator preview` and `test`, which run manifests on this machine."""

import os
import signal
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

from toolbox_mcp.facade.cli import flags
from toolbox_mcp.facade.preview import report_options, run_and_report, serve_locally
from toolbox_operator.cli.offline import manifest_options
from toolbox_operator.workbench.preview import Preview

# The arguments of `preview_of`.
local_options = flags(
    manifest_options,
    click.option("--toolbox", metavar="NAME", help="The Toolbox to use, if the files have several."),
    click.option(
        "--data-dir",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Stands for the pods' /data. [default: the folder of the first PATH]",
    ),
)


def preview_of(paths: Sequence[str], namespace: str, toolbox: str | None, data_dir: Path | None) -> Preview:
    first = Path(paths[0]).absolute()
    data_folder = data_dir or (first if first.is_dir() else first.parent)
    return Preview(paths, namespace, toolbox, data_folder.absolute())


@click.command()
@local_options
@click.option(
    "-p", "--port", type=click.IntRange(0, 65535), default=5000, show_default=True, help="The MCP port."
)
@click.option("--admin-port", type=click.IntRange(0, 65535), help="Serve /metrics and /status on this port.")
def preview(port: int, admin_port: int | None, **where: Any) -> None:
    """Serve manifests on this machine, with the web UI, and reload them when they change.

    A Secret comes from the files or the environment: the key `password` of `hotels-db` is HOTELS_DB_PASSWORD.
    """
    source = preview_of(**where)
    reload = "-" not in source.paths
    serve_locally(source.read, source.watched, port=port, admin_port=admin_port, reload=reload)


@click.command()
@local_options
@report_options
@click.option(
    "--managed-logins",
    is_flag=True,
    help="Make the managed logins in a test database, run as them, and remove them. "
    "For the admin Secret shop-admin, set SHOP_ADMIN_HOST, SHOP_ADMIN_USERNAME and SHOP_ADMIN_PASSWORD.",
)
def test(output: str, allow_writes: bool, managed_logins: bool, **where: Any) -> None:
    """Check every Tool against its Source, and run its tests. Exits with 1 on any failure.

    It connects from this machine, and finds Secrets as `preview` does.
    """
    from toolbox_operator.workbench.temporary_logins import read_with_logins

    source = preview_of(**where)
    # So that a job that is cancelled still removes its logins.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        read = partial(read_with_logins, source, os.environ, cleanup) if managed_logins else source.read
        run_and_report(read, output, allow_writes)
