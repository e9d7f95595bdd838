"""Prompt and resource types. One resource type serves both fixed resources and templates."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

import msgspec
from pydantic import Field

from toolbox_mcp.plugin.call import Call
from toolbox_mcp.plugin.model import Model, Text
from toolbox_mcp.plugin.parameters import Parameter
from toolbox_mcp.plugin.tools import BuildContext


class ResourceAnnotations(Model):
    """Hints to clients."""

    priority: float = Field(1, ge=0, le=1, description="How much the resource matters, from 0 to 1.")
    audience: tuple[Literal["user", "assistant"], ...] = Field((), description="Whom it is for.")
    last_modified: str | None = Field(None, description="When it last changed, in RFC 3339 form.")


class AppOrigins(Model):
    """The origins that an MCP App may use."""

    connect_domains: tuple[str, ...] = Field((), description="Origins that it may call.")
    resource_domains: tuple[str, ...] = Field((), description="Origins of its scripts, styles and images.")
    frame_domains: tuple[str, ...] = Field((), description="Origins that it may frame.")
    base_uri_domains: tuple[str, ...] = Field((), description="Origins allowed as its base URI.")


class ResourceConfig(Model):
    """The fields of every resource and resource template. A type subclasses this to add its own."""

    name: str = Field(min_length=1, description="The name that clients see.")
    type: str = Field(description="The resource type, such as text or file.")
    source: str | None = Field(None, description="The source that the resource reads from.")
    uri: str | None = Field(None, description="The address. Default <type>://<name>, or ui://<name>.")
    uri_template: str | None = Field(None, description="An address with {variables}, for a template.")
    title: Text | None = Field(None, description="A name for people to read.")
    description: Text = Field("", description="What the resource holds.")
    labels: Mapping[str, Text] = Field({}, description="Labels for access policies to select by.")
    mime_type: str | None = Field(None, description="The media type of the content.")
    annotations: ResourceAnnotations | None = Field(None, description="Hints to clients.")
    ui: bool = Field(False, description="The resource is an MCP App: HTML that a tool can be bound to.")
    domain: str | None = Field(None, description="The origin that hosts should give the App.")
    prefers_border: bool | None = Field(None, description="Whether hosts should frame the App visibly.")
    permissions: tuple[Literal["camera", "microphone", "geolocation", "clipboardWrite"], ...] = Field(
        (), description="What the App asks to use."
    )
    csp: AppOrigins | None = Field(None, description="The origins that the App may use.")


class Resource(msgspec.Struct, frozen=True):
    """`read` gets the open source, or None, and a call whose arguments are the template's variables.

    It returns text or bytes, and raises FileNotFoundError when the address leads nowhere.
    """

    read: Callable[[Any, Call], Awaitable[str | bytes]]
    mime_type: str = "text/plain"
    size: int | None = None


ResourceConfigT = TypeVar("ResourceConfigT", bound=ResourceConfig)


class ResourceType(msgspec.Struct, Generic[ResourceConfigT], frozen=True):
    config: type[ResourceConfigT]
    build: Callable[[ResourceConfigT, BuildContext], Resource]


def template_variables(config: ResourceConfig) -> list[str]:
    return re.findall(r"\{\+?([^{}]*)\}", config.uri_template or "")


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
