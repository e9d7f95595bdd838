"""The `toolbox-operator` command. A subcommand's module is imported only when it is used."""

import importlib

import click

from toolbox_mcp import __version__

_COMMANDS = {
    "call": "discovery:call",
    "connect": "discovery:connect",
    "import": "import_:import_command",
    "list": "discovery:list_command",
    "preview": "preview:preview",
    "render": "offline:render",
    "run": "run:run",
    "validate": "offline:validate",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, attribute = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="toolbox-operator")
def main() -> None:
    """Turn Kubernetes objects into MCP endpoints for databases."""
