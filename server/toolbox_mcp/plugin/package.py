"""What a plugin's entry point names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolbox_mcp.plugin.prompts import PromptType
from toolbox_mcp.plugin.resources import ResourceType
from toolbox_mcp.plugin.sources import SourceType
from toolbox_mcp.plugin.tools import ToolType


@dataclass(frozen=True, slots=True)
class Plugin:
    """Types by name, published under the entry point group `toolbox_mcp.plugins`."""

    sources: Mapping[str, SourceType[Any]] = field(default_factory=dict)
    tools: Mapping[str, ToolType[Any]] = field(default_factory=dict)
    prompts: Mapping[str, PromptType[Any]] = field(default_factory=dict)
    resources: Mapping[str, ResourceType[Any]] = field(default_factory=dict)
