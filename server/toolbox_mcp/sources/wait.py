"""The `wait` tool, which lets an agent pause between polls. It needs no source."""

import asyncio

import msgspec
from pydantic import Field

from toolbox_mcp.plugin import (
    ArgumentError,
    BuildContext,
    Call,
    Duration,
    Parameter,
    Rows,
    Tool,
    ToolConfig,
    ToolType,
)
from toolbox_mcp.plugin.model import parse_duration


class WaitConfig(ToolConfig):
    """A pause."""

    timeout: Duration | None = Field(None, description="Above 30s, it raises the default limits.timeout.")


def _build(config: WaitConfig, context: BuildContext) -> Tool:
    duration = Parameter(name="duration", type="string", description="How long to wait, such as 10s or 2m.")
    return Tool(_wait, [duration], read_only=True, description="Wait for a while.")


async def _wait(source: None, call: Call) -> Rows:
    duration = call.arguments["duration"]
    try:
        seconds = 0.0 if duration == "0" else parse_duration(duration)
    except ValueError as error:
        raise ArgumentError(f'parameter "duration" {error}') from None
    if seconds >= call.limits.timeout:
        raise ArgumentError(f'parameter "duration" must be under the time limit of {call.limits.timeout:g}s')
    await asyncio.sleep(seconds)
    return Rows([msgspec.json.encode(f"Wait for {duration} completed successfully.")], single=True)


TOOL = ToolType(WaitConfig, _build)
