"""Every other Toolbox source type, run by Google's own binary. See docs/reference/sources/delegated.md."""

from toolbox_mcp.plugin import Source, SourceContext, SourceType, ToolType
from toolbox_mcp.sources.delegated.config import DelegatedSourceConfig, DelegatedToolConfig
from toolbox_mcp.sources.delegated.definitions import build_tool, validate_source
from toolbox_mcp.sources.delegated.names import TOOL_TYPES


def _open(config: DelegatedSourceConfig, context: SourceContext) -> Source:
    # aiohttp is slow to import, and checking a definition does not need it.
    from toolbox_mcp.sources.delegated.source import DelegatedSource

    return DelegatedSource(config, context)


SOURCE = SourceType(
    DelegatedSourceConfig,
    _open,
    tools=dict.fromkeys(TOOL_TYPES, ToolType(DelegatedToolConfig, build_tool)),
    validate=validate_source,
    # For some types only; validate_source refuses the rest.
    enforces_read_only=True,
    holds_tools=True,
)
