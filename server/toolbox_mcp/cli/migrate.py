"""`toolbox-mcp migrate`."""

import itertools
import shutil
from pathlib import Path
from typing import Any

import click

from toolbox_mcp.catalog.load.documents import flattened
from toolbox_mcp.catalog.load.yaml import YamlError, read_text
from toolbox_mcp.catalog.problems import file_problem
from toolbox_mcp.cli import options


@click.command()
@options.config_flags
@click.option("--dry-run", is_flag=True, help="Print the result, and change nothing.")
def migrate(dry_run: bool, **_: Any) -> None:
    """Rewrite the configuration in the flat form, keeping each original as FILE.bak."""
    failed = False
    for path in options.config_files(options.given_flags()).paths():
        try:
            _migrate(path, dry_run)
        except (YamlError, OSError) as error:
            failed = True
            line = error.line if isinstance(error, YamlError) else 0
            click.echo(f"error: {file_problem(path, str(error), line)}", err=True)
    raise SystemExit(failed)


def _migrate(path: Path, dry_run: bool) -> None:
    text = read_text(path)
    flat = flattened(text)
    if dry_run:
        click.echo(flat, nl=False)
    elif flat == text:
        click.echo(f"{path} is already flat")
    else:
        names = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
        backup = next(name for name in names if not name.exists())
        shutil.copy2(path, backup)
        path.write_text(flat, "utf-8")
        click.echo(f"{path} is rewritten; the original is {backup}")
