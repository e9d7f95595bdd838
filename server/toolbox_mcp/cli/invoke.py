"""`toolbox-mcp invoke`."""

import contextlib
import gc
from collections.abc import Mapping
from typing import Any

import click
import msgspec
import uvloop

from toolbox_mcp import calls, telemetry
from toolbox_mcp.access import ANONYMOUS
from toolbox_mcp.catalog.problems import suggestion
from toolbox_mcp.cli import options
from toolbox_mcp.cli.group import CUT_RESULT_STATUS
from toolbox_mcp.plugin import Content, Result, SourceError, ToolError
from toolbox_mcp.plugin.values import read_fraction
from toolbox_mcp.runtime import Runtime, RuntimeOptions
from toolbox_mcp.secrets import redacted
from toolbox_mcp.serving.reloading import Origin, files_origin, read_whole
from toolbox_mcp.serving.watching import Watch


@click.command()
@options.config_flags
@click.argument("tool")
@click.argument("arguments", default="{}")
def invoke(tool: str, arguments: str, **_: Any) -> None:
    """Call TOOL once with a JSON object of ARGUMENTS, as a caller with no token, and print its result.

    Exits with 1 if the call fails, and with 3 if the rows are only part of the result.
    """
    gc.enable()
    given = options.given_flags()
    try:
        parsed = msgspec.json.Decoder(dict[str, Any], float_hook=read_fraction).decode(arguments)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise click.ClickException(f"the arguments must be a JSON object: {error}") from None
    origin = files_origin(options.config_files(given))
    try:
        result = uvloop.run(_call(origin, options.runtime_options(given, checks_sources=False), tool, parsed))
    finally:
        telemetry.shutdown()
    _show(result)


async def _call(origin: Origin, settings: RuntimeOptions, tool: str, arguments: Mapping[str, Any]) -> Result:
    async with contextlib.aclosing(Runtime(settings)) as runtime:
        await runtime.load(await read_whole(origin, Watch(origin.paths)))
        with runtime.snapshot as snapshot:
            invocation = calls.Invocation(snapshot, ANONYMOUS, snapshot.catalog.groups[""])
            try:
                return await calls.call_tool(invocation, tool, arguments, {})
            except calls.NotFound:
                hint = suggestion(tool, snapshot.catalog.tools)
                raise ToolError(f'tool "{tool}" does not exist or is invalid{hint}') from None
            except SourceError as error:
                # Whoever runs the command has the configuration, and needs to know which host failed.
                secrets = [secret for live in snapshot.sources.values() for secret in live.secrets]
                raise ToolError(redacted(error.detail, secrets)) from None


def _show(result: Result) -> None:
    if isinstance(result, Content):
        if all(block.get("type") == "text" for block in result.blocks):
            shown = "\n".join(block["text"] for block in result.blocks).encode()
        else:
            shown = msgspec.json.format(msgspec.json.encode(result.blocks, enc_hook=dict))
        click.echo(shown, err=result.is_error)
        raise SystemExit(result.is_error)
    click.echo(msgspec.json.format(b"[" + b",".join(result.items) + b"]"))
    if result.affected is not None:
        click.echo(f"Rows affected: {result.affected}", err=True)
    for warning in result.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if result.truncated:
        click.echo(f"The result was truncated by {result.truncated}.", err=True)
        raise SystemExit(CUT_RESULT_STATUS)
