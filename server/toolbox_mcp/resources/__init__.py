"""The built-in resource types."""

from collections.abc import Mapping
from typing import Any

from toolbox_mcp.plugin import ResourceType
from toolbox_mcp.resources.file import FileResourceConfig, build_file
from toolbox_mcp.resources.schema import SchemaResourceConfig, build_schema
from toolbox_mcp.resources.text import TextResourceConfig, build_text

TYPES: Mapping[str, ResourceType[Any]] = {
    "file": ResourceType(FileResourceConfig, build_file),
    "schema": ResourceType(SchemaResourceConfig, build_schema),
    "text": ResourceType(TextResourceConfig, build_text),
}
