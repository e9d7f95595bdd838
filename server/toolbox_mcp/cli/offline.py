"""The commands that read the configuration and connect to nothing: `validate` and `migrate`."""

import itertools
import json
import os
import shutil
from pathlib import Path
from typing import Any

import click

from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.load.documents import flattened
from toolbox_mcp.catalog.load.yaml import YamlError, read_text
from toolbox_mcp.catalog.problems import Problem, file_problem
from toolbox_mcp.cli import options
from toolbox_mcp.cli.group import format_option


@click.command()
@options.config_flags
@format_option("text", "json")
def validate(output: str, **_: Any) -> None:
    """Report every problem in the configuration. Connects to nothing, and exits with 1 on any error."""
    files = options.config_files(options.given_flags())
    documents, unreadable = files.read_leniently(os.environ)
    catalog = build_catalog(documents, files.sandbox)
    problems = [*unreadable, *catalog.problems]
    if not (documents or unreadable):
        problems.append(Problem("warning", "file", "", "the configuration defines nothing"))
    tools, toolsets = list(catalog.tools), [name for name in catalog.groups if name]
    errors = sum(problem.severity == "error" for problem in problems)
    if output == "json":
        report = {"tools": tools, "toolsets": toolsets, "problems": [each.as_json() for each in problems]}
        click.echo(json.dumps(report, indent=2, ensure_ascii=False))
    else:
        for problem in problems:
            click.echo(f"{problem.severity}: {problem}")
        counts = {
            "tool": len(tools),
            "toolset": len(toolsets),
            "error": errors,
            "warning": len(problems) - errors,
        }
        click.echo(", ".join(f"{n} {noun}{'' if n == 1 else 's'}" for noun, n in counts.items()))
    raise SystemExit(1 if errors else 0)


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
