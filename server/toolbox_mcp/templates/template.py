"""A template that is parsed once and rendered for each call."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from toolbox_mcp.plugin import ConfigError
from toolbox_mcp.templates.errors import RenderError, TemplateError
from toolbox_mcp.templates.nodes import Node, OnAbsent, Output, Rendering, Text, run_nodes
from toolbox_mcp.templates.outline import Origin, Outline
from toolbox_mcp.templates.parser import parse


class Template:
    """Raises TemplateError for bad text. `fields` holds the top-level names that it reads."""

    __slots__ = ("_constant", "_nodes", "_outline", "_reads_all", "fields")

    def __init__(self, text: str) -> None:
        self._nodes: Sequence[Node] = ()
        self._constant: str | None = text
        self.fields: frozenset[str] = frozenset()
        self._reads_all = False
        self._outline: Outline | None = None
        if "{{" in text:
            self._nodes, self.fields, self._reads_all = parse(text)
            texts = [node.text for node in self._nodes if isinstance(node, Text)]
            self._constant = "".join(texts) if len(texts) == len(self._nodes) else None

    @property
    def is_constant(self) -> bool:
        return self._constant is not None

    def reads(self, name: str) -> bool:
        """By its name, or with all the others, as `{{json .}}` does."""
        return self._reads_all or name in self.fields

    def outline(self) -> Sequence[str | Origin]:
        """The text of every branch, and for each action the names whose values it may print."""
        return self._outlined().parts if self._constant is None else (self._constant,)

    def origin(self, output: Output) -> Origin:
        return self._outlined().origins[output.action]

    def _outlined(self) -> Outline:
        self._outline = self._outline or Outline(self._nodes)
        return self._outline

    def render(self, values: Mapping[str, Any]) -> str:
        """The text, with nothing escaped. Raises RenderError."""
        if self._constant is not None:
            return self._constant
        return "".join([part if isinstance(part, str) else part.text for part in self.parts(values)])

    def parts(self, values: Mapping[str, Any], on_absent: OnAbsent = "print") -> Sequence[str | Output]:
        """The author's text and the printed values, kept apart so that the values can be escaped.

        Raises RenderError, which is AbsentValue for what `on_absent` refuses.
        """
        if self._constant is not None:
            return (self._constant,)
        rendering = Rendering(values, on_absent)
        try:
            run_nodes(self._nodes, rendering, values)
        except RecursionError:
            raise RenderError("a value is nested too deeply") from None
        return rendering.parts


def compile_field(text: str, declared: Collection[str], *path: str | int) -> Template:
    """The template in a definition's field. It may read only the declared names."""
    try:
        template = Template(text)
    except TemplateError as error:
        raise ConfigError(str(error), *path) from None
    if unknown := sorted(template.fields.difference(declared)):
        advice = f"declare it, or use one of: {', '.join(declared)}" if declared else "declare it"
        raise ConfigError(f"{{{{.{unknown[0]}}}}} has no value here; {advice}", *path)
    return template
