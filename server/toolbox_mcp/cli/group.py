"""What both programs share: output that arrives whole, subcommands imported when used, and flags."""

import functools
import io
import pkgutil
import select
import sys
from collections.abc import Callable, Mapping
from typing import Any, TextIO

import click

CUT_RESULT_STATUS = 3
"""The exit status of a call whose result was cut. 1 is a failure, and 2 a mistake in the command line."""

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _WholeWrites(io.FileIO):
    """Python drops the rest of a short write when unbuffered, and gives up on a full non-blocking pipe."""

    def write(self, data: Any, /) -> int:
        rest = memoryview(data)
        while rest:
            if (written := super().write(rest)) is None:
                select.select((), (self,), ())
            rest = rest[written:]
        return len(data)


def _whole(stream: TextIO) -> TextIO:
    raw = _WholeWrites(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(raw, stream.encoding, stream.errors, write_through=True)


class LazyGroup(click.Group):
    def __init__(self, *arguments: Any, package: str, lazy: Mapping[str, str], **settings: Any) -> None:
        """`lazy` gives each command as `module:attribute` within `package`."""
        super().__init__(*arguments, **settings)
        self._lazy = {name: f"{package}.{place}" for name, place in lazy.items()}

    def __call__(self, *arguments: Any, **settings: Any) -> Any:
        """How a program starts."""
        sys.stdout, sys.stderr = (stream and _whole(stream) for stream in (sys.stdout, sys.stderr))
        return super().__call__(*arguments, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        """Our own errors are worded for people, and need no traceback."""
        from toolbox_mcp.plugin.errors import ToolboxError

        try:
            return super().invoke(ctx)
        except ToolboxError as error:
            raise click.ClickException(str(error)) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *self._lazy])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._lazy:
            return self.commands.get(cmd_name)
        command: click.Command = pkgutil.resolve_name(self._lazy[cmd_name])
        return command


def flags(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, wrap: wrap(inner), reversed(decorators), command)


def format_option(*names: str) -> Decorator:
    """The first is the default."""
    return click.option("--format", "output", type=click.Choice(names), default=names[0], show_default=True)
