"""`toolbox-mcp validate`."""

import json
import os
from typing import Any

import click

from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.problems import Problem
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
