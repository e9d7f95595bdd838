"""The specs of what clients see: Tools, Prompts, resources, and the Toolsets that group them."""

from pydantic import Field

from toolbox_mcp.facade.models import PROMPT_TYPES, RESOURCE_TYPES, TOOL_TYPES, GroupConfig
from toolbox_mcp.facade.sources import PREBUILT_TYPES, SQL_TYPES
from toolbox_mcp.plugin import Model, PromptConfig, ResourceConfig, Text, ToolConfig
from toolbox_operator.api.fields import alternatives, at_most_one, borrowed, description_of
from toolbox_operator.api.references import FreeForm, KeyRef, ObjectName, Selector

_STATEMENT_TYPES = [f"{name}-sql" for name in SQL_TYPES]
_PLUGIN_FIELDS = "Further fields of a plugin's type, as in a tools.yaml."


class ToolSpec(borrowed(ToolConfig, TOOL_TYPES, without=["labels"])):  # type: ignore[misc]
    """One thing that an agent can call."""

    rules_in_cel = {  # noqa: RUF012
        f"!(self.type in {_STATEMENT_TYPES})"
        " || (has(self.source) && (has(self.statement) || has(self.steps)))": (
            "this type needs a source and a statement"
        ),
        "self.type != 'http' || (has(self.source) && has(self.method) && has(self.path))": (
            "this type needs a source, a method and a path"
        ),
    }

    config: FreeForm = Field(
        {}, description="Further fields of a delegated or plugin type, as in a tools.yaml."
    )


class PromptSpec(borrowed(PromptConfig, PROMPT_TYPES, without=["labels"])):  # type: ignore[misc]
    """Messages that a client can offer to its user."""

    config: FreeForm = Field({}, description=_PLUGIN_FIELDS)


class TextSource(Model):
    config_map_key_ref: KeyRef = Field(description="A key of a ConfigMap labelled source.")


class ResourceSpec(borrowed(ResourceConfig, RESOURCE_TYPES, without=["labels"])):  # type: ignore[misc]
    """Content that a client can read: text, a file, a database's schema or an MCP App."""

    rules_in_cel = at_most_one("uri", "uriTemplate") | at_most_one("text", "textFrom")

    type: str = Field("text", description=description_of(ResourceConfig, "type"))
    text_from: TextSource | None = Field(None, description="(text) Take the content from a ConfigMap.")
    config: FreeForm = Field({}, description=_PLUGIN_FIELDS)


class Prebuilt(Model):
    source: ObjectName = Field(description=f"A {alternatives(PREBUILT_TYPES)} Source.")
    toolset: str | None = Field(
        None, description="One of the engine's toolsets, such as explore. Default all but explore."
    )
    prefix: str = Field(
        "",
        pattern=r"^[A-Za-z0-9_.-]{0,64}$",
        description="Put before each tool's name, for a second database.",
    )


class ToolsetSpec(borrowed(GroupConfig, without=["resource_templates"])):  # type: ignore[misc]
    """Tools, prompts and resources that are served together at one address."""

    description: Text = Field("", max_length=4096, description=description_of(GroupConfig, "description"))
    selector: Selector | None = Field(
        None, description="Adds the Tools, Prompts and ToolboxResources with these labels."
    )
    prebuilt: Prebuilt | None = Field(None, description="Adds the ready-made tools for a database.")
