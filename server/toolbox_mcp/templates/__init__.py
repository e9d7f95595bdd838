"""The part of Go's text/template that Toolbox configurations use. See docs/reference/templates.md."""

from toolbox_mcp.templates.errors import AbsentValue, RenderError, TemplateError
from toolbox_mcp.templates.formatting import JsonText, MarkupText, UrlText, to_json, to_markup, to_text
from toolbox_mcp.templates.nodes import Output
from toolbox_mcp.templates.template import Template, compile_field
