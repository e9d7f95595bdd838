"""How a template fails, and the limits that it may not pass."""

from toolbox_mcp.plugin import ToolError
from toolbox_mcp.plugin.errors import ToolboxError

MAX_NESTING = 32
MAX_OUTPUT = 4 * 1024 * 1024
MAX_STEPS = 200_000


class TemplateError(ToolboxError, ValueError):
    """The text is not a valid template."""


class RenderError(TemplateError, ToolError):
    """A template cannot be rendered with these values. It never quotes one, since it may be secret."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"the template cannot be rendered: {problem}")


class AbsentValue(RenderError):
    """A render was about to print a value that was not given."""

    def __init__(self, name: str | None) -> None:
        super().__init__(f'it prints "{name}", which was not given' if name else "it prints an absent value")
        self.name = name


def check_size(characters: int) -> None:
    if characters > MAX_OUTPUT:
        raise RenderError(f"its output passes the limit of {MAX_OUTPUT} characters")
