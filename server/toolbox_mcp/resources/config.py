"""The fields of the built-in resource types."""

import re

from pydantic import Field

from toolbox_mcp.plugin import ResourceConfig, Text
from toolbox_mcp.plugin.model import ByteSize

_MIB = 1024 * 1024


class TextResourceConfig(ResourceConfig):
    """Text that is written in the configuration."""

    text: Text = Field(description="The content. With a uriTemplate, {{.name}} shows a variable.")


class FileResourceConfig(ResourceConfig):
    """One text file, or with a uriTemplate, the text files under some folders."""

    path: str | None = Field(None, description="The file, relative to the configuration. Not for a template.")
    allowed_paths: tuple[str, ...] = Field(
        (), description="The folders that a template may read. Default: the configuration's folder."
    )
    max_size: ByteSize = Field(5 * _MIB, description="Cut the text after this many bytes. Default 5MiB.")


class SchemaResourceConfig(ResourceConfig):
    """The tables and columns of a SQL source, read when a client asks."""


def template_variables(config: ResourceConfig) -> list[str]:
    return re.findall(r"\{\+?([^{}]*)\}", config.uri_template or "")
