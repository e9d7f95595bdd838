"""`toolbox-operator preview` and `test`, which run manifests on this machine."""

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from toolbox_mcp.facade.tool_tests import report_options, run_and_report
from toolbox_operator.cli.offline import manifest_options

if TYPE_CHECKING:
    from toolbox_operator.workbench.preview import Preview


def local_options(command: Callable[..., None]) -> Callable[..., None]:
    """The arguments of `preview_of`."""
    command = click.option(
        "--data-dir",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Stands for the pods' /data. [default: the folder of the first PATH]",
    )(command)
    toolbox = click.option("--toolbox", metavar="NAME", help="The Toolbox to use, if the files have several.")
    return manifest_options(toolbox(command))


def preview_of(paths: Sequence[str], namespace: str, toolbox: str | None, data_dir: Path | None) -> "Preview":
    from toolbox_operator.workbench.preview import Preview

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
    from toolbox_mcp.facade.preview import CannotListen, UnreadableCatalog, serve_locally

    source = preview_of(**where)
    reload = "-" not in source.paths
    try:
        serve_locally(source.read, source.watched, port=port, admin_port=admin_port, reload=reload)
    except (UnreadableCatalog, CannotListen) as error:
        raise click.ClickException(str(error)) from None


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
    from toolbox_operator.workbench.kubectl import WorkbenchError
    from toolbox_operator.workbench.temporary_logins import read_with_logins

    source = preview_of(**where)
    # So that a job that is cancelled still removes its logins.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as cleanup:
            read = partial(read_with_logins, source, os.environ, cleanup) if managed_logins else source.read
            run_and_report(read, output, allow_writes)
    except WorkbenchError as error:
        raise click.ClickException(str(error)) from None
