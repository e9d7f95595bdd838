"""completion/complete: a prompt's argument is completed from its allowed values."""

from toolbox_mcp.plugin.model import as_text
from toolbox_mcp.protocol.exchange import Exchange
from toolbox_mcp.protocol.jsonrpc import INVALID_PARAMS, RpcError, shorten
from toolbox_mcp.protocol.params import Complete
from toolbox_mcp.protocol.results import Result

_MAX_VALUES = 100


async def complete(exchange: Exchange) -> Result:
    params: Complete = exchange.params
    typed = params.argument.value.casefold()
    choices = _choices(exchange, params) if params.ref.type == "ref/prompt" else []
    values = [choice for choice in choices if choice.casefold().startswith(typed)]
    completion = {"values": values[:_MAX_VALUES], "total": len(values), "hasMore": len(values) > _MAX_VALUES}
    return Result.of({"completion": completion})


def _choices(exchange: Exchange, params: Complete) -> list[str]:
    entry = exchange.group.prompts.get(params.ref.name)
    if entry is None or not exchange.may_see(entry.target):
        raise RpcError(INVALID_PARAMS, f'prompt with name "{shorten(params.ref.name)}" does not exist')
    schema = entry.signature.input_schema()["properties"].get(params.argument.name, {})
    values = schema.get("enum", [True, False] if schema.get("type") == "boolean" else [])
    return [as_text(value) for value in values]
