"""A command group that imports a subcommand's module only when it is used."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import click


class LazyGroup(click.Group):
    def __init__(self, *arguments: Any, package: str, lazy: Mapping[str, str], **settings: Any) -> None:
        """`lazy` gives each command as `module:attribute` within `package`."""
        super().__init__(*arguments, **settings)
        self._lazy = {name: f"{package}.{place}" for name, place in lazy.items()}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *self._lazy])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._lazy:
            return self.commands.get(cmd_name)
        command: click.Command = pkgutil.resolve_name(self._lazy[cmd_name])
        return command
