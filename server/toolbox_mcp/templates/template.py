"""A template that is parsed once and rendered for each call."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from toolbox_mcp.plugin import BuildContext, ConfigError
from toolbox_mcp.templates.errors import RenderError, TemplateError
from toolbox_mcp.templates.nodes import Node, Output, Rendering, Text, run_nodes
from toolbox_mcp.templates.parser import parse


class Template:
    """Raises TemplateError for bad text. `fields` holds the top-level names that it reads."""

    __slots__ = ("_constant", "_nodes", "fields")

    def __init__(self, text: str) -> None:
        self._nodes: Sequence[Node] = ()
        self._constant: str | None = text
        self.fields: frozenset[str] = frozenset()
        if "{{" in text:
            self._nodes, self.fields = parse(text)
            texts = [node.text for node in self._nodes if isinstance(node, Text)]
            self._constant = "".join(texts) if len(texts) == len(self._nodes) else None

    @property
    def is_constant(self) -> bool:
        return self._constant is not None

    def render(self, values: Mapping[str, Any]) -> str:
        """The text, with nothing escaped. Raises RenderError."""
        if self._constant is not None:
            return self._constant
        return "".join([part if isinstance(part, str) else part.text for part in self.parts(values)])

    def parts(self, values: Mapping[str, Any]) -> Sequence[str | Output]:
        """The author's text and the printed values, kept apart so that the values can be escaped."""
        if self._constant is not None:
            return (self._constant,)
        rendering = Rendering(values)
        try:
            run_nodes(self._nodes, rendering, values)
        except RecursionError:
            raise RenderError("a value is nested too deeply") from None
        return rendering.parts


def compile_field(text: str, declared: Collection[str], context: BuildContext, *path: str | int) -> Template:
    """The template in a definition's field. Warns of each name that it reads and nothing declares."""
    try:
        template = Template(text)
    except TemplateError as error:
        raise ConfigError(str(error), *path) from None
    for name in sorted(template.fields.difference(declared)):
        known = ", ".join(declared) or "none"
        context.warn(f"{{{{.{name}}}}} has no value here; the parameters in reach are: {known}", *path)
    return template
