"""What a plugin's entry point names, and finding those that are installed."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from toolbox_mcp.plugin.documents import PromptType, ResourceType
from toolbox_mcp.plugin.sources import SourceType
from toolbox_mcp.plugin.tools import ToolType

ENTRY_POINT_GROUP = "toolbox_mcp.plugins"


class Plugin(msgspec.Struct, frozen=True):
    """Types by name, published under the entry point group `toolbox_mcp.plugins`."""

    sources: Mapping[str, SourceType[Any]] = msgspec.field(default_factory=dict)
    tools: Mapping[str, ToolType[Any]] = msgspec.field(default_factory=dict)
    prompts: Mapping[str, PromptType[Any]] = msgspec.field(default_factory=dict)
    resources: Mapping[str, ResourceType[Any]] = msgspec.field(default_factory=dict)


class InstalledPlugins(NamedTuple):
    loaded: list[Plugin]
    faults: list[str]
    """What is wrong with each one that does not load."""


@functools.cache
def installed_plugins() -> InstalledPlugins:
    from importlib.metadata import entry_points

    found = InstalledPlugins([], [])
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            found.loaded.append(entry_point.load())
        except Exception as error:
            found.faults.append(f"the plugin {entry_point.name} cannot be loaded: {error}")
    return found
