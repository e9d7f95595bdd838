"""A resource whose text is in its definition."""

from toolbox_mcp.plugin import BuildContext, Call, Resource
from toolbox_mcp.resources.config import TextResourceConfig, template_variables
from toolbox_mcp.templates import compile_field


def build_text(config: TextResourceConfig, context: BuildContext) -> Resource:
    # Without variables the text is never parsed, so a document or an App may hold {{ freely.
    variables = template_variables(config)
    template = compile_field(config.text, variables, "text") if variables else None

    async def read(source: None, call: Call) -> str:
        return template.render(call.arguments) if template else config.text

    return Resource(read, size=None if template else len(config.text.encode()))
