"""The public interface for adding source, tool, prompt and resource types.

Only the names exported here are public. Built-in types also use private modules. See docs/guides/plugins.md.
"""

from toolbox_mcp.plugin.call import Call, Client, InputRequest, Limits
from toolbox_mcp.plugin.documents import (
    Prompt,
    PromptConfig,
    PromptType,
    Resource,
    ResourceConfig,
    ResourceType,
)
from toolbox_mcp.plugin.errors import ArgumentError, ConfigError, SourceError, ToolError
from toolbox_mcp.plugin.model import Duration, Model, Secret, Text
from toolbox_mcp.plugin.package import Plugin
from toolbox_mcp.plugin.parameters import Parameter
from toolbox_mcp.plugin.results import Content, Result, RowCollector, Rows
from toolbox_mcp.plugin.sources import Source, SourceConfig, SourceContext, SourceType
from toolbox_mcp.plugin.tools import Annotations, BuildContext, Sandbox, Tool, ToolConfig, ToolType
from toolbox_mcp.plugin.writes import Write

__all__ = [
    "Annotations",
    "ArgumentError",
    "BuildContext",
    "Call",
    "Client",
    "ConfigError",
    "Content",
    "Duration",
    "InputRequest",
    "Limits",
    "Model",
    "Parameter",
    "Plugin",
    "Prompt",
    "PromptConfig",
    "PromptType",
    "Resource",
    "ResourceConfig",
    "ResourceType",
    "Result",
    "RowCollector",
    "Rows",
    "Sandbox",
    "Secret",
    "Source",
    "SourceConfig",
    "SourceContext",
    "SourceError",
    "SourceType",
    "Text",
    "Tool",
    "ToolConfig",
    "ToolError",
    "ToolType",
    "Write",
]
