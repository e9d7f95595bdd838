"""The command group, which takes Toolbox's command line as it is."""

from typing import Any

import click

from toolbox_mcp import __version__
from toolbox_mcp.cli.group import LazyGroup
from toolbox_mcp.cli.serve import run_server, serve_command, server_flags
from toolbox_mcp.plugin.values import GO_BOOLEANS

_LAZY_COMMANDS = {
    "invoke": "invoke:invoke",
    "migrate": "offline:migrate",
    "skills-generate": "skills:skills_generate",
    "test": "test:test",
    "validate": "offline:validate",
}
_EMPTY_IS_A_VALUE = {"-a", "--address", "--allowed-hosts"}


class _Root(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Go programs also take `--ui=true` and `--ui=false`, and read an empty value as none."""
        options = [each for each in self.params if isinstance(each, click.Option)]
        switches = {"--dry-run", *(name for each in options if each.is_flag for name in each.opts)}
        # An empty address means every interface, and an empty list of hosts must not become every host.
        valued = {name for each in options for name in each.opts} - switches - _EMPTY_IS_A_VALUE
        kept: list[str] = []
        for argument in args:
            name, equals, value = argument.partition("=")
            if name in switches and value.lower() in GO_BOOLEANS:
                kept += [name] if GO_BOOLEANS[value.lower()] else []
            elif not argument and kept and kept[-1] in valued:
                kept.pop()
            elif not (name in valued and equals and not value):
                kept.append(argument)
        return super().parse_args(ctx, kept)


@click.group(
    cls=_Root,
    package="toolbox_mcp.cli",
    lazy=_LAZY_COMMANDS,
    commands=[serve_command],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, "-v", "--version")
@server_flags
@click.pass_context
def root(context: click.Context, /, **_: Any) -> None:
    """Serve database tools over MCP, from a tools.yaml as MCP Toolbox for Databases reads it."""
    if context.invoked_subcommand is None:
        run_server(use_default_config=True)
    elif context.params["catalog_dir"] and context.invoked_subcommand != "serve":
        raise click.UsageError(
            f"--catalog-dir is only for serving; give {context.invoked_subcommand} a --config"
        )


@root.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the completion script for a shell."""
    from click.shell_completion import get_completion_class

    if script := get_completion_class(shell):
        click.echo(script(root, {}, "toolbox-mcp", "_TOOLBOX_MCP_COMPLETE").source())


@root.command("help")
@click.argument("command", required=False)
def help_command(command: str | None) -> None:
    """Show the help of a command."""
    root.main([command, "--help"] if command else ["--help"], "toolbox-mcp")
