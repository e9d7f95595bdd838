"""Prompt types."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from pydantic import Field

from toolbox_mcp.plugin.call import Call
from toolbox_mcp.plugin.model import Model, Text
from toolbox_mcp.plugin.parameters import Parameter
from toolbox_mcp.plugin.tools import BuildContext


class PromptConfig(Model):
    """The fields of every prompt. A type subclasses this to add its own."""

    name: str = Field(min_length=1, description="The name that clients see.")
    type: str = Field("custom", description="The prompt type.")
    title: Text | None = Field(None, description="A name for people to read.")
    description: Text = Field("", description="What the prompt is for.")
    labels: Mapping[str, Text] = Field({}, description="Labels for access policies to select by.")


class Prompt(msgspec.Struct, frozen=True):
    """`render` returns MCP prompt messages, each with a `role` and a `content` block."""

    render: Callable[[Call], Awaitable[Sequence[Mapping[str, Any]]]]
    arguments: Sequence[Parameter] = ()


PromptConfigT = TypeVar("PromptConfigT", bound=PromptConfig)


class PromptType(msgspec.Struct, Generic[PromptConfigT], frozen=True):
    config: type[PromptConfigT]
    build: Callable[[PromptConfigT, BuildContext], Prompt]
