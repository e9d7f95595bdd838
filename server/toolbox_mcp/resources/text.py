"""A resource whose text is in its definition."""

from pydantic import Field

from toolbox_mcp.plugin import BuildContext, Call, Resource, ResourceConfig, Text
from toolbox_mcp.plugin.documents import template_variables
from toolbox_mcp.templates import compile_field


class TextResourceConfig(ResourceConfig):
    """Text that is written in the configuration."""

    text: Text = Field(description="The content. With a uriTemplate, {{.name}} shows a variable.")


def build_text(config: TextResourceConfig, context: BuildContext) -> Resource:
    # Without variables the text is never parsed, so a document or an App may hold {{ freely.
    variables = template_variables(config)
    template = compile_field(config.text, variables, "text") if variables else None

    async def read(source: None, call: Call) -> str:
        return template.render(call.arguments) if template else config.text

    return Resource(read, size=None if template else len(config.text.encode()))
