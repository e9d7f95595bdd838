"""The `toolbox-operator` command. A subcommand's module is imported only when it is used."""

import click

from toolbox_mcp.facade.cli import LazyGroup, __version__

_COMMANDS = {
    "access": "discovery:access",
    "call": "discovery:call",
    "connect": "discovery:connect",
    "diff": "offline:diff",
    "doctor": "discovery:doctor",
    "import": "importers:import_command",
    "list": "discovery:list_command",
    "preview": "preview:preview",
    "render": "offline:render",
    "run": "run:run",
    "scaffold": "importers:scaffold",
    "test": "preview:test",
    "validate": "offline:validate",
}


@click.group(
    cls=LazyGroup, package=__name__, lazy=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="toolbox-operator")
def main() -> None:
    """Turn Kubernetes objects into MCP endpoints for databases."""
