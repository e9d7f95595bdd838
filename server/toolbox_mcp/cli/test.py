"""`toolbox-mcp test`, and what `toolbox-operator test` shares with it."""

import contextlib
import gc
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click
import uvloop

from toolbox_mcp import telemetry
from toolbox_mcp.access.config import AuditConfig
from toolbox_mcp.catalog.model import CatalogInput
from toolbox_mcp.catalog.problems import UnreadableCatalog
from toolbox_mcp.cli import options
from toolbox_mcp.cli.group import flags, format_option
from toolbox_mcp.runtime import Runtime, RuntimeOptions
from toolbox_mcp.tool_tests import TestResult, check_catalog
from toolbox_mcp.tool_tests.reports import REPORTS
from toolbox_mcp.tool_tests.runner import invalid

# Tests are no traffic: they must not be throttled, nor show in an audit log or a dashboard.
_SETTINGS = {"rate_limits": (), "shared_state": None, "audit": AuditConfig(enabled=False), "telemetry": None}

_WRITES = "Also run tests whose writes cannot be rolled back, and keep those writes."

report_options = flags(click.option("--allow-writes", is_flag=True, help=_WRITES), format_option(*REPORTS))


@click.command()
@options.config_flags
@report_options
def test(output: str, allow_writes: bool, **_: Any) -> None:
    """Check every tool against its source, and run its tests. Exits with 1 on any failure."""
    given = options.given_flags()
    files = options.config_files(given)

    def read() -> CatalogInput:
        return CatalogInput(files.read(os.environ), files.sandbox)

    run_and_report(read, output, allow_writes, options.runtime_options(given, checks_sources=True))


def run_and_report(
    read: Callable[[], CatalogInput], output: str, allow_writes: bool, runtime: RuntimeOptions | None = None
) -> None:
    gc.enable()
    logging.getLogger("toolbox_mcp").setLevel(logging.CRITICAL)  # The report says the same.
    runtime = runtime or RuntimeOptions()
    runtime = replace(runtime, settings={**runtime.settings, **_SETTINGS})
    try:
        results = uvloop.run(_check(read(), runtime, allow_writes))
    except UnreadableCatalog as error:
        results = list(map(invalid, error.problems))
    finally:
        telemetry.shutdown()
    if not results:
        raise click.ClickException("there is no tool to test")
    click.echo(REPORTS[output](results))
    # The run stays green, and CI often sends the report to a file that nobody then opens.
    if skipped := dict.fromkeys(result.object for result in results if result.outcome == "skipped"):
        warning = f"warning: tests of {', '.join(skipped)} were not run, since they cannot be rolled back"
        click.echo(f"{warning}; --allow-writes runs them", err=True)
    raise SystemExit(int(any(result.outcome == "failed" for result in results)))


async def _check(catalog: CatalogInput, settings: RuntimeOptions, allow_writes: bool) -> list[TestResult]:
    async with contextlib.aclosing(Runtime(settings)) as runtime:
        await runtime.load(catalog)
        await runtime.settle()
        with runtime.snapshot as snapshot:
            return await check_catalog(snapshot, allow_writes=allow_writes)
